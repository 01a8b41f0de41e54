//! One event's hits, arranged for searching.

use std::f64::consts::TAU;

use super::grid::{Binned, Grid};
use super::strategy::Station;
use crate::circle::crossing;
use crate::detector::{Layer, Shape};
use crate::fit::seed::stereo_between;
use crate::hit::Hit;
use crate::simd::math::{atan2, rough_ln};
use crate::vector::{Vector, length, minus, radius};

/// A strip that crosses more strips than this gives no points: nearly all would be ghosts.
const MAX_CROSSINGS: usize = 64;

/// A hit, with the two coordinates by which a search skips it.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub phi: f32,
    /// z on a cylinder, r on a disc.
    pub along: f32,
    pub hit: u32,
    layer: u16,
}

impl Binned for Entry {
    fn row(&self) -> usize {
        self.layer.into()
    }
    fn phi(&self) -> f32 {
        self.phi
    }
}

/// A point in space for seeds.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub position: Vector,
    pub r: f64,
    pub phi: f32,
    /// The variances in rφ and along the layer.
    pub variances: [f32; 2],
    /// Its hit twice, or the two strips that cross in it.
    pub hits: [u32; 2],
    pub station: u16,
    pub on_disc: bool,
}

impl Binned for Point {
    fn row(&self) -> usize {
        self.station.into()
    }
    fn phi(&self) -> f32 {
        self.phi
    }
}

/// How far a layer's hits can lie from their tracks, in rφ and along the layer, in mm, and how dense they are.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    /// The largest errors.
    pub errors: [f64; 2],
    /// What the length of a strip adds.
    pub strip: [f64; 2],
    /// The logarithm of the layer's hits a mm².
    pub ln_density: f64,
}

pub struct EventIndex<'a> {
    pub hits: &'a [Hit],
    pub entries: Grid<Entry>,
    pub spreads: Vec<Spread>,
    /// Those whose hits no track has taken.
    pub points: Grid<Point>,
    pub used: Vec<bool>,
}

impl<'a> EventIndex<'a> {
    pub fn new(hits: &'a [Hit], layers: &[Layer], stations: &[Station]) -> Self {
        let mut variances = vec![[0.0f64; 2]; layers.len()];
        let entry = |(hit, number): (&Hit, u32)| {
            let ([x, y, z], largest) = (hit.point(), &mut variances[usize::from(hit.layer)]);
            *largest = [0, 1].map(|i| largest[i].max(hit.measurement.variances[i]));
            let along = if hit.on_disc { hit.radius } else { z };
            Entry { phi: atan2(y, x) as f32, along: along as f32, hit: number, layer: hit.layer }
        };
        let entries = Grid::new(layers.len(), &hits.iter().zip(0..).map(entry).collect::<Vec<_>>());
        let spreads =
            (0..layers.len()).map(|i| spread(&layers[i], variances[i], entries.row(i).len())).collect();
        let mut index =
            Self { hits, entries, spreads, points: Grid::default(), used: vec![false; hits.len()] };

        let mut points = Vec::with_capacity(hits.len());
        for (station, number) in stations.iter().zip(0..) {
            let layer = &layers[station.layer];
            for entry in index.entries.row(station.layer) {
                match station.partner {
                    Some(partner) => {
                        index.add_crossings(entry, [station.layer, partner], layers, number, &mut points)
                    }
                    None => points.push(single_point(&hits[entry.hit as usize], entry, layer, number)),
                }
            }
        }
        index.points = Grid::new(stations.len(), &points);
        index
    }

    /// Takes out the points whose hits tracks have taken.
    pub fn drop_used_points(&mut self, stations: usize) {
        let is_free =
            |point: &&Point| !(self.used[point.hits[0] as usize] | self.used[point.hits[1] as usize]);
        self.points =
            Grid::new(stations, &self.points.items().iter().filter(is_free).copied().collect::<Vec<_>>());
    }

