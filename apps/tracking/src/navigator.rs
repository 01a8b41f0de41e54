//! Navigation: a detector's surfaces in the order that tracks meet them.

use crate::Detector;
use crate::detector::{Layer, Shape, Shell};
use crate::kalman::Target;
use crate::kalman::state::State;
use crate::simd::math::atan2;
use crate::simd::{Real, SINGLE_LANES};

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

/// Finds the next surface of a track. It tries a vector's worth of surfaces at once.
pub struct Navigator {
    surfaces: Vec<NavigationSurface>,
    /// Each downwards and upwards in r or z.
    cylinders: [Sequence; 2],
    discs: [Sequence; 2],
}

/// Surfaces of one shape in the order in which a track meets them.
struct Sequence {
    /// Their places among all surfaces.
    numbers: Vec<usize>,
    /// Their r or z, and the two ends of their range, each followed by a vector's worth of NaN.
    columns: [Vec<f32>; 3],
}

impl Sequence {
    fn new(surfaces: &[NavigationSurface], numbers: Vec<usize>) -> Self {
        let column = |i: usize| {
            let shells = numbers.iter().map(|&number| surfaces[number].shell);
            let values = shells.map(|Shell { position, range, .. }| [position, range[0], range[1]][i] as f32);
            values.chain([f32::NAN; SINGLE_LANES]).collect()
        };
        Self { columns: [0, 1, 2].map(column), numbers }
    }

    #[inline(always)]
    fn load<R: Real>(&self, zero: R, first: usize) -> [R; 3] {
        let [position, min, max] = &self.columns;
        [zero.load_from(&position[first..]), zero.load_from(&min[first..]), zero.load_from(&max[first..])]
    }

    /// Turns a count from the lower end into one from the start, and the other way round.
    #[inline(always)]
    fn counted(&self, count: u32, is_upwards: bool) -> u32 {
        if is_upwards { count } else { self.numbers.len() as u32 - count }
    }
}

/// How many cylinders lie inside a track and how many discs lie at lower z.
#[derive(Clone, Copy, Debug, Default)]
pub struct NavigationState {
    cylinders: u32,
    discs: u32,
}

impl Navigator {
    pub fn new(surfaces: Vec<NavigationSurface>) -> Self {
        let [cylinders, discs] = [Shape::Cylinder, Shape::Disc].map(|shape| {
            let mut up = Vec::from_iter((0..surfaces.len()).filter(|&at| surfaces[at].shell.shape == shape));
            up.sort_by(|&a, &b| surfaces[a].shell.position.total_cmp(&surfaces[b].shell.position));
            [up.iter().rev().copied().collect(), up].map(|numbers| Sequence::new(&surfaces, numbers))
        });
        Self { surfaces, cylinders, discs }
    }

    #[inline]
    pub fn state_at(&self, r: f64, z: f64) -> NavigationState {
        let below = |sequence: &Sequence, limit: f64| {
            sequence.columns[0][..sequence.numbers.len()].partition_point(|&position| position < limit as f32)
        };
        NavigationState {
            cylinders: below(&self.cylinders[1], r) as u32,
            discs: below(&self.discs[1], z) as u32,
        }
    }

    /// The next surface that a track may meet, outwards if `sense` is 1 and inwards if it is −1.
    ///
    /// The estimate is rough and errs towards meeting. It ends where the track turns back towards the axis.
    pub fn next(
        &self,
        navigation: &mut NavigationState,
        course: &Course<f64>,
        sense: f64,
    ) -> Option<&NavigationSurface> {
        self.next_number(navigation, course, sense > 0.0).map(|number| &self.surfaces[number])
    }

    /// [`Self::next`] as a place in [`Self::surfaces`]. Every lane of `course` holds the same track.
    #[inline(always)]
    pub fn next_number<R: Real>(
        &self,
        navigation: &mut NavigationState,
        course: &Course<R>,
        outwards: bool,
    ) -> Option<usize> {
        let (zero, sense) = (course.slope, if outwards { 1.0 } else { -1.0 });
        let cylinders = &self.cylinders[usize::from(outwards)];
        let start = cylinders.counted(navigation.cylinders, outwards) as usize;
        let cylinder = course.first_cylinder(cylinders, start, sense);

        let rising = R::any((course.slope * sense).above(0.0));
        let discs = &self.discs[usize::from(rising)];
        let limit = zero.constant(cylinder.map_or(LONGEST_PATH, |(_, path)| path));
        let mut passed = discs.counted(navigation.discs, rising) as usize;
        while passed < discs.numbers.len() {
            let [z, min, max] = discs.load(zero, passed);
            let path = (z - course.z) * course.per_slope;
            let is_sooner = R::bits((path * sense).less(limit) & path.abs().below(LONGEST_PATH));
            if is_sooner & 1 == 0 {
                break;
            }
            let meets = R::bits(course.may_cross_disc([min, max], path)) & is_sooner;
            let lane = (meets | !is_sooner).trailing_zeros() as usize;
            passed += lane;
            if meets >> lane & 1 == 1 {
                if cylinder.is_none()
                    && R::bits(course.path_to_turn(sense).less(path * sense)) >> lane & 1 == 1
                {
                    return None;
                }
                navigation.discs = discs.counted(passed as u32 + 1, rising);
                return Some(discs.numbers[passed]);
            }
            if lane < R::WIDTH {
                break;
            }
        }
        let (place, _) = cylinder?;
        navigation.discs = discs.counted(passed as u32, rising);
        navigation.cylinders = cylinders.counted(place as u32 + 1, outwards);
        Some(cylinders.numbers[place])
    }
}

