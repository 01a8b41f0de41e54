//! Moves a track along its helix to a surface.

use super::state::{D, Jacobian, KAPPA, PHI, SLOPE, State, Z};
use crate::detector::{BENDING, Field, Shape, Shell};
use crate::simd::math::{MAX_ARC, SMALL_TANGENT, arc_series, atan_per_tangent, atan2};
use crate::simd::{LANES, Real, lanewise, parts};
use crate::vector::{Vector, dot, minus, rotated};

/// A track is on a surface when it is this near, in mm, in double and in single precision.
const ON_SURFACE: [f64; 2] = [1e-5, 0.05];
/// The largest turn of one step through a field map, in rad.
const MAX_TURN: f64 = 0.6;
const MAX_NEWTON_STEPS: usize = 5;
/// A plane is nearly a disc if its normal has a greater z component than this.
const DISC_NORMAL: f64 = 0.7;
/// No track goes further than this in a step, in mm.
const MAX_PATH: f64 = 1e7;

/// A plane or a cylinder: the points p with `normal · p + quadratic × (x² + y²) = offset`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Surface<R> {
    pub normal: [R; 3],
    pub quadratic: R,
    pub offset: R,
}
lanewise!(Surface: normal, quadratic, offset);

impl Surface<f64> {
    /// One that every track misses.
    pub const NOWHERE: Self = Self { normal: [0.0; 3], quadratic: 0.0, offset: f64::NAN };

    /// The plane through a point. Tracks cross it along `normal`, unless it is nearly a disc.
    #[inline]
    pub fn plane(point: Vector, normal: Vector) -> Self {
        Self { normal, quadratic: 0.0, offset: dot(point, normal) }
    }

    #[inline]
    pub fn cylinder(radius: f64) -> Self {
        Self { normal: [0.0; 3], quadratic: 0.5 / radius, offset: 0.5 * radius }
    }

    pub fn of(shell: &Shell) -> Self {
        match shell.shape {
            Shape::Cylinder => Self::cylinder(shell.position),
            Shape::Disc => Self::plane([0.0, 0.0, shell.position], [0.0, 0.0, 1.0]),
        }
    }
}

impl<R: Real> Surface<R> {
    /// The first surfaces, one a lane.
    #[inline(always)]
    pub fn gather(surfaces: &[&Surface<f64>; LANES], zero: R) -> Self {
        Self {
            normal: zero.gather_all(&parts(surfaces, |surface| &surface.normal)),
            quadratic: zero.gather_one(&parts(surfaces, |surface| &surface.quadratic)),
            offset: zero.gather_one(&parts(surfaces, |surface| &surface.offset)),
        }
    }

    /// The plane that a track of this curvature crosses where it is nearest to the line along z through `point`.
    #[inline(always)]
    pub fn closest_approach(state: &State<R>, curvature: R, point: Vector) -> Self {
        let zero = curvature.constant(0.0);
        let offset = [state.position[0] - point[0], state.position[1] - point[1], zero];
        let (ahead, left) = (curvature * state.left(&offset) + 1.0, -curvature * state.ahead(&offset));
        let norm = (ahead * ahead + left * left).sqrt().inverse();
        let [x, y] = rotated(state.direction, ahead * norm, left * norm);
        Self { normal: [x, y, zero], quadratic: zero, offset: x * point[0] + y * point[1] }
    }

    /// The signed distance of a point near the surface.
    #[inline(always)]
    pub fn distance(&self, [x, y, z]: &[R; 3]) -> R {
        let [a, b, c] = self.normal;
        (a + self.quadratic * *x) * *x + (b + self.quadratic * *y) * *y + c * *z - self.offset
    }

    /// The unit normal at a point of the surface.
    #[inline(always)]
    pub fn normal_at(&self, [x, y, _]: &[R; 3]) -> [R; 3] {
        let ([a, b, c], twice) = (self.normal, self.quadratic * 2.0);
        [a + twice * *x, b + twice * *y, c]
    }

    /// The path a unit of distance from the surface, of a track that is on it.
    #[inline(always)]
    pub fn per_rate(&self, state: &State<R>) -> R {
        state.rate(&self.normal_at(&state.position)).inverse()
    }

