//! Lists what a fit meets on its way in: the track's hits and the material between them.

use std::hint::select_unpredictable;
use std::sync::OnceLock;

use super::MAX_TRACK_HITS;
use super::progress::Fit;
use crate::Detector;
use crate::beam::Beam;
use crate::detector::{Shape, Shell};
use crate::hit::Hit;
use crate::kalman::propagation::Surface;
use crate::kalman::update::Measurement;
use crate::kalman::{PackedMaterial, SurfaceMaterial, Target};
use crate::navigator::NavigationSurface;
use crate::simd::{LANES, Octet, Real, Vectorised, each_bit};
use crate::vector::radius;

/// About how many stops of a track have no hit.
const USUAL_PASSIVES: usize = 4;
/// The beam is taken to reach this many sigma along z.
const BEAM_SIGMAS: f64 = 5.0;
/// The line between two hits may miss a surface by a share of its length plus [`LEAST_WAY`], in mm:
/// the first if both know their place along their layers, and otherwise the second.
const SLACK: [f64; 2] = [0.1, 10.0];
const LEAST_WAY: f64 = 10.0;

/// Where one step of a fit goes.
#[derive(Clone, Copy)]
pub struct Stop<'a> {
    pub surface: &'a Surface<f64>,
    pub material: &'a PackedMaterial,
    /// See [`SurfaceMaterial::gap`].
    pub gap: f64,
    /// It means nothing without a hit.
    pub measurement: &'a Measurement<f64>,
    /// The place of the track's next stop.
    pub next: u32,
    marks: Marks,
}

impl Stop<'_> {
    /// The first in a list of stops. It follows each track's last, and itself.
    pub const END: Self = Self {
        surface: &Surface::NOWHERE,
        material: &[0.0; 8],
        gap: 0.0,
        measurement: &Measurement { point: [0.0; 3], axes: [[0.0; 3]; 2], variances: [1.0; 2] },
        next: 0,
        marks: Marks(Marks::END),
    };
}

/// What kind a stop is, or each of the lanes' stops: there is a bit a lane for each kind.
#[derive(Clone, Copy)]
pub struct Marks(u32);

impl Marks {
    const HIT: u32 = 1;
    const FIRST_HIT: u32 = 1 << LANES;
    const END: u32 = 1 << (2 * LANES);

    #[inline(always)]
    pub fn of(stops: &[&Stop; LANES]) -> Self {
        Self((0..LANES).fold(0, |marks, lane| marks | stops[lane].marks.0 << lane))
    }

    #[inline(always)]
    fn lanes(self, kind: u32) -> u32 {
        self.0 / kind % (1 << LANES)
    }

    /// The lanes that are at a hit which is no outlier.
    #[inline(always)]
    pub fn hits(self) -> u32 {
        self.lanes(Self::HIT)
    }

    /// Those at the innermost such hit.
    #[inline(always)]
    pub fn first_hits(self) -> u32 {
        self.lanes(Self::FIRST_HIT)
    }

    /// Those that have a stop left to go to.
    #[inline(always)]
    pub fn busy(self) -> u32 {
        Self(!self.0).lanes(Self::END)
    }
}

pub struct Planner {
    /// The layers, then the passive surfaces.
    surfaces: Vec<NavigationSurface>,
    /// The material of each.
    materials: Vec<PackedMaterial>,
    layers: Vec<LayerMaterial>,
    /// For two layers, or a layer and the beam after them all, the surfaces that can lie between. Filled on first use.
    between: Vec<OnceLock<Box<[Between]>>>,
    beam_length: f64,
}

/// The choices that a hit makes here are too irregular for branches, so they are factors of 0 and 1.
struct LayerMaterial {
    /// What one hit brings: its module alone, or the layer's support too. Only the second has a gap.
    materials: [(PackedMaterial, f64); 2],
    /// The radius or z at which both act together, if there is a support.
    centre: f64,
    /// The direction across the layer, in r and z.
    across: [f64; 2],
    is_supported: bool,
}

/// Eight surfaces that may lie between two hits, or fewer and then NaN.
#[derive(Clone)]
struct Between {
    positions: Octet,
    ranges: [Octet; 2],
    /// 1 for a disc, and 0 for a cylinder.
    are_discs: Octet,
    /// Their places among the surfaces.
    numbers: [u32; 8],
}

/// Lists the stops of some fits.
pub struct Planning<'w, 'a> {
    pub planner: &'a Planner,
    pub fits: &'w mut [Fit<'a>],
    pub stops: &'w mut Vec<Stop<'a>>,
}

