//! Simulates events, with their truth, in any detector.

mod flight;
mod planes;
pub(crate) mod random;
mod source;

use planes::Planes;
use random::Random;

use crate::beam::Beam;
use crate::detector::{Layer, Locator, Place, Shape};
use crate::hit::disc_axes;
use crate::navigator::{NavigationSurface, Navigator};
use crate::vector::{Vector, dot, minus, moved, radius, rotated, turned};
use crate::{Calibration, Detector, DetectorError, Particle, RawEvent, Source, Species};

/// A charged particle at its birth.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Its kind.
    pub species: Species,
    /// +1 or −1.
    pub charge: f64,
    /// Where it starts, in mm.
    pub vertex: [f64; 3],
    /// Its momentum in GeV.
    pub momentum: [f64; 3],
    /// See [`Particle::parent_pdg`].
    pub parent_pdg: i32,
}

/// Makes the events that a detector's [`crate::Simulation`] describes.
pub struct Simulator {
    detector: Detector,
    navigator: Navigator,
    locator: Locator,
    /// The greatest depth of a layer.
    depth: f64,
    /// For tracks along z. Files of discs with the gun keep the flight that they have always had.
    planes: Option<Planes>,
    beam: Beam,
    seed: u64,
}

impl Simulator {
    /// The same detector and seed give the same events on any machine.
    pub fn new(detector: &Detector, seed: u64) -> Self {
        Self {
            detector: detector.clone(),
            navigator: Navigator::new(NavigationSurface::all(detector)),
            locator: Locator::new(detector),
            depth: detector.layers().iter().map(|layer| layer.depth).fold(0.0, f64::max),
            planes: (detector.has_planes() || detector.simulation().source == Source::Beam)
                .then(|| Planes::new(detector)),
            beam: detector.beam(),
            seed,
        }
    }

    /// The same for a detector that really is as `calibration` says. Its hits are reported as if every
    /// layer were in its nominal place, so that only [`crate::Reconstructor::calibrated`] fits them well.
    pub fn miscalibrated(&self, calibration: &Calibration) -> Result<Self, DetectorError> {
        let beam = self.detector.beam().calibrated(calibration);
        Ok(Self { beam, ..Self::new(&self.detector.calibrated(calibration)?, self.seed) })
    }

    /// The event with this id, which carries its true hit lists, and its charged particles.
    pub fn event(&self, id: u64) -> (RawEvent, Vec<Particle>) {
        let (settings, beam) = (self.detector.simulation(), self.beam);
        let species = settings.particle.parse().expect("a detector's particle is checked");
        let (mut random, mut launches) = (Random::new(self.seed, id), Vec::new());
        for _ in 0..settings.vertices {
            let [x, y] = random.normals().map(|normal| normal * beam.sigma_xy);
            let vertex = moved(beam.centre, 1.0, [x, y, random.normals()[0] * beam.sigma_z]);
            match settings.source {
                Source::Gun => source::gun(settings, species, vertex, &mut random, &mut launches),
                Source::Annihilation => source::annihilation(vertex, &mut random, &mut launches),
                Source::Beam => {
                    let planes = (0..settings.particles).flat_map(|_| &self.planes);
                    launches.extend(planes.map(|planes| planes.launch(species, &beam, vertex, &mut random)));
                }
            }
        }
        self.detect(id, &launches, &mut random)
    }

    /// The same for particles of the caller's choice.
    pub fn event_of(&self, id: u64, launches: &[Launch]) -> (RawEvent, Vec<Particle>) {
        self.detect(id, launches, &mut Random::new(self.seed, id))
    }

