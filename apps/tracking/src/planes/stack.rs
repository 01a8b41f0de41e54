//! The layers and passive surfaces of a planar detector, in the order of z and in their real places.

use super::hit::Hit;
use super::transport::State;
use crate::Detector;
use crate::beam::Beam;
use crate::calibration::Placement;
use crate::detector::{Layer, Module, Shape, Shell, Slab};
use crate::kalman::material::Matter;
use crate::vector::{Vector, dot, minus, radius};

/// A detector has a hole for the beam if nothing measures within this of the axis, in mm.
const MIN_HOLE: f64 = 1.0;
/// A module is listed in every tile that a track of up to this slope may cross on its way to it.
const TILE_SLOPE: f64 = 2.0;
/// Where neither a field nor the file gives the momentum, a track has this pT, and at most this p, in GeV.
pub const ASSUMED_PT: f64 = 0.5;
pub const ASSUMED_P: f64 = 5.0;

/// A plane or a disc.
pub struct Sheet {
    /// None if it is passive.
    pub layer: Option<u16>,
    /// Whether its hits take part in finding and fitting.
    pub tracks: bool,
    /// Its rectangle, or the square around a disc.
    pub face: Module,
    /// The u and v of the face's centre, counted from the point of the plane that is nominally on the z axis.
    pub middle: [f64; 2],
    /// The range of distances from the z axis.
    pub radii: [f64; 2],
    /// How near to the axis it measures.
    pub inner_radius: f64,
    pub modules: Vec<Module>,
    /// How far its modules lie from its face, and how far in z any of it lies from the face's centre.
    pub depth: f64,
    pub reach: f64,
    pub slab: Slab,
    pub matter: Matter<f64>,
    tiles: Tiles,
}

/// The modules in each of some slices of x.
#[derive(Default)]
struct Tiles {
    start: f64,
    per_mm: f64,
    modules: Vec<Vec<u32>>,
}

pub struct Stack {
    pub sheets: Vec<Sheet>,
    /// Passive cylinders, such as a beam pipe.
    pub tubes: Vec<Shell>,
    /// The place in `sheets` of each layer.
    of_layer: Vec<u16>,
    /// That of each device under test, in the order of the layers.
    pub duts: Vec<usize>,
    /// The least and the greatest z of a layer.
    pub span: [f64; 2],
    /// The radius of the beam's hole; 0 if there is none.
    pub hole: f64,
    /// The furthest that anything measures from the axis.
    pub outer_radius: f64,
    pub target: Option<Beam>,
    /// Whether tracks leave the target in both directions.
    pub both_ways: bool,
    beam_momentum: Option<f64>,
}

fn placed(module: &Module, placement: Option<&Placement>) -> Module {
    placement.map_or(*module, |to| {
        let [u, v, normal] = [module.u, module.v, module.normal].map(|axis| to.direction(axis));
        Module { centre: to.point(module.centre), u, v, normal, ..*module }
    })
}

/// The distance from the z axis to the nearest point of a module, seen along z.
fn distance_from_axis(module: &Module) -> f64 {
    let offset = minus([0.0, 0.0, module.centre[2]], module.centre);
    let beyond = |axis, half: f64| (dot(offset, axis).abs() - half).max(0.0);
    libm::hypot(beyond(module.u, module.half_width()), beyond(module.v, module.half_v))
}

