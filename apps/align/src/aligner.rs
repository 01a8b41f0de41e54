//! The course of an alignment: rough passes over a sample with a shrinking tolerance, then exact ones over all events.

use nalgebra::{Matrix6, Vector6};
use spidercube_reco::MotionErrors;
use spidercube_tracking::vector::{length, moved, scaled};
use spidercube_tracking::{BeamSurvey, Calibration, Detector, Motion, Part, RawEvent, Tracer};

use crate::beam_core::BeamCore;
use crate::equations::{Equations, column};
use crate::geometry::{Geometry, add_to, from_global, to_global};
use crate::modes::{Freedom, Modes};
use crate::record::rounded;
use crate::residuals::{Stage, distribution};
use crate::solver::{Estimate, Solver, inner};
use crate::sums::{Key, Sums};
use crate::{Alignment, LayerRecord, Options, Pass, Record, Residuals, correlation, mode_names};

/// The most modules that are aligned one by one.
const MAX_MODULES: usize = 50_000;
/// From one rough pass to the next, the tolerance shrinks by this factor.
const SHRINKING: f64 = 3.0;
/// However sharp the peaks between the planes of a telescope are, it starts at this, in mm.
const LEAST_FIRST_TOLERANCE: f64 = 0.1;
/// It stays, at most so often, while a pass lowers the χ² by more than this for each hit of some layer.
/// That is what moving the layer by about the tolerance does. A motion that tracks hardly see does nothing.
const MAX_REPEATS: u32 = 3;
const LARGE_GAIN: f64 = 0.3;
/// The passes turn exact once it would be less than this many times the finest resolution.
const LAST_TOLERANCE: f64 = 2.0;
/// The beam is taken to be on the z axis if it is nearer to it than this many times what the layers have moved.
const ANCHOR_SIGMAS: f64 = 2.0;
/// If it reaches 1 mm, where finding is slow, a rough pass takes this many hits for each layer and each module.
/// With less reach it takes more in proportion, up to a limit for layers.
const HITS_A_LAYER: [f64; 2] = [250.0, 2000.0];
const HITS_A_MODULE: f64 = 20.0;
/// The beam is first looked for in this many hits, and in no fewer events than this.
const SURVEY_HITS: usize = 2500;
const SURVEY_EVENTS: usize = 2;
/// No pass takes more hits than this, so that no sum overflows.
const MAX_HITS: u64 = 1_000_000_000;
/// The result stands once a pass has moved it by less than this share of its errors.
const LAST_STEP: f64 = 0.5;
const MAX_EXACT_PASSES: u32 = 8;
/// A motion stops at this share of its limit, which leaves room for rounding.
const NEARLY: f64 = 0.999;

/// Asks for passes and solves their sums, until it has an [`Alignment`].
pub struct Aligner {
    options: Options,
    geometry: Geometry,
    by_layer: Vec<Matrix6<f64>>,
    allowed: Vec<Freedom>,
    /// What the last exact pass has fitted of each layer or its modules.
    felt: Vec<Freedom>,
    /// Where the beam spot is at the start, if there is one.
    beam: Option<[f64; 3]>,
    /// That of the last pass, if the beam comes from upstream.
    core: Option<BeamCore>,
    estimate: Estimate,
    tolerance: f64,
    /// The finder takes hits that are this many tolerances from their places.
    reach: f64,
    passes: u32,
    /// The passes so far with this tolerance.
    repeats: u32,
}

