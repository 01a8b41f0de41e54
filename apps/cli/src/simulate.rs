//! `spidercube simulate`.

use std::path::PathBuf;

use rayon::prelude::*;
use spidercube::Failure;
use spidercube_events::{Provenance, RawContent, RawWriter, spare_raw_file};
use spidercube_files::{Error, PendingFile};
use spidercube_reco::{CalibrationFile, CalibrationSet};
use spidercube_tracking::{Calibration, Detector, Part, RawEvent, Simulation, Simulator, Source};

use crate::detector::{DetectorChoice, parse_point};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    detector: DetectorChoice,
    /// How many events to make
    #[arg(long, value_name = "N")]
    events: u64,
    /// The random seed. The same seed gives the same events
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The run number of every event
    #[arg(long, value_name = "N", default_value_t = 0)]
    run: u64,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    drift: Drift,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A detector that differs from its file")]
struct Drift {
    /// Shift a layer by this much, in mm. Layers count from 0, and the option may be repeated
    #[arg(long, value_name = "LAYER:X,Y,Z", value_parser = parse_shift)]
    shift: Vec<(usize, [f64; 3])>,
    /// Shift and rotate each layer at random, with these sigmas for each axis in mm and rad
    #[arg(long, value_name = "MM[,RAD]", value_parser = parse_widths)]
    misalign_layers: Option<[f64; 2]>,
    /// Shift and rotate each module in the same way
    #[arg(long, value_name = "MM[,RAD]", value_parser = parse_widths)]
    misalign_modules: Option<[f64; 2]>,
    /// Apply this calibration file, which must have one set
    #[arg(long, value_name = "SETS.toml")]
    calibration: Option<PathBuf>,
    /// Write these changes to a calibration file, with which `reconstruct` corrects for them
    #[arg(long, value_name = "SETS.toml")]
    save_calibration: Option<PathBuf>,
    /// Multiply the field by this factor [default: 1]
    #[arg(long, value_name = "FACTOR", allow_negative_numbers = true)]
    field_scale: Option<f64>,
    /// Where the centre of the beam really is, in mm
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_point, allow_hyphen_values = true)]
    beam: Option<[f64; 3]>,
    /// Apply these changes only from this event on
    #[arg(long, value_name = "ID", default_value_t = 0)]
    from_event: u64,
}

fn parse_shift(text: &str) -> Result<(usize, [f64; 3]), &'static str> {
    let parsed = text
        .split_once(':')
        .and_then(|(layer, shift)| Some((layer.trim().parse().ok()?, parse_point(shift).ok()?)));
    parsed.ok_or("expected a layer and three lengths in mm, such as 4:1,0,0")
}

fn parse_widths(text: &str) -> Result<[f64; 2], &'static str> {
    let (shift, rotation) = text.split_once(',').unwrap_or((text, "0"));
    let width = |text: &str| text.trim().parse().ok().filter(|width| (0.0..f64::INFINITY).contains(width));
    let widths = width(shift).zip(width(rotation));
    widths.map(Into::into).ok_or("expected a length in mm and perhaps an angle in rad, such as 0.1,0.002")
}

impl Drift {
    fn calibration(&self, detector: &Detector, seed: u64) -> Result<Calibration, Failure> {
        let read = self.calibration.as_ref().map(|path| CalibrationFile::read_single(path, detector));
        let mut calibration = read.transpose()?.map(|(_, constants)| constants).unwrap_or_default();
        for &(layer, shift) in &self.shift {
            if layer >= detector.layer_count() {
                let last = detector.layer_count() - 1;
                return Err(Failure::bad_input(format!(
                    "--shift names layer {layer}, but the layers are 0 to {last}"
                )));
            }
            calibration.motions.entry(Part::layer(layer as u32)).or_default().shift = shift;
        }
        let [layers, modules] = [self.misalign_layers, self.misalign_modules].map(Option::unwrap_or_default);
        if self.misalign_modules.is_some() && detector.module_count() == 0 {
            return Err(Failure::bad_input("the detector has no modules; use --misalign-layers"));
        }
        calibration.scatter(detector, layers, modules, seed);
        calibration.field_scale = self.field_scale.unwrap_or(calibration.field_scale);
        calibration.beam = self.beam.or(calibration.beam);
        Ok(calibration)
    }

