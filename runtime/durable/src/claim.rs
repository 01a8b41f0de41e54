//! Keeps two live jobs off one output, with no help from file locks.
//!
//! Run N of a job holds the file `N.claim`, which only one process can create. It rewrites that
//! each second. A later run takes over once it has seen the holder dead or the file still.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spidercube::Failure;

use crate::cannot;
use crate::folder::{CLAIM, Folder, JOB, from_json, leading_number, to_json};

const BEAT: Duration = Duration::from_secs(1);
/// A holder on another host is dead once its file has been still for this long.
const SILENCE: Duration = Duration::from_secs(10);
/// A launcher may return a moment before its ranks have died.
const DYING: Duration = Duration::from_millis(500);
const LOOK: Duration = Duration::from_millis(50);
/// Every rewrite has this length, so that it needs no new room on the disk.
const BYTES: usize = 512;

#[derive(Serialize, Deserialize)]
struct Holder {
    host: String,
    /// Processes with the same one can see each other.
    process_space: Option<String>,
    pid: u32,
    process_start: Option<String>,
    beats: u64,
    has_released: bool,
}

impl Holder {
    fn this_process() -> Self {
        let text = |path: &str| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
        let space = text("/proc/sys/kernel/random/boot_id").zip(fs::read_link("/proc/self/ns/pid").ok());
        Self {
            host: spidercube::host_name(),
            process_space: space.map(|(boot, namespace)| format!("{boot} {}", namespace.display())),
            pid: std::process::id(),
            process_start: start_of(std::process::id()),
            beats: 0,
            has_released: false,
        }
    }

    fn write(&self, mut file: File) -> std::io::Result<()> {
        file.write_all(format!("{:<BYTES$}", to_json(self)).as_bytes())
    }

    /// `None` if that cannot be seen from here.
    fn is_alive(&self) -> Option<bool> {
        if self.has_released {
            return Some(false);
        }
        let is_visible = self.process_start.is_some()
            && self.process_space.is_some()
            && self.process_space == Self::this_process().process_space;
        let start = start_of(self.pid);
        // Other users' processes may be hidden.
        is_visible.then(|| start == self.process_start).filter(|_| start.is_some() || start_of(1).is_some())
    }
}

/// When a live process started, which tells it from a later one with its id.
fn start_of(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X")).and(fields.nth(18)).map(str::to_owned)
}

fn name(run: u64) -> String {
    format!("{run}.{CLAIM}")
}

fn last_run(folder: &Folder) -> Result<u64, Failure> {
    Ok(folder.list(CLAIM)?.iter().filter_map(|name| leading_number(name)).max().unwrap_or(0))
}

/// Whether the last run's process is alive, if that can be seen from here.
pub(crate) fn is_held(folder: &Folder) -> Result<Option<bool>, Failure> {
    let Some(bytes) = folder.read_bytes(&name(last_run(folder)?))? else { return Ok(Some(false)) };
    Ok(from_json::<Holder>(&bytes).ok().and_then(|holder| holder.is_alive()))
}

/// Fails once a later run has taken over, as it may from a job that was suspended.
pub(crate) fn confirm(folder: &Folder, run: u64) -> Result<(), Failure> {
    let lost =
        |_| Failure::new(format!("another job has taken over {}, or it was removed", folder.0.display()));
    File::open(folder.path(&name(run))).map(drop).map_err(lost)
}

