//! Reads the segments of earlier runs through, and drops those that cannot be trusted.

use serde::{Deserialize, Serialize};
use spidercube::{Failure, World};

use crate::folder::Folder;
use crate::recovery::Found;
use crate::store::{ReadError, Segment, SegmentReader, Stock, put_away};
use crate::{Keys, warn};

/// Segments that have been read through.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Verified {
    pub stock: Stock,
    pub keys: Keys,
    /// Those of them whose results are stand-ins.
    pub stood_in: Keys,
}

impl Found {
    /// Reads every segment, with the work shared among `peers`. *Collective.*
    pub fn verify(&self, world: &World, peers: &[u32], folder: &Folder) -> Result<Verified, Failure> {
        if self.segments.is_empty() {
            return Ok(Verified::default());
        }
        // Neighbours in the order of keys fill each other's gaps, which keeps the sets small.
        let place = peers.partition_point(|&peer| peer < world.rank());
        let share =
            self.segments.chunks(self.segments.len().div_ceil(peers.len())).nth(place).unwrap_or_default();
        let (mut all, mut overlaps) = (Verified::default(), false);
        for share in world.all(&world.agree(self.verify_share(folder, share))?)? {
            overlaps |= share.keys.iter().any(|run| all.keys.overlaps(run));
            all.keys.extend(share.keys);
            all.stood_in.extend(share.stood_in);
            all.stock.append(share.stock);
        }
        if !overlaps {
            return Ok(all);
        }
        let sound: Vec<String> =
            all.stock.segments.into_values().flatten().map(|segment| segment.name).collect();
        world.once(place == 0, || self.verify_share(folder, &sound))
    }

    /// A crash during compaction leaves a key in two segments, and the larger one stays.
    fn verify_share(&self, folder: &Folder, names: &[String]) -> Result<Verified, Failure> {
        let mut verified = Verified::default();
        let mut names: Vec<&String> = names.iter().collect();
        names.sort_by_cached_key(|name| {
            std::cmp::Reverse(SegmentReader::describe(folder, name).map_or(0, |segment| segment.totals.keys))
        });
        for name in names {
            match self.read_through(folder, name) {
                Ok((segment, _)) if self.finished.contains_key(&segment.part) => folder.remove(name)?,
                Ok((segment, keys))
                    if keys.iter().any(|run| verified.keys.overlaps(run)) || self.is_outdated(&segment) =>
                {
                    folder.remove(name)?;
                }
                Ok((segment, keys)) => {
                    verified.stood_in.extend(keys.iter().filter(|_| segment.stands_in).cloned());
                    verified.keys.extend(keys);
                    verified.stock.add(segment);
                }
                Err(ReadError::Damaged(_, cause)) => {
                    warn(format_args!(
                        "{} is damaged ({cause}), so its rows are done again",
                        folder.path(name).display()
                    ));
                    put_away(folder, name)?;
                }
                Err(ReadError::Other(failure)) => return Err(failure),
            }
        }
        Ok(verified)
    }

    /// Stand-ins go once their rows are to be tried again.
    fn is_outdated(&self, segment: &Segment) -> bool {
        segment.stands_in && !self.set_aside.contains_key(&segment.first_key)
    }

    fn read_through(&self, folder: &Folder, name: &str) -> Result<(Segment, Keys), ReadError> {
        let segment = SegmentReader::describe(folder, name)?;
        if segment.job != self.job.started {
            return Err(ReadError::Damaged(name.to_owned(), "it belongs to another job"));
        }
        let (mut reader, mut runs) =
            (SegmentReader::new(folder, name, segment.bytes), Vec::<(u64, u64)>::new());
        while reader.advance()? {
            match runs.last_mut() {
                Some((_, last)) if last.checked_add(1) == Some(reader.key) => *last = reader.key,
                _ => runs.push((reader.key, reader.key)),
            }
        }
        Ok((segment, runs.into_iter().map(|(first, last)| first..=last).collect()))
    }
}