    /// The path to the surface: exact for a disc and for anything parallel to z. NaN if there is none.
    #[inline(always)]
    fn first_guess(&self, state: &State<R>, curvature: R) -> R {
        let (distance, normal) = (self.distance(&state.position), self.normal_at(&state.position));
        let rate = state.rate(&normal);
        // In τ = (2/ω) tan(ωs/2) a circle is rational, and the distance vanishes where a quadratic does.
        let bend = curvature * (distance * curvature * 0.25 + state.left(&normal) * 0.5) + self.quadratic;
        let denominator = rate + (rate.squared() - bend * distance * 4.0).sqrt();
        let disc = self.normal[2].abs().above(DISC_NORMAL);
        let tau = -distance / R::select(disc, rate, denominator * 0.5);
        let tangent = (curvature * 0.5).only_if(!disc) * tau;
        let (path, turns_far) = (tau * atan_per_tangent(tangent), tangent.abs().above(SMALL_TANGENT));
        if !R::any(turns_far) {
            return path;
        }
        let sign = R::select(denominator.below(0.0), rate.constant(-1.0), rate.constant(1.0));
        let half_turn = atan2(-curvature * distance * sign, denominator.abs());
        R::select(turns_far, half_turn * 2.0 / curvature, path)
    }
}

/// A stretch of helix. As a [`Jacobian`] it carries parameter changes from its start to its end.
#[derive(Clone, Copy, Debug, Default)]
pub struct HelixArc<R> {
    pub path: R,
    /// ω = dφ/ds.
    curvature: R,
    /// dω/dκ.
    pub bending: R,
    slope: R,
    /// With α = ωs: cos α, then sin α / ω, (1 − cos α) / ω² and (α − sin α) / ω².
    cos: R,
    sine_term: R,
    versine_term: R,
    excess_term: R,
}
lanewise!(HelixArc: path, curvature, bending, slope, cos, sine_term, versine_term, excess_term);

impl<R: Real> HelixArc<R> {
    #[inline(always)]
    pub fn new(state: &State<R>, bending: R, path: R) -> Self {
        let curvature = bending * state.kappa;
        let angle = curvature * path;
        let (versine, excess) = arc_series(angle);
        Self {
            path,
            curvature,
            bending,
            slope: state.slope,
            cos: -angle.squared() * versine + 1.0,
            sine_term: path - path * angle.squared() * excess,
            versine_term: path.squared() * versine,
            excess_term: path.squared() * angle * excess,
        }
    }

    /// Where the track that it was made from ends up.
    #[inline(always)]
    pub fn end(&self, start: &State<R>) -> State<R> {
        let [x, y, z] = start.position;
        let [dx, dy] = rotated(start.direction, self.sine_term, self.versine_term * self.curvature);
        State {
            position: [x + dx, y + dy, z + self.slope * self.path],
            direction: rotated(start.direction, self.cos, self.sine_term * self.curvature),
            ..*start
        }
    }
}

impl HelixArc<f64> {
    /// The one that ends nearest to the line along z through `point`, in a constant field.
    #[inline]
    pub fn to_closest_approach(state: &State<f64>, bending: f64, point: Vector) -> Self {
        let (way, curvature) = (minus(point, state.position), bending * state.kappa);
        let (ahead, lean) = (state.ahead(&way), 1.0 - curvature * state.left(&way));
        let path = if (curvature * ahead).abs() < SMALL_TANGENT * lean {
            ahead / lean * atan_per_tangent(curvature * (ahead / lean))
        } else {
            atan2(curvature * ahead, lean) / curvature
        };
        Self::new(state, bending, path)
    }
}

impl<R: Real> Jacobian<R> for HelixArc<R> {
    #[inline(always)]
    fn apply(&self, change: [R; 5]) -> [R; 5] {
        let curvature_change = self.bending * change[KAPPA];
        // The changed track ends this far ahead of the unchanged one, and is taken back by as much.
        let lead = change[D] * (self.sine_term * self.curvature)
            + change[PHI] * (self.versine_term * self.curvature)
            + curvature_change * self.excess_term;
        [
            change[D] * self.cos + change[PHI] * self.sine_term + curvature_change * self.versine_term,
            change[Z] + change[SLOPE] * self.path - self.slope * lead,
            change[PHI] + curvature_change * self.path - self.curvature * lead,
            change[SLOPE],
            change[KAPPA],
        ]
    }
}

/// The transpose of an arc's [`Jacobian`], which carries a pull from its end back to its start.
pub struct Transposed<R>(pub HelixArc<R>);