/// A track reduced to what choosing its next surface needs.
#[derive(Clone, Copy, Default)]
pub struct Course<R = f64> {
    r: R,
    z: R,
    slope: R,
    per_slope: R,
    curvature: R,
    /// The position's component along the direction of flight.
    ahead: R,
    /// The distance of the circle's centre from the axis, along the track's normal, in units of its radius.
    lean: R,
    /// The uncertainty in z or r, here and per unit of path, in mm.
    margin: [R; 2],
}

impl Course<f64> {
    pub fn state_at(&self, navigator: &Navigator) -> NavigationState {
        navigator.state_at(self.r, self.z)
    }
}

impl<R: Real> Course<R> {
    #[inline(always)]
    pub fn new(state: &State<R>, bending: R) -> Self {
        let ([x, y, z], curvature) = (state.position, bending * state.kappa);
        Self {
            r: (x * x + y * y).sqrt(),
            z,
            slope: state.slope,
            per_slope: state.slope.inverse(),
            curvature,
            ahead: state.ahead(&state.position),
            lean: curvature * state.left(&state.position) + 1.0,
            margin: [z.constant(MARGIN[0]), z.constant(MARGIN[1])],
        }
    }

    /// The place of the first from `start` on that the track may cross, and the length of its path there.
    #[inline(always)]
    fn first_cylinder(&self, cylinders: &Sequence, start: usize, sense: f64) -> Option<(usize, f64)> {
        for first in (start..cylinders.numbers.len()).step_by(R::WIDTH) {
            let cylinder = cylinders.load(self.r, first);
            let (path, meets) = self.may_cross_cylinder(cylinder, self.r.constant(sense));
            let (meets, beyond) = (R::bits(meets), (cylinder[0] - self.r) * sense);
            let is_out_of_reach = R::bits(beyond.above(0.0) & !path.abs().below(LONGEST_PATH));
            if meets | is_out_of_reach != 0 {
                let (lane, mut paths) =
                    ((meets | is_out_of_reach).trailing_zeros() as usize, [0f32; SINGLE_LANES]);
                path.store_to(&mut paths);
                return (meets >> lane & 1 == 1)
                    .then_some((first + lane, sense * f64::from(paths[lane % SINGLE_LANES])));
            }
        }
        None
    }

    /// Also gives the path there.
    #[inline(always)]
    fn may_cross_cylinder(&self, [r, min, max]: [R; 3], sense: R) -> (R, R::Mask) {
        let path = self.path_to_radius(r);
        let (z, margin) = (self.z + self.slope * path, self.margin_after(path));
        let is_ahead = !((r - self.r) * sense).less(-self.margin[0]);
        (path, is_ahead & (min - margin).less(z) & z.less(max + margin))
    }

    /// NaN if the track never gets there.
    #[inline(always)]
    fn path_to_radius(&self, r: R) -> R {
        // As in `Surface::first_guess`, with Shafer's atan x ≈ 8x / (3 + √(25 + 80x²/3)).
        let gap = (r - self.r) * (r + self.r);
        let bend = self.lean - gap * self.curvature.squared() * 0.25;
        let denominator = self.ahead + (self.ahead.squared() + bend * gap).sqrt();
        let root = (denominator.squared() * 25.0 + (self.curvature * gap).squared() * (20.0 / 3.0)).sqrt();
        R::select(denominator.above(0.0), gap * 8.0 / (denominator * 3.0 + root), r.constant(f64::NAN))
    }

    /// The length of path to the track's greatest distance from the axis, or back to its least.
    #[inline(always)]
    fn path_to_turn(&self, sense: f64) -> R {
        let rate = self.curvature.abs().at_least(self.r.constant(1e-12));
        atan2(rate * self.ahead, self.lean * -sense).abs() / rate
    }

    #[inline(always)]
    fn margin_after(&self, path: R) -> R {
        self.margin[0] + self.margin[1] * path.abs()
    }

    #[inline(always)]
    fn may_cross_disc(&self, [min, max]: [R; 2], path: R) -> R::Mask {
        // sin α / α and 2 (1 − cos α) / α², up to half a turn.
        let a2 = (self.curvature * path).squared();
        let sinc = a2 * (a2 * (a2 * (-1.0 / 5600.0) + 1.0 / 120.0) - 1.0 / 6.0) + 1.0;
        let versine = a2 * (a2 * (a2 * (-1.0 / 22_000.0) + 1.0 / 360.0) - 1.0 / 12.0) + 1.0;
        let r2 = self.r.squared() + path * (self.ahead * sinc * 2.0 + path * self.lean * versine);
        let margin = self.margin_after(path);
        (min.less(margin) | (min - margin).squared().less(r2)) & r2.less((max + margin).squared())
    }
}
