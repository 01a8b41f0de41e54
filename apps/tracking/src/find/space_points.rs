//! Space points: the hits that measure two coordinates, and the crossings of strips, from which seeds are made.

use std::ops::Range;

use super::Finder;
use super::grid::Grid;
use super::index::{HitIndex, azimuths, unturned};
use crate::circle::crossing;
use crate::detector::{Layer, Shape, stereo_between};
use crate::event_flags;
use crate::hit::Hit;
use crate::simd::{Octet, Real, SINGLE_LANES, lanewise};
use crate::vector::{Vector, length, minus};

/// A strip that crosses more strips than this gives no points: nearly all would be ghosts.
const MAX_CROSSINGS: usize = 64;
/// A track is taken to pass from a strip to its partner at up to this slope in rφ.
const CROSSING_LEAN: f64 = 0.3;
/// Strips are tried within this many sigma in rφ, and must cross within this many of their ends.
const CROSSING_SIGMAS: [f64; 2] = [4.0, 3.0];
/// The shift of a stereo wire is common to the points of a seed without z, but for this share of its variance.
const WIRE_SHIFT_SHARE: f64 = 0.001;

/// A space point in a lane. Its coordinates count from the centre of the beam.
#[derive(Clone, Copy, Default)]
pub struct Corner<R> {
    pub position: [R; 3],
    pub r: R,
    /// In rφ and along the layer.
    pub variances: [R; 2],
    /// 1 or 0.
    pub on_disc: R,
    /// The free hits a mm² around it.
    pub density: R,
}
lanewise!(Corner: position, r, variances, on_disc, density);

impl<R> From<[R; 8]> for Corner<R> {
    #[inline(always)]
    fn from([x, y, z, r, across, along, on_disc, density]: [R; 8]) -> Self {
        Self { position: [x, y, z], r, variances: [across, along], on_disc, density }
    }
}

#[derive(Clone, Copy, Default)]
pub struct SpacePoint {
    /// The numbers of a [`Corner`].
    pub octet: Octet,
    /// The place of its hit twice, or those of the two strips that cross in it.
    pub hits: [u32; 2],
    /// That of the first.
    band: u32,
}

impl SpacePoint {
    #[inline(always)]
    fn set_density(&mut self, hits: &HitIndex) {
        self.octet[7] = hits.bands[self.band as usize].density() / self.octet[3];
    }
}

/// The points of a batch of events whose hits no track has taken.
pub struct SpacePoints {
    /// With a row for each event and station.
    pub grid: Grid,
    pub points: Vec<SpacePoint>,
    /// The same points' coordinates, with a vector's worth of room after the last.
    pub phi: Vec<f32>,
    pub r: Vec<f32>,
    pub z: Vec<f32>,
    /// By row.
    pub largest_variances: Vec<[f32; 2]>,
    stations: usize,
}

impl SpacePoints {
    pub fn new(finder: &Finder, events: &[&[Hit]], index: &HitIndex) -> Self {
        let (layers, stations, beam) = (finder.layers(), &finder.strategy.stations, finder.beam.centre);
        let (mut points, mut rows) =
            (Vec::with_capacity(index.tags.len()), Vec::with_capacity(index.tags.len()));
        let mut largest_variances = Vec::with_capacity(events.len() * stations.len());
        for (event, hits) in events.iter().enumerate() {
            for station in stations {
                let (layer, before) = (&layers[station.layer], points.len());
                let places = if station.is_used { index.places(event, station.layer) } else { 0..0 };
                for place in places.filter(|&place| !index.used[place]) {
                    if let Some(partner) = station.partner {
                        let pair = [station.layer, partner];
                        StereoPair { index, event, hits, layers, pair, beam }
                            .add_crossings(place, &mut points);
                    } else {
                        points.push(of_one_hit(index, place, layer, beam));
                    }
                }
                rows.resize(points.len(), largest_variances.len() as u32);
                let larger = |largest: [f32; 2], point: &SpacePoint| {
                    [0, 1].map(
                        |i| if point.octet[4 + i] > largest[i] { point.octet[4 + i] } else { largest[i] },
                    )
                };
                largest_variances.push(points[before..].iter().fold([0.0; 2], larger));
            }
        }
        let column = |points: &[SpacePoint], i: usize| {
            let mut column = Vec::with_capacity(points.len() + SINGLE_LANES);
            column.extend(points.iter().map(|point| point.octet[i]));
            column
        };
        let phis = azimuths(finder.filter.instruction_set, column(&points, 0), column(&points, 1));
        let (grid, places) = Grid::new(largest_variances.len(), &rows, &phis);
        let [mut phi, mut r, mut z] = [(); 3].map(|()| vec![0.0; points.len() + SINGLE_LANES]);
        let mut sorted = vec![SpacePoint::default(); points.len()];
        for ((mut point, place), azimuth) in points.into_iter().zip(places).zip(phis) {
            let place = place as usize;
            point.set_density(index);
            (sorted[place], phi[place], z[place], r[place]) =
                (point, azimuth, point.octet[2], point.octet[3]);
        }
        Self { grid, points: sorted, phi, r, z, largest_variances, stations: stations.len() }
    }