impl Aligner {
    /// The first events give the first idea of the beam's place, or of the offsets of a telescope's planes.
    pub fn new(detector: &Detector, options: &Options, first_events: &[RawEvent]) -> Result<Self, String> {
        let geometry = Geometry::new(detector, options.modules);
        let (layers, modules) = (detector.layer_count(), geometry.module_count());
        if modules > MAX_MODULES {
            return Err(format!(
                "the detector has {modules} modules, but at most {MAX_MODULES} can be aligned; give --layers-only"
            ));
        }
        if let Some(layer) = options.fixed.last().filter(|&&layer| layer as usize >= layers) {
            return Err(format!("--fix names layer {layer}, but the layers are 0 to {}", layers - 1));
        }
        // The finder of planes allows for long tails, so it reaches as far with less, and drowns with more.
        let reach = if detector.is_planar() { SHRINKING } else { 1.0 };
        let mut tolerance = options.tolerance / reach;
        let tracer = Tracer::new(detector, options.settings, &options.start, tolerance)
            .map_err(|error| error.to_string())?;
        let (reconstructor, mut survey) = (tracer.reconstructor(), BeamSurvey::default());
        let is_given = reconstructor.beam_is_given();
        let beam = detector.beam_spot().map(|(centre, _)| {
            if is_given {
                return options.start.beam.unwrap_or(centre);
            }
            let hits: usize = first_events.iter().map(RawEvent::hit_count).sum();
            let count = (first_events.len() * SURVEY_HITS / hits.max(1)).max(SURVEY_EVENTS);
            survey.add(reconstructor, &first_events[..count.min(first_events.len())]);
            survey.position(reconstructor).map_or(centre, |measured| measured.centre)
        });

        let mut allowed = Vec::from_iter(geometry.layers.iter().zip(0..).map(|(frames, layer)| {
            [true, true, true, frames.may_tilt, frames.may_tilt, true]
                .map(|may| may && !options.fixed.contains(&layer))
        }));
        allowed[geometry.beam()] = [true, true, true, false, false, false].map(|may| may && !is_given);
        let mut estimate = Estimate::at_start(&geometry);
        if detector.is_telescope() {
            let (offsets, uncertainty) = correlation::offsets(&geometry, &options.start, first_events);
            tolerance = tolerance.min(uncertainty.max(LEAST_FIRST_TOLERANCE));
            for ((parameters, frames), [x, y, z]) in
                estimate.layers.iter_mut().zip(&geometry.layers).zip(offsets)
            {
                *parameters = from_global(&frames.whole) * Vector6::new(x, y, z, 0.0, 0.0, 0.0);
            }
        }
        let (options, by_layer) = (options.clone(), geometry.by_layer());
        Ok(Self {
            tolerance,
            reach,
            options,
            geometry,
            by_layer,
            allowed,
            beam,
            estimate,
            core: None,
            felt: Vec::new(),
            passes: 0,
            repeats: 0,
        })
    }

    /// The pass whose sums it needs next.
    pub fn pass(&self) -> Pass {
        let beam = self
            .beam
            .map(|centre| moved(centre, 1.0, self.estimate.layers[self.geometry.beam()].xyz().into()));
        let mut pass = Pass {
            hits: MAX_HITS,
            calibration: Calibration { beam, ..self.calibration() },
            tolerance: self.tolerance,
            moved: Vec::new(),
            core: self.core,
        };
        if self.tolerance > 0.0 {
            let ([fewest, most], factor) = (HITS_A_LAYER, 1.0 / (self.reach * self.tolerance).min(1.0));
            let for_layers = (fewest * factor).min(most) * self.geometry.layers.len() as f64;
            let for_modules = HITS_A_MODULE * factor * self.geometry.module_count() as f64;
            pass.hits = (for_layers.max(for_modules) as u64).min(MAX_HITS);
        } else {
            pass.moved =
                self.estimate.total(&self.geometry, &self.by_layer).into_iter().map(Into::into).collect();
        }
        pass
    }

