//! One track under way in the finder: how it starts, moves, and judges and takes a hit.
//!
//! A hit's gain is ln(p / ρ), where p is the density of its residual and ρ that of unrelated hits. p is Student's
//! t, since single scatters, delta rays and an unknown momentum give long tails. A track's evidence is the sum of
//! its gains and of ln(1 − efficiency) for each hole.

use std::f64::consts::LN_2;

use super::strategy::{Origin, PRIOR_SIGMAS, Pass};
use crate::detector::Magnet;
use crate::kalman::state::{Covariance, each_parameter};
use crate::kalman::update::{Innovation, update};
use crate::planes::hit::Hit;
use crate::planes::stack::Sheet;
use crate::planes::transport::{Drift, QOP, State, TX, TY, X, Y};
use crate::simd::math::quick_ln;

/// The degrees of freedom of Student's t, and the logarithm of its peak in one and in two dimensions.
const FREEDOM: f64 = 4.0;
const LN_PEAKS: [f64; 2] = [-0.981, -(LN_2 + LN_PI)];
const LN_PI: f64 = 1.1447;
/// The share of a hit's χ² in the factor by which the track's later errors are widened.
const MEMORY: f64 = 0.35;
const MAX_SCALE: f64 = 50.0;
/// A hit is doubtful if it has less gain than this, on a track whose variances have been widened by more than this.
const DOUBTFUL_GAIN: f64 = 1.0;
const DOUBTFUL_SCALE: f64 = 2.5;

#[derive(Clone, Copy, Default)]
pub struct Branch {
    pub state: State<f64>,
    pub c: Covariance<f64>,
    pub evidence: f64,
    /// The factor on all variances that its hits so far suggest; at least 1.
    pub scale: f64,
    /// The coordinates that its hits measure.
    pub dimensions: u32,
    pub holes: u32,
    /// The layers that it passed without a hit before its direction was known.
    pub skips: u32,
    /// Whether its last hit tested it, and did more than measure a parameter.
    pub is_confirmed: bool,
    /// How many of its last tests in a row were doubtful.
    pub doubts: u32,
}

/// A hit that a branch may take.
#[derive(Clone, Copy)]
pub struct Choice {
    pub hit: u32,
    pub gain: f64,
    /// The distance in z from the branch to the hit's plane.
    pub dz: f64,
    pub innovation: Innovation<f64>,
}

impl Branch {
    /// A track through its first hit, with the direction that a pass expects there.
    #[inline]
    pub fn new(hit: &Hit, pass: &Pass, max_slope: f64, magnet: &Magnet) -> Self {
        let ([x, y, z], mut c) = (hit.point, Covariance::default());
        let mut state = State { x: [x, y, 0.0, 0.0, 0.0], z };
        for (axis, variance) in hit.axes.iter().zip(hit.variances) {
            for (i, j) in [(X, X), (Y, X), (Y, Y)] {
                c[(i, j)] += variance * axis[i] * axis[j];
            }
        }
        let mut by_qop = [0.0, 0.0, 0.0, 0.0, 1.0];
        match pass.origin {
            Origin::Upstream { sigma_slope } => {
                (c[(TX, TX)], c[(TY, TY)]) = (sigma_slope.powi(2), sigma_slope.powi(2))
            }
            Origin::Target { centre, sigma_xy, reach } => {
                // The slopes are w times the way from the beam, where w = 1 / (z − the vertex's z).
                let (way, distance) = ([x - centre[0], y - centre[1]], z - centre[2]);
                let steepest = max_slope / (way[0].powi(2) + way[1].powi(2) + sigma_xy.powi(2) + 1e-6).sqrt();
                let far = (1.0 / (distance.abs() + reach)).min(steepest);
                let (low, high) = match distance.abs() - reach {
                    near if near > 0.0 => (far, (1.0 / near).min(steepest)),
                    _ => (-steepest, steepest),
                };
                let (w, w_variance) = (
                    distance.signum() * (low + high) / 2.0,
                    ((high - low) / 2.0 / (PRIOR_SIGMAS - 1.0)).powi(2),
                );
                (state.x[TX], state.x[TY]) = (w * way[0], w * way[1]);
                for (i, j) in [(X, X), (Y, X), (Y, Y)] {
                    let of_way = c[(i, j)] + if i == j { sigma_xy * sigma_xy } else { 0.0 };
                    c[(TX + i, TX + j)] = (w * w + w_variance) * of_way + w_variance * way[i] * way[j];
                    (c[(TX + i, j)], c[(TX + j, i)]) = (w * c[(i, j)], w * c[(i, j)]);
                }
                if distance.abs() > 1.0 && magnet.bends_between(centre[2], z) {
                    let mut from_target = State {
                        x: [centre[0], centre[1], way[0] / distance, way[1] / distance, 0.0],
                        z: centre[2],
                    };
                    let bent = from_target.fly_to(&hit.point, &[0.0, 0.0, 1.0], true, magnet).by[QOP - TX];
                    (by_qop[TX], by_qop[TY]) = (bent[TX] - bent[X] / distance, bent[TY] - bent[Y] / distance);
                }
            }
        }
        for (i, j) in [(TX, TX), (TY, TX), (TY, TY), (QOP, TX), (QOP, TY), (QOP, QOP)] {
            c[(i, j)] += pass.sigma_qop.powi(2) * by_qop[i] * by_qop[j];
        }
        Self { state, c, scale: 1.0, dimensions: hit.dimensions(), ..Self::default() }
    }

    /// Whether its hits are enough to give its direction.
    #[inline]
    pub fn has_direction(&self) -> bool {
        self.dimensions >= 4
    }

