//! Orders a track's hits and estimates where its fit starts.

use crate::circle::{Chord, crossing, curvature};
use crate::detector::{Field, Layer, NO_BENDING, is_stereo_pair};
use crate::hit::Hit;
use crate::kalman::propagation::propagate_fully;
use crate::kalman::state::{Covariance, State};
use crate::vector::{Vector, length, minus, radius};

/// The errors of a seed in D and in azimuth, in mm and rad.
const TRANSVERSE_ERRORS: [f64; 2] = [100.0, 0.2];
/// Those in z and in the dip angle, and the same of a rough seed.
const LONGITUDINAL_ERRORS: [[f64; 2]; 2] = [[200.0, 0.3], [2000.0, 3.0]];
/// Its curvature is uncertain by itself, and by as much as turns it by this angle along its hits.
const TURN_ERROR: f64 = 0.4;
/// The error of q/pT without a field, in 1/GeV.
const UNKNOWN_KAPPA: f64 = 10.0;
/// Two hits give the slope if they span this share of the track.
const SLOPE_SPAN: f64 = 0.1;
/// If a map changes by this share along a track, its seed comes from this inner share of it. That part must have
/// a hit within this range of its own length.
const FIELD_CHANGE: f64 = 0.1;
const INNER_SHARE: f64 = 0.6;
const MIDDLE: [f64; 2] = [0.15, 0.85];

/// Sorts hits inside out, for a track that has not turned back towards the axis in the barrel.
pub fn order(hits: &[Hit], list: &mut [u32]) {
    let hit = |index: u32| &hits[index as usize];
    let z = |index| hit(index).point()[2];
    let side = list.iter().map(|&index| z(index) * f64::from(hit(index).on_disc)).sum::<f64>().signum();
    // Each layer knows one coordinate exactly, and z is the one that never turns back.
    let before = |a: &Hit, b: &Hit| match (a.on_disc, b.on_disc) {
        (false, false) => a.radius < b.radius,
        _ => side * a.point()[2] < side * b.point()[2],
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
    /// Errors so wide that the seed adds nothing to what the hits say.
    pub fn prior(&self) -> Covariance<f64> {
        let ([d, phi], [z, slope]) = (TRANSVERSE_ERRORS, LONGITUDINAL_ERRORS[usize::from(self.rough)]);
        Covariance::from_errors([d, z, phi, slope * self.state.secant_squared(), self.kappa_error])
    }
}

/// What a hit says about where the track is.
#[derive(Clone, Copy)]
pub struct Point {
    position: Vector,
    has_z: bool,
}

/// The helix through the first, a middle and the last of a sorted list of hits. `points` is scratch space.
pub fn estimate(
    hits: &[Hit],
    list: &[u32],
    layers: &[Layer],
    field: &Field,
    points: &mut Vec<Point>,
) -> Seed {
    points.clear();
    for (place, &index) in list.iter().enumerate() {
        let hit = &hits[index as usize];
        if hit.measures_v {
            points.push(Point { position: hit.point(), has_z: true });
        } else if let Some(position) =
            list.get(place + 1).and_then(|&next| paired(hit, &hits[next as usize], layers))
        {
            points.push(Point { position, has_z: true });
        } else if !hit.on_disc && layers[usize::from(hit.layer)].stereo[1] == 0.0 {
            points.push(Point { position: hit.point(), has_z: false });
        }
    }
    let rough = points.len() < 3;
    if rough {
        points.clear();
        let hits = list.iter().map(|&index| &hits[index as usize]);
        points.extend(hits.map(|hit| Point { position: hit.point(), has_z: hit.measures_v || hit.on_disc }));
    }

    let whole = helix(points, field, rough);
    if whole.rough || matches!(field, Field::Constant(_)) {
        return whole;
    }
    carried_out(points, &hits[list[list.len() - 1] as usize], field).unwrap_or(whole)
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
    let middle = middle.position;
    let omega = curvature(first, middle, last);

    let mut with_z = points.iter().filter(|point| point.has_z).map(|point| point.position);
    let (z, slope) = match (with_z.next(), with_z.next_back()) {
        (Some(low), Some(high)) if radius(minus(high, low)) > SLOPE_SPAN * radius(minus(last, first)) => {
            let slope = (high[2] - low[2]) / Chord::new(low, high, omega).path();
            (high[2] + slope * Chord::new(high, last, omega).path(), slope)
        }
        (only, _) => {
            rough = true;
            let slope = only.map_or(0.0, |point| point[2] / radius(point));
            (slope * radius(last), slope)
        }
    };

    let [x, y] = Chord::new(first, middle, omega).end_direction();
    let way = [x, y, slope];
    let (bending, span) = (field.bending_along(middle, way), radius(minus(last, first)).max(1.0));
    let (kappa, kappa_error) = if bending.abs() > NO_BENDING {
        (omega / bending, (omega.abs() + TURN_ERROR / span) / bending.abs())
    } else {
        (0.0, UNKNOWN_KAPPA)
    };
    let direction = Chord::new(middle, last, omega).end_direction();
    Seed { state: State { position: [last[0], last[1], z], direction, slope, kappa }, kappa_error, rough }
}

fn paired(a: &Hit, b: &Hit, layers: &[Layer]) -> Option<Vector> {
    let (layer, other) = (&layers[usize::from(a.layer)], &layers[usize::from(b.layer)]);
    let point = is_stereo_pair(layer, other).then(|| crossing(a, b))??;
    layer.shell.spans(layer.shell.coordinates(point).1, layer.shell.half_length()).then_some(point)
}