    /// Takes the sums of [`Self::pass`]. Gives the outcome, unless it needs another pass.
    ///
    /// Called inside `rayon::ThreadPool::install`, it uses that pool's threads.
    pub fn solve(&mut self, sums: &Sums) -> Result<Option<Alignment>, String> {
        let (geometry, is_rough) = (&self.geometry, self.tolerance > 0.0);
        let equations = Equations::new(sums, geometry, self.tolerance);
        if equations.tracks == 0 && !is_rough {
            return Err(format!(
                "no tracks were found in {} events; check the detector file, or raise --tolerance if its layers may be \
                 further than {} mm from their places",
                equations.events, self.options.tolerance
            ));
        }
        let lacks_core = self.beam.is_none() && self.core.is_none();
        let mut allowed = self.allowed.clone();
        for (layer, freedom) in allowed.iter_mut().enumerate() {
            // Once is enough, or a parameter on the edge could come and go for ever.
            let was_felt = self.felt.get(layer).copied().unwrap_or([true; 6]);
            freedom.iter_mut().zip(was_felt).for_each(|(may, was_felt)| *may &= was_felt);
            freedom[2..5].iter_mut().for_each(|out_of_plane| *out_of_plane &= !lacks_core);
        }
        let modes = Modes::new(&equations, geometry, &self.by_layer, &allowed, self.tolerance)?;
        let mut solver = Solver::new(&equations, geometry, &self.by_layer, &modes);
        if self.repeats == 0 {
            self.estimate.widen_priors(self.tolerance.max(geometry.finest_resolution()));
        }
        let mut estimate = solver.solve(&self.estimate);
        // A later pass may still find a layer that this one has missed.
        for layer in (0..geometry.layers.len())
            .filter(|&layer| is_rough && equations.layer_hits(geometry, layer) == 0.0)
        {
            estimate.layers[layer] = self.estimate.layers[layer];
        }
        let [before, after] =
            [&self.estimate, &estimate].map(|estimate| estimate.total(geometry, &self.by_layer));
        let steps = Vec::from_iter(after.iter().zip(&before).map(|(after, before)| after - before));
        let gradients = equations.times(&column(&steps));
        let [gain] = inner(&column(&steps), &gradients);
        let step =
            (gain.max(0.0) / equations.chi2_per_ndf.max(1.0) / solver.parameter_count().max(1) as f64).sqrt();
        log::debug!(
            "pass {}: tolerance {:.3} mm, {} tracks in {} events, χ²/ndf {:.3}, {} parameters moved by {step:.2} errors",
            self.passes + 1,
            self.tolerance,
            equations.tracks,
            equations.events,
            equations.chi2_per_ndf,
            solver.parameter_count()
        );
        (self.estimate, self.passes, self.repeats) = (estimate, self.passes + 1, self.repeats + 1);

        if is_rough || lacks_core {
            // The step may have turned the coordinates against the beam.
            let margin =
                2.0 * (largest_step(&equations, geometry, &steps) + self.tolerance) / geometry.length();
            self.core = BeamCore::of(sums, geometry.beam(), margin);
        } else {
            let either =
                |(whole, modules): (&Freedom, &Freedom)| std::array::from_fn(|at| whole[at] || modules[at]);
            self.felt = modes.layers.iter().zip(&modes.modules).map(either).collect();
        }
        if is_rough {
            if self.repeats > MAX_REPEATS
                || largest_gain(&equations, geometry, &steps, &gradients) < LARGE_GAIN
            {
                let next = self.tolerance / SHRINKING;
                (self.tolerance, self.repeats) =
                    (if next > LAST_TOLERANCE * geometry.finest_resolution() { next } else { 0.0 }, 0);
            }
            if self.tolerance == 0.0 {
                self.anchor_beam();
            }
            return Ok(None);
        }
        let converged = step < LAST_STEP && !lacks_core;
        if !converged && self.repeats < MAX_EXACT_PASSES {
            return Ok(None);
        }
        let calibration = self.calibration();
        if let Some((part, _)) = calibration.motions.iter().find(|(_, motion)| is_at_a_limit(motion)) {
            let (mm, rad) = (Calibration::MAX_SHIFT, Calibration::MAX_ROTATION);
            return Err(format!(
                "{part} seems more than {mm} mm or {rad} rad from its place; correct the detector file"
            ));
        }
        let record = Record {
            events: equations.events,
            tracks: equations.tracks,
            chi2_per_ndf: rounded(equations.chi2_per_ndf),
            passes: self.passes,
            converged,
            fixed: mode_names::describe(&modes, &geometry.clone().placed(&calibration), &self.allowed),
            layers: (0..geometry.beam() as u32).map(|layer| layer_record(sums, layer)).collect(),
        };
        Ok(Some(Alignment { calibration, errors: self.by_part(solver.errors()), record }))
    }

    /// Tracks do not say where the whole detector is across the beam. If the beam may well be on the z axis, it
    /// is put there, which is a better anchor than the mean of layers that are all out of place.
    fn anchor_beam(&mut self) {
        let (geometry, beam) = (&self.geometry, self.geometry.beam());
        let Some(centre) =
            self.beam.as_mut().filter(|_| self.allowed[beam][0] && self.options.fixed.is_empty())
        else {
            return;
        };
        let aside = |frame, parameters: &Vector6<f64>| (to_global(frame) * parameters).xy().norm_squared();
        let layers =
            (0..beam).map(|layer| aside(&geometry.layers[layer].whole, &self.estimate.layers[layer]));
        let mean_of_modules = |layer| {
            let sensors = geometry.sensors_of(layer);
            let squares = sensors
                .clone()
                .map(|sensor| aside(&geometry.sensors[sensor].frame, &self.estimate.sensors[sensor]));
            squares.sum::<f64>() / (sensors.len() as f64).powi(2)
        };
        let variance = layers.sum::<f64>() / beam as f64 + (0..beam).map(mean_of_modules).fold(0.0, f64::max);
        let moved = &mut self.estimate.layers[beam];
        let [x, y] = [0, 1].map(|axis| centre[axis] + moved[axis]);
        if x * x + y * y < ANCHOR_SIGMAS * ANCHOR_SIGMAS * variance {
            (centre[0], centre[1], moved[0], moved[1]) = (0.0, 0.0, x, y);
            self.allowed[beam][..2].fill(false);
        }
    }

