//! The trajectory of a track along z, from the nodes of its fit.

use super::{Coordinate, Trajectory};
use crate::beam::Beam;
use crate::kalman::state::{Covariance, Jacobian};
use crate::planes::fit::{Node, NodeHit};
use crate::planes::transport::Transport;
use crate::vector::{dot, minus, moved, radius};
use crate::{Detector, Place};

struct Matrix<'a>(&'a [[f64; 5]; 5]);

impl Jacobian<f64> for Matrix<'_> {
    #[inline]
    fn apply(&self, x: [f64; 5]) -> [f64; 5] {
        self.0.map(|row| row[0] * x[0] + row[1] * x[1] + row[2] * x[2] + row[3] * x[3] + row[4] * x[4])
    }
}

/// `nodes` run against the flight.
pub fn trace(detector: &Detector, beam: &Beam, nodes: &[Node], trajectory: &mut Trajectory) {
    let mut noise = Covariance::default();
    trajectory.restart();
    trajectory.slopes = nodes.first().filter(|_| !detector.has_target()).map(|node| node.slopes);
    for node in nodes {
        noise = noise.transformed(&Matrix(&node.jacobian));
        trajectory.transport(&Matrix(&node.jacobian));
        if let Some(NodeHit { hit, residual, h, .. }) = &node.hit {
            let (place, way) = (
                Some(Place { layer: hit.layer.into(), module: hit.module }),
                [node.slopes[0], node.slopes[1], 1.0],
            );
            for axis in 0..hit.dimensions() as usize {
                let coordinate = Coordinate::new(
                    place,
                    axis,
                    residual[axis],
                    node.position,
                    [hit.axes[axis], hit.normal, way],
                );
                trajectory.measure(coordinate, h[axis], hit.variances[axis], &noise);
            }
        }
        let added = Covariance::from_rows(node.noise).lower;
        noise.lower.iter_mut().zip(added).for_each(|(sum, added)| *sum += added);
    }
    let is_straight = |first: &&Node| !detector.magnet().bends_between(first.position[2], beam.centre[2]);
    if let Some(first) = nodes.last().filter(|_| detector.has_target()).filter(is_straight) {
        measure_beam(beam, first, &noise, trajectory);
    }
}

/// Where the track is at the z of the beam's centre: across its own direction, and along it.
fn measure_beam(beam: &Beam, first: &Node, noise: &Covariance<f64>, trajectory: &mut Trajectory) {
    let (way, dz) = ([first.slopes[0], first.slopes[1], 1.0], beam.centre[2] - first.position[2]);
    let (point, slope, transport) = (moved(first.position, dz, way), radius(way), Transport::straight(dz));
    let [cos, sin] = if slope > 0.0 { first.slopes.map(|own| own / slope) } else { [1.0, 0.0] };
    let noise = noise.transformed(&transport);
    trajectory.transport(&transport);
    for (axis, (along, spread)) in
        [([-sin, cos, 0.0], 0.0), ([cos, sin, 0.0], slope * beam.sigma_z)].into_iter().enumerate()
    {
        let residual = dot(along, minus(beam.centre, point));
        let coordinate = Coordinate::new(None, axis, residual, point, [along, [0.0, 0.0, 1.0], way]);
        trajectory.measure(coordinate, [along[0], along[1]], beam.sigma_xy.powi(2) + spread * spread, &noise);
    }
}
