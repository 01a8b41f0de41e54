//! The geometry of a filter's step: moves tracks to their surfaces, and sizes up the material there.

use super::material::Crossing;
use super::propagation::{HelixArc, Passage, Surface, propagate};
use super::state::Track;
use super::{Filter, SurfaceMaterial, Target};
use crate::detector::Field;
use crate::simd::Real;

/// A track that crosses material at a longer path than this, a unit of depth, runs along it and misses it.
const MAX_PATH_PER_DEPTH: f64 = 1e4;

/// What is left to do at a surface: to carry the covariance along the arc, and to cross the material.
pub struct Approach<R: Real> {
    pub passage: Passage<R>,
    /// The path a unit of distance from the surface.
    pub per_rate: R,
    pub crossing: Crossing<R>,
}

impl<R: Real> Track<R> {
    /// Moves the state, but not yet its errors, to a surface or one step towards it.
    #[inline(always)]
    pub fn move_to(&mut self, surface: &Surface<R>, field: &Field) -> Passage<R> {
        let passage = propagate(&self.state, surface, field);
        if let Field::Map(_) = field {
            // A map turns transverse momentum into longitudinal.
            let change = (self.state.secant_squared() / passage.state.secant_squared()).sqrt();
            self.assumed_pt = self.assumed_pt * change;
        }
        self.state = passage.state;
        passage
    }

    /// The prediction: x ← F x and C ← F C Fᵀ.
    #[inline(always)]
    pub fn predict(&mut self, arc: &HelixArc<R>) {
        self.deviation = super::state::Jacobian::apply(arc, self.deviation);
        self.covariance = self.covariance.transformed(arc);
    }
}

impl Filter {
    #[inline(always)]
    pub fn approach<R: Real>(&self, track: &mut Track<R>, target: &Target<R>) -> Approach<R> {
        let Target { surface, material } = target;
        let passage = track.move_to(surface, self.detector.field());
        let (state, arrived) = (&track.state, passage.arrived);
        let per_rate = state.rate(&surface.normal_at(&state.position)).inverse();

        let SurfaceMaterial { bounds: [min, max], matter, gap, inverse_radius } = *material;
        let [x, y, z] = state.position;
        let along = R::select(surface.quadratic.above(0.0), z, x * x + y * y);
        let radial = (state.ahead(&state.position) * inverse_radius).inverse();
        let per_depth = R::select(inverse_radius.above(0.0), radial, per_rate);
        let crosses = arrived & min.less(along) & along.less(max) & per_depth.abs().below(MAX_PATH_PER_DEPTH);
        let per_depth = per_depth.only_if(crosses);
        let crossing = Crossing::new(track, &matter, per_depth, gap * per_depth, &self.species);
        Approach { passage, per_rate: per_rate.only_if(arrived), crossing }
    }
}
