//! The vector kernel of the fit: the filter and the smoother over the stops of eight tracks, in step.
//!
//! Each track is linearised about one reference trajectory, which loses energy and does not scatter.

use crate::Species;
use crate::detector::Magnet;
use crate::kalman::material::{Effect, Matter};
use crate::kalman::smoother::{Smoother, Unbiased};
use crate::kalman::state::{Covariance, Jacobian, each_parameter};
use crate::kalman::update::{Innovation, update};
use crate::planes::transport::{Drift, QOP, State, Transport, Transposed, X, Y};
use crate::simd::{LANES, Lanewise, Real, Row, Vectorised, lanewise};

/// A plane that a track goes to, with what it meets there.
#[derive(Clone, Copy, Default)]
pub struct Stop<R> {
    pub point: [R; 3],
    /// Zero for no plane at all, which lets a short track wait for the others.
    pub normal: [R; 3],
    /// The directions of u and v. What is not measured has a direction of zero, and so no effect.
    pub axes: [[R; 3]; 2],
    pub variances: [R; 2],
    /// 1 if the hit lies at `point`, and 0 for a probe, which lies on the reference.
    pub is_real: R,
    pub matter: Matter<R>,
    /// A factor on the path through the material, for a cylinder that the plane stands in for.
    pub obliquity: R,
}
lanewise!(Stop: point, normal, axes, variances, is_real, matter, obliquity);

/// What the filter and the smoother did at a stop.
#[derive(Clone, Copy, Default)]
pub struct Record {
    /// The reference as it arrives, and how it got there. Without a field, only the distance in z is kept.
    pub reference: State<Row>,
    pub transport: Transport<Row>,
    pub dz: Row,
    pub innovation: Innovation<Row>,
    gain: [[Row; 2]; 5],
    pub angle_variance: Row,
    /// With a field: the derivative of q/p after the stop by that before, and the variance that it gains.
    pub loss_derivative: Row,
    pub loss_variance: Row,
    /// The hit less the track of all the others, and the variance of that.
    pub residual: [Row; 2],
    pub variance: [Row; 2],
}

/// The tracks in the lanes.
#[derive(Default)]
pub struct Bundle {
    pub starts: State<Row>,
    /// The momentum that the material acts on, at the start.
    pub momenta: Row,
    pub stops: Vec<Stop<Row>>,
    pub records: Vec<Record>,
    /// The best estimate at the last stop.
    pub ends: State<Row>,
    pub covariances: Covariance<Row>,
    pub chi2: Row,
    /// What the smoother adds to `starts`.
    pub changes: [Row; 5],
}

pub struct Sweep<'a> {
    pub bundle: &'a mut Bundle,
    pub stops: usize,
    pub lanes: usize,
    pub smooths: bool,
    pub prior: &'a Covariance<f64>,
    pub magnet: Option<&'a Magnet>,
    pub species: &'a Species,
}

impl Vectorised for Sweep<'_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(mut self, _: W, zero: N) {
        for first in (0..self.lanes.min(LANES)).step_by(N::WIDTH) {
            let mut prior = Covariance { lower: [zero; 15] };
            for (variance, own) in prior.lower.iter_mut().zip(self.prior.lower) {
                *variance = zero.constant(own);
            }
            self.filter(zero, first, prior);
            if self.smooths {
                self.smooth(zero, first, &prior);
            }
        }
    }
}