    fn calibration(&self) -> Calibration {
        let (geometry, mut calibration) = (&self.geometry, self.options.start.clone());
        let layers = geometry.layers[..geometry.beam()]
            .iter()
            .zip(0..)
            .map(|(frames, layer)| (Part::layer(layer), &frames.whole));
        let sensors = geometry.sensors.iter().map(|sensor| (sensor.part, &sensor.frame));
        for ((part, frame), parameters) in
            layers.zip(&self.estimate.layers).chain(sensors.zip(&self.estimate.sensors))
        {
            if *parameters != Vector6::zeros() {
                let motion = calibration.motions.entry(part).or_default();
                add_to(motion, frame, parameters);
                *motion = Motion {
                    shift: within(motion.shift, Calibration::MAX_SHIFT),
                    rotation: within(motion.rotation, Calibration::MAX_ROTATION),
                };
            }
        }
        calibration
    }

    /// Those of every layer, and of the modules that were fitted.
    fn by_part(&self, [layers, sensors]: [Vec<[f64; 6]>; 2]) -> MotionErrors {
        let modules = self
            .geometry
            .sensors
            .iter()
            .map(|sensor| sensor.part)
            .zip(sensors)
            .filter(|(_, errors)| *errors != [0.0; 6]);
        let layers = (0..self.geometry.beam() as u32).map(Part::layer).zip(layers);
        layers.chain(modules).map(|(part, errors)| (part, errors.map(rounded))).collect()
    }
}

/// A vector as a file has it, shortened if a calibration could not hold it.
fn within(vector: [f64; 3], longest: f64) -> [f64; 3] {
    scaled(vector, (NEARLY * longest / length(vector)).min(1.0)).map(rounded)
}

fn is_at_a_limit(Motion { shift, rotation }: &Motion) -> bool {
    (length(*shift) / Calibration::MAX_SHIFT).max(length(*rotation) / Calibration::MAX_ROTATION)
        > NEARLY * NEARLY
}

/// The root mean square by which steps move the residuals of a layer, for the layer where that is largest.
fn largest_step(equations: &Equations, geometry: &Geometry, steps: &[Vector6<f64>]) -> f64 {
    let of_layer = |layer| {
        let square = |sensor: usize| steps[sensor].dot(&(equations.sensitivity[sensor] * steps[sensor]));
        geometry.sensors_of(layer).map(square).sum::<f64>() / equations.layer_hits(geometry, layer).max(1.0)
    };
    (0..geometry.layers.len()).map(of_layer).fold(0.0, f64::max).sqrt()
}

/// What steps take off the χ² for each hit of a layer, for the layer where that is most. `gradients` is N times them.
fn largest_gain(
    equations: &Equations,
    geometry: &Geometry,
    steps: &[Vector6<f64>],
    gradients: &[[f64; 1]],
) -> f64 {
    let of_layer = |layer| {
        let gain =
            |sensor: usize| steps[sensor].dot(&Vector6::from_fn(|at, _| gradients[6 * sensor + at][0]));
        geometry.sensors_of(layer).map(gain).sum::<f64>() / equations.layer_hits(geometry, layer).max(1.0)
    };
    (0..geometry.layers.len()).map(of_layer).fold(0.0, f64::max)
}

fn layer_record(sums: &Sums, layer: u32) -> LayerRecord {
    let [hits, hits_used, ..] = sums.get(Key::Hits(layer));
    let [u, v] = [0, 1].map(|axis| {
        let [before, after] =
            [Stage::Before, Stage::After].map(|stage| distribution(sums, layer, axis, stage));
        Some(Residuals { before: before?, after: after? })
    });
    LayerRecord { hits: hits as u64, hits_used: hits_used as u64, u, v }
}