    #[inline(always)]
    pub fn row(&self, event: usize, station: usize) -> usize {
        event * self.stations + station
    }

    /// The places of an event's points.
    pub fn of_event(&self, event: usize) -> Range<usize> {
        if self.stations == 0 {
            return 0..0;
        }
        self.grid.row(self.row(event, 0)).start..self.grid.row(self.row(event, self.stations - 1)).end
    }

    /// Takes out the points whose hits tracks have taken.
    pub fn drop_used(&mut self, index: &HitIndex) {
        let Self { points, phi, r, z, .. } = self;
        let (mut new_places, mut kept) = (Vec::with_capacity(points.len() + 1), 0);
        for place in 0..points.len() {
            let point = points[place];
            new_places.push(kept as u32);
            (points[kept], phi[kept], z[kept], r[kept]) = (point, phi[place], point.octet[2], point.octet[3]);
            kept += usize::from(!(index.used[point.hits[0] as usize] | index.used[point.hits[1] as usize]));
        }
        new_places.push(kept as u32);
        points.truncate(kept);
        points.iter_mut().for_each(|point| point.set_density(index));
        self.grid.renumber(&new_places);
    }
}

#[inline]
fn point(
    index: &HitIndex,
    position: Vector,
    variances: [f64; 2],
    layer: &Layer,
    hits: [usize; 2],
    beam: Vector,
) -> SpacePoint {
    let ([x, y, z], [across, along]) = (minus(position, beam).map(|x| x as f32), variances.map(|x| x as f32));
    let on_disc = f32::from(layer.shell.shape == Shape::Disc);
    SpacePoint {
        octet: [x, y, z, (x * x + y * y).sqrt(), across, along, on_disc, 0.0],
        hits: hits.map(|hit| hit as u32),
        band: index.tags[hits[0]].band,
    }
}

#[inline]
fn of_one_hit(index: &HitIndex, place: usize, layer: &Layer, beam: Vector) -> SpacePoint {
    let hit = &index.packed[place];
    let ([x, y, z, ..], [.., u, v]) = (hit.place.map(f64::from), hit.frame.map(f64::from));
    let variances = if layer.measures_v {
        unturned(layer, [u, v])
    } else {
        [u + WIRE_SHIFT_SHARE * v * layer.stereo[1].squared(), v]
    };
    point(index, [x, y, z], variances, layer, [place; 2], beam)
}

/// Two layers of one event whose strips cross.
struct StereoPair<'a> {
    index: &'a HitIndex,
    event: usize,
    hits: &'a [Hit],
    layers: &'a [Layer],
    pair: [usize; 2],
    beam: Vector,
}

impl StereoPair<'_> {
    /// Adds those of the first layer's strip at `place`.
    fn add_crossings(&self, place: usize, points: &mut Vec<SpacePoint>) {
        let Self { index, event, hits, layers, pair, beam } = *self;
        let ([layer, partner], [own, other]) =
            (pair.map(|i| &layers[i]), pair.map(|i| index.layer(event, i)));
        let hit = &hits[index.tags[place].number as usize];
        let gap = (layer.shell.position - partner.shell.position).abs();
        let blur = own.errors()[0] + other.errors()[0] + CROSSING_LEAN * gap;
        let error = blur / stereo_between(layer, partner);
        let variances = [own.errors()[0].powi(2) + (error * layer.stereo[1]).powi(2), error * error];
        let half_width = (own.strip()[0] + other.strip()[0] + CROSSING_SIGMAS[0] * blur) / hit.radius;
        let before = points.len();
        for second in index
            .grid
            .near(other.first_band as usize, index.phi[place], half_width as f32)
            .into_iter()
            .flatten()
        {
            let is_near =
                super::grid::apart(index.phi[place].into(), f64::from(index.phi[second])) < half_width;
            let second_hit = &hits[index.tags[second].number as usize];
            let Some(position) =
                (is_near && !index.used[second]).then(|| crossing(hit, second_hit)).flatten()
            else {
                continue;
            };
            let on_strip = |hit: &Hit, strip: [f64; 2]| {
                length(minus(position, hit.point())) <= strip[1] + gap + CROSSING_SIGMAS[1] * error
            };
            if on_strip(hit, own.strip()) && on_strip(second_hit, other.strip()) {
                points.push(point(index, position, variances, layer, [place, second], beam));
            }
            if points.len() > before + MAX_CROSSINGS {
                index.events[event].meet_limit(event_flags::SEEDING_LIMIT);
                return points.truncate(before);
            }
        }
    }
}
