//! Adds the tracks of events to the sums of a pass.

use std::error::Error;
use std::ops::Range;

use spidercube_tracking::{Detector, Frame, RawEvent, Tracer, Trajectory, status};
use xxhash_rust::xxh3::xxh3_64;

use crate::beam_core::BeamCore;
use crate::elimination::Weights;
use crate::equations::add_scaled;
use crate::geometry::Geometry;
use crate::residuals::{self, Stage};
use crate::sums::{CHI2_ONE, Key, ONE, RESAMPLED_BLOCKS, Sums, scales, whole};
use crate::{Options, Pass};

/// A track counts less once its χ² is this many of its standard deviations too large.
const CHI2_SIGMAS: f64 = 3.0;

/// What the threads of a rank need for one pass.
pub struct Collector {
    tracer: Tracer,
    geometry: Geometry,
    scales: Vec<f64>,
    /// How far each sensor has moved so far. Empty in a rough pass, which measures no residuals.
    moved: Vec<[f64; 6]>,
    resamples: bool,
    core: Option<BeamCore>,
}

/// The coordinates of a track that one sensor measured.
struct Crossing {
    sensor: u32,
    layer: usize,
    coordinates: Range<usize>,
}

#[derive(Default)]
struct Scratch {
    weights: Weights,
    crossings: Vec<Crossing>,
    /// Each coordinate's row of G.
    derivatives: Vec<[f64; 6]>,
    /// For each coordinate, how far the alignment so far has moved it.
    moves: Vec<f64>,
}

impl Collector {
    /// For the detector and options of the [`crate::Aligner`] that asked for the pass.
    pub fn new(detector: &Detector, options: &Options, pass: &Pass) -> Result<Self, Box<dyn Error>> {
        let geometry = Geometry::new(detector, options.modules).placed(&pass.calibration);
        Ok(Self {
            tracer: Tracer::new(detector, options.settings, &pass.calibration, pass.tolerance)?,
            scales: scales(&geometry, pass.tolerance),
            moved: pass.moved.clone(),
            core: pass.core,
            resamples: pass.tolerance == 0.0 && geometry.module_count() > 0,
            geometry,
        })
    }

    /// Finds the tracks of these events, and adds them.
    pub fn add(&self, mut events: Vec<RawEvent>, sums: &mut Sums) {
        events.retain(|event| event.status == status::OK);
        let mut hits = vec![0.0; self.geometry.beam()];
        for &layer in events.iter().flat_map(|event| &event.layers) {
            hits.get_mut(layer as usize).into_iter().for_each(|count| *count += 1.0);
        }
        hits.into_iter().zip(0..).for_each(|(count, layer)| sums.add(Key::Hits(layer), &[count]));
        sums.add(Key::Totals, &[events.len() as f64]);
        let mut scratch = Scratch::default();
        self.tracer.trace(&mut events, |trajectory| {
            trajectory.slopes.inspect(|&slopes| BeamCore::count(sums, self.geometry.beam(), slopes));
            let is_typical = self.core.zip(trajectory.slopes).is_none_or(|(core, slopes)| core.holds(slopes));
            if is_typical && scratch.weights.eliminate(trajectory) {
                self.add_track(trajectory, &mut scratch, sums);
            }
        });
    }

    fn add_track(&self, trajectory: &Trajectory, scratch: &mut Scratch, sums: &mut Sums) {
        self.differentiate(trajectory, scratch);
        let (chi2, ndf) = (scratch.weights.chi2(), f64::from(scratch.weights.ndf));
        let trust = ((ndf + CHI2_SIGMAS * (2.0 * ndf).sqrt()) / chi2.max(f64::MIN_POSITIVE)).min(1.0).powi(2);
        sums.add(Key::Totals, &[0.0, 1.0, CHI2_ONE * trust * chi2, CHI2_ONE * trust * ndf]);
        // The track's own bits give it the same signs wherever it is worked on.
        let signs = self.resamples.then(|| xxh3_64(&chi2.to_le_bytes()));
        for crossing in &scratch.crossings {
            self.add_geometry(trajectory, crossing, scratch, sums);
            self.add_gradient(crossing, scratch, trust, signs, sums);
            for other in scratch.crossings.iter().filter(|other| other.sensor >= crossing.sensor) {
                self.add_pair([crossing, other], scratch, trust, sums);
            }
        }
        if !self.moved.is_empty() {
            self.add_residuals(trajectory, scratch, sums);
        }
    }

