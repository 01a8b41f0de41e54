//! What a result file says of the job that made it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{Disk, from_json, if_found, open_hdf5, text};

use crate::identity::Identity;
use crate::{Totals, cannot};

/// The attribute [`Stamp::NAME`] of a result file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub identity: Identity,
    /// When its job first started.
    pub job: u64,
    /// Otherwise rows are set aside, and what it was made from is kept.
    pub is_final: bool,
    pub totals: Totals,
    /// Its first key and its last, if it has any. Version 1 lacks these two.
    #[serde(default)]
    pub keys: Option<[u64; 2]>,
    /// A hash of all that decides its content.
    #[serde(default)]
    pub made_from: u64,
}

impl Stamp {
    pub const NAME: &str = "durable";

    /// `None` if there is no file, or one that durable work did not make.
    pub fn read(disk: &dyn Disk, path: &Path) -> Result<Option<Self>, Failure> {
        let text = disk
            .size(path)
            .and_then(|_| disk.lending(path, |path| text(&*open_hdf5(path).ok()?, Self::NAME)));
        let text = if_found(text).map_err(|error| cannot("read", path, error))?.flatten();
        let stamp = text.map(|text| from_json(text.as_bytes())).transpose();
        stamp.map_err(|problem| {
            Failure::bad_input(format!(
                "{}: its attribute `{}` {problem}; to make it anew, remove the file",
                path.display(),
                Self::NAME
            ))
        })
    }
}
