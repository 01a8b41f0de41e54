//! `spidercube detector`, and the options by which other commands choose a detector.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use spidercube_events::load_detector;
use spidercube_tracking::{BUILT_IN_DETECTORS, Detector};

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A built-in detector, whose file is printed, or a file, which is checked and summarised [default: list the built-in ones]
    #[arg(value_name = "NAME|FILE.toml")]
    detector: Option<PathBuf>,
    /// Summarise a built-in detector too: its layers by number and its finder settings
    #[arg(long, requires = "detector")]
    summary: bool,
}

#[derive(clap::Args)]
pub struct DetectorChoice {
    /// acts-generic, cplear, trackml or a detector file
    #[arg(long, value_name = "NAME|FILE.toml")]
    detector: PathBuf,
    /// A constant field along z, instead of the detector's
    #[arg(long, value_name = "TESLA", allow_negative_numbers = true)]
    pub field: Option<f64>,
}

impl DetectorChoice {
    /// A built-in detector or a file, with its own field.
    pub fn named(detector: PathBuf) -> Self {
        Self { detector, field: None }
    }

    pub fn load(&self) -> Result<Detector, Failure> {
        let detector = load_detector(&self.detector)?;
        Ok(self.field.map_or(Ok(detector.clone()), |tesla| detector.with_field(tesla))?)
    }

    /// The detector's file, unless it is built in.
    pub fn file(&self) -> Option<PathBuf> {
        built_in_text(&self.detector).is_none().then(|| self.detector.clone())
    }
}

fn built_in_text(name: &Path) -> Option<&'static str> {
    BUILT_IN_DETECTORS
        .iter()
        .find(|(known, _)| name.as_os_str().eq_ignore_ascii_case(known))
        .map(|&(_, text)| text)
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Some(name) = arguments.detector else {
        return print(&BUILT_IN_DETECTORS.map(|(name, _)| format!("{name}\n")).concat());
    };
    match built_in_text(&name) {
        Some(text) if !arguments.summary => print(text),
        _ => print(&load_detector(&name)?.summary()),
    }
}

/// Writes to standard output. A reader that stops early, as `head` does, is no failure.
pub fn print(text: &str) -> Result<(), Failure> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::other(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}
