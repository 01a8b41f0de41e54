//! The vector fit beside the same code with one track at a time.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use spidercube::Failure;
use spidercube_events::RawReader;
use spidercube_tracking::{Detector, InstructionSet, RawEvent, Reconstructor, Settings, Simulator};

use crate::measurement::{Measurement, median};

const SIMULATED_EVENTS: u64 = 20;
/// How much of a file is fitted.
const MAX_BYTES: usize = 64 << 20;
const DURATION: Duration = Duration::from_secs(2);

/// Times everything from raw hits to perigee parameters: checks, seeds, material and outliers included.
///
/// The tracks are the true hit lists of a raw file, or else simulated.
pub fn fit(input: Option<&Path>) -> Result<Measurement, Failure> {
    let widest = InstructionSet::from_environment().map_err(Failure::bad_input)?;
    let (detector, events) = sample(input)?;
    let settings = Settings { true_hits: true, ..Settings::default() };
    let fits = [widest, InstructionSet::SCALAR]
        .map(|set| Reconstructor::with_instruction_set(&detector, settings, set));

    let results = fits.each_ref().map(|fit| fit.reconstruct_tracks(&events));
    let tracks: usize = results[0].iter().map(|event| event.tracks.len()).sum();
    if tracks == 0 {
        return Err(Failure::bad_input("the input has no track to fit"));
    }
    if results[0] != results[1] {
        return Err(Failure::new(format!(
            "the fit gives other results with {} than in one lane",
            widest.name()
        )));
    }

    // Taking turns spreads any disturbance over both.
    let (start, mut rates) = (Instant::now(), [Vec::new(), Vec::new()]);
    while start.elapsed() < DURATION {
        for (fit, rates) in fits.iter().zip(&mut rates) {
            let start = Instant::now();
            black_box(fit.reconstruct_tracks(black_box(&events)));
            rates.push(tracks as f64 / start.elapsed().as_secs_f64());
        }
    }
    let [vector, scalar] = rates.map(median);
    Ok(Measurement::new(
        "tracks/s",
        (&format!("vector fit ({})", widest.name()), vector),
        ("one lane", scalar),
    ))
}

fn sample(input: Option<&Path>) -> Result<(Detector, Vec<RawEvent>), Failure> {
    if let Some(path) = input {
        let mut reader = RawReader::open(path, true)?;
        return Ok((reader.detector().clone(), reader.read_block(MAX_BYTES)?));
    }
    let detector = Detector::built_in("acts-generic").expect("it is built in");
    let simulator = Simulator::new(&detector, 1);
    Ok((detector, (0..SIMULATED_EVENTS).map(|id| simulator.event(id).0).collect()))
}
