//! What straight tracks cross among planes, which tells what the detector can measure.

use std::f64::consts::TAU;

use super::stack::{ASSUMED_P, Stack};
use super::transport::{QOP, State, TX, TY};
use crate::Detector;
use crate::detector::{MIN_HITS, Magnet, Module};
use crate::vector::{cross, length, moved};

/// Rays from a target have this many azimuths, and slopes that fall by this factor from the first, so many times.
const AZIMUTHS: u32 = 12;
const SLOPES: (f64, f64, i32) = (2.0, 0.8, 40);
/// Rays of a beam start at so many points across each layer, in u and in v.
const POINTS: i32 = 5;
/// Strips whose directions differ by less than this, in rad, measure the same coordinate.
const SAME_ANGLE: f64 = 0.005;

/// The rays that cross enough layers for a track.
pub struct Acceptance {
    /// Each ray's slope, and the layers that it crosses as places among those that track. Shortest first.
    rays: Vec<(f64, Vec<usize>)>,
}

impl Acceptance {
    pub fn new(stack: &Stack) -> Self {
        let mut starts = Vec::new();
        if let Some(beam) = stack.target {
            let (first, factor, count) = SLOPES;
            for (step, turn) in (0..count).flat_map(|step| (0..AZIMUTHS).map(move |turn| (step, turn))) {
                let slope = first * libm::pow(factor, step.into());
                let (sin, cos) = libm::sincos(TAU * (f64::from(turn) + 0.3) / f64::from(AZIMUTHS));
                let z = beam.centre[2] + beam.sigma_z * f64::from(turn as i32 % 3 - 1);
                let track = State { x: [beam.centre[0], beam.centre[1], slope * cos, slope * sin, 0.0], z };
                starts.extend([(track, Some(1.0)), (track, Some(-1.0))]);
            }
        }
        let mut rays = Self::of(stack, &starts);
        if rays.rays.is_empty() {
            starts.clear();
            let share = |index: i32| f64::from(2 * index + 1 - POINTS) / f64::from(POINTS);
            for sheet in stack.tracking() {
                let on_face = (0..POINTS * POINTS).map(|index| {
                    let Module { centre, u, v, half_u, half_v, .. } = sheet.face;
                    moved(
                        moved(centre, share(index / POINTS) * half_u[0], u),
                        share(index % POINTS) * half_v,
                        v,
                    )
                });
                let points = on_face.chain(sheet.modules.first().map(|module| module.centre));
                starts.extend(points.map(|[x, y, z]| (State { x: [x, y, 0.0, 0.0, 0.0], z }, None)));
            }
            rays = Self::of(stack, &starts);
        }
        rays
    }

    /// A start with a direction is a vertex, and any other a point of a track.
    fn of(stack: &Stack, starts: &[(State<f64>, Option<f64>)]) -> Self {
        let ray = |(track, direction): &(State<f64>, Option<f64>)| {
            let crossed = stack.tracking().enumerate().filter(|(_, sheet)| {
                direction.is_none_or(|sign| sign * (sheet.z() - track.z) > 0.0)
                    && sheet.stops(&sheet.met_by(track), 0.0)
            });
            ((track.secant_squared() - 1.0).sqrt(), Vec::from_iter(crossed.map(|(place, _)| place)))
        };
        let mut rays = Vec::from_iter(starts.iter().map(ray).filter(|(_, layers)| layers.len() >= MIN_HITS));
        rays.sort_by_key(|(_, layers)| layers.len());
        Self { rays }
    }

    /// The number of layers that this share of the rays falls short of; 0 if there are none.
    pub fn layers(&self, share: f64) -> usize {
        let place = (share * self.rays.len() as f64) as usize;
        self.rays.get(place).or(self.rays.last()).map_or(0, |(_, layers)| layers.len())
    }

    /// How many layers a typical ray passes by between two that it crosses, as with staggered halves.
    pub fn stagger(&self) -> usize {
        let mut gaps = Vec::from_iter(
            self.rays.iter().flat_map(|(_, ray)| ray.windows(2).map(|two| two[1] - two[0] - 1)),
        );
        gaps.sort_unstable();
        gaps.get(gaps.len() / 2).copied().unwrap_or(0)
    }

    /// The greatest slope at which a ray from the target crosses as many layers as a typical one.
    pub fn opening(&self) -> f64 {
        let typical = self.rays.iter().filter(|(_, layers)| layers.len() >= self.layers(0.5));
        typical.map(|&(slope, _)| slope).fold(0.0, f64::max)
    }
}

