//! Primary vertices and displaced pairs, from fitted tracks.

mod primary;
mod v0;

use crate::fit::Fitted;
use crate::kalman::state::{Covariance, D, State, Z};
use crate::kalman::update::times;
use crate::vector::{Vector, cross, dot, minus, scaled};
use crate::{Detector, RecoEvent};

/// Fills the vertices and displaced pairs of a result from its tracks.
pub fn add_vertices(detector: &Detector, tracks: &[&Fitted], result: &mut RecoEvent) {
    if tracks.len() >= 2 {
        primary::find(detector.beam(), tracks, result);
        v0::find(detector, tracks, result);
    }
}

/// A track near a vertex as a straight line, with the weight of its offsets D and Z.
#[derive(Clone, Copy)]
struct Line {
    point: Vector,
    /// How D and Z change with the position of a point that the track is to pass through.
    axes: [Vector; 2],
    weight: [f64; 3],
}

impl Line {
    fn new(state: &State<f64>, c: &Covariance<f64>) -> Self {
        let ([cos, sin], [dd, dz, zz]) = (state.direction, [c[(D, D)], c[(D, Z)], c[(Z, Z)]]);
        let per_determinant = 1.0 / (dd * zz - dz * dz);
        let axes = [[-sin, cos, 0.0], [-state.slope * cos, -state.slope * sin, 1.0]];
        Self { point: state.position, axes, weight: [zz, -dz, dd].map(|x| x * per_determinant) }
    }

    /// The offsets that would take the track through a point, times their weight, and their χ².
    fn pull(&self, vertex: Vector) -> ([f64; 2], f64) {
        let offsets = self.axes.map(|axis| dot(axis, minus(vertex, self.point)));
        let weighted = times(&self.weight, offsets);
        (weighted, offsets[0] * weighted[0] + offsets[1] * weighted[1])
    }
}

/// The least-squares point of several lines.
#[derive(Default)]
struct VertexFit {
    /// The normal equations.
    matrix: [Vector; 3],
    vector: Vector,
}

impl VertexFit {
    fn add(&mut self, line: &Line, share: f64) {
        let [d, z] = line.axes;
        for i in 0..3 {
            let [along_d, along_z] = times(&line.weight, [share * d[i], share * z[i]]);
            let row = [0, 1, 2].map(|j| along_d * d[j] + along_z * z[j]);
            self.matrix[i] = [0, 1, 2].map(|j| self.matrix[i][j] + row[j]);
            self.vector[i] += dot(row, line.point);
        }
    }

    /// The point and its covariance, unless the lines are parallel.
    fn solve(&self) -> Option<(Vector, [Vector; 3])> {
        let covariance = inverse(self.matrix)?;
        Some((covariance.map(|row| dot(row, self.vector)), covariance))
    }
}

/// The inverse of a symmetric, positive definite matrix.
fn inverse([a, b, c]: [Vector; 3]) -> Option<[Vector; 3]> {
    let determinant = dot(a, cross(b, c));
    let rows = || [cross(b, c), cross(c, a), cross(a, b)].map(|row| scaled(row, 1.0 / determinant));
    (determinant > 0.0 && determinant.is_normal()).then(rows)
}
