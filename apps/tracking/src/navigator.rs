//! Navigation: a detector's surfaces in the order that tracks meet them.

use crate::Detector;
use crate::detector::{Field, Layer, Shape, Shell};
use crate::kalman::Target;
use crate::kalman::state::State;
use crate::simd::math::atan2;
use crate::vector::{Vector, radius};

/// A passive surface this near to a layer, in mm beyond its modules, is that layer's support.
const SUPPORT_GAP: f64 = 4.0;
/// The ends of both must agree within this many mm plus this share of the half length.
const SUPPORT_SLACK: [f64; 2] = [10.0, 0.02];
/// A track may meet a surface that it misses by this many mm, plus this share of its path there.
const MARGIN: [f64; 2] = [10.0, 0.03];
/// No surface is further along a track than this, in mm.
const LONGEST_PATH: f64 = 1e9;

/// A layer or a passive surface.
#[derive(Clone, Copy, Debug)]
pub struct NavigationSurface {
    pub shell: Shell,
    pub layer: Option<u16>,
    pub target: Target<f64>,
    /// Whether a support's material has been merged into this layer's.
    pub supported: bool,
}

impl NavigationSurface {
    pub fn new(shell: Shell, layer: Option<u16>) -> Self {
        Self { shell, layer, target: Target::of(&shell), supported: false }
    }

    /// Every layer, then every passive surface.
    pub fn all(detector: &Detector) -> Vec<Self> {
        let layers =
            detector.layers().iter().zip(0..).map(|(layer, number)| Self::new(layer.shell, Some(number)));
        layers.chain(detector.passives().iter().map(|&shell| Self::new(shell, None))).collect()
    }

    /// The same with each layer's support made part of it, which halves the steps of a filter.
    /// Their material then acts at its centre of gravity.
    pub fn merged(detector: &Detector) -> Vec<Self> {
        let mut surfaces = Self::all(detector);
        for passive in surfaces.split_off(detector.layer_count()) {
            let (support, slack) =
                (passive.shell, SUPPORT_SLACK[0] + SUPPORT_SLACK[1] * passive.shell.half_length());
            let gap = |shell: &Shell| support.position - shell.position;
            let fits = |Layer { shell, depth, .. }: &Layer| {
                let same_range = (0..2).all(|end| (shell.range[end] - support.range[end]).abs() < slack);
                shell.shape == support.shape && same_range && gap(shell).abs() <= depth + SUPPORT_GAP
            };
            let candidates = detector.layers().iter().enumerate().filter(|(_, layer)| fits(layer));
            let Some((number, _)) =
                candidates.min_by(|a, b| gap(&a.1.shell).abs().total_cmp(&gap(&b.1.shell).abs()))
            else {
                surfaces.push(passive);
                continue;
            };
            let surface = &mut surfaces[number];
            surface.shell.slab = surface.shell.slab.combined(&support.slab);
            let share =
                support.slab.radiation_lengths / surface.shell.slab.radiation_lengths.max(f64::MIN_POSITIVE);
            surface.target.material.gap += share * (gap(&surface.shell) - surface.target.material.gap);
            surface.supported = true;
            surface.target.material.matter = surface.shell.slab.into();
        }
        surfaces
    }
}

/// Finds the next surface of one track. The finder has routes instead, which it plans in lanes.
pub struct Navigator {
    /// By ascending r, and by ascending z.
    cylinders: Vec<NavigationSurface>,
    discs: Vec<NavigationSurface>,
}

/// How many cylinders lie inside a track and how many discs lie at lower z.
#[derive(Clone, Copy, Debug, Default)]
pub struct NavigationState {
    cylinders: usize,
    discs: usize,
}

/// The surfaces above or below the lowest `count`, nearest first, each with the count that lies behind it.
fn onwards(
    surfaces: &[NavigationSurface],
    count: usize,
    is_upwards: bool,
) -> impl Iterator<Item = (usize, &NavigationSurface)> {
    (1..=if is_upwards { surfaces.len() - count } else { count }).map(move |step| match is_upwards {
        true => (count + step, &surfaces[count + step - 1]),
        false => (count - step, &surfaces[count - step]),
    })
}

impl Navigator {
    pub fn new(mut surfaces: Vec<NavigationSurface>) -> Self {
        surfaces.sort_by(|a, b| a.shell.position.total_cmp(&b.shell.position));
        let (cylinders, discs) = surfaces.into_iter().partition(|own| own.shell.shape == Shape::Cylinder);
        Self { cylinders, discs }
    }

