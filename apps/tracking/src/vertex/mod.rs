//! Primary vertices and displaced pairs, from fitted tracks.

pub mod primary;
mod v0;

use primary::Primaries;

use crate::beam::Beam;
use crate::fit::Fitted;
use crate::kalman::state::{D, Estimate, Z};
use crate::kalman::update::times;
use crate::navigator::{NavigationSurface, Navigator};
use crate::vector::{Vector, cross, dot, minus, scaled};
use crate::{Detector, RecoEvent, Species};

pub struct VertexFinder {
    detector: Detector,
    navigator: Navigator,
    /// The radius within which there is no material.
    vacuum: f64,
    /// The particle that the tracks were fitted as.
    species: Species,
}

impl VertexFinder {
    pub fn new(detector: &Detector, species: Species) -> Self {
        let surfaces = NavigationSurface::merged(detector);
        let vacuum =
            surfaces.iter().map(|surface| surface.shell.least_radius()).fold(f64::INFINITY, f64::min);
        Self { detector: detector.clone(), navigator: Navigator::new(surfaces), vacuum, species }
    }

    /// Fills the vertices and displaced pairs of a result from its tracks.
    pub fn add_to(&self, result: &mut RecoEvent, beam: &Beam, tracks: &[&Fitted]) {
        if tracks.len() < 2 {
            return;
        }
        let Primaries { mut vertices, members, flags } = primary::find(&self.detector, beam, tracks);
        let (v0s, v0_flags) = v0::find(self, beam, tracks, &vertices);
        if vertices.len() > 1 {
            // A daughter that crosses the beam by chance makes a small vertex with any stray track.
            let mut is_daughter = vec![false; tracks.len()];
            v0s.iter().flat_map(|v0| v0.tracks).for_each(|track| is_daughter[track as usize] = true);
            let (most, mut members) = (members.iter().map(Vec::len).max(), members.iter());
            let stands = |own: &Vec<u32>| {
                Some(own.len()) == most
                    || own.iter().filter(|&&track| !is_daughter[track as usize]).count() >= 2
            };
            vertices.retain(|_| members.next().is_some_and(stands));
        }
        (result.vertices, result.v0s) = (vertices, v0s);
        result.remarks.flags |= flags | v0_flags;
    }
}

/// A track near a vertex as a straight line, with the weight of its offsets D and Z.
#[derive(Clone, Copy)]
pub struct Line {
    pub point: Vector,
    /// How D and Z change with the position of a point that the track is to pass through.
    pub axes: [Vector; 2],
    pub weight: [f64; 3],
}

impl Line {
    fn new(Estimate { state, covariance: c }: &Estimate) -> Self {
        let ([cos, sin], [dd, dz, zz]) = (state.direction, [c[(D, D)], c[(D, Z)], c[(Z, Z)]]);
        let per_determinant = 1.0 / (dd * zz - dz * dz);
        let axes = [[-sin, cos, 0.0], [-state.slope * cos, -state.slope * sin, 1.0]];
        Self { point: state.position, axes, weight: [zz, -dz, dd].map(|x| x * per_determinant) }
    }

    /// The offsets that would take the track through a point, times their weight, and their χ².
    pub fn pull(&self, vertex: Vector) -> ([f64; 2], f64) {
        let offsets = self.axes.map(|axis| dot(axis, minus(vertex, self.point)));
        let weighted = times(&self.weight, offsets);
        (weighted, offsets[0] * weighted[0] + offsets[1] * weighted[1])
    }
}

/// The least-squares point of several lines.
#[derive(Default)]
pub struct VertexFit {
    /// The normal equations.
    pub matrix: [Vector; 3],
    pub vector: Vector,
}

impl VertexFit {
    pub fn add(&mut self, line: &Line, share: f64) {
        let [d, z] = line.axes;
        for i in 0..3 {
            let [along_d, along_z] = times(&line.weight, [share * d[i], share * z[i]]);
            let row = [0, 1, 2].map(|j| along_d * d[j] + along_z * z[j]);
            self.matrix[i] = [0, 1, 2].map(|j| self.matrix[i][j] + row[j]);
            self.vector[i] += dot(row, line.point);
        }
    }

    /// The point and its covariance, unless the lines are parallel.
    pub fn solve(&self) -> Option<(Vector, [Vector; 3])> {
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
