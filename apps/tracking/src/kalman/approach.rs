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
    /// Both [`Track::move_to`] and [`Self::crossing`].
    #[inline(always)]
    pub fn approach<R: Real>(&self, track: &mut Track<R>, target: &Target<R>) -> Approach<R> {
        let passage = track.move_to(&target.surface, self.detector.field());
        let per_rate = target.surface.per_rate(&track.state).only_if(passage.arrived);
        Approach { crossing: self.crossing(track, target, per_rate), passage }
    }

    /// What the material does to a track on its surface. `per_rate` is 0 if the track has not arrived.
    #[inline(always)]
    pub fn crossing<R: Real>(&self, track: &Track<R>, target: &Target<R>, per_rate: R) -> Crossing<R> {
        let (SurfaceMaterial { bounds: [min, max], matter, gap, inverse_radius }, state) =
            (target.material, &track.state);
        let [x, y, z] = state.position;
        let along = R::select(target.surface.quadratic.above(0.0), z, x * x + y * y);
        let radial = (state.ahead(&state.position) * inverse_radius).inverse();
        let per_depth = R::select(inverse_radius.above(0.0), radial, per_rate);
        let is_within = per_rate.abs().above(0.0) & min.less(along) & along.less(max);
        let per_depth = per_depth.only_if(is_within & per_depth.abs().below(MAX_PATH_PER_DEPTH));
        Crossing::new(track, &matter, per_depth, gap * per_depth, &self.species)
    }
}
