//! One job's view of the simulated disk, and what befalls its calls.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use rand::prelude::*;
use spidercube_files::{Access, Disk, DiskFile, Process};

use crate::tree::{Node, Tree};
use crate::{Job, Simulation, State};

const CALL: Duration = Duration::from_millis(5);

pub(crate) struct Life {
    pub host: usize,
    pub is_killed: bool,
    pub has_ended: bool,
    pub has_claimed: bool,
    /// How many files had been made when it was displaced.
    pub displaced_at: Option<usize>,
    /// Where it has written within files that it did not make.
    pub written: Vec<(usize, Range<u64>)>,
}

#[derive(Clone)]
pub(crate) struct Host {
    pub simulation: Simulation,
    /// `None` for an observer.
    pub id: Option<usize>,
}

impl std::fmt::Debug for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "job {:?}", self.id)
    }
}

impl Host {
    pub fn live(self, job: Job<'_>) {
        struct End(Host, usize);
        impl Drop for End {
            fn drop(&mut self) {
                let mut state = self.0.simulation.state();
                state.lives[self.1].has_ended = true;
                state.turn = state.lives.iter().position(|life| !life.has_ended);
                self.0.simulation.0.1.notify_all();
            }
        }
        let _end = End(self.clone(), self.id.expect("it is a job"));
        drop(self.await_turn(self.simulation.state()));
        job(Arc::new(self));
    }

    fn await_turn<'a>(&'a self, state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        self.simulation
            .0
            .1
            .wait_while(state, |state| state.turn != self.id)
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for whatever else happens first. A job that has been killed gets no further.
    fn begin_call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.simulation.state();
        let Some(id) = self.id else { return Ok(state) };
        let State { random, mishaps, lives, tree, now, count, turn, .. } = &mut *state;
        if !lives[id].is_killed {
            *now += CALL;
            if random.random_bool(mishaps.power_cut) {
                tree.lose_power(random);
                lives.iter_mut().for_each(|life| life.is_killed = true);
            }
            lives[id].is_killed |= random.random_bool(mishaps.kill);
            *count += u64::from(lives[id].is_killed);
            let other = (0..lives.len()).find(|&other| other != id && !lives[other].has_ended);
            if other.is_some() && random.random_bool(mishaps.suspension) {
                (*turn, *count) = (other, *count + 1);
                self.simulation.0.1.notify_all();
                state = self.await_turn(state);
            }
        }
        if state.lives[id].is_killed { Err(io::Error::other("it has been killed")) } else { Ok(state) }
    }

    fn is_unlucky(&self, state: &mut State) -> bool {
        let is_unlucky = self.id.is_some() && state.random.random_bool(state.mishaps.error);
        state.count += u64::from(is_unlucky);
        is_unlucky
    }

    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.begin_call()?;
        if self.is_unlucky(&mut state) { Err(simulated_error()) } else { Ok(state) }
    }

    /// A change may take effect although its answer is lost.
    fn change<T>(&self, paths: &[&Path], change: impl FnOnce(&mut Tree) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.call()?;
        let is_public = |path: &&&Path| {
            !path.to_string_lossy().contains(".run/")
                && path.extension().is_some_and(|kind| kind != "work" && kind != "run")
        };
        let changed = change(&mut state.tree)?;
        if let Some(path) = paths
            .iter()
            .find(is_public)
            .filter(|_| self.id.is_some_and(|id| state.lives[id].displaced_at.is_some()))
        {
            drop(state);
            panic!("a displaced job has changed {}", path.display());
        }
        if self.is_unlucky(&mut state) { Err(simulated_error()) } else { Ok(changed) }
    }
}

fn simulated_error() -> io::Error {
    io::Error::other("a simulated error")
}

