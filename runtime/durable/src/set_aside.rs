//! The tasks whose last attempt has failed.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spidercube::{Failure, TaskFailure};

use crate::folder::{Folder, SET_ASIDE, STRIKES};

/// The list is rewritten no more often, and for no more than a tenth of the time.
const SAVED_EVERY: Duration = Duration::from_secs(2);
/// Every rank of the next run is told the list. A task whose evidence does not fit is left to that run.
const MOST_EVIDENCE_BYTES: usize = 4 << 20;

/// By key. It is the content of [`SET_ASIDE`].
pub(crate) type Failures = BTreeMap<u64, Failed>;

/// A [`TaskFailure`] as it is saved.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Failed {
    pub cause: String,
    pub traceback: String,
    pub output: String,
    pub spent: Duration,
    /// What its stand-in is made from, until that has been stored.
    pub evidence: Option<Vec<u8>>,
}

impl From<&TaskFailure> for Failed {
    fn from(failure: &TaskFailure) -> Self {
        let TaskFailure { cause, traceback, output, spent, evidence } = failure.clone();
        Self { cause, traceback, output, spent, evidence: evidence.map(Vec::from) }
    }
}

impl From<&Failed> for TaskFailure {
    fn from(failed: &Failed) -> Self {
        let Failed { cause, traceback, output, spent, evidence } = failed.clone();
        Self { cause, traceback, output, spent, evidence: evidence.map(Into::into) }
    }
}

/// Saves the list while a job runs, so that a kill does not repeat its tasks. Dropping it ends that.
pub(crate) struct Clerk(Option<(Sender<Failures>, JoinHandle<()>)>);

impl Clerk {
    pub fn start(folder: Folder, earlier: Failures) -> Self {
        let (sender, news) = channel();
        Self(Some((sender, std::thread::spawn(move || keep_saved(&folder, earlier, &news)))))
    }

    pub fn add(&self, new: Failures) {
        let _it_ends_only_when_dropped = self.0.as_ref().map(|(sender, _)| sender.send(new));
    }
}

impl Drop for Clerk {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn keep_saved(folder: &Folder, mut all: Failures, news: &Receiver<Failures>) {
    let evidence_of = |failed: &Failed| failed.evidence.as_ref().map_or(0, Vec::len);
    let mut room = MOST_EVIDENCE_BYTES.saturating_sub(all.values().map(evidence_of).sum());
    let (mut due, mut is_saved) = (Instant::now(), true);
    loop {
        let patience = if is_saved { Duration::MAX } else { due.saturating_duration_since(Instant::now()) };
        match news.recv_timeout(patience) {
            Ok(new) => {
                for (key, failed) in new {
                    let Some(left) = room.checked_sub(evidence_of(&failed)) else { continue };
                    (room, is_saved) = (left, false);
                    all.insert(key, failed);
                }
            }
            Err(RecvTimeoutError::Timeout) => {
                let start = Instant::now();
                // A run that closes writes the list again, and reports what goes wrong then.
                is_saved = folder.write(SET_ASIDE, &all).is_ok();
                due = Instant::now() + SAVED_EVERY.max(10 * start.elapsed());
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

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
    Ok(set_aside.map(|(key, Suspect { cause, .. })| (key, Failed { cause, ..Failed::default() })).collect())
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
