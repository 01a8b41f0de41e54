//! Navigation: a detector's surfaces in the order that tracks meet them.

use crate::Detector;
use crate::detector::{Layer, Shape, Shell};
use crate::kalman::Target;
use crate::kalman::state::{Covariance, D, PHI, SLOPE, State, Z};
use crate::vector::radius;

/// A passive surface this near to a layer, in mm beyond its modules, is that layer's support.
const SUPPORT_GAP: f64 = 4.0;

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
            let (support, slack) = (passive.shell, 10.0 + 0.02 * passive.shell.half_length());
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

/// Cylinders by radius and discs by z.
pub struct Navigator {
    pub cylinders: Vec<NavigationSurface>,
    pub discs: Vec<NavigationSurface>,
}

/// How many cylinders lie inside a track and how many discs lie at lower z.
#[derive(Clone, Copy, Debug, Default)]
pub struct NavigationState {
    pub cylinders: usize,
    pub discs: usize,
}

impl Navigator {
    pub fn new(mut surfaces: Vec<NavigationSurface>) -> Self {
        surfaces.sort_by(|a, b| a.shell.position.total_cmp(&b.shell.position));
        let (cylinders, discs) =
            surfaces.into_iter().partition(|surface| surface.shell.shape == Shape::Cylinder);
        Self { cylinders, discs }
    }

    pub fn state_at(&self, r: f64, z: f64) -> NavigationState {
        let below = |surfaces: &[NavigationSurface], limit| {
            surfaces.partition_point(|surface| surface.shell.position < limit)
        };
        NavigationState { cylinders: below(&self.cylinders, r), discs: below(&self.discs, z) }
    }

    /// The next cylinder outwards that a track has not already passed in z. Without discs, trying each
    /// costs a filter less than to foresee which it meets.
    #[inline]
    pub fn next_cylinder(
        &self,
        navigation: &mut NavigationState,
        z: f64,
        slope: f64,
        z_variance: f64,
    ) -> Option<&NavigationSurface> {
        let is_ahead = |surface: &NavigationSurface| {
            let beyond =
                if slope > 0.0 { z - surface.shell.range[1] } else { surface.shell.range[0] - z } - 10.0;
            beyond < 0.0 || beyond * beyond < 9.0 * z_variance
        };
        navigation.cylinders += 1 + self.cylinders[navigation.cylinders..].iter().position(is_ahead)?;
        self.cylinders.get(navigation.cylinders - 1)
    }

    /// The next surface that a track may meet, outwards if `sense` is 1 and inwards if it is −1.
    ///
    /// The estimate is rough and errs towards meeting. It ends where the track turns back towards the axis.
    #[inline]
    pub fn next(
        &self,
        navigation: &mut NavigationState,
        course: &Course,
        sense: f64,
    ) -> Option<&NavigationSurface> {
        let (outwards, rising) = (sense > 0.0, sense * course.state.slope > 0.0);
        let ahead = |count: usize, up: bool| if up { count } else { count.wrapping_sub(1) };
        let pass = |count: &mut usize, up: bool| *count = if up { *count + 1 } else { *count - 1 };
        let (z, margin) = (course.state.position[2], course.margin[0]);
        // Both r and z only ever go one way, so a surface that lies behind in either needs no thought.
        let behind_in_z =
            |shell: &Shell| if rising { shell.range[1] + margin < z } else { shell.range[0] - margin > z };
        let behind_in_r = |shell: &Shell| outwards && (shell.range[1] + margin).powi(2) < course.r2;
        loop {
            let cylinder = self.cylinders.get(ahead(navigation.cylinders, outwards));
            let outside = |shell: &Shell| {
                !outwards && shell.position > margin && (shell.position - margin).powi(2) > course.r2
            };
            if cylinder.is_some_and(|surface| behind_in_z(&surface.shell) || outside(&surface.shell)) {
                pass(&mut navigation.cylinders, outwards);
                continue;
            }
            let to_cylinder =
                cylinder.map_or(f64::NAN, |surface| sense * course.path_to_radius(surface.shell.position));
            while let Some(disc) = self.discs.get(ahead(navigation.discs, rising)) {
                let to_disc = sense * course.path_to_z(disc.shell.position);
                if to_disc >= to_cylinder || !to_disc.is_finite() {
                    break;
                }
                if !behind_in_r(&disc.shell) && course.may_cross_disc(&disc.shell, sense * to_disc) {
                    if to_cylinder.is_nan() && to_disc > course.path_to_turn(sense) {
                        break;
                    }
                    pass(&mut navigation.discs, rising);
                    return Some(disc);
                }
                pass(&mut navigation.discs, rising);
            }
            if to_cylinder.is_nan() {
                return None;
            }
            pass(&mut navigation.cylinders, outwards);
            if cylinder.is_some_and(|surface| course.may_cross_cylinder(&surface.shell, sense * to_cylinder))
            {
                return cylinder;
            }
        }
    }
}

