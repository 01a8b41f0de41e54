//! Writing the monitor's files, which a stalled disk must not let delay a stop.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use serde::Serialize;

use crate::error::Failure;

/// Replaces a file with each status, from a thread of its own.
pub(super) struct StatusFile {
    statuses: Sender<Vec<u8>>,
    /// Its sender goes with that thread.
    has_ended: Receiver<()>,
}

impl StatusFile {
    pub fn new(path: PathBuf, drafts: Option<PathBuf>) -> Self {
        let ((statuses, queued), (runs, has_ended)) = (channel::<Vec<u8>>(), channel());
        std::thread::spawn(move || {
            let _runs = runs;
            while let Ok(oldest) = queued.recv() {
                // A job is worth more than its status, and a file that is not replaced shows as stale.
                let _ = replace(&path, drafts.as_deref(), &queued.try_iter().last().unwrap_or(oldest));
            }
        });
        Self { statuses, has_ended }
    }

    pub fn write(&self, status: &impl Serialize) {
        let _ = self.statuses.send(to_json(status));
    }

    /// Waits for the last to be written, for at most `patience`.
    pub fn close(self, patience: Duration) {
        drop(self.statuses);
        let _ = self.has_ended.recv_timeout(patience);
    }
}

pub(super) fn check_writable(path: &Path) -> Result<(), Failure> {
    draft(path, None).map(drop).map_err(|error| cannot_write(path, &error))
}

pub(super) fn write(path: &Path, content: &impl Serialize) -> Result<(), Failure> {
    replace(path, None, &to_json(content)).map_err(|error| cannot_write(path, &error))
}

fn to_json(content: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(content).expect("it has a fixed structure")
}

fn draft(path: &Path, folder: Option<&Path>) -> std::io::Result<tempfile::NamedTempFile> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    tempfile::Builder::new()
        .suffix(".partial")
        .permissions(permissions)
        .tempfile_in(folder.unwrap_or(&path.with_file_name("")))
}

fn replace(path: &Path, drafts: Option<&Path>, content: &[u8]) -> std::io::Result<()> {
    let mut file = draft(path, drafts)?;
    std::io::Write::write_all(&mut file, content)?;
    Ok(file.persist(path).map(drop)?)
}

fn cannot_write(path: &Path, error: &std::io::Error) -> Failure {
    Failure::new(format!("cannot write {}: {}", path.display(), error.kind()))
}
