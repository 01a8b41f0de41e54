//! The operating system's files, clock and processes.
#![expect(
    unsafe_code,
    reason = "the standard library drops the error of `close`, and lacks `sync_file_range`"
)]

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::{Access, Disk, DiskFile, Process, folder_of};

/// The [`Disk`] of every program. It has no state, so a process may fork at any time.
#[derive(Clone, Copy, Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut options = File::options();
        options.read(access == Access::Read).write(access != Access::Read);
        options.create_new(access == Access::Create);
        Ok(Box::new(unless_missing(&[path], || options.open(path))?))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        forget(path);
        Ok(path.metadata()?.len())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        unless_missing(&[from, to], || fs::rename(from, to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        unless_missing(&[from, to], || fs::hard_link(from, to))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        unless_missing(&[path], || fs::remove_file(path))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        unless_missing(&[path], || fs::create_dir(path))
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        unless_missing(&[path], || fs::remove_dir(path))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let entries = unless_missing(&[folder], || folder.read_dir())?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
        match unless_missing(&[folder], || File::open(folder)).and_then(|folder| folder.sync_all()) {
            // Some file systems cannot sync a folder, and one that may not be read cannot be opened.
            Err(error) if matches!(error.kind(), InvalidInput | Unsupported | PermissionDenied) => Ok(()),
            synced => synced,
        }
    }

    fn lend(&self, path: &Path, library: &mut dyn FnMut(&Path)) -> io::Result<()> {
        library(path);
        Ok(())
    }

    fn now(&self) -> Duration {
        clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }

    fn nonce(&self) -> u64 {
        // A forked process has its parent's random state.
        RandomState::new().hash_one((std::process::id(), SystemTime::now()))
    }

    fn process(&self) -> Process {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        let space = boot.zip(fs::read_link("/proc/self/ns/pid").ok());
        Process {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            process_space: space.map(|(boot, namespace)| format!("{} {}", boot.trim(), namespace.display())),
            pid: std::process::id(),
            process_start: start_of(std::process::id()),
        }
    }

    fn is_alive(&self, process: &Process) -> Option<bool> {
        let is_visible = process.process_start.is_some()
            && process.process_space.is_some()
            && process.process_space == self.process().process_space;
        let start = start_of(process.pid);
        // Other users' processes may be hidden.
        is_visible
            .then(|| start == process.process_start)
            .filter(|_| start.is_some() || start_of(1).is_some())
    }
}

/// Makes this host forget what it knows of a name. NFS and FUSE remember for a minute or so that one
/// is missing, or which file has it, although another host has changed that.
fn forget(path: &Path) {
    // NFS asks its server whether a folder has changed when that is opened.
    let folder = folder_of(path);
    if File::open(folder).is_err_and(|error| error.kind() == ErrorKind::NotFound) && folder != path {
        forget(folder);
        drop(File::open(folder));
    }
    // FUSE asks about a name that is to be made. No folder can be linked, so nothing is.
    let _it_always_fails = fs::hard_link("/", path);
}

/// Believes that a file is missing only once the server has said so.
fn unless_missing<T>(paths: &[&Path], call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match call() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            paths.iter().for_each(|path| forget(path));
            call()
        }
        answer => answer,
    }
}

/// When a live process started.
fn start_of(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X")).and(fields.nth(18)).map(str::to_owned)
}

impl DiskFile for File {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn start_sync(&self) {
        // SAFETY: it takes no pointer. Without a flag to wait, it leaves any error for `sync` to report.
        unsafe { libc::sync_file_range(self.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        // SAFETY: the descriptor is given up, and so is closed once.
        if unsafe { libc::close(self.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
