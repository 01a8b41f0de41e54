//! `spidercube simulate`.

use std::path::PathBuf;

use spidercube::Failure;
use spidercube_events::{Provenance, RawContent, RawWriter};
use spidercube_tracking::{Calibration, RawEvent, Simulation, Simulator, Source};

use crate::detector::{DetectorChoice, parse_point};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    detector: DetectorChoice,
    /// How many events to make
    #[arg(long, value_name = "N")]
    events: u64,
    /// The same seed gives the same events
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
    /// Move a layer, counted from 0, by these mm; its hits are reported as if it had stayed. May be repeated
    #[arg(long, value_name = "LAYER:X,Y,Z", value_parser = parse_shift)]
    shift: Vec<(usize, [f64; 3])>,
    /// The real field over that of the detector
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, allow_negative_numbers = true)]
    field_scale: f64,
    /// Where the centre of the beam really is, in mm
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_point, allow_hyphen_values = true)]
    beam: Option<[f64; 3]>,
    /// The id of the first event that these changes touch
    #[arg(long, value_name = "ID", default_value_t = 0)]
    from_event: u64,
}

fn parse_shift(text: &str) -> Result<(usize, [f64; 3]), &'static str> {
    let parsed = text
        .split_once(':')
        .and_then(|(layer, shift)| Some((layer.trim().parse().ok()?, parse_point(shift).ok()?)));
    parsed.ok_or("expected a layer and three lengths in mm, such as 4:1,0,0")
}

impl Drift {
    fn calibration(&self, layers: usize) -> Result<Calibration, Failure> {
        let mut layer_shifts = vec![[0.0; 3]; layers];
        for &(layer, shift) in &self.shift {
            let unknown = || format!("--shift names layer {layer}, but the layers are 0 to {}", layers - 1);
            *layer_shifts.get_mut(layer).ok_or_else(|| Failure::bad_input(unknown()))? = shift;
        }
        Ok(Calibration { layer_shifts, field_scale: self.field_scale, beam: self.beam })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Instead of the detector's [simulation]")]
struct Overrides {
    /// Collisions an event
    #[arg(long, value_name = "N")]
    vertices: Option<u32>,
    /// Noise hits, as a share of the particles' hits
    #[arg(long, value_name = "SHARE")]
    noise: Option<f64>,
    /// Use the gun, with this many particles a collision
    #[arg(long, value_name = "N")]
    particles: Option<u32>,
    /// Use the gun, with electron, muon, pion, kaon or proton
    #[arg(long, value_name = "NAME")]
    particle: Option<String>,
    /// Use the gun, with this range of transverse momentum in GeV
    #[arg(long, num_args = 2, value_names = ["MIN", "MAX"], action = clap::ArgAction::Set)]
    pt: Option<Vec<f64>>,
    /// Use the gun, with this range of pseudorapidity
    #[arg(long, num_args = 2, value_names = ["MIN", "MAX"], allow_negative_numbers = true, action = clap::ArgAction::Set)]
    eta: Option<Vec<f64>>,
}

impl Overrides {
    fn applied_to(self, own: &Simulation) -> Simulation {
        let gun =
            self.particles.is_some() || self.particle.is_some() || self.pt.is_some() || self.eta.is_some();
        let range = |given: Option<Vec<f64>>| given.and_then(|ends| ends.try_into().ok());
        Simulation {
            source: if gun { Source::Gun } else { own.source },
            noise: self.noise.unwrap_or(own.noise),
            vertices: self.vertices.unwrap_or(own.vertices),
            particles: self.particles.unwrap_or(own.particles),
            particle: self.particle.unwrap_or_else(|| own.particle.clone()),
            pt: range(self.pt).unwrap_or(own.pt),
            eta: range(self.eta).unwrap_or(own.eta),
        }
    }
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { detector: choice, events, seed, run, output, drift, overrides } = arguments;
    let detector = choice.load()?;
    let detector =
        detector.with_simulation(overrides.applied_to(detector.simulation())).map_err(Failure::bad_input)?;
    let nominal = Simulator::new(&detector, seed);
    let drifted =
        nominal.miscalibrated(&drift.calibration(detector.layer_count())?).map_err(Failure::bad_input)?;
    let inputs: Vec<PathBuf> = choice.file().into_iter().collect();
    let content = RawContent { errors: false, truth: true };
    let mut writer = RawWriter::create(
        &output.path,
        output.force,
        &Provenance::of_this_process(&inputs),
        &detector,
        content,
    )?;
    for id in 0..events {
        let (event, particles) = if id < drift.from_event { &nominal } else { &drifted }.event(id);
        writer.append(&RawEvent { run, ..event }, &particles)?;
    }
    output.describe(writer.finish()?)
}