    /// Writes the file that undoes the changes, if one is wanted. It appears once it is committed.
    fn truth(
        &self,
        calibration: &Calibration,
        run: u64,
        force: bool,
        others: &[PathBuf],
    ) -> Result<Option<PendingFile>, Failure> {
        let Some(path) = &self.save_calibration else { return Ok(None) };
        let (all, mut sets) = (CalibrationSet::default(), Vec::new());
        let mut changed = all.with(calibration);
        if let Some(last_event) = self.from_event.checked_sub(1) {
            sets.push((CalibrationSet { last_run: run, last_event, ..all }, Default::default()));
            (changed.first_run, changed.first_event) = (run, self.from_event);
        }
        sets.push((changed, Default::default()));
        let text = CalibrationFile { sets, alignment: None }.to_toml().map_err(Failure::new)?;
        spare_raw_file(path)?;
        let file = PendingFile::create(path, force, others)?;
        std::fs::write(file.temporary_path(), text).map_err(|error| Error::writing(path, error))?;
        Ok(Some(file))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Instead of the detector's [simulation]")]
struct Overrides {
    /// The number of collisions in each event
    #[arg(long, value_name = "N")]
    vertices: Option<u32>,
    /// The number of noise hits, as a fraction of the particles' hits
    #[arg(long, value_name = "SHARE")]
    noise: Option<f64>,
    /// The number of particles from each collision, or from the beam in a detector of planes
    #[arg(long, value_name = "N")]
    particles: Option<u32>,
    /// The kind of particle: electron, muon, pion, kaon or proton
    #[arg(long, value_name = "NAME")]
    particle: Option<String>,
    /// Shoot particles at any azimuth, with this range of transverse momentum in GeV
    #[arg(long, num_args = 2, value_names = ["MIN", "MAX"], action = clap::ArgAction::Set)]
    pt: Option<Vec<f64>>,
    /// Shoot particles at any azimuth, with this range of pseudorapidity
    #[arg(long, num_args = 2, value_names = ["MIN", "MAX"], allow_negative_numbers = true, action = clap::ArgAction::Set)]
    eta: Option<Vec<f64>>,
    /// Shoot particles along z, with this range of momentum in GeV
    #[arg(long, num_args = 2, value_names = ["MIN", "MAX"], conflicts_with_all = ["pt", "eta"], action = clap::ArgAction::Set)]
    p: Option<Vec<f64>>,
    /// Shoot particles along z, with this sigma of their slopes
    #[arg(long, value_name = "SLOPE", conflicts_with_all = ["pt", "eta"])]
    divergence: Option<f64>,
}

impl Overrides {
    fn applied_to(self, own: &Simulation) -> Simulation {
        let names_particles = self.particles.is_some() || self.particle.is_some();
        let source = match own.source {
            _ if self.p.is_some() || self.divergence.is_some() => Source::Beam,
            _ if self.pt.is_some() || self.eta.is_some() => Source::Gun,
            Source::Annihilation if names_particles => Source::Gun,
            source => source,
        };
        let range = |given: Option<Vec<f64>>| given.and_then(|ends| ends.try_into().ok());
        Simulation {
            source,
            noise: self.noise.unwrap_or(own.noise),
            vertices: self.vertices.unwrap_or(own.vertices),
            particles: self.particles.unwrap_or(own.particles),
            particle: self.particle.unwrap_or_else(|| own.particle.clone()),
            pt: range(self.pt).unwrap_or(own.pt),
            eta: range(self.eta).unwrap_or(own.eta),
            p: range(self.p).or(own.p),
            divergence: self.divergence.or(own.divergence),
        }
    }
}

/// The threads simulate about this many hits together, which are then written.
const HITS_A_BLOCK: u64 = 100_000;

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { detector: choice, events, seed, run, output, drift, overrides } = arguments;
    let detector = choice.load()?;
    let detector =
        detector.with_simulation(overrides.applied_to(detector.simulation())).map_err(Failure::bad_input)?;
    let nominal = Simulator::new(&detector, seed);
    let calibration = drift.calibration(&detector, seed)?;
    let drifted = nominal.miscalibrated(&calibration).map_err(Failure::bad_input)?;
    let inputs: Vec<PathBuf> = choice.file().into_iter().chain(drift.calibration.clone()).collect();
    if drift.save_calibration.as_ref() == Some(&output.path) {
        return Err(Failure::bad_input("--save-calibration and --output name the same file"));
    }
    let truth = drift.truth(&calibration, run, output.force, &inputs)?;
    let content = RawContent { errors: false, truth: true };
    let mut writer = RawWriter::create(
        &output.path,
        output.force,
        &Provenance::of_this_process(&inputs),
        &detector,
        content,
    )?;
    let event = |id| if id < drift.from_event { &nominal } else { &drifted }.event(id);
    let threads = rayon::current_num_threads() as u64;
    let (mut start, mut hits) = (0, 0);
    while start < events {
        // Each event has its own random numbers, so the file is the same on any number of threads.
        let count = (HITS_A_BLOCK / (hits / start.max(1)).max(1)).min(start).max(threads);
        let end = events.min(start.saturating_add(count));
        for (event, particles) in (start..end).into_par_iter().map(event).collect::<Vec<_>>() {
            hits += event.hit_count() as u64;
            writer.append(&RawEvent { run, ..event }, &particles)?;
        }
        start = end;
    }
    truth.map(PendingFile::commit).transpose()?;
    output.describe(writer.finish()?)
}
