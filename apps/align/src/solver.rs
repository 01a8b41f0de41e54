//! Solves for the layers' modes and the modules' parameters together.
//!
//! Each has a Gaussian prior about the start, so that what the tracks see poorly stays near it. The priors' widths
//! come from the solution itself, by the rule of D. MacKay, Neural Comput. 4 (1992) 415. The matrix is sparse, and
//! is solved by conjugate gradients, with its diagonal blocks as the preconditioner. Without modules it is diagonal.

use nalgebra::{DMatrix, Matrix6, Vector6};
use xxhash_rust::xxh3::xxh3_64;

use crate::equations::{
    Columns, Equations, RESAMPLES, add_product, add_scaled, add_transposed_product, column,
};
use crate::geometry::{Geometry, to_global};
use crate::modes::Modes;

/// How often a pass solves, and then adapts the priors.
const ROUNDS: usize = 3;
/// The prior of the layers is no narrower than the finest resolution, or than this, in mm.
const LEAST_LAYER_WIDTH: f64 = 0.02;
/// That of modules is no narrower than this share of their resolution.
const LEAST_MODULE_WIDTH: f64 = 0.1;
/// A parameter that is further out than this many widths gets a wider prior of its own.
const PRIOR_SIGMAS: f64 = 2.0;
/// The prior of a layer's modules rests on them, and on all others as if they were this many more.
const POOLED_MODULES: f64 = 10.0;
/// The iteration ends once this many steps together have lowered the χ² by less than this. A weak mode that is one
/// error off adds only 1 to it, however many parameters there are.
const LAST_STEPS: usize = 10;
const LEAST_GAIN: f64 = 0.1;
/// It is exact, as without modules, once the next step would gain less than this.
const NO_GAIN: f64 = 1e-6;
const MAX_STEPS: usize = 2000;

/// How far each body has moved since the start, and what is known of such motions.
#[derive(Clone)]
pub(crate) struct Estimate {
    pub layers: Vec<Vector6<f64>>,
    /// Each sensor within its layer. Only modules move so.
    pub sensors: Vec<Vector6<f64>>,
    /// The variance of the prior of the layers' modes.
    layer_variance: f64,
    /// The same for each parameter of each layer's modules.
    module_variances: Vec<[f64; 6]>,
}

impl Estimate {
    pub fn at_start(geometry: &Geometry) -> Self {
        Self {
            layers: vec![Vector6::zeros(); geometry.layers.len()],
            sensors: vec![Vector6::zeros(); geometry.sensors.len()],
            layer_variance: 0.0,
            module_variances: vec![[0.0; 6]; geometry.layers.len()],
        }
    }

    /// The whole motion of each sensor.
    pub fn total(&self, geometry: &Geometry, by_layer: &[Matrix6<f64>]) -> Vec<Vector6<f64>> {
        let sensors = geometry.sensors.iter().zip(by_layer).zip(&self.sensors);
        sensors.map(|((sensor, by_layer), own)| by_layer * self.layers[sensor.layer()] + own).collect()
    }

    /// Lets everything be at least this far from the start, in mm, until the next solution says otherwise.
    pub fn widen_priors(&mut self, width: f64) {
        let variances = self.module_variances.as_flattened_mut().iter_mut().chain([&mut self.layer_variance]);
        variances.for_each(|variance| *variance = variance.max(width * width));
    }
}

/// The unknowns are the amplitudes of the free modes, and then six parameters for each sensor.
pub(crate) struct Solver<'a> {
    equations: &'a Equations,
    geometry: &'a Geometry,
    by_layer: &'a [Matrix6<f64>],
    modes: &'a Modes,
    /// The parameters of the layers in each mode.
    basis: DMatrix<f64>,
    /// The inverse variance of each unknown's prior, or 0 if it is held.
    prior: Vec<f64>,
    /// The inverses of the sensors' diagonal blocks, with zeros for what is held.
    inverses: Vec<Matrix6<f64>>,
}

