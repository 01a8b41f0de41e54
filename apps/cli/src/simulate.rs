//! `spidercube simulate`.

use std::path::PathBuf;

use spidercube_events::{Provenance, RawContent, RawWriter};
use spidercube_tracking::{Simulation, Simulator, Source};

use crate::detector::DetectorChoice;
use crate::failure::Failure;
use crate::import::{Output, describe};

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
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    overrides: Overrides,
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
    let Arguments { detector: choice, events, seed, output, overrides } = arguments;
    let detector = choice.load()?;
    let detector = detector.with_simulation(overrides.applied_to(detector.simulation()))?;
    let inputs: Vec<PathBuf> = choice.file().into_iter().collect();
    let content = RawContent { errors: false, truth: true };
    let mut writer = RawWriter::create(
        &output.path,
        output.force,
        &Provenance::of_this_process(&inputs),
        &detector,
        content,
    )?;
    let simulator = Simulator::new(&detector, seed);
    for id in 0..events {
        let (event, particles) = simulator.event(id);
        writer.append(&event, &particles)?;
    }
    describe(&output, writer.finish()?)
}
