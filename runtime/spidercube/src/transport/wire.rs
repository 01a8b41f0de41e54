//! The seam under the network: messages that keep their order between two ranks, and a clock.

use std::ffi::c_int;
use std::time::Instant;

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::AsRaw;
use spidercube_engine::{Bytes, Time};
use spidercube_topology::Rank;

/// Large messages are fetched side by side, since each waits for a handshake.
const MOST_ARRIVING: usize = 128;

pub(super) struct Message {
    pub from: Rank,
    pub tag: u8,
    pub bytes: Vec<u8>,
}

/// No call blocks, and nothing moves but in a call.
pub(super) trait Wire {
    fn send(&mut self, to: Rank, tag: u8, bytes: Bytes);
    /// Moves earlier sends along, and says whether any has ended.
    fn continue_sends(&mut self) -> bool;
    fn unsent_bytes(&self) -> usize;
    fn receive(&mut self) -> Option<Message>;
    /// Whether a message has begun to arrive.
    fn is_receiving(&self) -> bool;
    fn now(&self) -> Time;
}

/// MPI messages on a communicator that nothing else uses.
pub(super) struct MpiWire {
    communicator: SimpleCommunicator,
    epoch: Instant,
    /// The sends in progress, and at the same places the bytes that they read.
    sends: Vec<ffi::MPI_Request>,
    unsent: Vec<Bytes>,
    unsent_bytes: usize,
    /// The same for receives, oldest first. Each has its length, and is whole once its request is null.
    receives: Vec<ffi::MPI_Request>,
    arriving: Vec<(Message, usize)>,
    completed: Vec<c_int>,
}

// SAFETY: MPI runs at `MPI_THREAD_MULTIPLE`, where any thread may use a handle.
unsafe impl Send for MpiWire {}

fn no_request() -> ffi::MPI_Request {
    // SAFETY: a constant of the MPI library.
    unsafe { ffi::RSMPI_REQUEST_NULL }
}

/// Lists the places of the requests that have ended in `completed`, and makes those null.
fn test_some(requests: &mut [ffi::MPI_Request], completed: &mut Vec<c_int>) {
    let mut count = 0;
    completed.resize(requests.len(), 0);
    // SAFETY: `completed` has a place for every request.
    unsafe {
        let (length, requests) = (requests.len() as c_int, requests.as_mut_ptr());
        ffi::MPI_Testsome(length, requests, &mut count, completed.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
    }
    completed.truncate(count.max(0) as usize);
}

impl MpiWire {
    pub fn new(communicator: SimpleCommunicator, epoch: Instant) -> Self {
        let (sends, unsent, unsent_bytes, receives, arriving, completed) = Default::default();
        Self { communicator, epoch, sends, unsent, unsent_bytes, receives, arriving, completed }
    }

    /// Starts to fetch the next message into a buffer of its own, and says whether there was one.
    fn start_receive(&mut self) -> bool {
        let (mut is_there, mut length, mut request) = (0, 0, no_request());
        // SAFETY: handles and statuses are plain data. The buffer has room for the message, and
        // stays where it is until the request has ended.
        unsafe {
            let (mut handle, mut status) = std::mem::zeroed::<(ffi::MPI_Message, ffi::MPI_Status)>();
            let (source, tag, communicator) =
                (ffi::RSMPI_ANY_SOURCE, ffi::RSMPI_ANY_TAG, self.communicator.as_raw());
            ffi::MPI_Improbe(source, tag, communicator, &mut is_there, &mut handle, &mut status);
            if is_there == 0 {
                return false;
            }
            ffi::MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut length);
            let mut bytes = Vec::<u8>::with_capacity(length as usize);
            ffi::MPI_Imrecv(bytes.as_mut_ptr().cast(), length, ffi::RSMPI_UINT8_T, &mut handle, &mut request);
            let message = Message { from: status.MPI_SOURCE as Rank, tag: status.MPI_TAG as u8, bytes };
            self.arriving.push((message, length as usize));
        }
        self.receives.push(request);
        true
    }

    /// The oldest message that is whole, and has none from its sender before it.
    fn take_whole(&mut self) -> Option<Message> {
        let is_first =
            |at: usize| self.arriving[..at].iter().all(|(other, _)| other.from != self.arriving[at].0.from);
        let at = (0..self.receives.len()).find(|&at| self.receives[at] == no_request() && is_first(at))?;
        self.receives.remove(at);
        let (mut message, length) = self.arriving.remove(at);
        // SAFETY: MPI has written that many bytes.
        unsafe { message.bytes.set_len(length) };
        Some(message)
    }

    fn continue_receives(&mut self) -> Option<Message> {
        if !self.receives.is_empty() {
            test_some(&mut self.receives, &mut self.completed);
        }
        self.take_whole()
    }
}

impl Wire for MpiWire {
    fn send(&mut self, to: Rank, tag: u8, bytes: Bytes) {
        let (data, count, mut request) = (bytes.as_ptr().cast(), bytes.len() as c_int, no_request());
        let mut has_ended = 0;
        // SAFETY: the bytes are kept until the send has ended.
        unsafe {
            let communicator = self.communicator.as_raw();
            ffi::MPI_Isend(
                data,
                count,
                ffi::RSMPI_UINT8_T,
                to as c_int,
                tag.into(),
                communicator,
                &mut request,
            );
            ffi::MPI_Test(&mut request, &mut has_ended, ffi::RSMPI_STATUS_IGNORE);
        }
        // Most have gone already, and then nobody need come back for them.
        if has_ended == 0 {
            self.unsent_bytes += bytes.len();
            self.sends.push(request);
            self.unsent.push(bytes);
        }
    }

    fn continue_sends(&mut self) -> bool {
        test_some(&mut self.sends, &mut self.completed);
        self.completed.sort_unstable();
        for &at in self.completed.iter().rev() {
            self.sends.swap_remove(at as usize);
            self.unsent_bytes -= self.unsent.swap_remove(at as usize).len();
        }
        !self.completed.is_empty()
    }

    #[inline]
    fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    fn receive(&mut self) -> Option<Message> {
        let mut whole = self.take_whole();
        // MPI may show a message only at the probe after the one that fetched it.
        while whole.is_none() && self.receives.len() < MOST_ARRIVING && (0..2).any(|_| self.start_receive()) {
            whole = self.continue_receives();
        }
        whole.or_else(|| self.continue_receives())
    }

    #[inline]
    fn is_receiving(&self) -> bool {
        !self.receives.is_empty()
    }

    fn now(&self) -> Time {
        self.epoch.elapsed().as_nanos() as Time
    }
}

impl Drop for MpiWire {
    fn drop(&mut self) {
        for requests in [&mut self.receives, &mut self.sends] {
            // SAFETY: the requests are this wire's own, and their buffers are freed only afterwards.
            unsafe {
                ffi::MPI_Waitall(requests.len() as c_int, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE)
            };
        }
    }
}
