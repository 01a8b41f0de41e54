//! Running foreign code as the roles of a job.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use spidercube::mpi::topology::SimpleCommunicator;
use spidercube::mpi::traits::Communicator;
use spidercube::{Failure, Handle, Job, Layout, Summary};

use crate::role::{self, Names};
use crate::world;

/// The code of a role.
pub struct Program {
    /// The role's name in the layout.
    pub role: String,
    /// Whether several threads of one process may run it.
    pub is_thread_safe: bool,
    /// It reaches the tables through [`with_role`](crate::with_role).
    pub code: Box<dyn Fn() -> Result<(), Failure> + Send + Sync>,
}

/// Runs a job on the started [`world`]. It fails alike on every rank, and the first prints why. *Collective.*
pub fn run(layout: &Path, programs: Vec<Program>) -> Result<Summary, Failure> {
    let outcome = world::with(|world| {
        let outcome = match prepare(layout, programs) {
            Ok(job) => job.run(world),
            // The other ranks hear of it as their job starts.
            Err(failure) => world.agree(Err(failure)),
        };
        outcome.inspect_err(|failure| {
            if world.rank() == 0 {
                report(failure);
            }
        })
    });
    outcome.map_err(Failure::from).inspect_err(report)?
}

fn prepare(layout: &Path, programs: Vec<Program>) -> Result<Job<'static>, Failure> {
    let mut job = Job::new(Layout::from_file(layout)?);
    let names = Arc::new(Names::of(&mut job)?);
    for Program { role: name, is_thread_safe, code } in programs {
        let (own_name, names) = (name.clone(), names.clone());
        let code = move |handle: &Handle<'_>| role::enter(handle, &own_name, &names, &code);
        if is_thread_safe { job.threaded_role(&name, code) } else { job.role(&name, code) }
    }
    Ok(job)
}

/// Ends every rank at once, from any thread, with or without MPI.
#[expect(unsafe_code, reason = "exit handlers must not run while roles do")]
pub fn end_job(failure: &Failure) -> ! {
    role::fail_if_in_role(failure);
    report(failure);
    if world::has_peers() {
        SimpleCommunicator::world().abort(failure.status.into());
    }
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(failure.status.into()) }
}

/// Prints a failure in one write, so that the launcher does not mix it with other output.
pub fn report(failure: &Failure) {
    let _ = std::io::stderr().write_all(format!("error: {failure}\n").as_bytes());
}