    fn add_crossings(
        &self,
        entry: &Entry,
        pair: [usize; 2],
        layers: &[Layer],
        station: u16,
        points: &mut Vec<Point>,
    ) {
        let ([layer, partner], [own, other]) = (pair.map(|i| &layers[i]), pair.map(|i| self.spreads[i]));
        let (hit, gap) =
            (&self.hits[entry.hit as usize], (layer.shell.position - partner.shell.position).abs());
        let blur = own.errors[0] + other.errors[0] + 0.3 * gap;
        let error = blur / stereo_between(layer, partner);
        let variances =
            [own.errors[0].powi(2) + (error * layer.stereo[1]).powi(2), error * error].map(|x| x as f32);
        let runs = self.entries.near(
            pair[1],
            entry.phi.into(),
            (own.strip[0] + other.strip[0] + 4.0 * blur) / hit.radius,
        );
        let before = points.len();
        for second in runs.into_iter().flatten() {
            let second_hit = &self.hits[second.hit as usize];
            let Some(position) = crossing(hit, second_hit) else { continue };
            let on_strip = |hit: &Hit, spread: Spread| {
                length(minus(position, hit.point())) <= spread.strip[1] + gap + 3.0 * error
            };
            if on_strip(hit, own) && on_strip(second_hit, other) {
                let (r, phi) = (radius(position), atan2(position[1], position[0]) as f32);
                points.push(Point {
                    position,
                    r,
                    phi,
                    variances,
                    hits: [entry.hit, second.hit],
                    station,
                    on_disc: hit.on_disc,
                });
            }
            if points.len() > before + MAX_CROSSINGS {
                return points.truncate(before);
            }
        }
    }
}

/// Variances in u and v as variances in rφ and along the layer.
#[inline]
fn unturned(layer: &Layer, [u, v]: [f64; 2]) -> [f64; 2] {
    let [cos2, sin2] = layer.stereo.map(|x| x * x);
    // The v axis of a module on a disc is radial only in its middle.
    let skew = if layer.shell.shape == Shape::Disc && !layer.modules.is_empty() { 0.003 } else { 0.0 };
    [cos2 * u + (sin2 + skew) * v, sin2 * u + cos2 * v]
}

#[inline]
fn single_point(hit: &Hit, entry: &Entry, layer: &Layer, station: u16) -> Point {
    let [u, v] = hit.measurement.variances;
    // The shift of a stereo wire is common to the points of a blind seed, but for a part.
    let variances =
        if hit.measures_v { unturned(layer, [u, v]) } else { [u + 0.001 * v * layer.stereo[1].powi(2), v] };
    let (position, variances) = (hit.point(), variances.map(|x| x as f32));
    Point {
        position,
        r: hit.radius,
        phi: entry.phi,
        variances,
        hits: [entry.hit; 2],
        station,
        on_disc: hit.on_disc,
    }
}

fn spread(layer: &Layer, [u, v]: [f64; 2], hits: usize) -> Spread {
    let shell = &layer.shell;
    let r = if shell.shape == Shape::Disc { shell.middle() } else { shell.position };
    let ln_density = rough_ln(hits.max(1) as f64 / (TAU * r * 2.0 * shell.half_length()));
    if layer.measures_v {
        return Spread { errors: unturned(layer, [u, v]).map(f64::sqrt), strip: [0.0; 2], ln_density };
    }
    // A hit may name any point of its strip, but names the middle as a rule.
    let [cos, sin] = layer.stereo.map(f64::abs);
    let half_length = 3f64.sqrt() * layer.resolution[1] / cos.max(0.1);
    let fan = if layer.shell.shape == Shape::Disc {
        2.0 * sin + 0.2 * f64::from(!layer.modules.is_empty())
    } else {
        sin
    };
    Spread { errors: [u.sqrt(); 2], strip: [half_length * fan, 2.0 * half_length], ln_density }
}
