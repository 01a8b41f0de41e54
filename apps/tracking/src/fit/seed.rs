//! Orders a track's hits and estimates where its fit starts.

use crate::circle::{Chord, crossing, curvature};
use crate::detector::{Field, Layer, NO_BENDING, is_stereo_pair};
use crate::hit::Hit;
use crate::kalman::propagation::propagate_fully;
use crate::kalman::state::State;
use crate::vector::{Vector, dot, inverse, length, minus, moved, product, radius, scaled};

/// The errors of a seed in D and in azimuth, in mm and rad.
const TRANSVERSE_ERRORS: [f64; 2] = [100.0, 0.2];
/// Those in z and in the dip angle, and the same of a rough seed.
const LONGITUDINAL_ERRORS: [[f64; 2]; 2] = [[200.0, 0.3], [2000.0, 3.0]];
/// Its curvature is uncertain by itself, and by as much as turns it by this angle along its hits.
const TURN_ERROR: f64 = 0.4;
/// The error of q/pT without a field, in 1/GeV.
const UNKNOWN_KAPPA: f64 = 10.0;
/// Three hits give the curvature if their errors are below this share of their sagitta, or if that is above this
/// share of their chord.
const SAGITTA_PRECISION: f64 = 0.02;
const MAX_SAGITTA: f64 = 0.2;
/// Two hits give the slope if they span this share of the track.
const SLOPE_SPAN: f64 = 0.1;
/// If a map changes by this share along a track, its seed comes from this inner share of it. That part must have
/// a hit within this range of its own length.
const FIELD_CHANGE: f64 = 0.1;
const INNER_SHARE: f64 = 0.6;
const MIDDLE: [f64; 2] = [0.15, 0.85];

/// Sorts hits inside out, for a track that has not turned back towards the axis in the barrel.
/// `side` is the sign of z at its discs.
#[inline]
pub fn order(hits: &[Hit], list: &mut [u32], side: f64) {
    let hit = |index: u32| &hits[index as usize];
    // Each layer knows one coordinate exactly, and z is the one that never turns back.
    let before = |a: &Hit, b: &Hit| {
        let by_z = a.on_disc | b.on_disc;
        by_z & (side * a.point()[2] < side * b.point()[2]) | !by_z & (a.radius < b.radius)
    };
    // Insertion needs no total order, and lists usually arrive sorted.
    for end in 1..list.len() {
        let mut place = end;
        while place > 0 && before(hit(list[place]), hit(list[place - 1])) {
            list.swap(place, place - 1);
            place -= 1;
        }
    }
}

/// The start of a fit, at the outer end of the track.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seed {
    pub state: State<f64>,
    /// The error of q/pT that says nothing about it.
    pub kappa_error: f64,
    /// Whether the hits leave the estimate so poor that the fit must be repeated.
    pub rough: bool,
}

impl Seed {
    /// Variances so wide that the seed adds nothing to what the hits say.
    #[inline]
    pub fn prior(&self) -> [f64; 5] {
        let ([d, phi], [z, slope]) = (TRANSVERSE_ERRORS, LONGITUDINAL_ERRORS[usize::from(self.rough)]);
        [d, z, phi, slope * self.state.secant_squared(), self.kappa_error].map(|error| error * error)
    }
}

/// What a hit says about where the track is.
#[derive(Clone, Copy)]
pub struct Point {
    position: Vector,
    has_z: bool,
    /// That across the track.
    variance: f64,
}

impl Point {
    #[inline]
    fn of(hit: &Hit, has_z: bool) -> Self {
        Self { position: hit.point(), has_z, variance: hit.measurement.variances[0] }
    }
}

/// The helix through the first, a middle and the last of a sorted list of hits, which all measure two coordinates.
/// `points` is empty scratch space.
pub fn from_pixels(hits: &[Hit], list: &[u32], field: &Field, points: &mut Vec<Point>) -> Seed {
    points.extend(list.iter().map(|&index| Point::of(&hits[index as usize], true)));
    from_points(points, &hits[list[list.len() - 1] as usize], field, false)
}

/// The same for any hits. Two strips that cross make a point.
pub fn from_strips(
    hits: &[Hit],
    list: &[u32],
    layers: &[Layer],
    field: &Field,
    points: &mut Vec<Point>,
) -> Seed {
    for (place, &index) in list.iter().enumerate() {
        let hit = &hits[index as usize];
        if hit.measures_v {
            points.push(Point::of(hit, true));
        } else if let Some(position) =
            list.get(place + 1).and_then(|&next| paired(hit, &hits[next as usize], layers))
        {
            points.push(Point { position, ..Point::of(hit, true) });
        } else if !hit.on_disc && layers[usize::from(hit.layer)].stereo[1] == 0.0 {
            points.push(Point::of(hit, false));
        }
    }
    let rough = points.len() < 3;
    if rough {
        points.clear();
        let hits = list.iter().map(|&index| &hits[index as usize]);
        points.extend(hits.map(|hit| Point::of(hit, hit.measures_v || hit.on_disc)));
    }
    from_points(points, &hits[list[list.len() - 1] as usize], field, rough)
}

#[inline]
fn from_points(points: &[Point], outermost: &Hit, field: &Field, rough: bool) -> Seed {
    let whole = helix(points, field, rough);
    if whole.rough || matches!(field, Field::Constant(_)) {
        return whole;
    }
    carried_out(points, outermost, field).unwrap_or(whole)
}

