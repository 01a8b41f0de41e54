//! Starting and finishing, and communicators.

use std::ffi::c_int;

use spidercube_c_boundary as boundary;
use spidercube_foreign::{self as foreign, world};

use crate::status::{Result, SPC_OK, guarded, guarded_value};

/// Starts MPI, or joins `MPI_COMM_WORLD` if the program has started it. Collective.
/// It is needed only for several jobs, or for communicators.
#[unsafe(no_mangle)]
pub extern "C" fn spc_start() -> c_int {
    guarded("spc_start", || Ok(world::start().map(|()| SPC_OK)?))
}

/// Like `spc_start`, on the ranks of the communicator with this Fortran handle, which stays the
/// program's. For an `MPI_Comm`, `spidercube_mpi.h` has `spc_adopt`. Collective.
#[unsafe(no_mangle)]
pub extern "C" fn spc_adopt_f(communicator: c_int) -> c_int {
    guarded("spc_adopt", || Ok(world::adopt(communicator).map(|()| SPC_OK)?))
}

/// Only for the Fortran module: how workers write out its compiler's units, and give it new random numbers.
#[unsafe(no_mangle)]
pub extern "C" fn spc_runtime_f(flush: extern "C" fn(), reseed: extern "C" fn(seed: u64)) {
    spidercube::FortranRuntime { flush, reseed }.register();
}

/// Ends what `spc_start` or `spc_adopt` began. It finalises MPI only if `spc_start` started it. Collective.
#[unsafe(no_mangle)]
pub extern "C" fn spc_finish() -> c_int {
    guarded("spc_finish", || Ok(world::finish().map(|()| SPC_OK)?))
}

/// This rank's position in the sequence, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_rank() -> c_int {
    guarded_value("spc_rank", -1, || Ok(world::place()?.0 as c_int))
}

/// How many ranks there are, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_ranks() -> c_int {
    guarded_value("spc_ranks", -1, || Ok(world::place()?.1 as c_int))
}

unsafe fn hand_out(communicator: *mut c_int, make: impl FnOnce() -> foreign::Result<i32>) -> Result<c_int> {
    let target = boundary::present(communicator, "communicator")?;
    unsafe { target.write(make()?) };
    Ok(SPC_OK)
}

/// Gives the Fortran handle of a new communicator of all ranks, in the order of the sequence.
/// The program frees it. Collective, and outside any job.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_communicator_f(communicator: *mut c_int) -> c_int {
    guarded("spc_communicator", || unsafe { hand_out(communicator, world::communicator) })
}

/// The same for this rank's sub-cube of dimension `level`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_sub_cube_communicator_f(level: u32, communicator: *mut c_int) -> c_int {
    guarded("spc_sub_cube_communicator", || unsafe {
        hand_out(communicator, || world::sub_cube_communicator(level))
    })
}

/// The same for all ranks in another `order` of the `dimension` bit positions, from node `start`.
/// `job_order` is the layout's `order`, or null for the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_communicator_along_f(
    job_order: *const u32,
    order: *const u32,
    dimension: usize,
    start: u32,
    communicator: *mut c_int,
) -> c_int {
    guarded("spc_communicator_along", || unsafe {
        let job_order =
            if job_order.is_null() { &[] } else { boundary::slice(job_order, dimension, "job_order")? };
        let order = boundary::slice(order, dimension, "order")?;
        hand_out(communicator, || world::communicator_along(job_order, order, start))
    })
}