impl<'a> Solver<'a> {
    pub fn new(
        equations: &'a Equations,
        geometry: &'a Geometry,
        by_layer: &'a [Matrix6<f64>],
        modes: &'a Modes,
    ) -> Self {
        let basis = modes
            .free
            .map_with_location(|row, _, part| if part == 0.0 { 0.0 } else { part / modes.levers[row] });
        Self { equations, geometry, by_layer, modes, basis, prior: Vec::new(), inverses: Vec::new() }
    }

    fn mode_count(&self) -> usize {
        self.modes.information.len()
    }

    fn is_free(&self, sensor: usize, parameter: usize) -> bool {
        self.modes.modules[self.geometry.sensors[sensor].layer()][parameter]
            && self.equations.hits(sensor) > 0.0
    }

    /// The unknowns that are not held.
    pub fn parameter_count(&self) -> usize {
        self.prior.iter().filter(|&&weight| weight > 0.0).count()
    }

    /// The best estimate, from the one with which the tracks were fitted.
    pub fn solve(&mut self, before: &Estimate) -> Estimate {
        let mut wanted = self.equations.times(&column(&before.total(self.geometry, self.by_layer)));
        wanted
            .iter_mut()
            .zip(&self.equations.gradient)
            .for_each(|(sum, gradient)| add_scaled(sum, -1.0, gradient));
        let wanted = self.gathered(&wanted);

        let distances = Vec::from_iter(
            before.layers.iter().flatten().zip(&self.modes.levers).map(|(own, lever)| own * lever),
        );
        let amplitudes =
            self.modes.free.column_iter().map(|mode| [mode.iter().zip(&distances).map(|(a, b)| a * b).sum()]);
        let own = before
            .sensors
            .iter()
            .flatten()
            .enumerate()
            .map(|(at, &own)| [own * f64::from(self.is_free(at / 6, at % 6))]);
        let (mut unknowns, mut after) = (Vec::from_iter(amplitudes.chain(own)), before.clone());
        for _ in 0..ROUNDS {
            self.set_priors(&after, &unknowns);
            self.iterate(&wanted, &mut unknowns);
            self.adapt_priors(&mut after, &unknowns);
        }
        let bodies =
            |column: &[[f64; 1]]| column.as_flattened().chunks(6).map(Vector6::from_column_slice).collect();
        Estimate {
            layers: bodies(&self.of_layers(&unknowns)),
            sensors: bodies(&unknowns[self.mode_count()..]),
            ..after
        }
    }

    fn set_priors(&mut self, estimate: &Estimate, unknowns: &[[f64; 1]]) {
        let weight = |variance: f64, [value]: [f64; 1]| 1.0 / variance.max((value / PRIOR_SIGMAS).powi(2));
        let (modes, sensors) = unknowns.split_at(self.mode_count());
        self.prior = modes.iter().map(|&amplitude| weight(estimate.layer_variance, amplitude)).collect();
        self.inverses.clear();
        for (sensor, own) in sensors.chunks(6).enumerate() {
            let variances = estimate.module_variances[self.geometry.sensors[sensor].layer()];
            let free = Vector6::from_fn(|at, _| f64::from(self.is_free(sensor, at)));
            let prior = Vector6::from_fn(|at, _| weight(variances[at], own[at]));
            let mask = free * free.transpose();
            let block = self.equations.diagonal[sensor].component_mul(&mask) + Matrix6::from_diagonal(&prior);
            self.inverses.push(
                block.cholesky().map_or(Matrix6::zeros(), |block| block.inverse().component_mul(&mask)),
            );
            self.prior.extend(&prior.component_mul(&free));
        }
    }

