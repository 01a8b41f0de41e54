//! `spidercube align`

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use spidercube::Failure;
use spidercube_align::{Alignment, Options, Request, align};
use spidercube_events::{check_output, read_input_list, spare_raw_file};
use spidercube_files::{Error, PendingFile};
use spidercube_reco::CalibrationSet;
use spidercube_tracking::{Calibration, Settings, Species};

use crate::detector::parse_point;
use crate::output::{Output, shown_as};
use crate::terminal::print;

#[derive(clap::Args)]
#[command(mut_arg("path", shown_as("SETS.toml", "The calibration file to write")))]
pub struct Arguments {
    /// The raw files, which must all be of the same detector
    #[arg(value_name = "RAW.h5", required_unless_present = "input_list")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    /// Threads for each rank [default: the cores that it has to itself]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Use at most this many events, spread evenly over the input
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    events: Option<u64>,
    /// Also read the raw files that this file lists, one on each line
    #[arg(long, value_name = "FILE")]
    input_list: Option<PathBuf>,
    /// List the inputs that cannot be read, and go on without them
    #[arg(long)]
    skip_unreadable: bool,

    /// Roughly how far layers and modules may be out of place, in mm
    #[arg(long, value_name = "MM", default_value = "1", value_parser = parse_tolerance, help_heading = "What moves")]
    tolerance: f64,
    /// Keep these layers fixed, and align the others to them. Layers count from 0
    #[arg(long, value_name = "LAYER[,LAYER...]", value_delimiter = ',', help_heading = "What moves")]
    fix: Vec<u32>,
    /// Move only whole layers, and not their modules one by one
    #[arg(long, help_heading = "What moves")]
    layers_only: bool,
    /// Start from this calibration file, which must have one set, and use only the events that it covers
    #[arg(long, value_name = "FILE.toml", help_heading = "What moves")]
    calibration: Option<PathBuf>,

    /// The particle whose mass the fit assumes: electron, muon, pion, kaon or proton
    #[arg(long, value_name = "NAME", default_value = "pion", help_heading = "Physics")]
    mass: Species,
    /// The centre of the beam, in mm, to which the detector is then aligned [default: the detector's, or else it is fitted]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_point, allow_hyphen_values = true, help_heading = "Physics")]
    beam: Option<[f64; 3]>,
    /// Skip the track finding, and use each true particle's hits
    #[arg(long, help_heading = "Physics")]
    true_hits: bool,
}

fn parse_tolerance(text: &str) -> Result<f64, String> {
    let most = Calibration::MAX_SHIFT;
    text.parse()
        .ok()
        .filter(|mm| (0.0..=most).contains(mm))
        .ok_or(format!("expected a length from 0 to {most} mm"))
}

pub fn run(arguments: &Arguments) -> ExitCode {
    spidercube::launch(|world| {
        let (request, start) = (world.agree(arguments.request())?, Instant::now());
        let Output { path, force } = &arguments.output;
        let others = request.paths.iter().chain(&arguments.input_list).chain(&arguments.calibration);
        let others = Vec::from_iter(others.cloned());
        world.once(world.rank() == 0, || {
            Ok(check_output(path, *force, &others).and_then(|()| spare_raw_file(path))?)
        })?;
        let Some((set, alignment)) = align(world, &request)? else { return Ok(()) };
        arguments.save(&set, &alignment, &others)?;
        print(&summary(&alignment, path, start.elapsed().as_secs_f64()))?;
        alignment.record.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        if alignment.record.converged {
            return Ok(());
        }
        Err(Failure::new(format!(
            "{} holds the last step, from which --calibration can go on",
            path.display()
        )))
    })
}

impl Arguments {
    fn request(&self) -> Result<Request, Failure> {
        let listed = self.input_list.as_deref().map(read_input_list).transpose()?;
        Ok(Request {
            paths: self.inputs.iter().cloned().chain(listed.into_iter().flatten()).collect(),
            skip_unreadable: self.skip_unreadable,
            calibration: self.calibration.clone(),
            beam: self.beam,
            threads: self.threads.map(usize::from),
            events: self.events,
            options: Options {
                settings: Settings {
                    mass: self.mass.into(),
                    true_hits: self.true_hits,
                    ..Settings::default()
                },
                tolerance: self.tolerance,
                modules: !self.layers_only,
                fixed: self.fix.iter().copied().collect(),
                ..Options::default()
            },
        })
    }

    fn save(&self, set: &CalibrationSet, alignment: &Alignment, inputs: &[PathBuf]) -> Result<(), Failure> {
        let Output { path, force } = &self.output;
        let file = PendingFile::create(path, *force, inputs)?;
        let text = alignment.to_toml(set).map_err(Failure::new)?;
        std::fs::write(file.temporary_path(), text).map_err(|error| Error::writing(path, error))?;
        Ok(file.commit()?)
    }
}

fn summary(alignment: &Alignment, path: &Path, seconds: f64) -> String {
    let Alignment { errors, record, .. } = alignment;
    let modules = errors.keys().filter(|part| part.module.is_some()).count();
    let mut text = format!(
        "{}: {} layers{} from {} tracks in {} events, χ²/ndf {:.2}, {} passes in {seconds:.1} s\n\n",
        path.display(),
        record.layers.len(),
        if modules > 0 { format!(" and {modules} modules") } else { String::new() },
        record.tracks,
        record.events,
        record.chi2_per_ndf,
        record.passes,
    );
    _ = writeln!(text, "layer     hits{}", Alignment::HEADS.map(|head| format!("{head:>17}")).concat());
    for (own, layer) in record.layers.iter().zip(0..) {
        let cells = alignment.cells(layer);
        _ = writeln!(
            text,
            "{layer:>5}{:>9}{}",
            own.hits_used,
            cells.map(|cell| format!("{cell:>17}")).concat()
        );
    }
    if !record.fixed.is_empty() {
        _ = writeln!(text, "\nFixed, and not part of the errors:\n  {}", record.fixed.join("\n  "));
    }
    text
}
