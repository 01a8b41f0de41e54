//! Follows one particle through the detector, until it leaves, stops or turns back towards the axis.

use super::random::Random;
use super::{Launch, Simulator};
use crate::detector::{Place, Slab};
use crate::kalman::material::Matter;
use crate::kalman::propagation::{Surface, propagate_fully};
use crate::kalman::state::State;
use crate::navigator::Course;
use crate::vector::{Vector, cross, length, moved, radius, scaled};

/// A surface that the particle is about to meet.
pub(super) struct Encounter {
    pub surface: Surface<f64>,
    pub slab: Slab,
    /// The layer and module that measure there, if any.
    pub place: Option<Place>,
}

pub(super) fn state_of(position: Vector, momentum: Vector, charge: f64) -> State<f64> {
    let pt = radius(momentum).max(1e-9);
    State {
        position,
        direction: [momentum[0] / pt, momentum[1] / pt],
        slope: momentum[2] / pt,
        kappa: charge / pt,
    }
}

impl Simulator {
    /// The true points at which the particle crosses something that measures, in order.
    pub(super) fn fly(&self, launch: &Launch, random: &mut Random) -> Vec<(Place, Vector)> {
        let field = self.detector.field();
        let mut state = state_of(launch.vertex, launch.momentum, launch.charge);
        let mut navigation = self.navigator.state_at(state.position);
        let (mut crossings, mut waiting) = (Vec::new(), Vec::new());
        // Modules lie on both sides of their layer, so the particle looks a few surfaces ahead and takes the nearest.
        loop {
            let mut scout = navigation;
            while let Some(next) = self.navigator.next(&mut scout, &Course::new(&state, field), 1.0) {
                let Some((there, path)) = propagate_fully(&state, &Surface::of(&next.shell), field) else {
                    navigation = scout;
                    continue;
                };
                let beyond = |encounter: &Encounter| {
                    let (across, _) = next.shell.coordinates(there.position);
                    propagate_fully(&state, &encounter.surface, field).is_some_and(|(first, first_path)| {
                        first_path < path
                            && (next.shell.coordinates(first.position).0 - across).abs() > self.depth
                    })
                };
                if waiting.iter().any(beyond) {
                    break;
                }
                navigation = scout;
                self.add_encounters(next, &there, &mut waiting);
            }

            let reached = waiting.iter().enumerate().filter_map(|(index, encounter): (usize, &Encounter)| {
                propagate_fully(&state, &encounter.surface, field).map(|(there, path)| (index, there, path))
            });
            let Some((index, there, path)) = reached.min_by(|a, b| a.2.total_cmp(&b.2)) else {
                return crossings;
            };
            let encounter = waiting.swap_remove(index);
            if path < -1e-3 {
                continue;
            }
            if there.ahead(&there.position) < 0.0 && state.ahead(&state.position) > 0.0 {
                return crossings;
            }
            state = there;
            if let Some(place) = encounter.place {
                let layer = &self.detector.layers()[place.layer as usize];
                if layer
                    .modules
                    .get(place.module as usize)
                    .is_some_and(|module| !module.covers(state.position, [0.0; 2]))
                {
                    continue;
                }
                // Seen from a sensor that has moved, it is the track that has.
                let seen = layer.placement(place.module).map_or(Some(state), |placement| {
                    let [x, y, z] =
                        placement.undo_direction([state.direction[0], state.direction[1], state.slope]);
                    let momentum = scaled([x, y, z], 1.0 / state.kappa.abs());
                    let state = state_of(placement.undo_point(state.position), momentum, launch.charge);
                    propagate_fully(&state, &encounter.surface, field).map(|(there, _)| there)
                });
                crossings.extend(seen.map(|state| (place, state.position)));
            }
            match interact(&state, &encounter, launch, random) {
                Some(after) => state = after,
                None => return crossings,
            }
        }
    }

    /// Adds what a particle may meet of a surface whose shell it crosses as `there`.
    fn add_encounters(
        &self,
        next: &crate::navigator::NavigationSurface,
        there: &State<f64>,
        waiting: &mut Vec<Encounter>,
    ) {
        let (shell, slab) = (&next.shell, next.shell.slab);
        let place = |module| next.layer.map(|layer| Place { layer: layer.into(), module });
        let layer =
            next.layer.map(usize::from).filter(|&layer| !self.detector.layers()[layer].modules.is_empty());
        if let Some(layer) = layer {
            let near = self.locator.modules_near(layer, there.position);
            let reach = 1.0 + 4.0 * self.depth * there.secant_squared().sqrt();
            for (number, module) in near.filter(|(_, module)| module.covers(there.position, [reach; 2])) {
                let surface = Surface::plane(module.centre, module.normal);
                let met = propagate_fully(there, &surface, self.detector.field());
                if met.is_some_and(|(state, _)| module.covers(state.position, [2.0; 2])) {
                    waiting.push(Encounter { surface, slab, place: place(number) });
                }
            }
        } else if shell.spans(shell.coordinates(there.position).1, 0.0) {
            waiting.push(Encounter { surface: Surface::of(shell), slab, place: place(0) });
        }
    }
}

/// The state behind a slab, with Gaussian scattering and ionisation, and bremsstrahlung. None if the particle stops.
pub(super) fn interact(
    state: &State<f64>,
    encounter: &Encounter,
    launch: &Launch,
    random: &mut Random,
) -> Option<State<f64>> {
    let (secant, mass) = (state.secant_squared().sqrt(), launch.species.mass);
    let path_correction = secant / state.rate(&encounter.surface.normal_at(&state.position)).abs();
    let matter = Matter::from(encounter.slab);
    let effect = matter.interaction(path_correction, secant / state.kappa.abs(), mass);

    let loss = effect.loss + effect.loss_width * random.normals()[0];
    if loss > 0.5 * (effect.energy - mass) {
        return None;
    }
    let mut energy = effect.energy - loss;
    if launch.species.radiates() {
        // In Bethe and Heitler's spectrum, the logarithm of the share that is kept is a gamma variate.
        energy *=
            libm::exp(-random.gamma(matter.radiation_lengths(path_correction) / std::f64::consts::LN_2));
        if energy < 2.0 * mass {
            return None;
        }
    }
    let [cos, sin] = state.direction;
    let (forward, left) = (scaled([cos, sin, state.slope], 1.0 / secant), [-sin, cos, 0.0]);
    let [sideways, upwards] = random.normals().map(|normal| normal * effect.angle_variance.sqrt());
    let direction = moved(moved(forward, sideways, left), upwards, cross(forward, left));
    let momentum = scaled(direction, (energy * energy - mass * mass).sqrt() / length(direction));
    Some(state_of(state.position, momentum, launch.charge))
}