    /// A variance is the sum of the squares of its parameters, over how many of them the tracks determine.
    fn adapt_priors(&self, estimate: &mut Estimate, unknowns: &[[f64; 1]]) {
        let ratio = |[squares, count]: [f64; 2], least: f64| {
            (squares / count.max(f64::MIN_POSITIVE)).max(least * least)
        };
        let (mut modes, mut pooled) = ([0.0; 2], [[0.0; 2]; 6]);
        for ((information, prior), [amplitude]) in
            self.modes.information.iter().zip(&self.prior).zip(unknowns)
        {
            add_scaled(&mut modes, 1.0, &[amplitude * amplitude, information / (information + prior)]);
        }
        estimate.layer_variance = ratio(modes, LEAST_LAYER_WIDTH.max(self.geometry.finest_resolution()));

        let mut layers = vec![pooled; self.geometry.layers.len()];
        for (at, ([value], prior)) in unknowns.iter().zip(&self.prior).skip(self.mode_count()).enumerate() {
            let (sensor, own) = (at / 6, at % 6);
            let terms = [value * value, 1.0 - prior * self.inverses[sensor][(own, own)]];
            for sum in [&mut pooled[own], &mut layers[self.geometry.sensors[sensor].layer()][own]] {
                add_scaled(sum, f64::from(*prior > 0.0), &terms);
            }
        }
        for ((variances, sums), frames) in
            estimate.module_variances.iter_mut().zip(layers).zip(&self.geometry.layers)
        {
            for ((variance, mut sum), pooled) in variances.iter_mut().zip(sums).zip(pooled) {
                add_scaled(&mut sum, POOLED_MODULES, &[ratio(pooled, 0.0), 1.0]);
                *variance = ratio(sum, LEAST_MODULE_WIDTH * frames.resolution);
            }
        }
    }

    /// The parameters of the layers.
    fn of_layers<const N: usize>(&self, unknowns: &[[f64; N]]) -> Columns<N> {
        let mut layers = vec![[0.0; N]; self.basis.nrows()];
        for (mode, amplitude) in self.basis.as_slice().chunks(layers.len()).zip(unknowns) {
            layers.iter_mut().zip(mode).for_each(|(sum, &part)| add_scaled(sum, part, amplitude));
        }
        layers
    }

    /// The whole motions of the sensors.
    fn of_sensors<const N: usize>(&self, unknowns: &[[f64; N]]) -> Columns<N> {
        let (layers, mut total) = (self.of_layers(unknowns), unknowns[self.mode_count()..].to_vec());
        for ((own, sensor), by_layer) in
            total.as_chunks_mut().0.iter_mut().zip(&self.geometry.sensors).zip(self.by_layer)
        {
            add_product(own, by_layer, &layers.as_chunks().0[sensor.layer()]);
        }
        total
    }

    /// The transpose of [`Self::of_sensors`].
    fn gathered<const N: usize>(&self, sensors: &[[f64; N]]) -> Columns<N> {
        let mut layers = vec![[0.0; N]; self.basis.nrows()];
        for ((own, sensor), by_layer) in
            sensors.as_chunks().0.iter().zip(&self.geometry.sensors).zip(self.by_layer)
        {
            add_transposed_product(&mut layers.as_chunks_mut().0[sensor.layer()], by_layer, own);
        }
        let amplitudes = self.basis.as_slice().chunks(layers.len()).map(|mode| {
            let mut amplitude = [0.0; N];
            mode.iter().zip(&layers).for_each(|(&part, row)| add_scaled(&mut amplitude, part, row));
            amplitude
        });
        amplitudes.chain(sensors.iter().copied()).collect()
    }

    /// The matrix of the unknowns, with their priors, times `x`.
    fn times<const N: usize>(&self, x: &[[f64; N]]) -> Columns<N> {
        let mut product = self.gathered(&self.equations.times(&self.of_sensors(x)));
        product.iter_mut().zip(&self.prior).zip(x).for_each(|((sum, &prior), x)| add_scaled(sum, prior, x));
        product
    }

    /// The variance of each mode if the modules were known.
    fn mode_variances(&self) -> impl Iterator<Item = f64> {
        self.modes.information.iter().zip(&self.prior).map(|(information, prior)| 1.0 / (information + prior))
    }

    fn preconditioned<const N: usize>(&self, x: &[[f64; N]]) -> Columns<N> {
        let mut result =
            Vec::from_iter(self.mode_variances().zip(x).map(|(variance, row)| row.map(|x| x * variance)));
        for (inverse, own) in self.inverses.iter().zip(x[self.mode_count()..].as_chunks().0) {
            let mut rows = [[0.0; N]; 6];
            add_product(&mut rows, inverse, own);
            result.extend(rows);
        }
        result
    }

