//! Starts a program on a cluster, and starts it again until its work is done, as `spidercube launch` does.
//!
//! No launcher lets ranks outlive a dead one reliably, so a job survives by resuming.

mod allocation;
mod launcher;
mod run;
mod watch;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use spidercube::{Failure, StopSignals, warn};
use spidercube_durable::{LaunchNotes, SET_ASIDE, slurm};
use xxhash_rust::xxh3::xxh3_64;

use allocation::Allocation;
pub use launcher::Kind;
use launcher::Launcher;
use run::Run;
pub use watch::report_on_host;

const MOST_REQUEUES: u32 = 100;

/// What to launch, and how.
pub struct Request {
    /// With its arguments.
    pub program: Vec<OsString>,
    /// In place of the one that suits this MPI.
    pub launcher: Option<Kind>,
    /// A host is given up when it has been silent for this long.
    pub patience: Duration,
}

/// Gives the program's last exit status.
pub fn launch(request: &Request) -> Result<u8, Failure> {
    let _signals = StopSignals::catch();
    if which::which(&request.program[0]).is_err() {
        return Err(Failure::bad_input(format!("there is no program `{}`", request.program[0].display())));
    }
    let mut allocation = Allocation::find()?;
    let launcher = Launcher::choose(request.launcher, allocation.is_some())?;
    let job = std::env::var("SLURM_JOB_ID").unwrap_or_else(|_| format!("p{}", std::process::id()));
    let line = xxh3_64(request.program.join(" ".as_ref()).as_encoded_bytes()) as u32;
    let requeues =
        std::env::var("SLURM_RESTART_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let mut notes = LaunchNotes::open(&format!("{job}-{line:08x}"), requeues > 0)?;
    let outcome = loop {
        notes.begin_run();
        // Programs stop by themselves before this.
        let end =
            slurm::time_left().map(|left| Instant::now() + left.saturating_sub(slurm::margin(left) / 4));
        let command = launcher.command(allocation.as_ref(), &request.program);
        let (status, silent) =
            Run::start(command, &notes, allocation.as_ref(), request.patience, end)?.follow()?;
        if matches!(status, 0 | Failure::BAD_INPUT | SET_ASIDE)
            || matches!(StopSignals::caught(), Some("SIGTERM" | "SIGINT"))
        {
            break Ok(status);
        }
        let lost = allocation.as_mut().map(|allocation| allocation.drop_hosts(&silent)).unwrap_or_default();
        let has_time = StopSignals::caught().is_none() && end.is_none_or(|end| Instant::now() < end);
        let give_up =
            |why: &str| Err(Failure { status, message: format!("the run ended with status {status}{why}") });
        match notes.has_progressed()? {
            _ if allocation.as_ref().is_some_and(Allocation::is_empty) => {
                break give_up(", and no host is left");
            }
            _ if has_time && !lost.is_empty() => {
                warn(format_args!("lost {}; starting again on the other hosts", lost.join(", ")))
            }
            None => break Ok(status),
            Some(false) => break give_up(" and made no progress, so it is not repeated"),
            Some(true) if has_time && status != Failure::STOPPED => {
                warn(format_args!("the run ended with status {status}; starting again"));
            }
            Some(true) if allocation.is_none() => break Ok(status),
            Some(true) if requeues >= MOST_REQUEUES => break give_up(&format!(" after {requeues} requeues")),
            Some(true) => match allocation::requeue() {
                Ok(()) => return Ok(Failure::STOPPED),
                Err(refusal) => {
                    break Err(Failure {
                        status: Failure::STOPPED,
                        message: format!("{refusal}; submit it again"),
                    });
                }
            },
        }
    };
    notes.remove();
    outcome
}
