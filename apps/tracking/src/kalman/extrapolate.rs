//! Carries one fitted track, with its errors, to a point where it has no hit.

use super::MAX_STEPS;
use super::material::Crossing;
use super::propagation::{HelixArc, Surface, propagate, propagate_fully};
use super::state::{Estimate, Track};
use crate::detector::{Field, Shape};
use crate::navigator::{Course, NavigationSurface, Navigator};
use crate::vector::{Vector, radius};
use crate::{Detector, Species};

/// A track is on a layer within this distance of its modules, in mm.
const ON_LAYER: f64 = 0.01;

impl Estimate {
    /// Where it passes closest to the line along z through `point`, with no material on the way.
    pub fn beside(&self, field: &Field, point: Vector) -> Option<Self> {
        if let Field::Constant(_) = field {
            let arc = HelixArc::to_closest_approach(&self.state, field.bending(point), point);
            let moved = Self { state: arc.end(&self.state), covariance: self.covariance.transformed(&arc) };
            return arc.path.is_finite().then_some(moved);
        }
        self.carried(field, |track| closest_approach(track, field, point))
    }

    /// The same for a point further in, through the material between. The track starts on a layer that it has crossed.
    pub fn back_to(
        &self,
        detector: &Detector,
        navigator: &Navigator,
        species: &Species,
        point: Vector,
    ) -> Option<Self> {
        let (field, start, mut track) = (detector.field(), self.state.position, *self);
        let is_start = |surface: &NavigationSurface| {
            let depth = |layer: u16| detector.layers()[usize::from(layer)].depth + ON_LAYER;
            surface.layer.is_some_and(|layer| {
                (surface.shell.coordinates(start).0 - surface.shell.position).abs() < depth(layer)
            })
        };
        let mut navigation = navigator.state_at(start);
        while let Some(surface) = navigator.next(&mut navigation, &Course::new(&track.state, field), -1.0) {
            if surface.shell.shape == Shape::Cylinder && surface.shell.position < radius(point) {
                break;
            }
            let (_, to_point) =
                propagate_fully(&track.state, &closest_approach(&track, field, point), field)?;
            let Some((there, to_surface)) = propagate_fully(&track.state, &surface.target.surface, field)
            else {
                continue;
            };
            if to_surface < to_point {
                break;
            }
            if !is_start(surface) && surface.shell.spans(surface.shell.coordinates(there.position).1, 0.0) {
                track = track.carried(field, |_| surface.target.surface)?.before(surface, species);
            }
        }
        track.beside(field, point)
    }

    /// The track before the surface that it is on.
    fn before(&self, surface: &NavigationSurface, species: &Species) -> Self {
        let Self { state, covariance } = *self;
        let mut track = Track::new(state, covariance, 1.0 / state.kappa.abs(), -1.0);
        let per_depth = 1.0 / state.rate(&surface.target.surface.normal_at(&state.position));
        let crossing = Crossing::new(&track, &surface.target.material.matter, per_depth, 0.0, species);
        crossing.scatter(&mut track, true);
        crossing.lose_energy(&mut track, species);
        Self { state: track.state, covariance: track.covariance }
    }

    /// Moves it to a surface, which may depend on where it has got to in a field map.
    fn carried(&self, field: &Field, surface: impl Fn(&Self) -> Surface<f64>) -> Option<Self> {
        let mut track = *self;
        for _ in 0..MAX_STEPS {
            let passage = propagate(&track.state, &surface(&track), field);
            track = Self { state: passage.state, covariance: track.covariance.transformed(&passage.arc) };
            if !passage.under_way {
                return passage.arrived.then_some(track);
            }
        }
        None
    }
}

fn closest_approach(Estimate { state, .. }: &Estimate, field: &Field, point: Vector) -> Surface<f64> {
    Surface::closest_approach(state, field.bending(state.position) * state.kappa, point)
}
