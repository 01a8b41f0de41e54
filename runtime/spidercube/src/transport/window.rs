//! The memory that a host's ranks share. Some MPIs refuse to make any, so it comes from the system.

use std::fs::{File, remove_file};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::ptr::NonNull;

use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use rustix::fs::{FallocateFlags, fallocate};
use spidercube_mailbox::Mailbox;
use spidercube_topology::Rank;

use crate::world::World;

/// The mailboxes of a host's ranks.
pub(super) struct Window {
    mailboxes: NonNull<Mailbox>,
    pub ranks: Range<Rank>,
}

// SAFETY: mailboxes are `Sync`.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// For the `ranks` of this host, which all make this call. It may fail on only some of them.
    pub fn new(world: &World, ranks: Range<Rank>) -> io::Result<Self> {
        let (host, is_first) = (world.host_communicator(), world.rank() == ranks.start);
        let mut number = RandomState::new().hash_one(std::process::id());
        let path = |number: u64| format!("/dev/shm/spidercube-{number:016x}");
        let open = |number| {
            File::options().read(true).write(true).create_new(is_first).mode(0o600).open(path(number))
        };
        let made = is_first.then(|| open(number));
        host.process_at_rank(0).broadcast_into(&mut number);
        let file = made.unwrap_or_else(|| open(number));
        host.barrier();
        if is_first && file.is_ok() {
            remove_file(path(number))?;
        }
        // Its own mailbox is then near this rank, and a full /dev/shm shows now and not as a crash.
        let (file, size) = (file?, size_of::<Mailbox>());
        fallocate(
            &file,
            FallocateFlags::empty(),
            u64::from(world.rank() - ranks.start) * size as u64,
            size as u64,
        )?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: it makes a new mapping.
        match unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                ranks.len() * size,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            memory => {
                Ok(Self { mailboxes: NonNull::new(memory.cast()).expect("a mapping is not at 0"), ranks })
            }
        }
    }

    /// Only once every rank is known to have its window.
    #[inline]
    pub fn mailbox(&self, rank: Rank) -> &Mailbox {
        assert!(self.ranks.contains(&rank));
        // SAFETY: its owner has given it room, which starts as zeros, and it is mapped until `drop`.
        unsafe { self.mailboxes.add((rank - self.ranks.start) as usize).as_ref() }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: no borrow of a mailbox outlives `self`, and the other ranks have their own mappings.
        unsafe { libc::munmap(self.mailboxes.as_ptr().cast(), self.ranks.len() * size_of::<Mailbox>()) };
    }
}
