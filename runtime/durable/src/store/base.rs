//! A finished result that new keys are to grow.
//!
//! A result file has three annexes: its keys, unless they are consecutive; their tasks' digests, each
//! with a last bit that says whether its row is kept; and its sums before rounding. A file of version 1
//! has none, and neither has one that another tool has rewritten.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spidercube::{Bytes, Failure, Scalar, Value};
use spidercube_files::{ColumnReader, Dataset, Position, Reading, RowBlocks, Source, Tally, from_json};

use super::entries::{Entries, Entry, ReadError};
use super::{Plan, Stamp};
use crate::Totals;
use crate::digest::UNKNOWN;
use crate::folder::{Attachment, BASE};
use crate::sums::Sums;

pub(super) const KEYS: usize = 0;
pub(super) const DIGESTS: usize = 1;
pub(crate) const SUMS: usize = 2;
/// Keys are read this many at a time.
const BLOCK: u64 = 8192;

/// What every rank knows of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Base {
    /// Whether it has gone to the work folder, to make way for a result with rows set aside.
    pub is_in_folder: bool,
    pub job: u64,
    pub made_from: u64,
    pub inputs: usize,
    pub totals: Totals,
}

impl Base {
    pub fn of(stamp: Stamp, is_in_folder: bool) -> Self {
        let Stamp { identity, job, made_from, totals, .. } = stamp;
        Self { is_in_folder, job, made_from, inputs: identity.inputs.len(), totals }
    }

    pub fn path(&self, plan: &Plan) -> PathBuf {
        if self.is_in_folder { plan.folder.path(BASE) } else { plan.outputs.path(0) }
    }

    pub fn open<'a>(&'a self, plan: &'a Plan) -> Result<BaseFile<'a>, Failure> {
        let file = ColumnReader::open(plan.folder.disk(), &self.path(plan))?;
        let stamp = file.attribute(Stamp::NAME).and_then(|text| from_json::<Stamp>(text.as_bytes()).ok());
        let Some(stamp) = stamp.filter(|stamp| Self::of(stamp.clone(), self.is_in_folder) == *self) else {
            return Err(Failure::new(format!("{} was replaced while the job ran", file.path().display())));
        };
        let (annexes, Totals { keys: count, kept, .. }) = (file.annexes()?, &self.totals);
        let key_column = || {
            let dataset = plan.datasets.iter().find(|dataset| dataset.source == Source::Values(plan.key))?;
            let scalar = plan.schema.0[plan.key].kind.element();
            let place = file.place_of(&dataset.name, scalar).ok();
            place
                .filter(|place| {
                    kept.rows == *count && place.end - place.start == count * scalar.width() as u64
                })
                .map(|place| Keys::Listed(place, scalar))
        };
        let keys = match (&annexes, stamp.keys) {
            (Some(annexes), _) if !annexes[KEYS].is_empty() => {
                Some(Keys::Listed(annexes[KEYS].clone(), Scalar::U64))
            }
            (_, Some([first, last])) if last - first == count - 1 => Some(Keys::From(first)),
            _ if *count == 0 || plan.outputs.total_keys().is_some() => Some(Keys::From(0)),
            _ => key_column(),
        };
        Ok(BaseFile { base: self, plan, file, annexes, keys })
    }
}

enum Keys {
    From(u64),
    Listed(Range<u64>, Scalar),
}

pub(crate) struct BaseFile<'a> {
    base: &'a Base,
    plan: &'a Plan,
    pub file: ColumnReader,
    annexes: Option<Vec<Range<u64>>>,
    /// `None` if it does not say which they are.
    keys: Option<Keys>,
}

