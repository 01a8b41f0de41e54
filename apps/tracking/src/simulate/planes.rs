//! Follows one particle along z through planes, and makes the particles of a beam.

use super::Launch;
use super::flight::{Encounter, interact, state_of};
use super::random::Random;
use crate::beam::Beam;
use crate::detector::{Module, Place, Slab};
use crate::kalman::propagation::Surface;
use crate::planes::acceptance::Acceptance;
use crate::planes::stack::{ASSUMED_P, Stack, tube_crossings};
use crate::planes::transport::{MAX_SLOPE, QOP, State};
use crate::vector::{Vector, length, scaled};
use crate::{Detector, Species};

/// The width of the slopes of a beam without a target, unless the file gives one.
const DIVERGENCE: f64 = 5e-4;
/// With a target, the layers' opening angle is this many times that width.
const OPENING_SIGMAS: f64 = 4.0;
/// With a target, the momenta are from 1 to this many times the assumed one, unless the file gives any.
const MOMENTUM_RANGE: f64 = 10.0;

pub struct Planes {
    stack: Stack,
    divergence: f64,
    momenta: [f64; 2],
}

impl Planes {
    pub fn new(detector: &Detector) -> Self {
        let (stack, given) = (Stack::new(detector, detector.beam()), detector.simulation());
        let nominal = detector.nominal();
        let opening = Acceptance::new(&Stack::new(&nominal, nominal.beam())).opening();
        let highest =
            if detector.has_target() && nominal.has_field() { MOMENTUM_RANGE } else { 1.0 } * ASSUMED_P;
        Self {
            divergence: given.divergence.unwrap_or(DIVERGENCE.max(opening / OPENING_SIGMAS)),
            momenta: given.p.or(detector.beam_momentum().map(|p| [p; 2])).unwrap_or([ASSUMED_P, highest]),
            stack,
        }
    }

    /// A particle along z, with a momentum that is uniform in its logarithm. It starts at `vertex` if there is a
    /// target, and otherwise upstream of everything at a point of its own.
    pub fn launch(&self, species: Species, beam: &Beam, mut vertex: Vector, random: &mut Random) -> Launch {
        if self.stack.target.is_none() {
            let [x, y] = random.normals().map(|normal| normal * beam.sigma_xy);
            let upstream = self.stack.sheets.iter().map(|sheet| sheet.z() - sheet.reach - 1.0);
            vertex = [beam.centre[0] + x, beam.centre[1] + y, upstream.fold(beam.centre[2], f64::min)];
        }
        let [tx, ty] = random.normals().map(|normal| normal * self.divergence);
        let p = libm::exp(random.between(self.momenta.map(libm::log)));
        let momentum = scaled([tx, ty, 1.0], p / length([tx, ty, 1.0]));
        Launch { species, charge: random.sign(), vertex, momentum, parent_pdg: 0 }
    }

    /// The points at which the particle crosses something that measures, in order, as if that were in place.
    pub fn fly(&self, detector: &Detector, launch: &Launch, random: &mut Random) -> Vec<(Place, Vector)> {
        let (direction, mut crossings) = (launch.momentum[2].signum(), Vec::new());
        let mut flight = Flight { detector, launch, direction, state: State::default() };
        if flight.set(launch.vertex, launch.momentum).is_some() {
            flight.through(&self.stack, random, &mut crossings);
        }
        crossings
    }
}

struct Flight<'a> {
    detector: &'a Detector,
    launch: &'a Launch,
    direction: f64,
    state: State<f64>,
}

impl Flight<'_> {
    /// None if the particle flies too steeply or has turned back.
    fn set(&mut self, [x, y, z]: Vector, momentum: Vector) -> Option<()> {
        let qop = self.launch.charge * self.direction / length(momentum);
        self.state = State { x: [x, y, momentum[0] / momentum[2], momentum[1] / momentum[2], qop], z };
        (momentum[2] * self.direction > 0.0 && self.state.secant_squared() < MAX_SLOPE * MAX_SLOPE)
            .then_some(())
    }

    fn at(&self, plane: &Module) -> State<f64> {
        let mut state = self.state;
        state.fly_to(&plane.centre, &plane.normal, true, self.detector.magnet());
        state
    }

    fn is_ahead(&self, state: &State<f64>) -> bool {
        self.direction * (state.z - self.launch.vertex[2]) > 0.0 && state.point()[0].is_finite()
    }

    /// Ends with None where the particle stops.
    fn through(
        &mut self,
        stack: &Stack,
        random: &mut Random,
        crossings: &mut Vec<(Place, Vector)>,
    ) -> Option<()> {
        let count = stack.sheets.len();
        for rank in 0..count {
            let sheet = &stack.sheets[if self.direction > 0.0 { rank } else { count - 1 - rank }];
            if self.direction * (sheet.z() - self.launch.vertex[2]) < -sheet.reach {
                continue;
            }
            self.cross_tubes(stack, sheet.z(), random)?;
            let on_face = self.at(&sheet.face);
            let mut parts = Vec::from_iter(sheet.modules_on(on_face, 1.0));
            parts.extend(sheet.modules.is_empty().then_some((0, &sheet.face)));
            let way = |module: &Module| self.direction * on_face.dz_to(&module.centre, &module.normal);
            parts.sort_by(|a, b| way(a.1).total_cmp(&way(b.1)));
            for (module, plane) in parts {
                let there = self.at(plane);
                let is_inside = if sheet.modules.is_empty() {
                    sheet.surrounds(there.point(), 0.0)
                } else {
                    plane.covers(there.point(), [0.0; 2])
                };
                if !is_inside || !self.is_ahead(&there) {
                    continue;
                }
                if let Some(layer) = sheet.layer {
                    let placement = self.detector.layers()[usize::from(layer)].placement(module);
                    let point =
                        placement.map_or(there.point(), |placement| placement.undo_point(there.point()));
                    crossings.push((Place { layer: layer.into(), module }, point));
                }
                self.cross(&there, plane.normal, sheet.slab, random)?;
            }
        }
        Some(())
    }

    /// Those before `z` that lie outside the field, or near enough for its tangent to find them.
    fn cross_tubes(&mut self, stack: &Stack, z: f64, random: &mut Random) -> Option<()> {
        for tube in &stack.tubes {
            let dz = z - self.state.z;
            let met = tube_crossings(tube, self.state, dz)
                .find(|(there, _)| self.direction * (there.z - self.state.z) > 1e-6);
            if let Some((there, normal)) = met {
                let mut state = self.state;
                state.fly_to(&there.point(), &[0.0, 0.0, 1.0], true, self.detector.magnet());
                self.cross(&state, normal, tube.slab, random)?;
            }
        }
        Some(())
    }

    fn cross(&mut self, there: &State<f64>, normal: Vector, slab: Slab, random: &mut Random) -> Option<()> {
        let ([tx, ty], point) = (there.slopes(), there.point());
        // The shared physics is written in pT, which must not vanish.
        let way = [if tx == 0.0 && ty == 0.0 { 1e-8 } else { tx }, ty, 1.0];
        let momentum = scaled(way, self.direction / (there.x[QOP].abs() * length(way)));
        let encounter = Encounter { surface: Surface::plane(point, normal), slab, place: None };
        let after =
            interact(&state_of(point, momentum, self.launch.charge), &encounter, self.launch, random)?;
        self.set(
            point,
            scaled([after.direction[0], after.direction[1], after.slope], 1.0 / after.kappa.abs()),
        )
    }
}
