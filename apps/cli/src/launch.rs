//! `spidercube launch`

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use spidercube_launch::{Kind, Request, launch, report_on_host};

use crate::durations::parse_duration;
use crate::terminal::conclude;

/// Hosts report each second.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
    /// The launcher to use [default: whichever suits the MPI and the site]
    #[arg(long, value_parser = PossibleValuesParser::new(["srun", "mpirun"]).map(|name| if name == "srun" { Kind::Srun } else { Kind::Mpirun }))]
    launcher: Option<Kind>,
    /// Go on without a host that has been silent for this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    silence: Duration,
    #[arg(long, hide = true)]
    report_on_host: bool,
}

pub fn run(Arguments { program, launcher, silence, report_on_host: reports }: Arguments) -> ExitCode {
    if reports {
        return conclude(report_on_host(&program[0]));
    }
    if spidercube::launcher_rank().is_some() {
        return conclude(Err(spidercube::Failure::bad_input(
            "launch starts the ranks itself; leave out srun or mpirun",
        )));
    }
    match launch(&Request { program, launcher, patience: silence.max(LEAST_PATIENCE) }) {
        Ok(status) => status.into(),
        Err(failure) => conclude(Err(failure)),
    }
}