    /// Moves it to the face of a sheet, and returns the angle by which q/p = 1/GeV would have turned it.
    #[inline]
    pub fn go_to(&mut self, sheet: &Sheet, magnet: Option<&Magnet>) -> f64 {
        let dz = self.state.dz_to(&sheet.face.centre, &sheet.face.normal);
        match magnet.filter(|magnet| magnet.bends_between(self.state.z, self.state.z + dz)) {
            Some(magnet) => self.fly_to(sheet, magnet),
            None => {
                self.drift(dz);
                0.0
            }
        }
    }

    #[inline(never)]
    fn fly_to(&mut self, sheet: &Sheet, magnet: &Magnet) -> f64 {
        let transport = self.state.fly_to(&sheet.face.centre, &sheet.face.normal, true, magnet);
        self.c = self.c.transformed(&transport);
        transport.by[QOP - TX][TX].abs() + transport.by[QOP - TX][TY].abs()
    }

    #[inline(always)]
    fn drift(&mut self, dz: f64) {
        (self.state, self.c) = (self.state.drifted(dz), self.c.transformed(&Drift(dz)));
    }

    /// How it differs from a hit near its face.
    #[inline(always)]
    pub fn compare(&self, hit: &Hit) -> Option<(Innovation<f64>, f64)> {
        let (([u, v], dz), c) = (hit.miss(&self.state), &self.c);
        let at_hit = |i: usize, j: usize| {
            c[(i, j)] + dz * (c[(TX + i, j)] + c[(TX + j, i)] + dz * c[(TX + i, TX + j)])
        };
        let (block, per_rate) =
            ([at_hit(X, X), at_hit(Y, X), at_hit(Y, Y)], 1.0 / self.state.rate(&hit.normal));
        let along = |axis: usize| self.state.projection(&hit.axes[axis], &hit.normal, per_rate);
        if hit.measures_v {
            return Some((Innovation::new(block, [u, v], [along(0), along(1)], hit.variances), dz));
        }
        let beyond = v.abs() - hit.strip_reach();
        let is_on_strip = beyond < 0.0 || beyond * beyond < PRIOR_SIGMAS.powi(2) * (block[0] + block[2]);
        is_on_strip
            .then(|| (Innovation::new(block, [u, 0.0], [along(0), [0.0; 2]], [hit.variances[0], 1.0]), dz))
    }

    /// ln p of a hit's residual.
    #[inline]
    pub fn ln_likelihood(&self, hit: &Hit, innovation: &Innovation<f64>) -> f64 {
        let (dimensions, per_scale) = (f64::from(hit.dimensions()), 1.0 / self.scale);
        let narrowness =
            innovation.determinant() * if hit.measures_v { per_scale * per_scale } else { per_scale };
        LN_PEAKS[usize::from(hit.measures_v)] + 0.5 * quick_ln(narrowness)
            - 0.5 * (FREEDOM + dimensions) * quick_ln(1.0 + innovation.chi2 * per_scale / FREEDOM)
    }

    /// The χ², over its scale, beyond which no hit has the ln p of `least`. For strips, give its variance across them.
    #[inline]
    pub fn furthest_chi2(&self, across_strips: Option<f64>, least: f64) -> f64 {
        let area = self.scale * self.scale * (self.c[(X, X)] * self.c[(Y, Y)] - self.c[(X, Y)].powi(2));
        let (spread, dimensions) = across_strips.map_or((area, 2), |variance| (self.scale * variance, 1));
        let peak = LN_PEAKS[dimensions - 1] - 0.5 * quick_ln(spread.max(f64::MIN_POSITIVE));
        FREEDOM * (libm::exp((peak - least) / (0.5 * (FREEDOM + dimensions as f64))) - 1.0)
    }

    /// Updates it with a hit.
    #[inline]
    pub fn take(&mut self, hit: &Hit, choice: &Choice) {
        if choice.dz != 0.0 {
            self.drift(choice.dz);
        }
        let qop_variance = self.c[(QOP, QOP)];
        update(&mut self.state.x, &mut self.c, &choice.innovation, true);
        let measured_qop = 10.0 * self.c[(QOP, QOP)] < qop_variance;
        let is_test = self.has_direction() && !measured_qop;
        if is_test {
            let suggested = choice.innovation.chi2 / f64::from(hit.dimensions());
            self.scale = (self.scale + MEMORY * (suggested - self.scale)).clamp(1.0, MAX_SCALE);
            self.doubts =
                if choice.gain < DOUBTFUL_GAIN && self.scale > DOUBTFUL_SCALE { self.doubts + 1 } else { 0 };
        }
        self.dimensions += hit.dimensions();
        self.is_confirmed = self.dimensions > 4 && (is_test || hit.measures_v);
        self.evidence += choice.gain;
    }

    /// What a track that left `start` with this q/p does beyond the linear prediction that `self` is.
    pub fn curvature_correction(&self, start: &Self, qop: f64, magnet: &Magnet) -> [f64; 5] {
        let share = (qop - start.state.x[QOP]) / start.c[(QOP, QOP)];
        let mut exact =
            State { x: each_parameter!(i => start.state.x[i] + start.c[(i, QOP)] * share), ..start.state };
        exact.fly_to(&self.state.point(), &[0.0, 0.0, 1.0], true, magnet);
        let share = (qop - self.state.x[QOP]) / self.c[(QOP, QOP)];
        each_parameter!(i => exact.x[i] - self.state.x[i] - self.c[(i, QOP)] * share)
    }
}
