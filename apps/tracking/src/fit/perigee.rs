//! Turns the filter's state at the closest approach to the z axis into perigee parameters.

use crate::Perigee;
use crate::kalman::state::{Covariance, D, Jacobian, KAPPA, PHI, SLOPE, State, Z};
use crate::simd::math::atan2;
use crate::vector::rotated;

/// The derivatives of d0, z0, φ, θ and q/p by the filter's parameters.
struct Derivatives {
    state: State<f64>,
    curvature: f64,
    /// How far the closest approach moves along the track as the track turns.
    path_per_phi: f64,
    sin_theta: f64,
}

impl Jacobian<f64> for Derivatives {
    #[inline]
    fn apply(&self, change: [f64; 5]) -> [f64; 5] {
        let (path, State { slope, kappa, .. }) = (self.path_per_phi * change[PHI], self.state);
        let theta = -self.sin_theta * self.sin_theta * change[SLOPE];
        let qop = self.sin_theta * (change[KAPPA] + kappa * slope * theta);
        [change[D], change[Z] + slope * path, change[PHI] + self.curvature * path, theta, qop]
    }
}

/// The perigee parameters of a state at its closest approach, and their covariance.
pub fn perigee(state: &State<f64>, covariance: &Covariance<f64>, bending: f64) -> (Perigee, Covariance<f64>) {
    let (d0, curvature) = (state.left(&state.position), bending * state.kappa);
    let sin_theta = 1.0 / state.secant_squared().sqrt();
    // The last update has moved the closest approach a little.
    let per_lean = 1.0 / (1.0 + curvature * d0);
    let path = -state.ahead(&state.position) * per_lean;
    let [cos, sin] = rotated(state.direction, 1.0, curvature * path);
    let phi = atan2(sin, cos);
    let parameters = Perigee {
        d0,
        z0: state.position[2] + state.slope * path,
        phi: if phi > -std::f64::consts::PI { phi } else { -phi },
        theta: atan2(1.0, state.slope),
        qop: state.kappa * sin_theta,
    };
    let derivatives = Derivatives { state: *state, curvature, path_per_phi: -d0 * per_lean, sin_theta };
    (parameters, covariance.transformed(&derivatives))
}
