//! What pictures and plots of a detector and its tracks need.

use super::{Detector, Shape};
use crate::planes::stack::Stack;
use crate::planes::transport::State;
use crate::vector::{Vector, length};
use crate::{Particle, PlaneState};

impl Detector {
    /// The two ends of each layer, as z and r.
    pub fn layer_outlines(&self) -> impl Iterator<Item = [(f64, f64); 2]> {
        self.layers().iter().map(|layer| {
            let (shell, is_disc) = (&layer.shell, layer.shell.shape == Shape::Disc);
            shell.range.map(|end| if is_disc { (shell.position, end) } else { (end, shell.position) })
        })
    }

    /// Whether any layer measures only u.
    pub fn has_strips(&self) -> bool {
        self.layers().iter().any(|layer| !layer.measures_v)
    }

    /// The field along z at the origin, in tesla.
    pub fn central_field(&self) -> f64 {
        self.field().at([0.0; 3])[2]
    }

    /// The corners of each layer that is a plane, or of the square around a disc.
    pub fn layer_corners(&self) -> Vec<[Vector; 4]> {
        let layers = Stack::new(self, self.beam()).sheets.into_iter().filter(|sheet| sheet.layer.is_some());
        layers.map(|sheet| sheet.face.corners()).collect()
    }

    /// A layer's errors in u and, unless it has strips, in v.
    pub fn resolution(&self, layer: u32) -> Option<(f64, Option<f64>)> {
        let layer = self.layers().get(layer as usize)?;
        Some((layer.resolution[0], layer.measures_v.then_some(layer.resolution[1])))
    }

    /// A track along z, followed through the field to another z and through no material. Its x is NaN if it
    /// turns back before.
    pub fn extrapolate(&self, track: &PlaneState, z: f64) -> PlaneState {
        let PlaneState { x, y, tx, ty, qop, direction, .. } = *track;
        let mut state = State { x: [x, y, tx, ty, qop * f64::from(direction)], z: track.z };
        state.fly_to(&[0.0, 0.0, z], &[0.0, 0.0, 1.0], true, self.magnet());
        let [x, y, tx, ty, _] = state.x;
        PlaneState { x, y, tx, ty, qop, z, direction }
    }

    /// The parameters of a true particle at some z, as [`Self::extrapolate`] gives them. What the particle does not
    /// tell is NaN.
    pub fn true_state(&self, particle: &Particle, z: f64) -> PlaneState {
        let ([x, y, start], [px, py, pz]) = (particle.vertex, particle.momentum);
        let (qop, direction) = (particle.charge / length(particle.momentum), if pz < 0.0 { -1 } else { 1 });
        let born = PlaneState { x, y, tx: px / pz, ty: py / pz, qop, z: start, direction };
        if (x + y + start + qop).is_finite() {
            self.extrapolate(&born, z)
        } else {
            PlaneState { x: f64::NAN, y: f64::NAN, ..born }
        }
    }
}