    /// Conjugate gradients from `x`, for each column by itself.
    fn iterate<const N: usize>(&self, wanted: &[[f64; N]], x: &mut [[f64; N]]) {
        let ratios = |a: [f64; N], b: [f64; N]| {
            std::array::from_fn(|at| if b[at] > 0.0 { a[at] / b[at] } else { 0.0 })
        };
        let mut residual = wanted.to_vec();
        add_each(&mut residual, [-1.0; N], &self.times(x));
        let mut direction = self.preconditioned(&residual);
        let (mut size, mut gains) = (inner(&residual, &direction), Vec::new());
        let least_gain = LEAST_GAIN * N as f64;
        while gains.len() < MAX_STEPS && size.iter().sum::<f64>() > NO_GAIN {
            let product = self.times(&direction);
            let step: [f64; N] = ratios(size, inner(&direction, &product));
            add_each(x, step, &direction);
            gains.push(step.iter().zip(size).map(|(step, size)| step * size).sum::<f64>());
            if gains.last_chunk::<LAST_STEPS>().is_some_and(|last| last.iter().sum::<f64>() < least_gain) {
                break;
            }
            add_each(&mut residual, step.map(|step| -step), &product);
            let mut next = self.preconditioned(&residual);
            let next_size = inner(&residual, &next);
            add_each(&mut next, ratios(next_size, size), &direction);
            (direction, size) = (next, next_size);
        }
    }

    /// The errors of the shifts and rotations of each layer, and of each sensor within its layer, after [`Self::solve`].
    ///
    /// Those of the diagonal blocks are exact. What the bodies share is the spread of the solutions for gradients that
    /// are noise alone, which the tracks give with random signs.
    pub fn errors(&self) -> [Vec<[f64; 6]>; 2] {
        let mut shared = vec![[0.0; RESAMPLES]; self.prior.len()];
        if self.parameter_count() > self.mode_count() {
            let mut noise = self.gathered(&self.equations.resampled);
            for (at, (row, prior)) in noise.iter_mut().zip(&self.prior).enumerate() {
                let signs = xxh3_64(&(at as u64).to_le_bytes());
                add_scaled(
                    row,
                    prior.sqrt(),
                    &std::array::from_fn(|bit| (signs >> bit & 1) as f64 * 2.0 - 1.0),
                );
            }
            self.iterate(&noise, &mut shared);
            add_each(&mut shared, [-1.0; RESAMPLES], &self.preconditioned(&noise));
        }
        let errors = |frame, mut covariance: Matrix6<f64>, shared: &[[f64; RESAMPLES]]| {
            for draw in (0..RESAMPLES).map(|draw| Vector6::from_fn(|at, _| shared[at][draw])) {
                covariance += draw * draw.transpose() / RESAMPLES as f64;
            }
            let variances = (to_global(frame) * covariance * to_global(frame).transpose()).diagonal();
            variances.map(|variance| (variance.max(0.0) * self.equations.chi2_per_ndf.max(1.0)).sqrt()).into()
        };
        let of_layers = self.of_layers(&shared);
        let layers = self.geometry.layers.iter().zip(of_layers.chunks(6)).enumerate().map(
            |(layer, (frames, shared))| {
                let own = self.basis.fixed_rows::<6>(6 * layer);
                let terms = own
                    .column_iter()
                    .zip(self.mode_variances())
                    .map(|(mode, variance)| mode * mode.transpose() * variance);
                errors(&frames.whole, terms.sum(), shared)
            },
        );
        let sensors =
            self.geometry.sensors.iter().zip(&self.inverses).zip(shared[self.mode_count()..].chunks(6));
        [
            layers.collect(),
            sensors.map(|((sensor, &inverse), shared)| errors(&sensor.frame, inverse, shared)).collect(),
        ]
    }
}

/// The inner product of each column with its partner.
pub(crate) fn inner<const N: usize>(a: &[[f64; N]], b: &[[f64; N]]) -> [f64; N] {
    a.iter().zip(b).fold([0.0; N], |sum, (a, b)| std::array::from_fn(|at| sum[at] + a[at] * b[at]))
}

/// Adds each column of `x` times its own factor.
fn add_each<const N: usize>(sum: &mut [[f64; N]], factors: [f64; N], x: &[[f64; N]]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum = std::array::from_fn(|at| sum[at] + factors[at] * x[at]));
}
