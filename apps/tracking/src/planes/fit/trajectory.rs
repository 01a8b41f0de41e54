//! A fitted track as a linear model about its reference, for alignment.

use super::Batch;
use super::plan::Purpose;
use crate::kalman::state::{Covariance, Jacobian, each_parameter};
use crate::planes::hit::Hit;
use crate::planes::transport::{QOP, State, Transport};
use crate::simd::Lanewise;
use crate::vector::Vector;

/// A plane at which the fit stops. The parameters are x, y, tx, ty and q/p.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// The reference: the fitted track at its last hit, followed without scattering.
    pub position: Vector,
    pub slopes: [f64; 2],
    /// Takes a deviation from the reference behind the previous node's noise to this node.
    pub jacobian: [[f64; 5]; 5],
    /// The covariance that scattering and straggling add after this node's measurement.
    pub noise: [[f64; 5]; 5],
    /// On a device under test it is the nearest hit, which is not in the fit.
    pub hit: Option<NodeHit>,
    /// The layer, if it is a device under test.
    pub dut: Option<u16>,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeHit {
    pub hit: Hit,
    /// The hit less the reference, along u and v.
    pub residual: [f64; 2],
    /// The derivatives of u and v by x and y.
    pub h: [[f64; 2]; 2],
}

impl Node {
    pub fn state(&self) -> State<f64> {
        let ([x, y, z], [tx, ty]) = (self.position, self.slopes);
        State { x: [x, y, tx, ty, 0.0], z }
    }

    pub fn set_hit(&mut self, hit: &Hit) {
        let state = self.state();
        let h = hit.axes.map(|axis| state.projection(&axis, &hit.normal, 1.0 / state.rate(&hit.normal)));
        self.hit = Some(NodeHit { hit: *hit, residual: hit.miss(&state).0, h });
    }
}

impl Batch<'_> {
    /// Those of the sweep in a lane, against the flight.
    pub(super) fn nodes(&self, track: usize, lane: usize) -> Vec<Node> {
        let (has_field, mut loss_derivative) = (self.fitter.detector.has_field(), 1.0);
        let records = self.bundle.records.iter().zip(&self.purposes[lane]);
        let node = records.map(|(record, &purpose)| {
            let (reference, mut noise) = (record.reference.lane(lane), Covariance::default());
            let transport = if has_field {
                record.transport.lane(lane)
            } else {
                Transport::straight(record.dz.lane(lane))
            };
            let unit = |i, j| {
                if i != j {
                    0.0
                } else if j == QOP {
                    loss_derivative
                } else {
                    1.0
                }
            };
            let columns = each_parameter!(j => transport.apply(each_parameter!(i => unit(i, j))));
            reference.scatter(&mut noise, record.angle_variance.lane(lane));
            if has_field {
                (loss_derivative, noise[(QOP, QOP)]) =
                    (record.loss_derivative.lane(lane), record.loss_variance.lane(lane));
            }
            let mut node = Node {
                position: reference.point(),
                slopes: reference.slopes(),
                jacobian: each_parameter!(i => each_parameter!(j => columns[j][i])),
                noise: each_parameter!(i => each_parameter!(j => noise[(i, j)])),
                hit: None,
                dut: None,
            };
            match purpose {
                Purpose::Hit(place) => node.set_hit(&self.hits[self.lists.get(track)[place] as usize]),
                Purpose::Sheet(place) => {
                    let sheet = &self.fitter.stack.sheets[place];
                    node.dut = sheet.layer.filter(|_| sheet.is_dut());
                }
                Purpose::Other => {}
            }
            node
        });
        node.collect()
    }
}