impl Sweep<'_> {
    #[inline(always)]
    fn filter<R: Real>(&mut self, zero: R, first: usize, mut c: Covariance<R>) {
        let Bundle { starts, momenta, stops, records, .. } = self.bundle;
        let (mut reference, mut momentum) = (starts.read(zero, first), momenta.read(zero, first));
        let (mut deviation, mut chi2) = ([zero; 5], zero);
        for (stop, record) in stops[..self.stops].iter().zip(records) {
            let Stop { point, normal, axes, variances, is_real, matter, obliquity } = stop.read(zero, first);
            let goes = normal[2].abs().above(0.0);

            // The prediction x ← F x, C ← F C Fᵀ
            if let Some(magnet) = self.magnet {
                let transport = reference.fly_to(&point, &normal, goes, magnet);
                (deviation, c) = (transport.apply(deviation), c.transformed(&transport));
                record.transport.write::<R>(&transport, first);
            } else {
                let dz = reference.dz_to(&point, &normal).only_if(goes);
                (reference, deviation, c) =
                    (reference.drifted(dz), Drift(dz).apply(deviation), c.transformed(&Drift(dz)));
                record.dz.write(&dz, first);
            }
            record.reference.write::<R>(&reference, first);

            let per_rate = reference.rate(&normal).inverse().only_if(goes);
            let (mut h, mut residual) = ([[zero; 2]; 2], [zero; 2]);
            for k in 0..2 {
                h[k] = reference.projection(&axes[k], &normal, per_rate);
                residual[k] = reference.way_to(&point, &axes[k]) * is_real
                    - h[k][X] * deviation[X]
                    - h[k][Y] * deviation[Y];
            }
            let innovation = Innovation::new([c[(X, X)], c[(X, Y)], c[(Y, Y)]], residual, h, variances);
            let gain = update(&mut deviation, &mut c, &innovation, goes);
            chi2 = chi2 + innovation.chi2;

            let path_correction = reference.secant_squared().sqrt() * per_rate.abs() * obliquity;
            let angle_variance = if self.magnet.is_some() {
                let Effect { angle_variance, momentum_ratio, straggling } =
                    matter.effect(path_correction, momentum, zero.constant(-1.0), self.species);
                // Ionisation takes a fixed amount, and radiation a fixed share.
                let ratio = momentum_ratio.inverse();
                let derivative = if self.species.radiates() { ratio } else { ratio.squared() * ratio };
                (momentum, reference.x[QOP]) = (momentum * momentum_ratio, reference.x[QOP] * ratio);
                let variance = (reference.x[QOP] * straggling).squared();
                deviation[QOP] = deviation[QOP] * derivative;
                each_parameter!(i => c[(QOP, i)] = c[(QOP, i)] * derivative);
                c[(QOP, QOP)] = c[(QOP, QOP)] * derivative + variance;
                record.loss_derivative.write(&derivative, first);
                record.loss_variance.write(&variance, first);
                angle_variance
            } else {
                matter.interaction(path_correction, momentum, self.species.mass).angle_variance
            };
            reference.scatter(&mut c, angle_variance);

            if self.smooths {
                record.innovation.write::<R>(&innovation, first);
                record.gain.write::<R>(&gain, first);
                record.angle_variance.write(&angle_variance, first);
            }
        }
        let end = State { x: each_parameter!(i => reference.x[i] + deviation[i]), z: reference.z };
        self.bundle.ends.write::<R>(&end, first);
        self.bundle.covariances.write::<R>(&c, first);
        self.bundle.chi2.write(&chi2, first);
    }

    #[inline(always)]
    fn smooth<R: Real>(&mut self, zero: R, first: usize, prior: &Covariance<R>) {
        let mut smoother = Smoother::new(zero);
        for record in self.bundle.records[..self.stops].iter_mut().rev() {
            if self.magnet.is_some() {
                smoother.undo_loss(record.loss_derivative.read(zero, first));
            }
            let Unbiased { residual, variance, .. } =
                smoother.undo_update(&record.innovation.read(zero, first), &record.gain.read(zero, first));
            record.residual.write::<R>(&residual, first);
            record.variance.write::<R>(&variance, first);
            if self.magnet.is_some() {
                smoother.undo_transport(&Transposed(record.transport.read(zero, first)));
            } else {
                smoother.undo_transport(&Transposed(Drift(record.dz.read(zero, first))));
            }
        }
        self.bundle.changes.write::<R>(&smoother.change(prior), first);
    }
}
