//! How far one writer has got with one part of a merge, which any later writers can go on from.

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{Frame, Stretch};

use super::shares::Point;
use crate::folder::{BOOKMARK, Folder};

const MAGIC: &[u8] = b"spidercube bookmark, format 2\n";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// The file that it speaks of.
    pub made_from: u64,
    pub frame: Frame,
    /// The work that is done, and what that has filled.
    pub points: Range<Point>,
    pub stretch: Stretch,
}

impl Bookmark {
    /// A later one from the same point replaces it.
    pub fn name(&self, part: u64) -> String {
        format!("{part}-{:x}.{BOOKMARK}", self.points.start)
    }

    /// `None` if it is damaged or of another version, which only costs its work again.
    pub fn read(folder: &Folder, name: &str) -> Result<Option<Self>, Failure> {
        Ok(folder.read_bytes(name)?.and_then(|bytes| super::checked::decode(MAGIC, &bytes)))
    }

    pub fn write(&self, folder: &Folder, part: u64) -> Result<(), Failure> {
        Ok(folder.write_bytes(&self.name(part), &super::checked::encode(MAGIC, self)?)?)
    }

    /// Puts them in order, and leaves out any that overlaps an earlier one.
    pub fn arrange(bookmarks: &mut Vec<Self>) {
        bookmarks.sort_by_key(|bookmark| (bookmark.points.start, Reverse(bookmark.points.end)));
        bookmarks.dedup_by(|next, before| next.points.start < before.points.end);
    }

    /// What those, once arranged, leave of the points before `end`.
    pub fn gaps(bookmarks: &[Self], end: Point) -> Vec<Range<Point>> {
        let starts = [0].into_iter().chain(bookmarks.iter().map(|bookmark| bookmark.points.end));
        let ends = bookmarks.iter().map(|bookmark| bookmark.points.start).chain([end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }
}
