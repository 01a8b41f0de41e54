//! Turns the filter's state at the closest approach to the z axis into perigee parameters.

use std::f64::consts::PI;

use crate::kalman::state::{Covariance, D, Jacobian, KAPPA, PHI, SLOPE, State, Z, each_parameter};
use crate::simd::math::atan2;
use crate::simd::{Real, lanewise};
use crate::vector::rotated;

#[derive(Clone, Copy, Default)]
pub struct AtPerigee<R> {
    /// d0, z0, φ, θ and q/p.
    pub parameters: [R; 5],
    pub covariance: Covariance<R>,
    /// The change of azimuth a mm of transverse path.
    pub curvature: R,
}
lanewise!(AtPerigee: parameters, covariance, curvature);

/// The derivatives of the perigee parameters by the filter's.
struct Derivatives<R> {
    state: State<R>,
    curvature: R,
    /// How far the closest approach moves along the track as the track turns.
    path_per_phi: R,
    sin_theta: R,
}

impl<R: Real> Jacobian<R> for Derivatives<R> {
    #[inline(always)]
    fn apply(&self, change: [R; 5]) -> [R; 5] {
        let (path, State { slope, kappa, .. }) = (self.path_per_phi * change[PHI], self.state);
        let theta = -self.sin_theta * self.sin_theta * change[SLOPE];
        let qop = self.sin_theta * (change[KAPPA] + kappa * slope * theta);
        [change[D], change[Z] + slope * path, change[PHI] + self.curvature * path, theta, qop]
    }
}

#[inline(always)]
pub fn at_perigee<R: Real>(state: &State<R>, covariance: &Covariance<R>, bending: R) -> AtPerigee<R> {
    let (d0, curvature, one) = (state.left(&state.position), bending * state.kappa, bending.constant(1.0));
    let sin_theta = state.secant_squared().sqrt().inverse();
    // The last update has moved the closest approach a little.
    let per_lean = (curvature * d0 + 1.0).inverse();
    let path = -state.ahead(&state.position) * per_lean;
    let [cos, sin] = rotated(state.direction, one, curvature * path);
    let phi = atan2(sin, cos);
    let derivatives = Derivatives { state: *state, curvature, path_per_phi: -d0 * per_lean, sin_theta };
    let mut perigee = AtPerigee {
        parameters: [
            d0,
            state.position[2] + state.slope * path,
            R::select(phi.above(-PI), phi, -phi),
            atan2(one, state.slope),
            state.kappa * sin_theta,
        ],
        covariance: covariance.transformed(&derivatives),
        curvature,
    };
    // Adding 0 turns −0 into 0. The sign of a zero is the one thing that the other lanes can change.
    for number in perigee.parameters.iter_mut().chain(&mut perigee.covariance.lower) {
        *number = *number + 0.0;
    }
    perigee
}

impl<R: Real> AtPerigee<R> {
    /// Whether all is finite, and the variances are positive.
    #[inline(always)]
    pub fn is_sound(&self) -> R::Mask {
        let mut size = self.curvature.constant(0.0);
        for number in self.parameters.iter().chain(&self.covariance.lower) {
            size = size + number.abs();
        }
        let [a, b, c, d, e] = each_parameter!(i => self.covariance[(i, i)].above(0.0));
        size.below(f64::INFINITY) & a & b & c & d & e
    }
}