impl<R: Real> Jacobian<R> for Transposed<R> {
    #[inline(always)]
    fn apply(&self, pull: [R; 5]) -> [R; 5] {
        let HelixArc { path, curvature, bending, slope, cos, sine_term, versine_term, excess_term } = self.0;
        let on_lead = -(slope * pull[Z] + curvature * pull[PHI]);
        [
            pull[D] * cos + on_lead * (sine_term * curvature),
            pull[Z],
            pull[PHI] + pull[D] * sine_term + on_lead * (versine_term * curvature),
            pull[SLOPE] + pull[Z] * path,
            pull[KAPPA] + bending * (pull[D] * versine_term + pull[PHI] * path + on_lead * excess_term),
        ]
    }
}

/// The result of [`propagate`]. A track that has neither arrived nor is under way has missed, and not moved.
pub struct Passage<R: Real> {
    pub state: State<R>,
    pub arc: HelixArc<R>,
    pub arrived: R::Mask,
    /// In a field map: the track has gone part of the way.
    pub under_way: R::Mask,
}

/// Moves a track forwards or backwards to a surface, or one step towards it in a field map.
#[inline(always)]
pub fn propagate<R: Real>(start: &State<R>, surface: &Surface<R>, field: &Field) -> Passage<R> {
    let zero = start.slope.constant(0.0);
    let (unmoved, mut start, mut longest, mut dip, mut dip_rate) =
        (start, *start, zero.constant(f64::INFINITY), zero, zero);
    let bending = if let Field::Constant(bz) = field {
        zero.constant(-BENDING * bz)
    } else {
        // The field half way stands for the whole step, and changes the slope half before and half after it.
        let secant2 = start.secant_squared();
        let (first_bending, first_dip_rate) = deflection(field, &start);
        let curvature = first_bending * start.kappa;
        longest =
            (secant2.sqrt().inverse() * field.longest_step()).at_most(curvature.abs().inverse() * MAX_TURN);
        let guess = surface.first_guess(&start, curvature);
        let path = guess.at_least(-longest).at_most(longest).only_if(guess.abs().below(f64::INFINITY));
        let mut half_way = start;
        tilt(&mut half_way, first_dip_rate * path * 0.5);
        let (bending, rate) =
            deflection(field, &HelixArc::new(&half_way, first_bending, path * 0.5).end(&half_way));
        dip_rate = rate;
        // Of a field that changes steadily, the early part has longer to move the track.
        let lever = path.squared() * (1.0 / 6.0);
        let (aside, up) =
            ((curvature - bending * half_way.kappa) * lever, (first_dip_rate - dip_rate) * secant2 * lever);
        let ([x, y, z], [cos, sin]) = (start.position, start.direction);
        start.position = [x - sin * aside, y + cos * aside, z + up];
        dip = dip_rate * path * 0.5;
        tilt(&mut start, dip);
        bending
    };

    let curvature = bending * start.kappa;
    let guess = surface.first_guess(&start, curvature);
    let reachable = (guess * curvature).abs().below(MAX_ARC) & guess.abs().below(MAX_PATH);
    let under_way = reachable & longest.less(guess.abs());
    let mut path = guess.at_least(-longest).at_most(longest).only_if(reachable);
    // Newton's method, for tilted planes. A lane that is done keeps its path, whatever the others need.
    let (mut seeking, mut missed, mut steps) = (reachable & !under_way, !reachable, 0);
    loop {
        let arc = HelixArc::new(&start, bending, path);
        let mut state = arc.end(&start);
        let distance = surface.distance(&state.position);
        seeking = seeking & !distance.abs().below(ON_SURFACE[usize::from(R::IS_SINGLE)]);
        if !R::any(seeking) {
            if let Field::Map(_) = field {
                tilt(&mut state, dip_rate * path - dip);
                for (now, before) in state.position.iter_mut().zip(unmoved.position) {
                    *now = R::select(missed, before, *now);
                }
                state.slope = R::select(missed, unmoved.slope, state.slope);
                state.kappa = R::select(missed, unmoved.kappa, state.kappa);
            }
            return Passage { state, arc, arrived: !(missed | under_way), under_way };
        }
        steps += 1;
        let better = path - distance / state.rate(&surface.normal_at(&state.position));
        let limit = if steps > MAX_NEWTON_STEPS { 0.0 } else { MAX_ARC };
        missed = missed | (seeking & !(better * curvature).abs().below(limit));
        path = R::select(seeking, better, path).only_if(!missed);
        seeking = seeking & !missed;
    }
}