    fn differentiate(
        &self,
        trajectory: &Trajectory,
        Scratch { weights, crossings, derivatives, moves }: &mut Scratch,
    ) {
        crossings.clear();
        derivatives.clear();
        moves.clear();
        for (index, coordinate) in trajectory.coordinates.iter().enumerate() {
            let number = self.geometry.sensor_at(coordinate.place);
            let sensor = &self.geometry.sensors[number];
            let row = sensor.derivatives(coordinate.point, coordinate.by_shift);
            derivatives.push(row);
            moves.extend(
                self.moved.get(number).map(|moved| row.iter().zip(moved).map(|(a, b)| a * b).sum::<f64>()),
            );
            match crossings.last_mut().filter(|_| coordinate.axis > 0) {
                Some(crossing) => crossing.coordinates.end += 1,
                None => crossings.push(Crossing {
                    sensor: number as u32,
                    layer: sensor.layer(),
                    coordinates: index..index + 1,
                }),
            }
        }
        crossings.retain(|crossing| crossing.coordinates.clone().any(|index| weights.is_checked(index)));
    }

    fn add_geometry(&self, trajectory: &Trajectory, crossing: &Crossing, scratch: &Scratch, sums: &mut Sums) {
        let rows = &scratch.derivatives[crossing.coordinates.clone()];
        sums.add(Key::Sensitivity(crossing.sensor), products(rows, rows, ONE).as_flattened());
        let (sensor, point) = (
            &self.geometry.sensors[crossing.sensor as usize],
            trajectory.coordinates[crossing.coordinates.start].point,
        );
        let rows = Frame::GLOBAL_AXES.map(|axis| sensor.derivatives(point, axis));
        sums.add(Key::Travel(crossing.sensor), products(&rows, &rows, ONE).as_flattened());
        sums.add(Key::Hits(crossing.layer as u32), &[0.0, 1.0]);
    }

    fn add_gradient(
        &self,
        crossing: &Crossing,
        scratch: &Scratch,
        trust: f64,
        signs: Option<u64>,
        sums: &mut Sums,
    ) {
        let (mut gradient, factor) = ([0.0; 6], trust * self.scales[crossing.layer] * ONE.sqrt());
        for index in crossing.coordinates.clone() {
            add_scaled(
                &mut gradient,
                factor * scratch.weights.weighted_residual(index),
                &scratch.derivatives[index],
            );
        }
        sums.add(Key::Gradient(crossing.sensor), &gradient);
        let Some(mut signs) = signs else { return };
        let gradient = gradient.map(whole);
        for block in 0..RESAMPLED_BLOCKS {
            for row in sums.block(Key::Resampled(crossing.sensor, block)).as_chunks_mut::<6>().0 {
                let sign = (signs & 1) as i64 * 2 - 1;
                row.iter_mut()
                    .zip(gradient)
                    .for_each(|(sum, term)| *sum = sum.wrapping_add(sign.wrapping_mul(term)));
                signs >>= 1;
            }
        }
    }

    fn add_pair(&self, [first, second]: [&Crossing; 2], scratch: &Scratch, trust: f64, sums: &mut Sums) {
        let mut weighted = [[0.0; 6]; 2];
        for (row, index) in weighted.iter_mut().zip(first.coordinates.clone()) {
            for other in second.coordinates.clone() {
                add_scaled(row, scratch.weights.weight(index, other), &scratch.derivatives[other]);
            }
        }
        let factor = trust * self.scales[first.layer] * self.scales[second.layer];
        let block = products(&scratch.derivatives[first.coordinates.clone()], &weighted, factor);
        sums.add(Key::Normal(first.sensor, second.sensor), block.as_flattened());
    }

    /// Each coordinate's distance from the track of the others, now and with the sensors where they began.
    fn add_residuals(
        &self,
        trajectory: &Trajectory,
        Scratch { weights, moves, .. }: &Scratch,
        sums: &mut Sums,
    ) {
        for (index, coordinate) in trajectory.coordinates.iter().enumerate() {
            let Some(place) = coordinate.place.filter(|_| weights.is_checked(index)) else { continue };
            let moved: f64 =
                moves.iter().enumerate().map(|(other, by)| weights.weight(index, other) * by).sum();
            let (now, variance) = (weights.weighted_residual(index), 1.0 / weights.weight(index, index));
            for (stage, weighted) in [(Stage::Before, now - moved), (Stage::After, now)] {
                residuals::count(sums, place.layer, coordinate.axis, stage, weighted * variance);
            }
        }
    }
}

/// `factor` × AᵀB.
#[inline(always)]
fn products(a: &[[f64; 6]], b: &[[f64; 6]], factor: f64) -> [[f64; 6]; 6] {
    let mut block = [[0.0; 6]; 6];
    for (a, b) in a.iter().zip(b) {
        block.iter_mut().zip(a).for_each(|(row, element)| add_scaled(row, factor * element, b));
    }
    block
}
