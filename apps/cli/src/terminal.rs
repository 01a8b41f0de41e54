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
    write_if_read(text.as_bytes())
}

/// The same for any bytes.
pub fn write_if_read(bytes: &[u8]) -> Result<bool, Failure> {
    match std::io::stdout().write_all(bytes) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::new(format!("cannot print: {error}"))),
    }
}

/// Text from elsewhere, with nothing that a terminal would obey.
pub fn harmless(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{fffd}")
}

/// Prints the message of a failure, and gives the exit status.
pub fn conclude(outcome: Result<(), Failure>) -> ExitCode {
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {failure}");
    ExitCode::from(failure.status)
}