pub(crate) struct Claim {
    pub run: u64,
    folder: Folder,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Claim {
    pub fn take(folder: &Folder) -> Result<Self, Failure> {
        let unwritable = |error| Failure::bad_input(cannot("write in", &folder.0, error));
        let in_use = |by: &str| {
            Failure::bad_input(format!(
                "another job{by} is working in {}; wait for it or end it",
                folder.0.display()
            ))
        };
        fs::create_dir_all(&folder.0).map_err(unwritable)?;
        let last = last_run(folder)?;
        if let Some(holder) = live_holder(folder, last)? {
            return Err(in_use(&holder));
        }
        let (run, path) = (last + 1, folder.path(&name(last + 1)));
        let file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(in_use("")),
            file => file.map_err(unwritable)?,
        };
        let mut claim = Self { run, folder: folder.clone(), heart: None };
        let mut holder = Holder::this_process();
        holder.write(file).map_err(|error| cannot("write", &path, error))?;
        if last_run(folder)? != run {
            return Err(in_use(""));
        }
        folder
            .list(CLAIM)?
            .iter()
            .filter(|other| **other != name(run))
            .try_for_each(|other| folder.remove(other))?;
        let (alive, released) = channel();
        let heart = std::thread::spawn(move || {
            while !holder.has_released {
                holder.has_released = released.recv_timeout(BEAT) == Err(RecvTimeoutError::Disconnected);
                holder.beats += 1;
                // Closing the file is what shows a change to other hosts of an NFS.
                let _ = File::options().write(true).open(&path).and_then(|file| holder.write(file));
            }
        });
        claim.heart = Some((alive, heart));
        Ok(claim)
    }
}

/// Says who holds the claim of `run`, unless that is nobody or a dead process.
fn live_holder(folder: &Folder, run: u64) -> Result<Option<String>, Failure> {
    let (first, start) = (folder.read_bytes(&name(run))?, Instant::now());
    loop {
        let Some(bytes) = folder.read_bytes(&name(run))? else { return Ok(None) };
        let holder = from_json::<Holder>(&bytes).ok();
        let is_alive = match holder.as_ref().and_then(Holder::is_alive) {
            Some(false) => return Ok(None),
            Some(true) => start.elapsed() > DYING,
            None if first.as_ref() != Some(&bytes) => true,
            None if start.elapsed() > SILENCE => return Ok(None),
            None => false,
        };
        if is_alive {
            return Ok(Some(
                holder
                    .map(|holder| format!(" (process {} on {})", holder.pid, holder.host))
                    .unwrap_or_default(),
            ));
        }
        std::thread::sleep(LOOK);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((alive, heart)) = self.heart.take() {
            drop(alive);
            let _ = heart.join();
        }
        // With no work in it the folder can go. Otherwise the file keeps the count of runs.
        if !self.folder.path(JOB).exists() && self.folder.remove(&name(self.run)).is_ok() {
            let _ = fs::remove_dir(&self.folder.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with_work() -> (tempfile::TempDir, Folder) {
        let temporary = tempfile::tempdir().unwrap();
        let folder = Folder(temporary.path().to_owned());
        folder.write_bytes(JOB, b"").unwrap();
        (temporary, folder)
    }

    fn write_foreign_claim(folder: &Folder, beats: u64) {
        let holder = Holder {
            host: "far".into(),
            process_space: Some("other".into()),
            beats,
            ..Holder::this_process()
        };
        folder.write(&name(7), &holder).unwrap();
    }

    #[test]
    fn a_claim_blocks_until_it_is_released() {
        let (_temporary, folder) = folder_with_work();
        let first = Claim::take(&folder).unwrap();
        assert!(Claim::take(&folder).err().unwrap().message.contains("another job"));
        drop(first);
        assert_eq!(Claim::take(&folder).unwrap().run, 2);
        assert!(confirm(&folder, 1).is_err());
    }

    #[test]
    fn a_holder_on_another_host_blocks_only_while_it_beats() {
        let (_temporary, folder) = folder_with_work();
        write_foreign_claim(&folder, 0);
        std::thread::scope(|scope| {
            let taker = scope.spawn(|| Claim::take(&folder).err().unwrap());
            for beats in (1..).take_while(|_| !taker.is_finished()) {
                write_foreign_claim(&folder, beats);
                std::thread::sleep(LOOK);
            }
            assert!(taker.join().unwrap().message.contains("on far"));
        });
        assert_eq!(Claim::take(&folder).unwrap().run, 8);
    }
}
