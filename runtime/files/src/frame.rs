//! An HDF5 file with room for rows whose number and size are known beforehand.
//!
//! HDF5 lays out contiguous datasets and closes the file. Their content is then written as plain
//! bytes, so a crash cannot damage the file's structure, and any number of writers can each fill a
//! [`Stretch`] of it. At the end the whole file is compared with checksums of what was meant to be in it.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use spidercube_engine::Schema;

use crate::checksums::Extent;
use crate::structure::lay_out;
use crate::{Access, Checksums, Dataset, Disk, DiskFile, Error, Header, Result, Tally};

/// A file before its rows are written. Its rooms are those of the datasets, and then of the annexes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// What each room has from the start, and where it ends.
    pub(crate) begun: Checksums,
    pub(crate) ends: Vec<u64>,
}

impl Frame {
    /// Makes a file at `path`, which will be called `name`, with room for exactly the rows of `tally`.
    /// Leaves it open for writing.
    pub fn create(
        disk: &dyn Disk,
        [path, name]: [&Path; 2],
        (schema, datasets): (&Schema, &[Dataset]),
        tally: &Tally,
        header: &Header,
    ) -> Result<(Self, Box<dyn DiskFile>)> {
        let unwritable = |error| Error::writing(name, error);
        let laid_out = disk.lending(path, |path| lay_out(path, schema, datasets, tally, header));
        let (rooms, place) = laid_out.map_err(unwritable)?.map_err(|error| Error::writing(name, error))?;
        let structure = disk.open(path, Access::Read).and_then(|file| {
            Ok((file.size()?, Checksums::rest_of(&*file, rooms.iter().cloned().chain([place.clone()]))?))
        });
        let (bytes, rest) = structure.map_err(unwritable)?;
        let extents = rooms.iter().map(|room| Extent::at(room.start)).collect();
        let mut frame = Self {
            begun: Checksums { extents, annexes: header.annexes.len(), place, bytes, rest },
            ends: rooms.iter().map(|room| room.end).collect(),
        };
        let file = disk.open(path, Access::Write).map_err(unwritable)?;
        for (room, dataset) in datasets.iter().enumerate() {
            frame.begin(&*file, room, dataset.source.preamble()).map_err(unwritable)?;
        }
        Ok((frame, file))
    }

    /// Writes what a room has before any rows.
    pub fn begin(&mut self, file: &dyn DiskFile, room: usize, bytes: &[u8]) -> io::Result<()> {
        let extent = &mut self.begun.extents[room];
        if !bytes.is_empty() {
            file.write_at(bytes, extent.bytes.end)?;
            extent.append(bytes);
        }
        Ok(())
    }

    /// The length of the file, which is fixed from the start.
    pub fn bytes(&self) -> u64 {
        self.begun.bytes
    }

    /// Once the writers of all `stretches` have put them on disk, writes what they have left, does the
    /// same, and closes the file. Gives `None` unless they follow each other and fill every room.
    pub fn seal<'a>(
        &self,
        file: Box<dyn DiskFile>,
        stretches: impl Iterator<Item = &'a Stretch> + Clone,
    ) -> io::Result<Option<Checksums>> {
        let Some(checksums) = self.join(stretches.clone()) else { return file.close().map(|()| None) };
        for (start, bytes) in stretches.flat_map(|stretch| &stretch.edges) {
            file.write_at(bytes, *start)?;
        }
        if !checksums.place.is_empty() {
            file.write_at(&checksums.encode(), checksums.place.start)?;
        }
        file.sync()?;
        file.close().map(|()| Some(checksums))
    }

    fn join<'a>(&self, stretches: impl Iterator<Item = &'a Stretch>) -> Option<Checksums> {
        let (mut checksums, mut counts) = (self.begun.clone(), None);
        for Stretch { extents, counts: [before, after], .. } in stretches {
            (counts.replace(after).unwrap_or(before) == before).then_some(())?;
            checksums.extents.iter_mut().zip(extents).try_for_each(|(whole, next)| whole.join(next))?;
        }
        checksums.extents.iter().map(|extent| &extent.bytes.end).eq(&self.ends).then_some(checksums)
    }
}

/// What one [`ColumnFile`](crate::ColumnFile) has filled of each room.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub(crate) extents: Vec<Extent>,
    /// Those of its bytes that share a page with others, and so are left to [`Frame::seal`].
    pub(crate) edges: Vec<(u64, Vec<u8>)>,
    /// The counts that offsets and indices go on from, before it and after it.
    pub(crate) counts: [Vec<i64>; 2],
}