/// The largest angle, in rad, by which the field turns a track of 1 GeV on its way through the layers.
pub fn kick(stack: &Stack, magnet: &Magnet) -> f64 {
    let [first, last] = stack.span;
    let slope = 0.5 * stack.outer_radius / (last - first).max(stack.outer_radius);
    let kick = |[tx, ty]: [f64; 2]| {
        let (mut track, mut sum) = (State { x: [0.0, 0.0, tx, ty, 0.0], z: first }, 0.0);
        for sheet in stack.tracking() {
            let by_qop = track.fly_to(&[0.0, 0.0, sheet.z()], &[0.0, 0.0, 1.0], true, magnet).by[QOP - TX];
            sum += libm::hypot(by_qop[TX], by_qop[TY]);
        }
        sum
    };
    [[0.0, 0.0], [slope, 0.0], [-slope, 0.0], [0.0, slope], [0.0, -slope]]
        .map(kick)
        .into_iter()
        .fold(0.0, f64::max)
}

impl Detector {
    /// How many directions its tracking strips measure, up to 3. Pixels count as 3, since they leave no ghosts.
    pub(crate) fn views(&self) -> usize {
        let mut directions = Vec::new();
        for layer in self.layers().iter().filter(|layer| !layer.under_test) {
            if layer.measures_v || layer.face.is_none() && layer.modules.is_empty() {
                return 3;
            }
            let turned =
                layer.modules.iter().map(|module| crate::vector::turned(module.u, module.v, layer.stereo)[1]);
            for [x, y, _] in turned.chain(layer.face.filter(|_| layer.modules.is_empty()).map(|face| face.v))
            {
                if directions.len() < 3
                    && directions.iter().all(|&known| length(cross(known, [x, y, 0.0])) > SAME_ANGLE)
                {
                    directions.push([x, y, 0.0]);
                }
            }
        }
        directions.len()
    }

    /// What its user should know of its planes.
    pub(crate) fn planar_warnings(&self) -> Vec<String> {
        let (finder, stack) = (self.finder_overrides(), Stack::new(self, self.beam()));
        let is_beam = !self.has_target() || !self.has_planes() && stack.hole == 0.0;
        let lacks_momentum = is_beam && !self.has_field() && self.beam_momentum().is_none();
        let warnings = [
            lacks_momentum.then(|| {
                format!("nothing measures the momentum, so the errors are those of {ASSUMED_P} GeV; give `momentum` in [beam]")
            }),
            (self.views() == 2).then(|| {
                "its strips have only two directions, so with several tracks in an event nothing tells which x goes \
                 with which y. Such tracks get flag 8"
                    .to_owned()
            }),
            (finder.min_pt.is_some() || !finder.passes.is_empty())
                .then(|| "[finder]: `min_pt` and passes have no effect on tracks along z".to_owned()),
        ];
        warnings.into_iter().flatten().collect()
    }

    /// Why no track can be found among its planes, if none can.
    pub(crate) fn why_no_planar_track(&self) -> Option<String> {
        let stack = Stack::new(self, self.beam());
        let dimensions = |sheet: &super::stack::Sheet| {
            sheet.layer.map_or(0, |layer| 1 + usize::from(self.layers()[usize::from(layer)].measures_v))
        };
        let (layers, coordinates) =
            (stack.tracking().count(), stack.tracking().map(dimensions).sum::<usize>());
        let parameters = 4 + usize::from(kick(&stack, self.magnet()) > 0.0);
        let most = Acceptance::new(&stack).layers(1.0);
        let wanted = self.finder_overrides().min_hits.unwrap_or(0) as usize;
        Some(if layers < MIN_HITS {
            format!("a track needs {MIN_HITS} layers, but only {layers} are not a `dut`")
        } else if self.views() < 2 {
            "all strips run the same way, so nothing measures along them. For pixels write two errors, as in \
             `resolution = [0.02, 0.05]`, or give some strips another `stereo` angle"
                .to_owned()
        } else if coordinates <= parameters {
            format!(
                "its layers measure {coordinates} coordinates of a track, which has {parameters} parameters, so \
                 any hits would fit"
            )
        } else if most == 0 {
            format!(
                "no straight track from the beam, or along z, crosses {MIN_HITS} layers; check their extents"
            )
        } else if wanted > layers && self.module_count() == 0 {
            format!("[finder] asks for `min_hits = {wanted}`, but only {layers} layers give hits")
        } else {
            return None;
        })
    }
}
