//! `spidercube detector`, and the options by which other commands choose a detector.

use std::path::{Path, PathBuf};

use spidercube::Failure;
use spidercube_events::load_detector;
use spidercube_tracking::{BUILT_IN_DETECTORS, Detector};

use crate::terminal::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// A built-in detector, whose file is printed, or a file, which is checked and summarised [default: list the built-in ones]
    #[arg(value_name = "NAME|FILE.toml")]
    detector: Option<PathBuf>,
    /// For a built-in detector, list its layers and finder settings instead of printing its file
    #[arg(long, requires = "detector")]
    summary: bool,
}

#[derive(clap::Args)]
pub struct DetectorChoice {
    /// acts-generic, cplear, trackml or a detector file
    #[arg(long, value_name = "NAME|FILE.toml")]
    detector: PathBuf,
    /// Use this constant field along z in place of the detector's
    #[arg(long, value_name = "TESLA", allow_negative_numbers = true)]
    pub field: Option<f64>,
}

impl DetectorChoice {
    /// A built-in detector or a file, with its own field.
    pub fn named(detector: PathBuf) -> Self {
        Self { detector, field: None }
    }

    pub fn load(&self) -> Result<Detector, Failure> {
        let detector = load_and_warn(&self.detector)?;
        self.field
            .map_or(Ok(detector.clone()), |tesla| detector.with_field(tesla))
            .map_err(Failure::bad_input)
    }

    /// The detector's file, unless it is built in.
    pub fn file(&self) -> Option<PathBuf> {
        built_in_text(&self.detector).is_none().then(|| self.detector.clone())
    }
}

fn load_and_warn(name: &Path) -> Result<Detector, Failure> {
    let detector = load_detector(name)?;
    detector.check_finding().map_err(|error| Failure::bad_input(format!("{}: {error}", name.display())))?;
    // A built-in detector is as it is meant, but a file that was started from one may not be.
    for warning in detector.warnings().iter().filter(|_| built_in_text(name).is_none()) {
        eprintln!("warning: {}: {warning}", name.display());
    }
    Ok(detector)
}

pub fn parse_point(text: &str) -> Result<[f64; 3], &'static str> {
    let numbers: Option<Vec<f64>> = text.split(',').map(|mm| mm.trim().parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or("expected three lengths in mm, such as 0.5,-0.3,10")
}

fn built_in_text(name: &Path) -> Option<&'static str> {
    name.to_str().and_then(Detector::built_in_text)
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Some(name) = arguments.detector else {
        return print(&BUILT_IN_DETECTORS.map(|(name, _)| format!("{name}\n")).concat());
    };
    match built_in_text(&name) {
        Some(text) if !arguments.summary => print(text),
        _ => print(&load_and_warn(&name)?.summary()),
    }
}
