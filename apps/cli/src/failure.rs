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

    /// Prints the message and gives the status.
    pub fn report(self) -> ExitCode {
        eprintln!("error: {}", self.message);
        ExitCode::from(self.status)
    }
}

impl From<spidercube_events::Error> for Failure {
    fn from(error: spidercube_events::Error) -> Self {
        match error {
            spidercube_events::Error::BadInput(message) => Self::bad_input(message),
            spidercube_events::Error::Other(message) => Self::other(message),
        }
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
