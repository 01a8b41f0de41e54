//! One writer's sums for one result file, with the segments whose rows are their terms.
//!
//! The file is replaced in one step after each commit. A segment counts only while such a file lists
//! it, so keys and terms are saved together, and the sums take space once.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use spidercube::Failure;

use super::checked;
use super::entries::ReadError;
use crate::folder::{Folder, SUMS};
use crate::sums::Sums;

const MAGIC: &[u8] = b"spidercube sums, format 2\n";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SumsFile {
    /// When its job first started.
    pub job: u64,
    pub part: u64,
    pub segments: BTreeSet<String>,
    pub sums: Sums,
}

impl SumsFile {
    /// That of a writer's file in the run that has claimed the folder.
    pub fn name(folder: &Folder, part: u64, rank: u32) -> String {
        format!("{part}-{}-{rank}.{SUMS}", folder.claim().unwrap_or_default())
    }

    pub fn read(folder: &Folder, name: &str) -> Result<Self, ReadError> {
        let damaged = |cause| ReadError::Damaged(name.to_owned(), cause);
        let bytes = folder.read_bytes(name)?.ok_or_else(|| damaged("it has gone"))?;
        checked::decode(MAGIC, &bytes).ok_or_else(|| damaged("a checksum is wrong"))
    }

    pub fn write(&self, folder: &Folder, name: &str) -> Result<(), Failure> {
        Ok(folder.write_bytes(name, &checked::encode(MAGIC, self)?)?)
    }

    pub fn add(&mut self, other: Self) {
        self.segments.extend(other.segments);
        self.sums.add(&other.sums);
    }
}
