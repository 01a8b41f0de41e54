//! The tasks whose last attempt has failed.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::Deserialize;
use spidercube::{Failure, TaskFailure};

use crate::folder::{Folder, SET_ASIDE, STRIKES};

/// By key. It is the content of [`SET_ASIDE`].
pub(crate) type Failures = BTreeMap<u64, TaskFailure>;

/// Those of earlier runs, and once this one closes, its own too.
#[derive(Default)]
pub(crate) struct SetAside {
    earlier: Failures,
    all: OnceLock<Failures>,
}

impl SetAside {
    pub fn add_last(&self, new: Failures) {
        self.all.get_or_init(|| self.earlier.clone().into_iter().chain(new).collect());
    }
}

impl From<Failures> for SetAside {
    fn from(earlier: Failures) -> Self {
        Self { earlier, all: OnceLock::new() }
    }
}

impl std::ops::Deref for SetAside {
    type Target = Failures;

    fn deref(&self) -> &Failures {
        self.all.get().unwrap_or(&self.earlier)
    }
}

/// The content of [`STRIKES`], which work folders of version 1 have instead.
#[derive(Deserialize)]
struct Strikes {
    suspects: BTreeMap<u64, Suspect>,
}

#[derive(Deserialize)]
struct Suspect {
    is_set_aside: bool,
    cause: String,
}

pub(crate) fn read(folder: &Folder) -> Result<Failures, Failure> {
    if let Some(failures) = folder.read(SET_ASIDE)? {
        return Ok(failures);
    }
    let suspects = folder.read::<Strikes>(STRIKES)?.into_iter().flat_map(|strikes| strikes.suspects);
    let set_aside = suspects.filter(|(_, suspect)| suspect.is_set_aside);
    Ok(set_aside
        .map(|(key, Suspect { cause, .. })| (key, TaskFailure { cause, ..TaskFailure::default() }))
        .collect())
}

pub(crate) fn write(folder: &Folder, failures: &Failures) -> Result<(), Failure> {
    if failures.is_empty() {
        folder.remove_all(&[STRIKES, SET_ASIDE])?;
        return Ok(folder.sync()?);
    }
    folder.write(SET_ASIDE, failures)?;
    Ok(folder.remove(STRIKES)?)
}

/// Each key with its cause.
pub(crate) fn causes(failures: &Failures) -> BTreeMap<u64, String> {
    failures.iter().map(|(&key, failure)| (key, failure.cause.clone())).collect()
}