/// What a field map does to a track: dω/dκ, and the change of the dip angle per unit of path.
#[inline(always)]
fn deflection<R: Real>(field: &Field, state: &State<R>) -> (R, R) {
    let tesla = field.at(state.position);
    ((state.slope * state.ahead(&tesla) - tesla[2]) * BENDING, state.kappa * state.left(&tesla) * BENDING)
}

/// Raises the dip angle a little, at constant momentum.
#[inline(always)]
fn tilt<R: Real>(state: &mut State<R>, angle: R) {
    let before = state.secant_squared();
    state.slope = state.slope + before * angle * (state.slope * angle + 1.0);
    state.kappa = state.kappa * (state.secant_squared() / before).sqrt();
}

/// Moves one track all the way to a surface.
pub fn propagate_fully(
    start: &State<f64>,
    surface: &Surface<f64>,
    field: &Field,
) -> Option<(State<f64>, f64)> {
    let (mut state, mut path) = (*start, 0.0);
    for _ in 0..super::MAX_STEPS {
        let passage = propagate(&state, surface, field);
        (state, path) = (passage.state, path + passage.arc.path);
        if !passage.under_way {
            return passage.arrived.then_some((state, path));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Detector;
    use crate::vector::{cross, length, moved, scaled};

    /// The Lorentz force in small steps, from a point with a momentum to the plane at `z`.
    fn integrated(field: &Field, mut point: Vector, mut momentum: Vector, z: f64) -> (Vector, Vector) {
        let per_p = 1.0 / length(momentum);
        while (z - point[2]).abs() > 1e-6 {
            let step = ((z - point[2]) / (momentum[2] * per_p)).min(1.0) * per_p;
            let force = |point, momentum| scaled(cross(momentum, field.at(point)), BENDING);
            let half_way = moved(momentum, 0.5 * step, force(point, momentum));
            momentum = moved(momentum, step, force(moved(point, 0.5 * step, momentum), half_way));
            point = moved(point, step, half_way);
        }
        (point, momentum)
    }

    #[test]
    fn the_transposed_jacobian_is_the_transpose() {
        let state = State { position: [0.0; 3], direction: [0.6, 0.8], slope: 1.7, kappa: -2.3 };
        let arc = HelixArc::new(&state, 6e-4, 450.0);
        let unit = |i: usize| std::array::from_fn(|j| f64::from(i == j));
        for (i, j) in (0..5).flat_map(|i| (0..5).map(move |j| (i, j))) {
            assert!((arc.apply(unit(j))[i] - Transposed(arc).apply(unit(i))[j]).abs() < 1e-10, "{i} {j}");
        }
    }

    #[test]
    fn steps_through_a_map_err_by_less_than_a_thin_layer_scatters() {
        let detector = Detector::built_in("trackml").unwrap();
        for (pt, slope, r) in
            [(0.3, 3.0, 600.0), (1.0, 3.0, 700.0), (0.5, 8.0, 250.0), (0.2, -5.0, 400.0), (5.0, -4.0, 500.0)]
        {
            for z in [600.0, 1400.0, 2150.0, 2550.0].map(|z| z * f64::signum(slope)) {
                let (position, end) = ([r * z.abs() / 2550.0, 0.0, z], z + 400.0 * slope.signum());
                let start = State { position, direction: [0.8, -0.6], slope, kappa: 1.0 / pt };
                let (state, _) = propagate_fully(
                    &start,
                    &Surface::plane([0.0, 0.0, end], [0.0, 0.0, 1.0]),
                    detector.field(),
                )
                .unwrap();
                let (point, momentum) =
                    integrated(detector.field(), position, scaled([0.8, -0.6, slope], pt), end);

                // The angle by which 2% of a radiation length scatters.
                let angle = 0.0016 / length(momentum);
                let own = scaled([state.direction[0], state.direction[1], state.slope], 1.0 / state.kappa);
                let errors = [
                    length(minus(state.position, point)) / 400.0,
                    length(minus(own, momentum)) / length(momentum),
                ];
                assert!(
                    errors.iter().all(|&error| error < angle),
                    "{pt} {slope} {z}: {errors:?} beside {angle}"
                );
            }
        }
    }
}
