//! Compares a track on a layer's shell with hits a few mm from it, and updates it there without moving it.

use super::track::TrackState;
use crate::find::index::PackedHit;
use crate::kalman::propagation::Surface;
use crate::kalman::state::{D, PHI, SLOPE, Z, each_parameter};
use crate::kalman::update::{Innovation, Measurement, projection, update_with};
use crate::simd::{Real, SINGLE_LANES};

/// A hit of one dimension has this share of the gate of one of two, which loses about as many true ones.
const STRIP_GATE: f64 = 0.8;
/// An update leaves at least this share of a variance, which is more than rounding can take away.
const ROUNDING_GUARD: f64 = 2e-6;

/// How a hit fits a track.
#[derive(Clone, Copy)]
pub struct Trial<R: Real> {
    /// Its χ², and more if another track has it. Infinite if it fails the gate.
    pub cost: R,
    pub innovation: Innovation<R>,
    /// From the shell to the hit's own surface.
    pub path: R,
    pub is_shared: R::Mask,
    pub measures_v: R::Mask,
}

impl<R: Real> TrackState<R> {
    /// Tries a hit a lane.
    #[inline(always)]
    pub fn try_hits(&self, hits: &[&PackedHit; SINGLE_LANES], hit_chi2: f64) -> Trial<R> {
        let (state, c, mut octets) = (&self.state, &self.covariance, [[&hits[0].place; SINGLE_LANES]; 2]);
        for lane in 0..R::WIDTH {
            (octets[0][lane], octets[1][lane]) = (&hits[lane].place, &hits[lane].frame);
        }
        let [hit_x, hit_y, hit_z, nx, ny, nz, quadratic, penalty] = state.slope.gather(&octets[0]);
        let [ux, uy, uz, vx, vy, vz, along_u, along_v] = state.slope.gather(&octets[1]);
        let hit = Measurement {
            point: [hit_x, hit_y, hit_z],
            axes: [[ux, uy, uz], [vx, vy, vz]],
            variances: [along_u, along_v],
        };
        let surface =
            Surface { normal: [nx, ny, nz], quadratic, offset: quadratic * (hit_x * hit_x + hit_y * hit_y) };

        // A parabola is enough for the few mm to the hit's own surface.
        let ([x, y, z], [cos, sin]) = (state.position, state.direction);
        let distance = (nx + quadratic * (hit_x + x)) * (hit_x - x)
            + (ny + quadratic * (hit_y + y)) * (hit_y - y)
            + nz * (hit_z - z);
        let normal = surface.normal_at(&state.position);
        let per_rate = state.rate(&normal).inverse();
        let straight = distance * per_rate;
        let sagitta = self.bending * state.kappa * 0.5 * straight.squared();
        let path = straight - sagitta * state.left(&normal) * per_rate;
        let position =
            [x + path * cos - sagitta * sin, y + path * sin + sagitta * cos, z + path * state.slope];

        let (residual, [u, v]) = hit.compare(&surface, &position, x.constant(0.0).below(1.0));
        let h = [projection(state, &u, &normal, per_rate), projection(state, &v, &normal, per_rate)];
        let spread = [
            c[(D, D)] + path * (c[(D, PHI)] * 2.0 + path * c[(PHI, PHI)]),
            c[(D, Z)] + path * (c[(D, SLOPE)] + c[(Z, PHI)] + path * c[(PHI, SLOPE)]),
            c[(Z, Z)] + path * (c[(Z, SLOPE)] * 2.0 + path * c[(SLOPE, SLOPE)]),
        ];
        let innovation = Innovation::new(spread, residual, h, hit.variances);
        let measures_v = (vx.abs() + vy.abs() + vz.abs()).above(0.0);
        let gate = R::select(measures_v, x.constant(hit_chi2), x.constant(STRIP_GATE * hit_chi2));
        let is_sound = innovation.weight[0].above(0.0) & innovation.determinant().above(0.0);
        let passes = is_sound & innovation.chi2.less(gate);
        Trial {
            cost: R::select(passes, innovation.chi2 + penalty, x.constant(f64::INFINITY)),
            innovation,
            path,
            is_shared: penalty.above(0.0),
            measures_v,
        }
    }

    /// The track that has taken in the hit of a trial.
    #[inline(always)]
    pub fn updated(mut self, &Trial { mut innovation, path, .. }: &Trial<R>) -> Self {
        let (c, [u, v], zero) = (&self.covariance, innovation.h, path.constant(0.0));
        // The offsets at the hit are those here plus the path times the angles.
        let cht = each_parameter!(i => {
            let (d, z) = (c[(i, D)] + path * c[(i, PHI)], c[(i, Z)] + path * c[(i, SLOPE)]);
            [d * u[0] + z * u[1], d * v[0] + z * v[1]]
        });
        for weight in &mut innovation.weight {
            *weight = *weight * (1.0 - ROUNDING_GUARD);
        }
        let mut change = [zero; 5];
        update_with(&mut change, &mut self.covariance, &cht, &innovation, zero.below(1.0));
        self.state.shift(&change);
        self
    }
}