impl Vectorised for Planning<'_, '_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(self, _: W, narrow: N) {
        let Self { planner, fits, stops } = self;
        stops.clear();
        stops.reserve(fits.iter().map(|fit| fit.list.len() + USUAL_PASSIVES).sum());
        stops.push(Stop::END);
        let (mut gaps, mut met) = ([0; MAX_TRACK_HITS], Vec::new());
        for fit in fits {
            fit.first_stop = stops.len();
            let count = planner.add_hits(fit, stops, &mut gaps);
            for &place in &gaps[..count] {
                planner.find_material(narrow, fit, place.into(), &mut met);
                planner.add_material(&mut met, fit.stop_of(place.into()), stops);
            }
            fit.stop_count = stops.len() - fit.first_stop;
        }
    }
}

impl Planner {
    pub fn new(detector: &Detector, beam: &Beam) -> Self {
        let surfaces = NavigationSurface::merged(detector);
        let material = |(layer, surface): (&crate::detector::Layer, &NavigationSurface)| LayerMaterial {
            materials: [
                (SurfaceMaterial::in_surface(layer.shell.slab).packed(), 0.0),
                (SurfaceMaterial::beside_surface(&surface.shell).packed(), 1.0),
            ],
            centre: surface.shell.position + surface.target.material.gap,
            across: if surface.shell.shape == Shape::Disc { [0.0, 1.0] } else { [1.0, 0.0] },
            is_supported: surface.supported,
        };
        let layers: Vec<_> = detector.layers().iter().zip(&surfaces).map(material).collect();
        Self {
            materials: surfaces.iter().map(|surface| surface.target.material.packed()).collect(),
            between: vec![OnceLock::new(); layers.len() * (layers.len() + 1)],
            beam_length: beam.centre[2].abs() + BEAM_SIGMAS * beam.sigma_z,
            surfaces,
            layers,
        }
    }