/// Where a map changes much along a track, its hits lie on no helix. Then the inner half gives the seed.
fn carried_out(points: &[Point], outermost: &Hit, field: &Field) -> Option<Seed> {
    let (first, last) = (points[0].position, points[points.len() - 1].position);
    let [inner, outer] = [first, last].map(|point| field.bending(point));
    let from_first = |point: &Point| length(minus(point.position, first));
    let half = &points
        [..points.partition_point(|point| from_first(point) < INNER_SHARE * length(minus(last, first)))];
    let reach = from_first(half.last()?);
    let is_spread =
        half.iter().any(|point| (MIDDLE[0] * reach..MIDDLE[1] * reach).contains(&from_first(point)));
    if (inner - outer).abs() < FIELD_CHANGE * inner.abs() || !is_spread {
        return None;
    }
    let seed = helix(half, field, false);
    let (state, _) = propagate_fully(&seed.state, &outermost.surface, field)?;
    let position = if outermost.measures_v { outermost.point() } else { state.position };
    Some(Seed { state: State { position, ..state }, ..seed })
}

fn helix(points: &[Point], field: &Field, mut rough: bool) -> Seed {
    let (first, last) = (points[0].position, points[points.len() - 1].position);
    let square = |v: Vector| v[0] * v[0] + v[1] * v[1];
    let (mut middle, mut best) = (&points[0], 0);
    for point in points {
        // Positive numbers compare as their bits do, which needs no branch.
        let leverage = (square(minus(point.position, first)) * square(minus(last, point.position))).to_bits();
        (middle, best) =
            (std::hint::select_unpredictable(leverage > best, point, middle), leverage.max(best));
    }
    let three = [&points[0], middle, &points[points.len() - 1]];
    let steadied = if rough || points.len() <= 3 { None } else { steadied(points, three) };
    let [first, middle, last] = steadied.unwrap_or(three.map(|point| point.position));
    let omega = curvature(first, middle, last);
    let span = radius(minus(last, first));

    let mut with_z = points.iter().filter(|point| point.has_z).map(|point| point.position);
    let (z, slope) = match (with_z.next(), with_z.next_back()) {
        (Some(low), Some(high)) if radius(minus(high, low)) > SLOPE_SPAN * span => {
            let slope = (high[2] - low[2]) / Chord::new(low, high, omega).path();
            let beyond = if high == last { 0.0 } else { Chord::new(high, last, omega).path() };
            (high[2] + slope * beyond, slope)
        }
        (only, _) => {
            rough = true;
            let slope = only.map_or(0.0, |point| point[2] / radius(point));
            (slope * radius(last), slope)
        }
    };

    let bending = if let Field::Constant(_) = field {
        field.bending(middle)
    } else {
        let [x, y] = Chord::new(first, middle, omega).end_direction();
        field.bending_along(middle, [x, y, slope])
    };
    let (kappa, kappa_error) = if bending.abs() > NO_BENDING {
        (omega / bending, (omega.abs() + TURN_ERROR / span.max(1.0)) / bending.abs())
    } else {
        (0.0, UNKNOWN_KAPPA)
    };
    let direction = Chord::new(middle, last, omega).end_direction();
    Seed { state: State { position: [last[0], last[1], z], direction, slope, kappa }, kappa_error, rough }
}

/// Moves three points sideways onto the least-squares circle through all, if their errors would spoil the curvature.
///
/// A fit whose seed has the wrong momentum evaluates the material wrongly, and must be repeated.
fn steadied(points: &[Point], three: [&Point; 3]) -> Option<[Vector; 3]> {
    let (origin, chord) = (three[0].position, minus(three[2].position, three[0].position));
    let per_square = 1.0 / (chord[0] * chord[0] + chord[1] * chord[1]);
    // In units of the chord, along it and to its left, a circle is v = a + b u + c (u² + v² − u).
    let terms = |point: &Point| {
        let [x, y, _] = minus(point.position, origin);
        let (u, v) = ((x * chord[0] + y * chord[1]) * per_square, (y * chord[0] - x * chord[1]) * per_square);
        ([1.0, u, u * u + v * v - u], v)
    };
    let (_, sagitta) = terms(three[1]);
    let harmless = (SAGITTA_PRECISION * sagitta).powi(2);
    if three.iter().all(|point| point.variance * per_square < harmless) || sagitta.abs() > MAX_SAGITTA {
        return None;
    }
    let (mut matrix, mut vector) = ([[0.0; 3]; 3], [0.0; 3]);
    for point in points {
        let (terms, v) = terms(point);
        let weighted = scaled(terms, 1.0 / (point.variance * per_square + harmless));
        for (row, factor) in matrix.iter_mut().zip(weighted) {
            *row = moved(*row, factor, terms);
        }
        vector = moved(vector, v, weighted);
    }
    let circle = product(&inverse(matrix)?, vector);
    let on_circle = |point: &Point| {
        let (terms, v) = terms(point);
        moved(point.position, dot(circle, terms) - v, [-chord[1], chord[0], 0.0])
    };
    Some([on_circle(three[0]), on_circle(three[1]), on_circle(three[2])])
}

fn paired(a: &Hit, b: &Hit, layers: &[Layer]) -> Option<Vector> {
    let (layer, other) = (&layers[usize::from(a.layer)], &layers[usize::from(b.layer)]);
    let point = is_stereo_pair(layer, other).then(|| crossing(a, b))??;
    layer.shell.spans(layer.shell.coordinates(point).1, layer.shell.half_length()).then_some(point)
}
