//! Describes a straight track along z by its closest approach to the z axis.

use super::transport::{QOP, TX, TY, X, Y};
use crate::kalman::state::{Covariance, Jacobian};
use crate::simd::math::atan2;
use crate::{Perigee, PlaneState, TrackFit};

/// A track that is more nearly parallel to the axis is given this slope in x, so that it has a perigee.
const LEAST_SLOPE: f64 = 1e-12;

impl PlaneState {
    /// x, y, tx, ty and q/p.
    pub fn to_array(&self) -> [f64; 5] {
        [self.x, self.y, self.tx, self.ty, self.qop]
    }

    fn inclined(&self) -> Self {
        Self { tx: if self.tx.abs() + self.ty.abs() < LEAST_SLOPE { LEAST_SLOPE } else { self.tx }, ..*self }
    }

    /// That of its tangent.
    pub fn perigee(&self) -> Perigee {
        let Self { x, y, tx, ty, qop, z, direction } = self.inclined();
        let (sign, square) = (f64::from(direction), tx * tx + ty * ty);
        Perigee {
            d0: sign * (y * tx - x * ty) / square.sqrt() + 0.0,
            z0: z - (x * tx + y * ty) / square,
            phi: atan2(sign * ty, sign * tx),
            theta: atan2(square.sqrt(), sign),
            qop,
        }
    }
}

/// The derivatives of a state's perigee by its parameters.
struct ToPerigee(PlaneState);

impl Jacobian<f64> for ToPerigee {
    fn apply(&self, change: [f64; 5]) -> [f64; 5] {
        let PlaneState { x, y, tx, ty, direction, .. } = self.0;
        let (sign, square, outwards) = (f64::from(direction), tx * tx + ty * ty, x * tx + y * ty);
        let (slope, phi) = (square.sqrt(), (tx * change[TY] - ty * change[TX]) / square);
        let steepening = (tx * change[TX] + ty * change[TY]) / square;
        [
            sign * (tx * change[Y] - ty * change[X] - outwards * phi) / slope,
            (2.0 * outwards * steepening - tx * change[X] - ty * change[Y] - x * change[TX] - y * change[TY])
                / square,
            phi,
            sign * steepening * slope / (1.0 + square),
            change[QOP],
        ]
    }
}

impl TrackFit {
    /// Fills in the perigee of a track along z, and makes that its parameters unless it `keeps_plane`.
    pub(super) fn add_perigee(&mut self, keeps_plane: bool) {
        let Some(plane) = self.plane else { return };
        self.perigee = plane.perigee();
        if !keeps_plane {
            self.covariance =
                Covariance { lower: self.covariance }.transformed(&ToPerigee(plane.inclined())).lower;
            self.plane = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_derivatives_are_those_of_finite_differences() {
        for direction in [1, -1] {
            let perigee = |[x, y, tx, ty, qop]: [f64; 5]| PlaneState { x, y, tx, ty, qop, z: 7.0, direction };
            let start = [1.0, -2.0, 0.1, 0.25, 0.3];
            for column in 0..5 {
                let unit: [f64; 5] = std::array::from_fn(|i| f64::from(i == column));
                let [before, after] = [0.0, 1e-7].map(|step| {
                    perigee(std::array::from_fn(|i| start[i] + step * unit[i])).perigee().to_array()
                });
                for (row, derivative) in ToPerigee(perigee(start)).apply(unit).into_iter().enumerate() {
                    assert!(((after[row] - before[row]) / 1e-7 - derivative).abs() < 1e-3, "{row}, {column}");
                }
            }
        }
    }
}