    fn detect(&self, id: u64, launches: &[Launch], random: &mut Random) -> (RawEvent, Vec<Particle>) {
        let layers = self.detector.layers();
        let mut signals = Vec::new();
        for (owner, launch) in launches.iter().enumerate() {
            let crossings = match &self.planes {
                Some(planes) => planes.fly(&self.detector, launch, random),
                None => self.fly(launch, random),
            };
            for (place, point) in crossings {
                if random.unit() < layers[place.layer as usize].efficiency {
                    signals.push((place, point, Some(owner)));
                }
            }
        }
        let noise = (self.detector.simulation().noise * signals.len() as f64 + random.unit()) as usize;
        for _ in 0..noise {
            let layer = random.index(layers.len());
            let (module, point) = random_point(&layers[layer], random);
            signals.push((Place { layer: layer as u32, module }, point, None));
        }

        // A detector reads out by position, so the order of hits must say nothing about their particles.
        let mut order: Vec<usize> = (0..signals.len()).collect();
        order.sort_by(|&a, &b| {
            let ((a, point_a, _), (b, point_b, _)) = (signals[a], signals[b]);
            (a.layer, a.module).cmp(&(b.layer, b.module)).then(point_a[0].total_cmp(&point_b[0]))
        });
        let (mut event, mut numbers) = (RawEvent { id, ..RawEvent::default() }, vec![0; signals.len()]);
        for (hit_id, &signal) in order.iter().enumerate() {
            let (Place { layer, module }, point, _) = signals[signal];
            let position = measure(&layers[layer as usize], module, point, random);
            numbers[signal] = event.push_hit(hit_id as u64, layer, module, position);
        }

        let particle = |(launch, id): (&Launch, u64)| {
            let Launch { species, charge, vertex, momentum, parent_pdg } = *launch;
            Particle {
                id,
                pdg: species.pdg * charge as i32,
                parent_pdg,
                charge,
                vertex,
                momentum,
                hits: Vec::new(),
            }
        };
        let mut particles: Vec<Particle> = launches.iter().zip(1..).map(particle).collect();
        for (&(_, _, owner), number) in signals.iter().zip(numbers) {
            if let Some(owner) = owner {
                particles[owner].hits.push(number);
            }
        }
        event.set_true_hits(&particles);
        (event, particles)
    }
}

/// A module of a layer and a point anywhere on it.
fn random_point(layer: &Layer, random: &mut Random) -> (u32, Vector) {
    let number = random.index(layer.modules.len());
    if let Some(module) = layer.modules.get(number).or(layer.face.as_ref()) {
        let mut points = std::iter::repeat_with(|| {
            let across = random.between([-1.0, 1.0]) * module.half_u[0].min(module.half_u[1]);
            let along = random.between([-1.0, 1.0]) * module.half_v;
            moved(moved(module.centre, across, module.u), along, module.v)
        });
        // A plane may have a hole.
        let is_on = |point: &Vector| !layer.modules.is_empty() || layer.shell.spans(radius(*point), 0.0);
        return (number as u32, points.by_ref().take(1000).find(is_on).unwrap_or(module.centre));
    }
    let (shell, [cos, sin]) = (&layer.shell, random.azimuth());
    let (r, z) = match shell.shape {
        Shape::Cylinder => (shell.position, random.between(shell.range)),
        Shape::Disc => (random.between(shell.range.map(|r| r * r)).sqrt(), shell.position),
    };
    (0, [r * cos, r * sin, z])
}

/// What a layer reports of a true point. A strip reports its own middle, and so keeps v a secret.
fn measure(layer: &Layer, module: u32, point: Vector, random: &mut Random) -> Vector {
    let ([normal_u, normal_v], [cos, sin]) = (random.normals(), layer.stereo);
    let (du, dv) = (normal_u * layer.resolution[0], normal_v * layer.resolution[1]);
    let or_middle = |to_middle: f64| if layer.measures_v { dv } else { to_middle };
    if let Some(module) = layer.modules.get(module as usize).or(layer.face.as_ref()) {
        // A plane without modules has been turned as a whole.
        let [u, v] = if layer.modules.is_empty() {
            [module.u, module.v]
        } else {
            turned(module.u, module.v, layer.stereo)
        };
        return moved(moved(point, du, u), or_middle(dot(minus(module.centre, point), v)), v);
    }
    let (r, middle) = (radius(point), layer.shell.middle());
    if layer.shell.shape == Shape::Disc {
        let [u, v] = disc_axes(layer, point, r);
        let point = moved(point, du, u);
        let to_middle = (middle * middle - dot(point, u).powi(2)).max(0.0).sqrt() - dot(point, v);
        return moved(point, or_middle(to_middle), v);
    }
    let dv = or_middle((middle - point[2] - du * sin) / cos);
    let (sin_turn, cos_turn) = libm::sincos((du * cos - dv * sin) / r);
    let [x, y] = rotated([point[0], point[1]], cos_turn, sin_turn);
    [x, y, point[2] + du * sin + dv * cos]
}