impl BaseFile<'_> {
    pub fn knows_its_keys(&self) -> bool {
        self.keys.is_some()
    }

    /// Its first key and its last.
    pub fn key_range(&self) -> Result<Option<[u64; 2]>, Failure> {
        let Some(last) = self.base.totals.keys.checked_sub(1) else { return Ok(None) };
        Ok(Some([self.key_at(0)?, self.key_at(last)?]))
    }

    pub fn totals(&self) -> &Totals {
        &self.base.totals
    }

    pub fn key_at(&self, place: u64) -> Result<u64, Failure> {
        Ok(self.keys_at(place..place + 1)?[0])
    }

    /// How many of its keys are less than this one.
    pub fn keys_before(&self, key: u64) -> Result<u64, Failure> {
        let mut places = 0..if key == 0 { 0 } else { self.base.totals.keys };
        while !places.is_empty() {
            let middle = places.start.midpoint(places.end);
            places = if self.key_at(middle)? < key { middle + 1..places.end } else { places.start..middle };
        }
        Ok(places.start)
    }

    /// Counts the rows of its first so many keys.
    pub fn rows_before(&self, keys: u64) -> Result<Tally, Failure> {
        let (Totals { keys: all, kept, .. }, mut rows) = (&self.base.totals, keys);
        for start in (0..keys).step_by(BLOCK as usize).filter(|_| kept.rows < *all) {
            let digests = self.digests_at(start..keys.min(start + BLOCK))?;
            rows -= digests.iter().filter(|&digest| digest & 1 == 0).count() as u64;
        }
        Ok(self.file.rows(&self.plan.schema, &self.plan.datasets)?.tally_before(rows)?)
    }

    pub fn position_after(&self, rows: Tally) -> Result<Position, Failure> {
        Ok(Position::in_file(&self.file, &self.plan.datasets, rows)?)
    }

    /// Where a dataset has its rows, which end at `end`.
    pub fn place_of(&self, dataset: &Dataset, end: &Position) -> Result<Range<u64>, Failure> {
        end.place_in(&self.file, &self.plan.schema, dataset)?.ok_or_else(|| self.changed())
    }

    fn digests_at(&self, places: Range<u64>) -> Result<Vec<u64>, Failure> {
        let Some(annexes) = &self.annexes else { return Ok(vec![UNKNOWN | 1; places.count()]) };
        let bytes = self.file.bytes(&annexes[DIGESTS], 8 * places.start..8 * places.end)?;
        Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
    }

    fn keys_at(&self, places: Range<u64>) -> Result<Vec<u64>, Failure> {
        match self.keys.as_ref().ok_or_else(|| self.cannot_grow("does not list its keys"))? {
            Keys::From(first) => Ok(places.map(|place| first + place).collect()),
            Keys::Listed(place, scalar) => {
                let width = scalar.width() as u64;
                let bytes = self.file.bytes(place, places.start * width..places.end * width)?;
                let key = |bytes| if let Value::Int(key) = scalar.read(bytes) { key as u64 } else { 0 };
                Ok(bytes.chunks_exact(scalar.width()).map(key).collect())
            }
        }
    }

    /// Without `reads_rows`, each row that is kept is given as an empty one.
    pub fn entries(&self, reads_rows: bool) -> Result<Box<dyn Entries + '_>, Failure> {
        self.entries_from([0; 2], reads_rows)
    }

    /// The same after so many keys and rows.
    pub fn entries_from(&self, read: [u64; 2], reads_rows: bool) -> Result<Box<dyn Entries + '_>, Failure> {
        let rows = reads_rows.then(|| self.file.rows(&self.plan.schema, &self.plan.datasets));
        Ok(Box::new(BaseEntries {
            base: self,
            blocks: rows.transpose()?,
            keys: Vec::new().into_iter(),
            rows: Vec::new().into_iter(),
            read,
            current: None,
        }))
    }

    pub fn sums(&self) -> Result<Sums, Failure> {
        let bytes = self.annexes.as_ref().map(|annexes| self.file.whole(&annexes[SUMS])).transpose()?;
        bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()).ok_or_else(|| self.changed())
    }

    /// The datasets that roles have attached to it.
    pub fn attachments(&self) -> Result<Vec<Attachment>, Failure> {
        let places = self.other_datasets().filter_map(|name| Some((name, self.attachment(name)?)));
        places.map(|(name, place)| Ok((name.to_owned(), self.file.whole(&place)?))).collect()
    }

    fn attachment(&self, name: &str) -> Option<Range<u64>> {
        self.file.place_of(name, Scalar::U8).ok().filter(|_| !name.contains('/'))
    }

    fn other_datasets(&self) -> impl Iterator<Item = &str> {
        let Plan { datasets, header, schema, sums, derived, .. } = self.plan;
        self.file.datasets().map(|(name, _)| name).filter(|name| {
            datasets.iter().all(|dataset| dataset.name != *name)
                && header.attachments.iter().all(|(own, _)| own != name)
                && derived.iter().all(|(own, _)| name.split('/').next() != Some(own))
                && sums.iter().all(|&column| schema.0[column].name != *name)
        })
    }

    /// Growing it would pass damage on, or lose what a person has added.
    pub fn check_intact(&self, readings: &[Reading]) -> Result<(), Failure> {
        let is_intact = self.file.is_intact_by(readings)
            && self.other_datasets().all(|name| self.attachment(name).is_some());
        if is_intact { Ok(()) } else { Err(self.changed()) }
    }

    fn changed(&self) -> Failure {
        self.cannot_grow("is damaged, or has been edited since it was made")
    }

    pub fn cannot_grow(&self, cause: &str) -> Failure {
        Failure::bad_input(format!(
            "{} {cause}, so it cannot grow; restore it, or move it away to have its rows made again. \
             The new results are saved",
            self.file.path().display()
        ))
    }
}

struct BaseEntries<'a> {
    base: &'a BaseFile<'a>,
    blocks: Option<RowBlocks<'a>>,
    /// What has been read ahead: keys with their digests, and rows.
    keys: std::vec::IntoIter<(u64, u64)>,
    rows: std::vec::IntoIter<Bytes>,
    /// How many of each have been read.
    read: [u64; 2],
    current: Option<(u64, u64, Option<Bytes>)>,
}

impl BaseEntries<'_> {
    fn read_keys(&mut self) -> Result<(), Failure> {
        let places = self.read[0]..self.base.totals().keys.min(self.read[0] + BLOCK);
        self.read[0] = places.end;
        let keys = self.base.keys_at(places.clone())?.into_iter();
        self.keys = Vec::from_iter(keys.zip(self.base.digests_at(places)?)).into_iter();
        Ok(())
    }

    fn next_row(&mut self) -> Result<Bytes, Failure> {
        let Some(blocks) = &self.blocks else { return Ok(Bytes::new()) };
        let rows = self.base.base.totals.kept.rows;
        if self.rows.len() == 0 && self.read[1] < rows {
            self.rows = blocks.read(self.read[1]..rows)?.into_iter();
            self.read[1] += self.rows.len() as u64;
        }
        self.rows.next().ok_or_else(|| self.base.changed())
    }
}

impl Entries for BaseEntries<'_> {
    fn advance(&mut self) -> Result<Option<u64>, ReadError> {
        if self.keys.len() == 0 {
            self.read_keys()?;
        }
        let Some((key, word)) = self.keys.next() else { return Ok(None) };
        if self.current.as_ref().is_some_and(|(before, ..)| *before >= key) {
            return Err(self.base.changed().into());
        }
        self.current = Some((key, word & !1, (word & 1 == 1).then(|| self.next_row()).transpose()?));
        Ok(Some(key))
    }

    fn entry(&self) -> Entry<'_> {
        let (key, digest, row) = self.current.as_ref().expect("it has advanced");
        Entry { key: *key, digest: *digest, row: row.as_deref() }
    }
}
