//! Keeps two live jobs out of one folder, with no help from file locks.
//!
//! Run N holds the file `N.claim`, which only one process can create, and rewrites a copy of it in
//! its private folder each second. A later run takes over once it has seen the holder dead or the
//! copy still. That judgement may be wrong, so safety rests on the [`Folder`] instead.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::folder::PRIVATE;
use crate::{Access, Disk, Error, Folder, Process, Result};
use crate::{folder_of, from_json, has_extension, if_found, leading_number, to_json};

const CLAIM: &str = "claim";
const HEARTBEAT: &str = "heartbeat";
const BEAT: Duration = Duration::from_secs(1);
/// A holder on another host is dead once its file has been still for this long.
const SILENCE: Duration = Duration::from_secs(10);
/// A launcher may return a moment before its ranks have died.
const DYING: Duration = Duration::from_millis(500);
const LOOK: Duration = Duration::from_millis(50);
/// Every rewrite has this length, so that it needs no new room on the disk.
const BYTES: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
struct Holder {
    #[serde(flatten)]
    process: Process,
    beats: u64,
    /// In version 1, the claim itself was rewritten, and said when it was over.
    #[serde(default, skip_serializing)]
    has_released: bool,
    #[serde(default)]
    name: Option<String>,
}

impl Holder {
    fn write(&self, disk: &dyn Disk, path: &Path, access: Access) -> io::Result<()> {
        let file = disk.open(path, access)?;
        file.write_at(format!("{:<BYTES$}", to_json(self)).as_bytes(), 0)?;
        // Closing the file is what shows a change to other hosts of an NFS.
        file.close()
    }
}

/// What the last claim on a folder shows now.
#[derive(PartialEq)]
struct Sighting {
    bytes: Vec<u8>,
    process: Option<Process>,
    is_alive: Option<bool>,
}

impl Sighting {
    fn of(folder: &Folder, run: u64) -> Result<Self> {
        let nobody = Self { bytes: Vec::new(), process: None, is_alive: Some(false) };
        let Some(bytes) = folder.read_bytes(&format!("{run}.{CLAIM}"))? else { return Ok(nobody) };
        let Ok(holder) = from_json::<Holder>(&bytes) else {
            return Ok(Self { bytes, process: None, is_alive: None });
        };
        let bytes = match holder.name {
            Some(name) => folder.read_bytes(&format!("{name}.{PRIVATE}/{HEARTBEAT}"))?,
            None => Some(bytes).filter(|_| !holder.has_released),
        };
        Ok(bytes.map_or(nobody, |bytes| Self {
            bytes,
            is_alive: folder.disk().is_alive(&holder.process),
            process: Some(holder.process),
        }))
    }
}

fn last_run(claims: &[String]) -> u64 {
    claims.iter().filter_map(|name| leading_number(name)).max().unwrap_or(0)
}

/// The right to change a folder. Dropping it gives that up.
pub struct Claim {
    run: u64,
    folder: Folder,
    holder: Holder,
    work: Option<&'static str>,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Claim {
    /// Claims a folder, which it makes if need be, unless a live job has it.
    ///
    /// A work folder names the file that shows it to hold `work`. With that file the folder keeps
    /// count of its runs, and without it the folder goes with the claim.
    pub fn take(folder: &Folder, work: Option<&'static str>) -> Result<Self> {
        let (disk, place) = (folder.disk(), folder.place());
        let unwritable = |error| Error::BadInput(format!("cannot write in {}: {error}", place.display()));
        let in_use = |by: Option<Process>| {
            let by = by.map(|by| format!(" (process {} on {})", by.pid, by.host)).unwrap_or_default();
            Error::BadInput(format!(
                "another job{by} is working in {}; wait for it or end it",
                place.display()
            ))
        };
        let is_taken = |error: &io::Error| error.kind() == ErrorKind::AlreadyExists;
        disk.make_folder(place)
            .or_else(|error| is_taken(&error).then_some(()).ok_or(error))
            .map_err(unwritable)?;
        let earlier = folder.list(CLAIM)?;
        let run = last_run(&earlier).saturating_add(1);
        if let Some(holder) = live_holder(folder, run - 1)? {
            return Err(in_use(holder.process));
        }
        let name = format!("{run}-{:08x}", disk.nonce() as u32);
        let holder =
            Holder { process: disk.process(), beats: 0, has_released: false, name: Some(name.clone()) };
        let mut claim = Self { run: 0, folder: folder.under(&name), holder, work, heart: None };
        let heartbeat = claim.folder.private(HEARTBEAT)?;
        disk.make_folder(folder_of(&heartbeat)).map_err(unwritable)?;
        claim
            .holder
            .write(disk, &heartbeat, Access::Create)
            .map_err(|error| folder.under(&name).failure(&heartbeat, error))?;
        let own = format!("{run}.{CLAIM}");
        match claim.holder.write(disk, &folder.path(&own), Access::Create) {
            Err(error) if is_taken(&error) => return Err(in_use(None)),
            made => made.map_err(|error| Error::writing(&folder.path(&own), error))?,
        }
        claim.run = run;
        let names = folder.names()?;
        if names.iter().any(|name| has_extension(name, CLAIM) && *name != own && !earlier.contains(name)) {
            // It has lost a race, and its claim must not hide the winner's.
            claim.folder.remove(&own)?;
            return Err(in_use(None));
        }
        claim.displace_others(&names)?;
        // The new number is on disk before the old ones go.
        claim.folder.sync()?;
        disk.sync_folder(folder_of(place)).map_err(|error| Error::writing(place, error))?;
        earlier.iter().try_for_each(|other| claim.folder.remove(other))?;
        Ok(claim)
    }

