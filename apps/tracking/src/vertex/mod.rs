//! Primary vertices and displaced pairs, from fitted tracks.

pub mod primary;
mod v0;

use primary::Primaries;

use crate::beam::Beam;
use crate::fit::Fitted;
use crate::kalman::state::{D, Estimate, Z};
use crate::kalman::update::times;
use crate::navigator::{NavigationSurface, Navigator};
use crate::vector::{Vector, dot, inverse, minus, moved, product, scaled};
use crate::{Detector, Species, V0, Vertex};

#[derive(Default)]
pub struct Vertices {
    pub primaries: Vec<Vertex>,
    pub v0s: Vec<V0>,
    /// Those of the limits that were met.
    pub flags: u32,
}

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

    pub fn find(&self, beam: &Beam, tracks: &[&Fitted]) -> Vertices {
        if tracks.len() < 2 {
            return Vertices::default();
        }
        let Primaries { mut vertices, mut vertex_of, flags } = primary::find(&self.detector, beam, tracks);
        let (v0s, v0_flags) = v0::find(self, beam, tracks, &vertices);
        if vertices.len() > 1 && !v0s.is_empty() {
            // A daughter that crosses the beam by chance makes a small vertex with any stray track.
            let most = vertices.iter().map(|vertex| vertex.tracks).max();
            let mut others = Vec::from_iter(vertices.iter().map(|vertex| vertex.tracks));
            for daughter in v0s.iter().flat_map(|v0| v0.tracks) {
                vertex_of[daughter as usize].take().inspect(|&vertex| others[vertex as usize] -= 1);
            }
            let mut others = others.into_iter();
            vertices
                .retain(|vertex| others.next() >= Some(primary::MIN_MEMBERS) || Some(vertex.tracks) == most);
        }
        Vertices { primaries: vertices, v0s, flags: flags | v0_flags }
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
    #[inline]
    fn new(Estimate { state, covariance: c }: &Estimate) -> Self {
        let ([cos, sin], [dd, dz, zz]) = (state.direction, [c[(D, D)], c[(D, Z)], c[(Z, Z)]]);
        let per_determinant = 1.0 / (dd * zz - dz * dz);
        let axes = [[-sin, cos, 0.0], [-state.slope * cos, -state.slope * sin, 1.0]];
        Self { point: state.position, axes, weight: scaled([zz, -dz, dd], per_determinant) }
    }

    /// The offsets that would take the track through a point, times their weight, and their χ².
    #[inline]
    pub fn pull(&self, vertex: Vector) -> ([f64; 2], f64) {
        let way = minus(vertex, self.point);
        let offsets = [dot(self.axes[0], way), dot(self.axes[1], way)];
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
    #[inline]
    pub fn add(&mut self, line: &Line, share: f64) {
        let [d, z] = line.axes;
        for (i, (sums, sum)) in self.matrix.iter_mut().zip(&mut self.vector).enumerate() {
            let [along_d, along_z] = times(&line.weight, [share * d[i], share * z[i]]);
            let row = moved(scaled(d, along_d), along_z, z);
            (*sums, *sum) = (moved(*sums, 1.0, row), *sum + dot(row, line.point));
        }
    }

    /// The point and its covariance, unless the lines are parallel.
    #[inline]
    pub fn solve(&self) -> Option<(Vector, [Vector; 3])> {
        let covariance = inverse(self.matrix)?;
        Some((product(&covariance, self.vector), covariance))
    }
}
