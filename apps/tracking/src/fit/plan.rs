//! Lists what a fit meets on its way in: the track's hits and the material between them.

use std::hint::select_unpredictable;
use std::sync::OnceLock;

use super::progress::Fit;
use crate::Detector;
use crate::beam::Beam;
use crate::detector::{Shape, Shell};
use crate::hit::Hit;
use crate::kalman::propagation::Surface;
use crate::kalman::state::State;
use crate::kalman::update::Measurement;
use crate::kalman::{SurfaceMaterial, Target};
use crate::navigator::NavigationSurface;
use crate::vector::radius;

/// About how many stops of a track have no hit.
pub const USUAL_PASSIVES: usize = 4;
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
    pub material: &'a SurfaceMaterial<f64>,
    /// Takes the place of the material's own.
    pub gap: f64,
    /// The last hit on the way, and its place in the track's list.
    pub measurement: &'a Measurement<f64>,
    pub place: u16,
    /// Whether that hit is here and no outlier, and whether it is the innermost such.
    pub is_measured: bool,
    pub is_first_hit: bool,
}

impl<'a> Stop<'a> {
    /// The stop at a surface without a hit that comes after this one.
    #[inline]
    fn followed_by(self, Target { surface, material }: &'a Target<f64>) -> Self {
        Self { surface, material, gap: material.gap, is_measured: false, is_first_hit: false, ..self }
    }
}

pub struct Planner {
    /// The layers, then the passive surfaces.
    surfaces: Vec<NavigationSurface>,
    layers: Vec<LayerMaterial>,
    /// For two layers, or a layer and the beam after them all, the surfaces that can lie between. Filled on first use.
    between: Vec<OnceLock<Vec<u16>>>,
    beam_length: f64,
}

struct LayerMaterial {
    /// What one hit brings: its module alone, or the layer's support too.
    materials: [SurfaceMaterial<f64>; 2],
    /// The radius or z at which both act together, if there is a support.
    centre: Option<f64>,
}

impl Planner {
    pub fn new(detector: &Detector, beam: &Beam) -> Self {
        let surfaces = NavigationSurface::merged(detector);
        let material = |(layer, surface): (&crate::detector::Layer, &NavigationSurface)| LayerMaterial {
            materials: [
                SurfaceMaterial::in_surface(layer.shell.slab),
                SurfaceMaterial::beside_surface(&surface.shell),
            ],
            centre: surface.supported.then_some(surface.shell.position + surface.target.material.gap),
        };
        let layers: Vec<_> = detector.layers().iter().zip(&surfaces).map(material).collect();
        let between = vec![OnceLock::new(); layers.len() * (layers.len() + 1)];
        Self { surfaces, layers, between, beam_length: beam.centre[2].abs() + BEAM_SIGMAS * beam.sigma_z }
    }

    /// Appends a fit's stops, outside in.
    pub fn plan<'a>(&'a self, fit: &Fit<'a>, stops: &mut Vec<Stop<'a>>) {
        let (hits, list, outer) = (fit.hits, &fit.list[..], &fit.seed().state);
        let first_hit = (0..).find(|place| !fit.outliers.contains(place)).unwrap_or(0);
        let mut served = usize::MAX;
        for place in (0..list.len()).rev() {
            let (hit, next) =
                (&hits[list[place] as usize], place.checked_sub(1).map(|next| &hits[list[next] as usize]));
            let (layer, next_layer) =
                (usize::from(hit.layer), next.map_or(self.layers.len(), |next| next.layer.into()));
            // Of a layer's hits, the first behind its support brings that support, or else the last.
            let material = &self.layers[layer];
            let (across, outwards) =
                if hit.on_disc { (hit.point()[2], outer.slope) } else { (hit.radius, 1.0) };
            let gap = material.centre.unwrap_or(across) - across;
            let brings = material.centre.is_some()
                & (served != layer)
                & ((next_layer != layer) | (gap * outwards > 0.0));
            served = select_unpredictable(brings, layer, served);
            stops.push(Stop {
                surface: &hit.surface,
                material: &material.materials[usize::from(brings)],
                gap: gap * f64::from(brings),
                measurement: &hit.measurement,
                place: place as u16,
                is_measured: fit.outliers.is_empty() || !fit.outliers.contains(&place),
                is_first_hit: place == first_hit,
            });

            let between = &self.between[layer * (self.layers.len() + 1) + next_layer];
            let between = between.get_or_init(|| self.surfaces_between(layer, next_layer));
            if !between.is_empty() {
                self.add_material(between, hit, next, outer, stops);
            }
        }
    }

    /// The surfaces with material that reach into the box around two layers in r and z.
    fn surfaces_between(&self, first: usize, second: usize) -> Vec<u16> {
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
        self.surfaces.iter().enumerate().filter(lies_between).map(|(number, _)| number as u16).collect()
    }

    /// Adds the surfaces that a straight line in r and z meets, with a wide margin: the filter checks the bounds.
    fn add_material<'a>(
        &'a self,
        between: &[u16],
        from: &Hit,
        to: Option<&Hit>,
        outer: &State<f64>,
        stops: &mut Vec<Stop<'a>>,
    ) {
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
        let at_hit = stops[stops.len() - 1];
        let way = [end[0] - start[0], end[1] - start[1]];
        let per_way = way.map(|length| 1.0 / length);
        // How far along the line a surface is, if the line meets it.
        let share = |surface: &NavigationSurface| {
            let across = usize::from(surface.shell.shape == Shape::Disc);
            let (share, along) = ((surface.shell.position - start[across]) * per_way[across], 1 - across);
            let within = surface
                .shell
                .spans(start[along] + share * way[along], slack * (LEAST_WAY + way[along].abs()));
            ((share > 0.0) & (share < 1.0) & within).then_some(share)
        };
        let surfaces = between.iter().map(|&number| &self.surfaces[usize::from(number)]);
        // Few lines meet two surfaces, and counting needs no branch.
        let (mut count, mut last) = (0, &self.surfaces[0]);
        for surface in surfaces.clone() {
            let meets = share(surface).is_some();
            (count, last) = (count + usize::from(meets), select_unpredictable(meets, surface, last));
        }
        if count < 2 {
            let before = stops.len();
            stops.push(at_hit.followed_by(&last.target));
            return stops.truncate(before + count);
        }
        let mut met: Vec<_> = surfaces.filter_map(|surface| Some((share(surface)?, surface))).collect();
        met.sort_by(|a, b| a.0.total_cmp(&b.0));
        stops.extend(met.into_iter().map(|(_, surface)| at_hit.followed_by(&surface.target)));
    }
}