    pub fn state_at(&self, point: Vector) -> NavigationState {
        NavigationState {
            cylinders: self.cylinders.partition_point(|own| own.shell.position < radius(point)),
            discs: self.discs.partition_point(|own| own.shell.position < point[2]),
        }
    }

    /// The next surface that a track may meet, outwards if `sense` is 1 and inwards if it is −1.
    ///
    /// The estimate is rough and errs towards meeting. It ends where the track turns back towards the axis.
    pub fn next(
        &self,
        navigation: &mut NavigationState,
        course: &Course,
        sense: f64,
    ) -> Option<&NavigationSurface> {
        let cylinder = onwards(&self.cylinders, navigation.cylinders, sense > 0.0)
            .map(|(count, own)| (count, own, course.path_to_radius(own.shell.position)))
            .take_while(|&(_, own, path)| {
                path.abs() < LONGEST_PATH || (own.shell.position - course.r) * sense <= 0.0
            })
            .find(|&(_, own, path)| course.may_cross_cylinder(&own.shell, path, sense));
        let limit = cylinder.map_or(LONGEST_PATH, |(.., path)| path * sense);
        for (count, disc) in onwards(&self.discs, navigation.discs, course.slope * sense > 0.0) {
            let path = (disc.shell.position - course.z) / course.slope;
            if !(path * sense < limit && path.abs() < LONGEST_PATH) {
                break;
            }
            let meets = course.may_cross_disc(&disc.shell, path);
            if cylinder.is_none() && meets && course.path_to_turn(sense) < path * sense {
                break;
            }
            navigation.discs = count;
            if meets {
                return Some(disc);
            }
        }
        let (count, cylinder, _) = cylinder?;
        navigation.cylinders = count;
        Some(cylinder)
    }
}

/// A track reduced to what choosing its next surface needs.
pub struct Course {
    r: f64,
    z: f64,
    slope: f64,
    curvature: f64,
    /// The position's component along the direction of flight.
    ahead: f64,
    /// The distance of the circle's centre from the axis, along the track's normal, in units of its radius.
    lean: f64,
}

impl Course {
    pub fn new(state: &State<f64>, field: &Field) -> Self {
        let curvature = field.bending(state.position) * state.kappa;
        Self {
            r: radius(state.position),
            z: state.position[2],
            slope: state.slope,
            curvature,
            ahead: state.ahead(&state.position),
            lean: curvature * state.left(&state.position) + 1.0,
        }
    }

    /// NaN if the track never gets there.
    fn path_to_radius(&self, r: f64) -> f64 {
        // As in `Surface::first_guess`, with Shafer's atan x ≈ 8x / (3 + √(25 + 80x²/3)).
        let gap = (r - self.r) * (r + self.r);
        let bend = self.lean - gap * self.curvature.powi(2) * 0.25;
        let denominator = self.ahead + (self.ahead.powi(2) + bend * gap).sqrt();
        let root = (denominator.powi(2) * 25.0 + (self.curvature * gap).powi(2) * (20.0 / 3.0)).sqrt();
        if denominator > 0.0 { gap * 8.0 / (denominator * 3.0 + root) } else { f64::NAN }
    }

    /// The length of path to the track's greatest distance from the axis, or back to its least.
    fn path_to_turn(&self, sense: f64) -> f64 {
        let rate = self.curvature.abs().max(1e-12);
        atan2(rate * self.ahead, self.lean * -sense).abs() / rate
    }

    fn may_cross_cylinder(&self, cylinder: &Shell, path: f64, sense: f64) -> bool {
        (cylinder.position - self.r) * sense >= -MARGIN[0]
            && cylinder.spans(self.z + self.slope * path, margin_after(path))
    }

    fn may_cross_disc(&self, disc: &Shell, path: f64) -> bool {
        // sin α / α and 2 (1 − cos α) / α², up to half a turn.
        let a2 = (self.curvature * path).powi(2);
        let sinc = a2 * (a2 * (a2 * (-1.0 / 5600.0) + 1.0 / 120.0) - 1.0 / 6.0) + 1.0;
        let versine = a2 * (a2 * (a2 * (-1.0 / 22_000.0) + 1.0 / 360.0) - 1.0 / 12.0) + 1.0;
        let r2 = self.r.powi(2) + path * (self.ahead * sinc * 2.0 + path * self.lean * versine);
        let ([min, max], margin) = (disc.range, margin_after(path));
        (min < margin || (min - margin).powi(2) < r2) && r2 < (max + margin).powi(2)
    }
}

fn margin_after(path: f64) -> f64 {
    MARGIN[0] + MARGIN[1] * path.abs()
}