/// A track reduced to what choosing its next surface needs.
pub struct Course {
    state: State<f64>,
    curvature: f64,
    r2: f64,
    /// The position's component along the direction of flight.
    ahead: f64,
    /// The distance of the circle's centre from the axis, along the track's normal, in units of its radius.
    lean: f64,
    per_slope: f64,
    /// The uncertainty in z or r, here and per unit of path, in mm.
    margin: [f64; 2],
}

impl Course {
    #[inline]
    pub fn new(state: &State<f64>, bending: f64) -> Self {
        let ([x, y, _], curvature) = (state.position, bending * state.kappa);
        Self {
            state: *state,
            curvature,
            r2: x * x + y * y,
            ahead: state.ahead(&state.position),
            lean: 1.0 + curvature * state.left(&state.position),
            per_slope: 1.0 / state.slope,
            margin: [10.0, 0.03],
        }
    }

    /// Widens the margins for a track that is not known well.
    #[inline]
    pub fn with_errors(mut self, c: &Covariance<f64>) -> Self {
        const SIGMAS: f64 = 3.0;
        self.margin[0] += SIGMAS * (c[(Z, Z)] + c[(D, D)]).sqrt();
        self.margin[1] += SIGMAS * (c[(SLOPE, SLOPE)] + c[(PHI, PHI)]).sqrt();
        self
    }

    /// NaN if the track never gets there.
    #[inline]
    fn path_to_radius(&self, r: f64) -> f64 {
        // As in `Surface::first_guess`, with a Padé form for the arc tangent.
        let gap = r * r - self.r2;
        let bend = self.lean - 0.25 * gap * self.curvature * self.curvature;
        let denominator = self.ahead + (self.ahead * self.ahead + bend * gap).sqrt();
        let chord = gap / denominator;
        let x2 = (0.5 * self.curvature * chord).powi(2);
        if denominator <= 0.0 {
            f64::NAN
        } else if x2 < 1.0 {
            chord * (15.0 + 4.0 * x2) / (15.0 + 9.0 * x2)
        } else {
            2.0 * crate::simd::math::atan2(0.5 * self.curvature * chord, 1.0) / self.curvature
        }
    }

    #[inline]
    fn path_to_z(&self, z: f64) -> f64 {
        (z - self.state.position[2]) * self.per_slope
    }

    /// The length of path to the track's greatest distance from the axis, or back to its least.
    fn path_to_turn(&self, sense: f64) -> f64 {
        let rate = self.curvature.abs().max(1e-12);
        crate::simd::math::atan2(rate * self.ahead, -sense * self.lean).abs() / rate
    }

    #[inline]
    fn margin_after(&self, path: f64) -> f64 {
        self.margin[0] + self.margin[1] * path.abs()
    }

    #[inline]
    fn may_cross_cylinder(&self, shell: &Shell, path: f64) -> bool {
        shell.spans(self.state.position[2] + self.state.slope * path, self.margin_after(path))
    }

    #[inline]
    fn may_cross_disc(&self, shell: &Shell, path: f64) -> bool {
        let a2 = (self.curvature * path).powi(2);
        let sinc = 1.0 - a2 * (1.0 / 6.0 - a2 * (1.0 / 120.0 - a2 / 5600.0));
        let versine = 1.0 - a2 * (1.0 / 12.0 - a2 * (1.0 / 360.0 - a2 / 22_000.0));
        let r2 = self.r2 + path * (2.0 * self.ahead * sinc + path * self.lean * versine);
        shell.spans(r2.max(0.0).sqrt(), self.margin_after(path))
    }

    pub fn state_at(&self, navigator: &Navigator) -> NavigationState {
        navigator.state_at(radius(self.state.position), self.state.position[2])
    }
}
