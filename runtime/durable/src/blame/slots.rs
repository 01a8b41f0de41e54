//! Files that say which rows each thread holds, and how its process ended, whatever ended it.
//!
//! A run has a file for each host, with a slot for each process and for each thread that holds rows.
//! Nothing is synced: the kernel keeps what a dead process has written.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use spidercube::Failure;

use crate::cannot;
use crate::folder::{Folder, HELD};

const SLOT_BYTES: usize = 16 << 10;
/// Where a slot has its [`Ending`], its [`Fault`], its version, its rank, its role, and its count of keys and the keys.
pub(super) const ENDING: u64 = 0;
pub(super) const FAULT: u64 = 1;
const VERSION: usize = 3;
const RANK: usize = 4;
const ROLE: usize = 8;
const KEYS: usize = 64;
/// The most rows that a thread holds at once.
pub(crate) const MOST_HELD: usize = (SLOT_BYTES - KEYS) / 8 - 1;

/// How a process ended, in its own slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Unknown,
    /// It was asked to by SIGTERM.
    Terminated,
    /// It ended its run, or the job, for a cause that lies with no row.
    Deliberate,
}

/// What went wrong on a thread, in its slot if it has one and in that of its process otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Signal(u8),
    Exit,
    Panic,
    Overrun,
}

impl Fault {
    pub(super) fn encode(self) -> [u8; 2] {
        match self {
            Self::Signal(number) => [1, number],
            Self::Exit => [2, 0],
            Self::Panic => [3, 0],
            Self::Overrun => [4, 0],
        }
    }

    fn decode(bytes: [u8; 2]) -> Option<Self> {
        [Self::Signal(bytes[1]), Self::Exit, Self::Panic, Self::Overrun]
            .into_iter()
            .find(|fault| fault.encode() == bytes)
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Signal(number) => {
                match super::witness::FATAL_SIGNALS.iter().find(|(signal, _)| *signal == i32::from(number)) {
                    Some((_, name)) => write!(f, "crashed with {name}"),
                    None => write!(f, "crashed with signal {number}"),
                }
            }
            Self::Exit => f.write_str("ended its process with exit or STOP"),
            Self::Panic => f.write_str("raised a panic or an exception"),
            Self::Overrun => f.write_str("overran its time limit"),
        }
    }
}

/// A host's file, as one process writes it.
pub(crate) struct SlotFile {
    pub(super) file: File,
    path: PathBuf,
    pub(super) rank: u32,
}

impl SlotFile {
    pub fn open(folder: &Folder, run: u64, host: u32, rank: u32) -> Result<Self, Failure> {
        let path = folder.path(&format!("{run}-{host}.{HELD}"));
        let file = File::options().write(true).create(true).truncate(false).open(&path);
        Ok(Self { file: file.map_err(|error| cannot("write", &path, error))?, path, rank })
    }

    /// Adds a slot and gives its offset. That of a process has no role.
    pub fn add_slot(&self, role: &str) -> Result<u64, Failure> {
        let (mut slot, role) = (vec![0; SLOT_BYTES], &role.as_bytes()[..role.len().min(KEYS - ROLE)]);
        slot[VERSION] = crate::FORMAT_VERSION as u8;
        slot[RANK..ROLE].copy_from_slice(&self.rank.to_le_bytes());
        slot[ROLE..][..role.len()].copy_from_slice(role);
        // Appends from one host do not overlap, on any file system.
        let end = File::options()
            .append(true)
            .open(&self.path)
            .and_then(|mut file| file.write_all(&slot).and_then(|()| file.stream_position()));
        Ok(end.map_err(|error| cannot("write", &self.path, error))? - SLOT_BYTES as u64)
    }

    pub fn write_keys(&self, slot: u64, keys: &[u64], buffer: &mut Vec<u8>) -> Result<(), Failure> {
        buffer.clear();
        buffer.extend([keys.len() as u64].iter().chain(keys).flat_map(|word| word.to_le_bytes()));
        self.file.write_all_at(buffer, slot + KEYS as u64).map_err(|error| cannot("write", &self.path, error))
    }

    /// It is async-signal-safe, and does not fail: the process is about to end.
    pub fn write_fault(&self, slot: u64, fault: Fault) {
        let _ = self.file.write_all_at(&fault.encode(), slot + FAULT);
    }
}

/// A slot as a later run reads it.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub ending: Ending,
    pub fault: Option<Fault>,
    pub rank: u32,
    pub role: String,
    pub keys: Vec<u64>,
}

pub(super) fn read_slots(bytes: &[u8]) -> impl Iterator<Item = Slot> {
    let slots = bytes
        .as_chunks::<SLOT_BYTES>()
        .0
        .iter()
        .filter(|slot| u32::from(slot[VERSION]) == crate::FORMAT_VERSION);
    slots.map(|slot| {
        let mut words = slot[KEYS..].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let count = words.next().unwrap_or(0) as usize;
        Slot {
            ending: [Ending::Terminated, Ending::Deliberate]
                .into_iter()
                .find(|ending| *ending as u8 == slot[ENDING as usize])
                .unwrap_or(Ending::Unknown),
            fault: Fault::decode([slot[FAULT as usize], slot[FAULT as usize + 1]]),
            rank: u32::from_le_bytes(slot[RANK..ROLE].try_into().expect("it has four bytes")),
            role: String::from_utf8_lossy(&slot[ROLE..KEYS]).trim_end_matches('\0').to_owned(),
            keys: words.take(count).collect(),
        }
    })
}
