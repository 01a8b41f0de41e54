//! Space points: the hits that measure two coordinates, and the crossings of strips, from which seeds are made.

use std::f32::consts::TAU;

use super::Finder;
use super::grid::{Grid, bins_for};
use super::index::{HitIndex, PackedHit, azimuths, unturned};
use super::queue::Queue;
use crate::circle::crossing;
use crate::detector::{Layer, Shape, stereo_between};
use crate::event_flags;
use crate::hit::Hit;
use crate::simd::{Octet, Real, SINGLE_LANES, Single, lanewise};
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
    ring: u32,
}

impl SpacePoint {
    #[inline(always)]
    fn set_density(&mut self, hits: &HitIndex) {
        self.octet[7] = hits.rings[self.ring as usize].density() / self.octet[3];
    }
}

/// One station of one event.
#[derive(Clone, Copy)]
pub struct Row {
    pub largest_variances: [f32; 2],
    /// The mean difference of azimuth between its hits, free or not.
    pub spacing: f32,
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
    pub rows: Vec<Row>,
    stations: usize,
}

impl SpacePoints {
    /// Those of the stations that are `wanted`, in the events that have enough free hits for a track.
    pub fn new(finder: &Finder, events: &[&[Hit]], index: &HitIndex, wanted: &[bool]) -> Self {
        let (layers, stations, beam) = (finder.layers(), &finder.strategy.stations, finder.beam.centre);
        let free_hits = index.events.iter().map(|event| event.free_hits).sum();
        let (mut points, mut point_rows) = (Vec::with_capacity(free_hits), Vec::with_capacity(free_hits));
        let (mut rows, mut first_bins) = (Vec::with_capacity(events.len() * stations.len()), vec![0]);
        let mut free = Queue::default();
        for (event, hits) in events.iter().enumerate() {
            let is_searched = finder.strategy.may_have_track(index.events[event].free_hits);
            for (station, &is_wanted) in stations.iter().zip(wanted) {
                let (layer, before) = (&layers[station.layer], points.len());
                free.clear();
                if is_wanted & is_searched {
                    index
                        .places(event, station.layer)
                        .for_each(|place| free.push_if(place, !index.used[place]));
                }
                if let Some(partner) = station.partner {
                    let pair =
                        StereoPair { index, event, hits, layers, pair: [station.layer, partner], beam };
                    free.iter().for_each(|&place| pair.add_crossings(place, &mut points));
                } else {
                    let maker = PointMaker::new(layer, beam);
                    points.extend(free.iter().map(|&place| maker.of_hit(index, place)));
                }
                point_rows.resize(points.len(), rows.len() as u32);
                first_bins.push(first_bins[rows.len()] + bins_for((points.len() - before) as u32));
                let larger = |[u, v]: [f32; 2], point: &SpacePoint| {
                    [
                        Single(point.octet[4]).at_least(Single(u)).0,
                        Single(point.octet[5]).at_least(Single(v)).0,
                    ]
                };
                rows.push(Row {
                    largest_variances: points[before..].iter().fold([0.0; 2], larger),
                    spacing: TAU / index.layer(event, station.layer).hits as f32,
                });
            }
        }
        let column = |points: &[SpacePoint], i: usize| {
            let mut column = Vec::with_capacity(points.len() + SINGLE_LANES);
            column.extend(points.iter().map(|point| point.octet[i]));
            column
        };
        let phis = azimuths(finder.filter.instruction_set, column(&points, 0), column(&points, 1));
        let (grid, things) = Grid::new(first_bins, point_rows, &phis);
        let [mut phi, mut r, mut z] = [(); 3].map(|()| vec![0.0; points.len() + SINGLE_LANES]);
        let columns = phi.iter_mut().zip(&mut r).zip(&mut z);
        let sorted = Vec::from_iter(things.iter().zip(columns).map(|(&thing, ((phi, r), z))| {
            let mut point = points[thing as usize];
            point.set_density(index);
            (*phi, *z, *r) = (phis[thing as usize], point.octet[2], point.octet[3]);
            point
        }));
        Self { grid, points: sorted, phi, r, z, rows, stations: stations.len() }
    }

    #[inline(always)]
    pub fn row(&self, event: usize, station: usize) -> usize {
        event * self.stations + station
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

/// Makes the points of one layer.
struct PointMaker {
    beam: [f32; 3],
    on_disc: f32,
    /// What a hit's variances in u and in v each add to those of its point.
    shares: [[f32; 2]; 2],
}

impl PointMaker {
    #[inline(always)]
    fn new(layer: &Layer, beam: Vector) -> Self {
        let shares = if layer.measures_v {
            [unturned(layer, [1.0, 0.0]), unturned(layer, [0.0, 1.0])]
        } else {
            [[1.0, 0.0], [WIRE_SHIFT_SHARE * layer.stereo[1].squared(), 1.0]]
        };
        Self {
            beam: beam.map(|x| x as f32),
            on_disc: f32::from(layer.shell.shape == Shape::Disc),
            shares: shares.map(|share| share.map(|x| x as f32)),
        }
    }

    #[inline(always)]
    fn of_hit(&self, index: &HitIndex, place: usize) -> SpacePoint {
        let (PackedHit { place: [x, y, z, ..], frame: [.., u, v] }, [of_u, of_v]) =
            (index.packed[place], self.shares);
        self.at(index, [x, y, z], [0, 1].map(|i| of_u[i] * u + of_v[i] * v), [place; 2])
    }

    #[inline(always)]
    fn at(
        &self,
        index: &HitIndex,
        position: [f32; 3],
        [across, along]: [f32; 2],
        hits: [usize; 2],
    ) -> SpacePoint {
        let [x, y, z] = [0, 1, 2].map(|i| position[i] - self.beam[i]);
        SpacePoint {
            octet: [x, y, z, (x * x + y * y).sqrt(), across, along, self.on_disc, 0.0],
            hits: hits.map(|hit| hit as u32),
            ring: index.tags[hits[0]].ring,
        }
    }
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
                let (position, variances) = (position.map(|x| x as f32), variances.map(|x| x as f32));
                points.push(PointMaker::new(layer, beam).at(index, position, variances, [place, second]));
            }
            if points.len() > before + MAX_CROSSINGS {
                index.events[event].meet_limit(event_flags::SEEDING_LIMIT);
                return points.truncate(before);
            }
        }
    }
}
