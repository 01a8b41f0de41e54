//! Why a command failed, and its exit status.

use std::fmt::Display;
use std::process::ExitCode;

/// A message for the user and an exit status.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    pub status: u8,
}

impl Failure {
    /// The arguments or the input are at fault: status 2.
    pub fn bad_input(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: 2 }
    }

    /// Anything else: status 1.
    pub fn other(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: 1 }
    }
}

/// Prints the message of a failure, and gives the exit status.
pub fn conclude(outcome: Result<(), Failure>) -> ExitCode {
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {}", failure.message);
    ExitCode::from(failure.status)
}

impl From<spidercube::Failure> for Failure {
    fn from(spidercube::Failure { status, message }: spidercube::Failure) -> Self {
        Self { message, status }
    }
}

impl From<Failure> for spidercube::Failure {
    fn from(Failure { message, status }: Failure) -> Self {
        Self { status, message }
    }
}

impl From<spidercube_events::Error> for Failure {
    fn from(error: spidercube_events::Error) -> Self {
        spidercube_reco::file_failure(error).into()
    }
}

impl From<spidercube_tracking::DetectorError> for Failure {
    fn from(error: spidercube_tracking::DetectorError) -> Self {
        Self::bad_input(error)
    }
}

impl From<spidercube_tracking::InstructionSetError> for Failure {
    fn from(error: spidercube_tracking::InstructionSetError) -> Self {
        Self::bad_input(error)
    }
}
