//! Frames between hosts, as MPI messages on a communicator that nothing else uses.

use std::ffi::c_int;

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::AsRaw;
use spidercube_engine::Bytes;
use spidercube_topology::Rank;

use super::{Arrival, FRAGMENT_BYTES, Label, Reassembly};

const MORE_FOLLOWS: c_int = 0;
const LAST_FRAGMENT: c_int = 1;

pub(super) struct NetworkLink {
    communicator: SimpleCommunicator,
    /// One receive is always posted, into the inbox.
    receive: ffi::MPI_Request,
    inbox: Vec<u8>,
    /// The sends in progress, and at the same places the fragments that they read.
    sends: Vec<ffi::MPI_Request>,
    fragments: Vec<Bytes>,
    completed: Vec<c_int>,
    pub unsent_bytes: usize,
}

// SAFETY: MPI runs at `MPI_THREAD_MULTIPLE`, where any thread may use a handle.
unsafe impl Send for NetworkLink {}

impl NetworkLink {
    pub fn new(communicator: SimpleCommunicator) -> Self {
        let mut link = Self {
            communicator,
            // SAFETY: a constant of the MPI library.
            receive: unsafe { ffi::RSMPI_REQUEST_NULL },
            inbox: vec![0; FRAGMENT_BYTES],
            sends: Vec::new(),
            fragments: Vec::new(),
            completed: Vec::new(),
            unsent_bytes: 0,
        };
        link.post_receive();
        link
    }

    fn post_receive(&mut self) {
        let (inbox, communicator) = (self.inbox.as_mut_ptr().cast(), self.communicator.as_raw());
        // SAFETY: the inbox is neither moved nor read until the receive has completed or been cancelled.
        unsafe {
            let (source, tag) = (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_ANY_TAG);
            ffi::MPI_Irecv(
                inbox,
                FRAGMENT_BYTES as c_int,
                ffi::RSMPI_UINT8_T,
                source,
                tag,
                communicator,
                &mut self.receive,
            );
        }
    }

    pub fn send(&mut self, to: Rank, frame: Vec<u8>) {
        self.unsent_bytes += frame.len();
        let mut rest = Bytes::from(frame);
        while !rest.is_empty() {
            let fragment = rest.split_to(rest.len().min(FRAGMENT_BYTES));
            let tag = if rest.is_empty() { LAST_FRAGMENT } else { MORE_FOLLOWS };
            let (data, count) = (fragment.as_ptr().cast(), fragment.len() as c_int);
            // SAFETY: the fragment is kept until the send has completed.
            self.sends.push(unsafe {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                ffi::MPI_Isend(
                    data,
                    count,
                    ffi::RSMPI_UINT8_T,
                    to as c_int,
                    tag,
                    self.communicator.as_raw(),
                    &mut request,
                );
                request
            });
            self.fragments.push(fragment);
        }
    }

    /// Frees the fragments that have been sent, and says whether there were any.
    pub fn reap_sends(&mut self) -> bool {
        let mut count = 0;
        self.completed.resize(self.sends.len(), 0);
        // SAFETY: `completed` has a place for every request.
        unsafe {
            let (requests, completed) = (self.sends.as_mut_ptr(), self.completed.as_mut_ptr());
            ffi::MPI_Testsome(
                self.sends.len() as c_int,
                requests,
                &mut count,
                completed,
                ffi::RSMPI_STATUSES_IGNORE,
            );
        }
        self.completed.truncate(count.max(0) as usize);
        self.completed.sort_unstable();
        for &at in self.completed.iter().rev() {
            self.sends.swap_remove(at as usize);
            self.unsent_bytes -= self.fragments.swap_remove(at as usize).len();
        }
        count > 0
    }

    /// Reads one fragment, if there is one.
    pub fn receive(&mut self, reassembly: &mut Reassembly) -> Option<Arrival> {
        let (mut has_arrived, mut count) = (0, 0);
        // SAFETY: the request is the posted receive, and a status is plain integers.
        let status = unsafe {
            let mut status: ffi::MPI_Status = std::mem::zeroed();
            ffi::MPI_Test(&mut self.receive, &mut has_arrived, &mut status);
            if has_arrived == 0 {
                return None;
            }
            ffi::MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut count);
            status
        };
        let label =
            Label { from: status.MPI_SOURCE as Rank, last: status.MPI_TAG == LAST_FRAGMENT, urgent: false };
        let frame = reassembly.add(label, [&self.inbox[..count as usize], &[]]);
        self.post_receive();
        Some(frame)
    }
}

impl Drop for NetworkLink {
    fn drop(&mut self) {
        // SAFETY: the requests are this link's own, and their buffers are freed only afterwards.
        unsafe {
            ffi::MPI_Cancel(&mut self.receive);
            ffi::MPI_Wait(&mut self.receive, ffi::RSMPI_STATUS_IGNORE);
            ffi::MPI_Waitall(self.sends.len() as c_int, self.sends.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
        }
    }
}