    /// A host of an NFS can still reach a folder that has been renamed, so each is also removed.
    fn displace_others(&self, names: &[String]) -> Result<()> {
        let is_other = |name: &&String| {
            name.strip_suffix(PRIVATE).and_then(|name| name.strip_suffix('.')).is_some_and(|name| {
                let is_ours = |(run, nonce): (&str, &str)| {
                    run.parse::<u64>().is_ok() && nonce.len() == 8 && u32::from_str_radix(nonce, 16).is_ok()
                };
                name.split_once('-').is_some_and(is_ours) && name != self.name()
            })
        };
        for name in names.iter().filter(is_other) {
            let Some(private) = self.folder.take_in(&self.folder.path(name), name)? else { continue };
            match remove_tree(self.folder.disk(), &private) {
                // This host has one of its files open, and for this host the new name is enough.
                Err(error)
                    if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::ResourceBusy) => {}
                removed => removed.map_err(|error| self.folder.failure(&private, error))?,
            }
        }
        Ok(())
    }

    /// Whether the last run's process is alive, if that can be seen from here.
    pub fn is_held(folder: &Folder) -> Result<Option<bool>> {
        Ok(Sighting::of(folder, last_run(&folder.list(CLAIM)?))?.is_alive)
    }

    /// Counts the folder's runs from 1.
    pub fn run(&self) -> u64 {
        self.run
    }

    /// What other ranks need to change the folder [under](Folder::under) it. No other claim has it.
    pub fn name(&self) -> &str {
        self.folder.claim().expect("it has been claimed")
    }

    /// The folder, which can be changed.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Shows other hosts that the holder lives.
    pub fn beat(&mut self) {
        beat(&self.folder, &mut self.holder);
    }

    /// Has a thread do so each second.
    #[must_use]
    pub fn kept_alive(mut self) -> Self {
        let (folder, mut holder, (alive, released)) = (self.folder.clone(), self.holder.clone(), channel());
        let heart = std::thread::spawn(move || {
            while released.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                beat(&folder, &mut holder);
            }
        });
        self.heart = Some((alive, heart));
        self
    }
}

/// A beat that is lost can at worst let another job take over, which is safe.
fn beat(folder: &Folder, holder: &mut Holder) {
    holder.beats += 1;
    let _ = folder.private(HEARTBEAT).map(|path| holder.write(folder.disk(), &path, Access::Write));
}

/// Watches the claim of `run` until it is clear whether its holder lives.
fn live_holder(folder: &Folder, run: u64) -> Result<Option<Sighting>> {
    let (first, start) = (Sighting::of(folder, run)?.bytes, folder.disk().now());
    loop {
        let (now, waited) = (Sighting::of(folder, run)?, folder.disk().now() - start);
        match now.is_alive {
            Some(false) => return Ok(None),
            Some(true) if waited > DYING => return Ok(Some(now)),
            None if now.bytes != first => return Ok(Some(now)),
            None if waited > SILENCE => return Ok(None),
            _ => folder.disk().sleep(LOOK),
        }
    }
}

fn remove_tree(disk: &dyn Disk, folder: &Path) -> io::Result<()> {
    for name in if_found(disk.list(folder))?.unwrap_or_default() {
        let path = folder.join(&name);
        if has_extension(&name, PRIVATE) {
            remove_tree(disk, &path)?;
        } else {
            if_found(disk.remove_file(&path))?;
        }
    }
    if_found(disk.remove_folder(folder)).map(drop)
}

/// Whatever cannot be removed here holds no work, and the next claim removes it.
impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((alive, heart)) = self.heart.take() {
            drop(alive);
            let _ = heart.join();
        }
        let (folder, disk) = (&self.folder, self.folder.disk());
        let is_empty = self.work.is_none_or(|work| matches!(disk.exists(&folder.path(work)), Ok(false)));
        if is_empty && self.run > 0 {
            let _ = folder.remove(&format!("{}.{CLAIM}", self.run));
        }
        let _ = folder.private("").map(|private| remove_tree(disk, &private));
        if is_empty && self.work.is_some() {
            let _ = disk.remove_folder(folder.place());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::RealDisk;

    #[test]
    fn a_claim_blocks_until_it_is_released_and_then_changes_nothing() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = Folder::new(Arc::new(RealDisk), temporary.path().join("work"));
        let first = Claim::take(&folder, Some("job")).unwrap().kept_alive();
        let old = first.folder().clone();
        old.write_bytes("job", b"first").unwrap();
        assert!(
            Claim::take(&folder, Some("job")).err().unwrap().to_string().contains("another job (process")
        );
        drop(first);
        let second = Claim::take(&folder, Some("job")).unwrap();
        assert_eq!(second.run(), 2);
        for refused in [old.write_bytes("job", b"late"), old.remove("job"), old.remove("none")] {
            assert!(refused.unwrap_err().to_string().contains("taken over"));
        }
        assert_eq!(folder.read_bytes("job").unwrap().unwrap(), b"first");
        second.folder().remove("job").unwrap();
        drop(second);
        assert!(!folder.place().exists());
    }
}