impl Sheet {
    fn new(shell: &Shell, face: Option<Module>, layer: Option<(&Layer, u16)>) -> Self {
        let [u, v, normal] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        let (centre, half) = ([0.0, 0.0, shell.position], shell.range[1]);
        let nominal = face.unwrap_or(Module { centre, u, v, normal, half_u: [half; 2], half_v: half });
        let own = layer.map(|(layer, _)| layer);
        let modules = own.into_iter().flat_map(|own| {
            own.modules.iter().zip(0..).map(|(module, number)| placed(module, own.placement(number)))
        });
        let modules = Vec::from_iter(modules);
        let face =
            placed(&nominal, own.filter(|own| own.placements.len() == 1).and_then(|own| own.placement(0)));
        let parts = if modules.is_empty() { std::slice::from_ref(&face) } else { &modules };
        let corners = || parts.iter().flat_map(Module::corners);
        let depth = corners().map(|corner| face.distance(corner)).fold(0.0, f64::max);
        // A calibration may carry a rectangle's corners beyond the disc that held them.
        let is_cut = nominal.corners().iter().any(|&corner| radius(corner) > half);
        let outer =
            if is_cut && modules.is_empty() { half } else { corners().map(radius).fold(0.0, f64::max) };
        Self {
            layer: layer.map(|(_, number)| number),
            tracks: own.is_some_and(|own| !own.under_test),
            face,
            middle: [nominal.u, nominal.v].map(|axis| dot(minus(nominal.centre, centre), axis)),
            slab: shell.slab,
            radii: [if modules.is_empty() { shell.range[0] } else { 0.0 }, outer],
            inner_radius: parts
                .iter()
                .map(distance_from_axis)
                .fold(f64::INFINITY, f64::min)
                .max(shell.range[0]),
            depth,
            reach: corners().map(|corner| (corner[2] - face.centre[2]).abs()).fold(0.0, f64::max),
            matter: shell.slab.into(),
            tiles: Tiles::new(&modules, depth),
            modules,
        }
    }

    #[inline]
    pub fn z(&self) -> f64 {
        self.face.centre[2]
    }

    pub fn is_dut(&self) -> bool {
        self.layer.is_some() && !self.tracks
    }

    /// Whether a point lies within its outline and `margin` mm around that. A negative margin shrinks it.
    #[inline]
    pub fn surrounds(&self, point: Vector, margin: f64) -> bool {
        let (offset, r2) = (minus(point, self.face.centre), point[0] * point[0] + point[1] * point[1]);
        let inner = if self.radii[0] > 0.0 { (self.radii[0] - margin).max(0.0) } else { 0.0 };
        let outer = (self.radii[1] + margin).max(0.0);
        let in_face = (dot(offset, self.face.u).abs() <= self.face.half_u[0] + margin)
            & (dot(offset, self.face.v).abs() <= self.face.half_v + margin);
        (in_face | !self.modules.is_empty()) & (inner * inner <= r2) & (r2 <= outer * outer)
    }

    /// The modules that the tangent of a track on the face crosses.
    pub fn modules_on(&self, track: State<f64>, margin: f64) -> impl Iterator<Item = (u32, &Module)> {
        let listed = self.tiles.at(track.point()[0]).iter();
        listed.map(|&number| (number, &self.modules[number as usize])).filter(move |(_, module)| {
            module.covers(track.drifted(track.dz_to(&module.centre, &module.normal)).point(), [margin; 2])
        })
    }

    /// Whether a track on the face crosses anything of it.
    #[inline]
    pub fn stops(&self, track: &State<f64>, margin: f64) -> bool {
        if self.modules.is_empty() {
            return self.surrounds(track.point(), margin);
        }
        self.modules_on(*track, margin).next().is_some()
    }

    /// A straight track where it meets the face.
    #[inline]
    pub fn met_by(&self, track: &State<f64>) -> State<f64> {
        track.drifted(track.dz_to(&self.face.centre, &self.face.normal))
    }
}

