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
/// Where a slot has its [`Ending`], its [`Fault`], its version, its rank, whether it has done a row,
/// its role, the words of its error, and its count of keys and the keys.
pub(super) const ENDING: u64 = 0;
pub(super) const FAULT: u64 = 1;
const VERSION: usize = 3;
const RANK: usize = 4;
const HAS_DONE_A_ROW: usize = 8;
const ROLE: usize = 9;
const WORDS: usize = 64;
const KEYS: usize = 256;
/// The most rows that a thread holds at once.
pub(crate) const MOST_HELD: usize = (SLOT_BYTES - KEYS) / 8 - 1;

/// How a process ended, in its own slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Ending {
    #[default]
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
    Error,
}

impl Fault {
    pub(super) fn encode(self) -> [u8; 2] {
        match self {
            Self::Signal(number) => [1, number],
            Self::Exit => [2, 0],
            Self::Panic => [3, 0],
            Self::Overrun => [4, 0],
            Self::Error => [5, 0],
        }
    }

    fn decode(bytes: [u8; 2]) -> Option<Self> {
        [Self::Signal(bytes[1]), Self::Exit, Self::Panic, Self::Overrun, Self::Error]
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
            Self::Panic => f.write_str("panicked"),
            Self::Error => f.write_str("failed"),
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
        let (mut slot, role) = (vec![0; SLOT_BYTES], &role.as_bytes()[..role.len().min(WORDS - ROLE)]);
        slot[VERSION] = crate::FORMAT_VERSION as u8;
        slot[RANK..HAS_DONE_A_ROW].copy_from_slice(&self.rank.to_le_bytes());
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

    pub fn write_done_a_row(&self, slot: u64) -> Result<(), Failure> {
        let written = self.file.write_all_at(&[1], slot + HAS_DONE_A_ROW as u64);
        written.map_err(|error| cannot("write", &self.path, error))
    }

    /// Keeps the beginning of the message's first line.
    pub fn write_error(&self, slot: u64, message: &str) {
        let line = message.lines().next().unwrap_or_default().as_bytes();
        let _ = self.file.write_all_at(&line[..line.len().min(KEYS - WORDS)], slot + WORDS as u64);
        self.write_fault(slot, Fault::Error);
    }

    /// It is async-signal-safe, and does not fail: the process is about to end.
    pub fn write_fault(&self, slot: u64, fault: Fault) {
        let _ = self.file.write_all_at(&fault.encode(), slot + FAULT);
    }
}

/// A slot as a later run reads it.
#[derive(Clone, Debug, Default)]
pub(super) struct Slot {
    pub ending: Ending,
    pub fault: Option<Fault>,
    pub rank: u32,
    pub has_done_a_row: bool,
    pub role: String,
    pub words: String,
    pub keys: Vec<u64>,
}

impl Slot {
    /// Its fault, with the words of an error.
    pub fn cause(&self) -> Option<String> {
        let colon = if self.words.is_empty() { "" } else { ": " };
        Some(format!("{}{colon}{}", self.fault?, self.words))
    }
}

pub(super) fn read_slots(bytes: &[u8]) -> impl Iterator<Item = Slot> {
    let slots = bytes
        .as_chunks::<SLOT_BYTES>()
        .0
        .iter()
        .filter(|slot| u32::from(slot[VERSION]) == crate::FORMAT_VERSION);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
    slots.map(move |slot| {
        let mut words = slot[KEYS..].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let count = words.next().unwrap_or(0) as usize;
        Slot {
            ending: [Ending::Terminated, Ending::Deliberate]
                .into_iter()
                .find(|ending| *ending as u8 == slot[ENDING as usize])
                .unwrap_or(Ending::Unknown),
            fault: Fault::decode([slot[FAULT as usize], slot[FAULT as usize + 1]]),
            rank: u32::from_le_bytes(slot[RANK..HAS_DONE_A_ROW].try_into().expect("it has four bytes")),
            has_done_a_row: slot[HAS_DONE_A_ROW] != 0,
            role: text(&slot[ROLE..WORDS]),
            words: text(&slot[WORDS..KEYS]),
            keys: words.take(count).collect(),
        }
    })
}