impl Disk for Host {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = if access == Access::Create {
            self.change(&[path], |tree| tree.make_file(path))?
        } else {
            self.call()?.tree.file(path)?
        };
        Ok(Box::new(OpenFile { host: self.clone(), file, access, has_lost_a_write: false.into() }))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        let state = self.call()?;
        Ok(match state.tree.find(path)? {
            Node::File(file) => state.tree.files[file].content.len() as u64,
            Node::Folder(_) => 0,
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(&[from, to], |tree| tree.rename(from, to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        if !self.simulation.state().has_links {
            return Err(ErrorKind::Unsupported.into());
        }
        self.change(&[to], |tree| tree.add(to, tree.find(from)?))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.change(&[path], |tree| tree.file(path).and_then(|_| tree.remove(path)))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        self.change(&[path], |tree| tree.make_folder(path))
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.change(&[path], |tree| tree.remove(path))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.call()?.tree.list(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.call()?.tree.sync_folder(folder)
    }

    fn lend(&self, path: &Path, library: &mut dyn FnMut(&Path)) -> io::Result<()> {
        let mut state = self.call()?;
        let real = tempfile::NamedTempFile::new_in("/dev/shm").or_else(|_| tempfile::NamedTempFile::new())?;
        if let Ok(file) = state.tree.file(path) {
            std::fs::write(&real, &state.tree.files[file].content)?;
            library(real.path());
            return Ok(());
        }
        library(real.path());
        let content = std::fs::read(&real)?;
        if content.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        state.tree.make_file(path).map(|file| state.tree.files[file].content = content)
    }

    fn now(&self) -> Duration {
        self.simulation.state().now
    }

    fn sleep(&self, time: Duration) {
        // A wait of many short sleeps would meet more mishaps than all else together.
        self.simulation.state().now += time.max(Duration::from_secs(2));
    }

    fn nonce(&self) -> u64 {
        self.simulation.state().random.random()
    }

    fn process(&self) -> Process {
        let id = self.id.unwrap_or_default();
        Process {
            host: self.simulation.state().lives[id].host.to_string(),
            pid: id as u32,
            ..Process::default()
        }
    }

    fn is_alive(&self, process: &Process) -> Option<bool> {
        let is_here = self.process().host == process.host;
        let state = self.simulation.state();
        state
            .lives
            .get(process.pid as usize)
            .filter(|_| is_here)
            .map(|life| !life.is_killed && !life.has_ended)
    }
}

struct OpenFile {
    host: Host,
    file: usize,
    access: Access,
    has_lost_a_write: AtomicBool,
}

impl OpenFile {
    /// Only the first call that looks hears of it.
    fn report_lost_write(&self) -> io::Result<()> {
        if self.has_lost_a_write.swap(false, Relaxed) { Err(simulated_error()) } else { Ok(()) }
    }
}

impl DiskFile for OpenFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        assert_eq!(self.access, Access::Read);
        let state = self.host.call()?;
        let content = state.tree.files[self.file]
            .content
            .get(offset as usize..)
            .and_then(|rest| rest.get(..bytes.len()));
        content.map(|content| bytes.copy_from_slice(content)).ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert_ne!(self.access, Access::Read);
        let mut state = self.host.begin_call()?;
        if let Some(life) =
            self.host.id.map(|id| &mut state.lives[id]).filter(|_| self.access == Access::Write)
        {
            life.written.push((self.file, offset..offset + bytes.len() as u64));
            if life.displaced_at.is_some_and(|files| self.file >= files) {
                drop(state);
                panic!("a displaced job has written to a file of a later one");
            }
        }
        let (is_cut, is_lost) = (self.host.is_unlucky(&mut state), self.host.is_unlucky(&mut state));
        let (content, start) = (&mut state.tree.files[self.file].content, offset as usize);
        let bytes = &bytes[..if is_cut { bytes.len() / 2 } else { bytes.len() }];
        content.resize(content.len().max(start + bytes.len()), 0);
        if is_lost {
            self.has_lost_a_write.store(true, Relaxed);
        } else {
            content[start..][..bytes.len()].copy_from_slice(bytes);
        }
        if is_cut { Err(simulated_error()) } else { Ok(()) }
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.host.call()?.tree.files[self.file].content.len() as u64)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.host.call()?;
        let file = &mut state.tree.files[self.file];
        file.synced.clone_from(&file.content);
        // Some file systems report it only at the close.
        if state.random.random() { self.report_lost_write() } else { Ok(()) }
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        drop(self.host.call()?);
        self.report_lost_write()
    }
}
