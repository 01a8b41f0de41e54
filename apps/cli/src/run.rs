//! `spidercube run`

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use spidercube::{Failure, StopSignals, World};
use spidercube_commands::{Request, Tally, Template};
use spidercube_durable::{SET_ASIDE, Start, TimeLimit};
use spidercube_events::read_input_list;
use spidercube_map::Needs;

use crate::durations::{parse_duration, parse_time_limit};
use crate::progress::Display;
use crate::terminal::{conclude, harmless, print, print_if_read};

const LARGEST_OUTPUT: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The command, then `:::` and the items. Several `:::` lists give every combination
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    line: Vec<OsString>,
    /// Save each command's exit status, time, memory, host and output in this file
    #[arg(short, long, value_name = "FILE.h5", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// Read the first list of items from this file, one on each line
    #[arg(long, value_name = "FILE")]
    input_list: Option<PathBuf>,
    /// Print the commands, and run none
    #[arg(long)]
    dry_run: bool,
    /// Run this many commands at once on each MPI rank [default: as many as its cores and GPUs allow]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Kill it after this long, such as 90s or 10min
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Each command")]
    timeout: Option<Duration>,
    /// Kill it if its processes use more memory than this, such as 2GiB
    #[arg(long, value_name = "SIZE", help_heading = "Each command")]
    memory: Option<ByteSize>,
    /// Give up on it after this many failures, and go on with the others
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(help_heading = "Each command")]
    attempts: u32,
    /// Give it this many cores [default: 1]
    #[arg(long, value_name = "N", help_heading = "Each command")]
    cores: Option<NonZeroUsize>,
    /// Give it this many GPUs of its own
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Each command")]
    gpus: usize,
    /// Run it in an empty folder of its own, which is removed afterwards
    #[arg(long, help_heading = "Each command")]
    scratch: bool,
    /// Keep this much of its stdout, and as much of its stderr. Longer output loses its middle
    #[arg(long, value_name = "SIZE", default_value = "64KiB", help_heading = "Each command")]
    output_limit: ByteSize,

    /// Run the failed commands again, and accept a changed command line or program
    #[arg(long, help_heading = "Stopping and resuming")]
    retry: bool,
    /// Discard the results of earlier runs
    #[arg(long, conflicts_with = "retry", help_heading = "Stopping and resuming")]
    force: bool,
    /// Save the work and stop after this long, such as 2h or none [default: shortly before the Slurm job's end]
    #[arg(long, value_name = "DURATION", value_parser = parse_time_limit)]
    #[arg(help_heading = "Stopping and resuming")]
    time_limit: Option<TimeLimit>,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    let Some(output) = arguments.output.clone().filter(|_| !arguments.dry_run) else {
        return conclude(if let Some(1..) = spidercube::launcher_rank() { Ok(()) } else { arguments.show() });
    };
    // MPI takes seconds to start, and a signal in that time is a request to stop too.
    let _signals = StopSignals::catch();
    spidercube::launch(|world| arguments.farm(world, output))
}

impl Arguments {
    fn template(&self) -> Result<Template, Failure> {
        let listed = self.input_list.as_deref().map(read_input_list).transpose()?;
        Template::new(&self.line, listed.map(|paths| paths.into_iter().map(OsString::from).collect()))
    }

    fn show(&self) -> Result<(), Failure> {
        for command in self.template()?.commands() {
            if !print_if_read(&format!("{command}\n"))? {
                break;
            }
        }
        Ok(())
    }

    fn farm(&self, world: &World, output: PathBuf) -> Result<(), Failure> {
        if self.output_limit.as_u64() > LARGEST_OUTPUT {
            return Err(Failure::bad_input(
                "--output-limit is at most 256 MiB; have the command write a file",
            ));
        }
        if self.memory.is_some_and(|memory| memory < ByteSize::mib(1)) {
            return Err(Failure::bad_input("--memory is at least 1 MiB; write it with a unit, such as 2GiB"));
        }
        let template = world.agree((world.rank() == 0).then(|| self.template()).transpose())?;
        let request = Request {
            output,
            start: if self.force {
                Start::Force
            } else if self.retry {
                Start::Retry
            } else {
                Start::Resume
            },
            time_limit: self.time_limit.unwrap_or_default(),
            needs: Needs {
                processes: self.jobs,
                cores: self.cores,
                gpus: NonZeroUsize::new(self.gpus),
                timeout: self.timeout,
                memory: self.memory.map(|memory| memory.as_u64()),
                attempts: Some(self.attempts),
                tasks_per_process: None,
            },
            has_scratch: self.scratch,
            output_limit: self.output_limit.as_u64() as usize,
        };
        let display = Display::of("commands");
        let on_status = Box::new(move |status: &_| display.update(status));
        let Tally { commands, failed, failures } =
            spidercube_commands::run(world, template.as_ref(), &request, on_status)?;
        let output = request.output.display();
        if failed == 0 {
            return template
                .map_or(Ok(()), |_| print(&format!("{output}: {commands} commands have succeeded\n")));
        }
        let listed = String::from_iter(
            failures.iter().map(|(row, item, cause)| format!("\n  row {row}, item {item}: {cause}")),
        );
        let message = format!(
            "done, but {failed} of {commands} commands have failed:{}\n\
             `spidercube log {output} --failed` shows them all, and --retry runs them again",
            harmless(&listed)
        );
        Err(Failure { status: SET_ASIDE, message })
    }
}