impl Tiles {
    fn new(modules: &[Module], depth: f64) -> Self {
        let range = |module: &Module| {
            let (xs, margin) = (module.corners().map(|corner| corner[0]), TILE_SLOPE * depth + 1.0);
            [
                xs.into_iter().fold(f64::INFINITY, f64::min) - margin,
                xs.into_iter().fold(f64::MIN, f64::max) + margin,
            ]
        };
        let [start, end] =
            modules.iter().map(range).fold([f64::MAX, f64::MIN], |a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        let count = modules.len().isqrt();
        let mut tiles =
            Self { start, per_mm: count as f64 / (end - start), modules: vec![Vec::new(); count] };
        for (module, number) in modules.iter().zip(0..) {
            let [first, last] = range(module).map(|x| tiles.place(x));
            tiles.modules[first..=last].iter_mut().for_each(|tile| tile.push(number));
        }
        tiles
    }

    fn place(&self, x: f64) -> usize {
        (((x - self.start) * self.per_mm) as usize).min(self.modules.len().saturating_sub(1))
    }

    fn at(&self, x: f64) -> &[u32] {
        self.modules.get(self.place(x)).map_or(&[], Vec::as_slice)
    }
}

impl Stack {
    pub fn new(detector: &Detector, beam: Beam) -> Self {
        let layers = detector.layers().iter().zip(0..);
        let mut sheets =
            Vec::from_iter(layers.map(|layer| Sheet::new(&layer.0.shell, layer.0.face, Some(layer))));
        let mut tubes = Vec::new();
        for (shell, face) in detector.passives().iter().zip(detector.passive_faces()) {
            match shell.shape {
                Shape::Cylinder => tubes.push(*shell),
                Shape::Disc => sheets.push(Sheet::new(shell, *face, None)),
            }
        }
        sheets.sort_by(|a, b| a.z().total_cmp(&b.z()));
        let mut of_layer = vec![0u16; detector.layer_count()];
        for (sheet, place) in sheets.iter().zip(0..) {
            sheet.layer.into_iter().for_each(|layer| of_layer[usize::from(layer)] = place);
        }
        let tracking = || sheets.iter().filter(|sheet| sheet.tracks);
        let hole = tracking().map(|sheet| sheet.inner_radius).fold(f64::INFINITY, f64::min);
        let hole = if hole >= MIN_HOLE { hole } else { 0.0 };
        let target = detector.has_target().then_some(beam);
        let starts_before =
            |beam: Beam| tracking().any(|sheet| sheet.z() < beam.centre[2] + 3.0 * beam.sigma_z);
        let layers = sheets.iter().filter(|sheet| sheet.layer.is_some()).map(Sheet::z);
        Self {
            span: layers.fold([f64::MAX, f64::MIN], |[min, max], z| [min.min(z), max.max(z)]),
            duts: detector.duts().into_iter().map(|layer| usize::from(of_layer[layer as usize])).collect(),
            outer_radius: tracking().map(|sheet| sheet.radii[1]).fold(0.0, f64::max),
            both_ways: hole > 0.0 && target.is_some_and(starts_before),
            beam_momentum: detector.beam_momentum(),
            sheets,
            tubes,
            of_layer,
            hole,
            target,
        }
    }

    /// 1/p² in 1/GeV² of a track whose momentum no field has measured.
    #[inline]
    pub fn assumed_inverse_p2(&self, secant2: f64) -> f64 {
        match self.beam_momentum {
            Some(momentum) => 1.0 / (momentum * momentum),
            None => ((1.0 - 1.0 / secant2) / (ASSUMED_PT * ASSUMED_PT)).max(1.0 / (ASSUMED_P * ASSUMED_P)),
        }
    }

    /// The sheets whose hits make tracks.
    pub fn tracking(&self) -> impl Iterator<Item = &Sheet> + Clone {
        self.sheets.iter().filter(|sheet| sheet.tracks)
    }

    /// The place in `sheets` of a hit's layer.
    #[inline]
    pub fn place_of(&self, hit: &Hit) -> usize {
        self.of_layer[usize::from(hit.layer)].into()
    }
}

/// Where a straight track crosses a passive cylinder within `dz`, and there the cylinder's normal.
pub fn tube_crossings(
    tube: &Shell,
    track: State<f64>,
    dz: f64,
) -> impl Iterator<Item = (State<f64>, Vector)> {
    let ([x, y, _], [tx, ty]) = (track.point(), track.slopes());
    let (square, half_linear) = (tx * tx + ty * ty, x * tx + y * ty);
    let root = (half_linear * half_linear - square * (x * x + y * y - tube.position * tube.position)).sqrt();
    let ways = [-root, root].map(|root| (root * dz.signum() - half_linear) / square);
    let inside = ways.into_iter().filter(move |way| way / dz > 0.0 && way / dz <= 1.0);
    inside.map(move |way| track.drifted(way)).filter(|there| tube.spans(there.z, 0.0)).map(|there| {
        let [x, y, _] = there.point();
        (there, [x / tube.position, y / tube.position, 0.0])
    })
}
