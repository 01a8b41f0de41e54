//! The ranks of this process's jobs. Communicators come and go as Fortran handles, which are
//! plain integers in every MPI.
#![expect(unsafe_code, reason = "handles are converted through MPI's C interface")]

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use spidercube::mpi::environment::{is_finalized, is_initialized, threading_support};
use spidercube::mpi::raw::{AsRaw, FromRaw};
use spidercube::mpi::topology::SimpleCommunicator;
use spidercube::mpi::traits::Communicator;
use spidercube::mpi::{Threading, ffi};
use spidercube::topology::Sequence;
use spidercube::{Failure, World};

use crate::fault::{Fault, Kind, Result};

struct Shared(World);

// SAFETY: a world exists only under MPI_THREAD_MULTIPLE, and the mutex admits one thread at a time.
unsafe impl Send for Shared {}

static WORLD: Mutex<Option<Shared>> = Mutex::new(None);
/// Apart from the world, because a running job holds that.
static PLACE: Mutex<Option<(u32, u32)>> = Mutex::new(None);

fn lock() -> Result<MutexGuard<'static, Option<Shared>>> {
    match WORLD.try_lock() {
        Ok(world) => Ok(world),
        Err(TryLockError::Poisoned(world)) => Ok(world.into_inner()),
        Err(TryLockError::WouldBlock) => {
            Err(Kind::State.because("a job is running; make this call before or after it"))
        }
    }
}

fn not_started() -> Fault {
    Kind::State.because("spidercube has not been started, or has been finished")
}

fn begin(make: impl FnOnce() -> std::result::Result<World, Failure>) -> Result<()> {
    let mut slot = lock()?;
    if slot.is_some() {
        return Err(Kind::State.because("spidercube has already been started; finish it first"));
    }
    if is_finalized() {
        return Err(Kind::State.because(
            "MPI has been finalised, and cannot start again; for several jobs, start spidercube before the first",
        ));
    }
    if is_initialized() && threading_support() != Threading::Multiple {
        return Err(Kind::State.because(
            "spidercube answers other ranks from a thread of its own, so MPI must allow threads; replace MPI_Init with\n  \
             C, C++:   MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided)\n  \
             Fortran:  call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided, ierror)\n  \
             mpi4py:   leave mpi4py.rc.threads and mpi4py.rc.thread_level as they are",
        ));
    }
    let world = make().map_err(|failure| Kind::State.because(failure))?;
    *PLACE.lock().unwrap_or_else(PoisonError::into_inner) = Some((world.rank(), world.ranks()));
    *slot = Some(Shared(world));
    Ok(())
}

/// Starts MPI, or joins `MPI_COMM_WORLD` if the host has started it. *Collective.*
pub fn start() -> Result<()> {
    begin(World::start)
}

/// Runs on the ranks of the host's communicator. *Collective.*
pub fn adopt(handle: i32) -> Result<()> {
    if !is_initialized() {
        return Err(
            Kind::State.because("there is no communicator to adopt, because MPI has not been started")
        );
    }
    begin(|| World::adopt(&duplicate(handle)?))
}

fn duplicate(handle: i32) -> std::result::Result<SimpleCommunicator, Failure> {
    // SAFETY: MPI is running. It checks the handle, except that Open MPI turns an unknown one into zero.
    unsafe {
        let (host, mut own, mut is_inter) = (ffi::RSMPI_Comm_f2c(handle), ffi::RSMPI_COMM_NULL, 0);
        if host == ffi::RSMPI_COMM_NULL || host == std::mem::zeroed() {
            return Err(Failure::new("the communicator to adopt is MPI_COMM_NULL, or none at all"));
        }
        ffi::MPI_Comm_test_inter(host, &mut is_inter);
        if is_inter != 0 {
            return Err(Failure::new("an intercommunicator cannot be adopted; use MPI_Intercomm_merge"));
        }
        ffi::MPI_Comm_dup(host, &mut own);
        Ok(SimpleCommunicator::from_raw(own))
    }
}

/// Frees the library's communicators, and finalises MPI if [`start`] started it. *Collective.*
pub fn finish() -> Result<()> {
    let world = lock()?.take().ok_or_else(not_started)?;
    *PLACE.lock().unwrap_or_else(PoisonError::into_inner) = None;
    if is_finalized() {
        std::mem::forget(world);
        return Err(finalised_early());
    }
    Ok(())
}

fn finalised_early() -> Fault {
    Kind::State.because("MPI has been finalised; finish spidercube before MPI_Finalize")
}

/// This rank's position in the sequence, and how many ranks there are.
pub fn place() -> Result<(u32, u32)> {
    PLACE.lock().unwrap_or_else(PoisonError::into_inner).ok_or_else(not_started)
}

/// Whether MPI is running, on more processes than this one.
pub fn has_peers() -> bool {
    is_initialized() && !is_finalized() && SimpleCommunicator::world().size() > 1
}

/// Lends the world to `call`, outside any job.
pub fn with<T>(call: impl FnOnce(&World) -> T) -> Result<T> {
    let world = lock()?;
    let Shared(world) = world.as_ref().ok_or_else(not_started)?;
    if is_finalized() { Err(finalised_early()) } else { Ok(call(world)) }
}

/// A new communicator of all ranks along the sequence, which the caller frees. *Collective.*
pub fn communicator() -> Result<i32> {
    with(World::communicator).map(hand_out)
}

/// A new communicator of this rank's sub-cube of dimension `level`. *Collective.*
pub fn sub_cube_communicator(level: u32) -> Result<i32> {
    with(|world| world.sub_cube_communicator(level.min(world.cube().dimension()))).map(hand_out)
}

/// A new communicator of all ranks in another order of the bit positions, from node `start`.
/// `job_order` is the layout's, and is empty for the default. *Collective.*
pub fn communicator_along(job_order: &[u32], order: &[u32], start: u32) -> Result<i32> {
    let along = with(|world| {
        world.communicator_along(
            &Sequence::new(job_order.to_vec(), 0)?,
            &Sequence::new(order.to_vec(), start)?,
        )
    })?;
    along.map(hand_out).map_err(|problem| Kind::Argument.because(problem))
}

fn hand_out(communicator: SimpleCommunicator) -> i32 {
    // SAFETY: it is a live communicator, and is never freed here.
    unsafe { ffi::RSMPI_Comm_c2f(std::mem::ManuallyDrop::new(communicator).as_raw()) }
}
