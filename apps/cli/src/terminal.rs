//! What a command prints, and how it ends.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use spidercube::Failure;

/// Writes to standard output. A reader that stops early, as `head` does, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    print_if_read(text).map(drop)
}

/// The same, but says whether there is still a reader.
pub fn print_if_read(text: &str) -> Result<bool, Failure> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::new(format!("cannot print: {error}"))),
    }
}

/// Prints the message of a failure, and gives the exit status.
pub fn conclude(outcome: Result<(), Failure>) -> ExitCode {
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {failure}");
    ExitCode::from(failure.status)
}
