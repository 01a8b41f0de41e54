//! Primary vertices in a target or a collision region, from tracks along z.
//!
//! One vertex after another starts where most free tracks meet the beam, and is found by an adaptive fit with
//! annealing (R. Frühwirth and W. Waltenberger, J. Phys. G 34 (2007) N343).

use super::transport::{Drift, State, X, Y};
use crate::beam::Beam;
use crate::kalman::state::Covariance;
use crate::kalman::update::times;
use crate::vector::{Vector, dot, minus};
use crate::vertex::{Line, VertexFit};
use crate::{TrackFit, Vertex};

/// A track with this χ² to a vertex is as likely to belong to it as not.
const OUTLIER_CHI2: f64 = 12.0;
/// Within this χ² a track is in the tail of a vertex, and starts no other. Nor do two vertices lie this near.
const TAIL_CHI2: f64 = 50.0;
/// A track comes from the beam within this χ², and is tried on a vertex that it meets there within this one.
const PROMPT_CHI2: f64 = 25.0;
const NEAR_CHI2: f64 = 100.0;
const TEMPERATURES: [f64; 6] = [256.0, 64.0, 16.0, 4.0, 1.0, 1.0];
/// So many of the best measured tracks are tried as the start of a vertex.
const STARTS: usize = 12;
/// The search ends after this many starts that came to nothing, and this many vertices.
const MAX_FAILURES: usize = 6;
const MAX_VERTICES: usize = 500;
/// A further vertex needs two tracks, and one more for each so many tracks of the event, up to this many.
const TRACKS_A_MEMBER: usize = 20;
const MOST_NEEDED: usize = 5;
/// The variance in mm² of a beam that is said to have no width or length.
const LEAST_VARIANCE: f64 = 1e-8;

struct Track {
    state: State<f64>,
    c: Covariance<f64>,
    /// Where it meets the beam, and the inverse of the variance of that.
    z: f64,
    weight: f64,
}

impl Track {
    /// None if it does not come from the beam.
    fn new(fit: &TrackFit, beam: &Beam) -> Option<Self> {
        let plane = fit.plane?;
        let state = State { x: plane.to_array(), z: plane.z };
        let mut track = Self { state, c: Covariance { lower: fit.covariance }, z: plane.z, weight: 0.0 };
        let line = track.line(plane.z, beam.sigma_xy.powi(2));
        let (offset, slopes) = ([beam.centre[0] - plane.x, beam.centre[1] - plane.y], state.slopes());
        let (weighted, of_beam) =
            (times(&line.weight, slopes), 1.0 / (beam.sigma_z.powi(2) + LEAST_VARIANCE));
        track.weight = weighted[0] * slopes[0] + weighted[1] * slopes[1] + of_beam;
        track.z += (weighted[0] * offset[0] + weighted[1] * offset[1] + of_beam * (beam.centre[2] - plane.z))
            / track.weight;
        let chi2 = line.pull([beam.centre[0], beam.centre[1], track.z]).1
            + of_beam * (track.z - beam.centre[2]).powi(2);
        (chi2 < PROMPT_CHI2).then_some(track)
    }

    /// The track with its errors at `z`, and `variance` added to those of x and y.
    fn line(&self, z: f64, variance: f64) -> Line {
        let (c, [tx, ty]) = (self.c.transformed(&Drift(z - self.state.z)), self.state.slopes());
        let [xx, xy, yy] = [c[(X, X)] + variance, c[(X, Y)], c[(Y, Y)] + variance];
        let per_determinant = 1.0 / (xx * yy - xy * xy);
        let weight = [yy, -xy, xx].map(|value| value * per_determinant);
        Line { point: self.state.point(), axes: [[1.0, 0.0, -tx], [0.0, 1.0, -ty]], weight }
    }

    /// Its χ² to a point of the beam.
    fn chi2(&self, z: f64) -> f64 {
        (z - self.z).powi(2) * self.weight
    }
}

/// How much a track with this χ² belongs to a vertex.
fn share(chi2: f64) -> f64 {
    1.0 / (1.0 + (chi2 / OUTLIER_CHI2).powi(4))
}

/// The vertices of an event's tracks, the one with the most tracks near the start first.
pub fn find(beam: &Beam, fits: &[TrackFit]) -> Vec<Vertex> {
    let mut free = Vec::from_iter(fits.iter().filter_map(|fit| Track::new(fit, beam)));
    free.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let needed = (2 + free.len() / TRACKS_A_MEMBER).min(MOST_NEEDED);
    let (mut vertices, mut failures, mut lines) = (Vec::<Vertex>::new(), 0, Vec::new());
    while free.len() >= 2 && failures < MAX_FAILURES && vertices.len() < MAX_VERTICES {
        let support = |start: &Track| free.iter().map(|track| share(4.0 * track.chi2(start.z))).sum::<f64>();
        let starts = free.iter().take(STARTS).map(support).enumerate().rev();
        let start = starts.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(place, _)| place);
        let z = free[start].z;
        lines.clear();
        lines.extend(
            free.iter()
                .filter(|track| track.chi2(z) < NEAR_CHI2)
                .map(|track| (track.line(z, 0.0), share(track.chi2(z)))),
        );
        let least = if vertices.is_empty() { 2 } else { needed };
        let Some(vertex) = fit(beam, &mut lines).filter(|vertex| vertex.tracks as usize >= least) else {
            free.remove(start);
            failures += 1;
            continue;
        };
        let chi2 = |track: &Track| track.line(vertex.position[2], 0.0).pull(vertex.position).1;
        let before = free.len();
        free.retain(|track| track.chi2(z) >= NEAR_CHI2 || chi2(track) > TAIL_CHI2);
        failures += usize::from(free.len() == before);
        if vertices.iter().all(|known| separation(known, &vertex) > TAIL_CHI2) {
            vertices.push(vertex);
        }
    }
    vertices
}

fn separation(a: &Vertex, b: &Vertex) -> f64 {
    let way = minus(a.position, b.position);
    dot(way.map(|x| x * x), [0, 2, 5].map(|place| 1.0 / (a.covariance[place] + b.covariance[place])))
}

/// The adaptive fit of lines, each with its first share. The beam holds the vertex loosely.
fn fit(beam: &Beam, lines: &mut [(Line, f64)]) -> Option<Vertex> {
    let weights =
        [beam.sigma_xy, beam.sigma_xy, beam.sigma_z].map(|sigma| 1.0 / (sigma * sigma + LEAST_VARIANCE));
    let solve = |lines: &[(Line, f64)]| -> Option<(Vector, [Vector; 3])> {
        let mut fit = VertexFit::default();
        lines.iter().for_each(|(line, share)| fit.add(line, *share));
        for (axis, weight) in weights.into_iter().enumerate() {
            fit.matrix[axis][axis] += weight;
            fit.vector[axis] += weight * beam.centre[axis];
        }
        fit.solve()
    };
    for temperature in TEMPERATURES {
        let (position, _) = solve(lines)?;
        // While it is hot, a track that meets the beam at another vertex must not pull the two together.
        for (line, own) in lines.iter_mut() {
            let now = share(line.pull(position).1 / temperature);
            *own = if temperature > 1.0 { now.min(*own) } else { now };
        }
    }
    let (position, [x, y, z]) = solve(lines)?;
    let tracks = lines.iter().filter(|(_, share)| *share > 0.5).count() as u32;
    Some(Vertex { position, covariance: [x[0], y[0], y[1], z[0], z[1], z[2]], tracks })
}