    /// Appends the stops at a fit's hits, outside in. Lists in `gaps` the places of those hits after which there
    /// may be other material, and counts them.
    #[inline(always)]
    fn add_hits<'a>(&'a self, fit: &Fit<'a>, stops: &mut Vec<Stop<'a>>, gaps: &mut [u16]) -> usize {
        let (hits, list, slope) = (fit.hits, &fit.list[..], fit.seed().state.slope);
        let (layers, between, first) = (&self.layers[..], &self.between[..], stops.len());
        stops.resize(first + list.len(), Stop::END);
        let (own, mut hit) = (&mut stops[first..], &hits[list[list.len() - 1] as usize]);
        let (mut served, mut count) = (usize::MAX, 0);
        for ((stop, place), next_stop) in own.iter_mut().zip((0..list.len()).rev()).zip(first as u32 + 1..) {
            let next = &hits[list[place.saturating_sub(1)] as usize];
            let layer = usize::from(hit.layer);
            let next_layer = select_unpredictable(place == 0, layers.len(), next.layer.into());
            // Of a layer's hits, the first behind its support brings that support, or else the last.
            let LayerMaterial { materials, centre, across: [in_r, in_z], is_supported } = &layers[layer];
            let gap = centre - (hit.radius * in_r + hit.point()[2] * in_z);
            let is_behind = gap * (in_r + slope * in_z) > 0.0;
            let brings = is_supported & (served != layer) & ((next_layer != layer) | is_behind);
            served = select_unpredictable(brings, layer, served);
            let (material, has_gap) = &materials[usize::from(brings)];
            *stop = Stop {
                surface: &hit.surface,
                material,
                gap: gap * has_gap,
                measurement: &hit.measurement,
                next: next_stop,
                marks: Marks(Marks::HIT),
            };
            let is_clear =
                between[layer * (layers.len() + 1) + next_layer].get().is_some_and(|all| all.is_empty());
            gaps[count] = place as u16;
            (hit, count) = (next, count + usize::from(!is_clear));
        }
        own[list.len() - 1].next = 0;
        for &outlier in &fit.outliers {
            own[list.len() - 1 - outlier].marks = Marks(0);
        }
        if let Some(innermost) = own.iter_mut().rfind(|stop| stop.marks.0 == Marks::HIT) {
            innermost.marks.0 |= Marks::FIRST_HIT;
        }
        count
    }

    /// The surfaces with material that reach into the box around two layers in r and z.
    fn surfaces_between(&self, first: usize, second: usize) -> Box<[Between]> {
        let extent = |shell: &Shell| match shell.shape {
            Shape::Cylinder => [[shell.position; 2], shell.range],
            Shape::Disc => [shell.range, [shell.position; 2]],
        };
        let beam = [[0.0; 2], [-self.beam_length, self.beam_length]];
        let (a, b) = (
            extent(&self.surfaces[first].shell),
            if second < self.layers.len() { extent(&self.surfaces[second].shell) } else { beam },
        );
        let lies_between = |&(number, surface): &(usize, &NavigationSurface)| {
            let own = extent(&surface.shell);
            let overlaps = (0..2).all(|axis| {
                own[axis][0] < a[axis][1].max(b[axis][1]) && own[axis][1] > a[axis][0].min(b[axis][0])
            });
            let is_end = surface.layer.is_some() && [first, second].contains(&number);
            first != second && overlaps && !is_end && surface.shell.slab.radiation_lengths > 0.0
        };
        let surfaces = Vec::from_iter(self.surfaces.iter().enumerate().filter(lies_between));
        let eight = |surfaces: &[(usize, &NavigationSurface)]| {
            let column = |value: fn(&Shell) -> f64| {
                std::array::from_fn(|at| {
                    surfaces.get(at).map_or(f32::NAN, |(_, own)| value(&own.shell) as f32)
                })
            };
            Between {
                positions: column(|shell| shell.position),
                ranges: [column(|shell| shell.range[0]), column(|shell| shell.range[1])],
                are_discs: column(|shell| (shell.shape == Shape::Disc).into()),
                numbers: std::array::from_fn(|at| surfaces.get(at).map_or(0, |&(number, _)| number as u32)),
            }
        };
        surfaces.chunks(8).map(eight).collect()
    }

    /// Lists the surfaces that a straight line in r and z meets between a hit and the next one inwards, each with
    /// how far along the line that is. The margin is wide, since the filter checks the bounds.
    #[inline(always)]
    fn find_material<R: Real>(&self, zero: R, fit: &Fit, place: usize, met: &mut Vec<(f32, u32)>) {
        let (from, to) = (fit.hit(place), place.checked_sub(1).map(|next| fit.hit(next)));
        let (layer, next_layer) =
            (usize::from(from.layer), to.map_or(self.layers.len(), |to| to.layer.into()));
        let between = &self.between[layer * (self.layers.len() + 1) + next_layer];
        let (between, outer) =
            (between.get_or_init(|| self.surfaces_between(layer, next_layer)), &fit.seed().state);
        let locate = |hit: &Hit| match (hit.measures_v, hit.on_disc) {
            (true, _) => [hit.radius, hit.point()[2]],
            (false, false) => {
                [hit.radius, outer.position[2] + outer.slope * (hit.radius - radius(outer.position))]
            }
            (false, true) => {
                [radius(outer.position) + (hit.point()[2] - outer.position[2]) / outer.slope, hit.point()[2]]
            }
        };
        let start = locate(from);
        let end = to.map_or([0.0, start[1] - outer.slope * start[0]], locate);
        let slack = SLACK[usize::from(!from.measures_v || to.is_some_and(|to| !to.measures_v))];
        let ([r, z], slack) = ([zero.constant(start[0]), zero.constant(start[1])], zero.constant(slack));
        let [in_r, in_z] = [zero.constant(end[0]) - r, zero.constant(end[1]) - z];
        for Between { positions, ranges: [min, max], are_discs, numbers } in between {
            for first in (0..positions.len()).step_by(R::WIDTH) {
                let is_disc = zero.load_from(&are_discs[first..]).above(0.5);
                let (across, way_across) = (R::select(is_disc, z, r), R::select(is_disc, in_z, in_r));
                let (along, way_along) = (R::select(is_disc, r, z), R::select(is_disc, in_r, in_z));
                let share = (zero.load_from(&positions[first..]) - across) / way_across;
                let (there, margin) = (along + share * way_along, slack * (way_along.abs() + LEAST_WAY));
                let (min, max) = (zero.load_from(&min[first..]), zero.load_from(&max[first..]));
                let meets = share.above(0.0)
                    & share.below(1.0)
                    & (min - margin).less(there)
                    & there.less(max + margin);
                let mut shares = [0.0; 8];
                share.store_to(&mut shares);
                each_bit!(lane in R::bits(meets) => met.push((shares[lane], numbers[first + lane])));
            }
        }
    }

    /// Takes the surfaces out of `met`, and puts stops at them behind the one at `after`.
    #[inline(always)]
    fn add_material<'a>(&'a self, met: &mut Vec<(f32, u32)>, after: usize, stops: &mut Vec<Stop<'a>>) {
        if met.len() > 1 {
            met.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        while let Some((_, number)) = met.pop() {
            let (Target { surface, material }, place) =
                (&self.surfaces[number as usize].target, stops.len() as u32);
            let (gap, next) = (material.gap, std::mem::replace(&mut stops[after].next, place));
            let material = &self.materials[number as usize];
            stops.push(Stop { surface, material, gap, next, marks: Marks(0), ..Stop::END });
        }
    }
}
