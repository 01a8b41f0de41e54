//! One event's hits, arranged for searching.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use super::grid::{Binned, Grid};
use super::odds;
use super::strategy::Station;
use crate::circle::crossing;
use crate::detector::{Layer, Shape, stereo_between};
use crate::hit::Hit;
use crate::simd::LANES;
use crate::simd::math::atan2;
use crate::vector::{Vector, length, minus, radius};
use crate::{Remarks, event_flags};

/// A strip that crosses more strips than this gives no points: nearly all would be ghosts.
const MAX_CROSSINGS: usize = 64;
/// A layer has a band for every so many hits, up to a limit.
const HITS_A_BAND: usize = 100;
const MAX_BANDS: usize = 64;

/// A hit, with the coordinates by which a search skips it.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub phi: f32,
    /// z on a cylinder, r on a disc.
    pub along: f32,
    /// How far it lies beyond its layer's shell.
    pub across: f32,
    pub hit: u32,
    band: u16,
}

impl Binned for Entry {
    fn row(&self) -> usize {
        self.band.into()
    }
    fn phi(&self) -> f32 {
        self.phi
    }
}

/// A point in space for seeds. Its coordinates count from the centre of the beam.
#[derive(Clone, Copy, Default)]
pub struct SpacePoint {
    pub position: Vector,
    pub r: f64,
    pub phi: f32,
    /// The variances in rφ and along the layer.
    pub variances: [f32; 2],
    /// The free hits a mm² around it.
    pub density: f32,
    /// Its hit twice, or the two strips that cross in it.
    pub hits: [u32; 2],
    pub station: u16,
    pub on_disc: bool,
}

impl Binned for SpacePoint {
    fn row(&self) -> usize {
        self.station.into()
    }
    fn phi(&self) -> f32 {
        self.phi
    }
}

/// How far a layer's hits can lie from their tracks, in rφ and along the layer, in mm.
#[derive(Clone, Copy, Default)]
pub struct HitReach {
    /// The largest errors.
    pub errors: [f64; 2],
    /// What the length of a strip adds.
    pub strip: [f64; 2],
}

/// The points whose hits no track has taken.
#[derive(Default)]
pub struct SpacePoints {
    pub grid: Grid<SpacePoint>,
    /// The same points' r and z, with a vector's worth of room after the last.
    pub r: Vec<f64>,
    pub z: Vec<f64>,
    /// By station.
    pub largest_variances: Vec<[f64; 2]>,
}

impl SpacePoints {
    fn copy_coordinates(&mut self) {
        self.r.clear();
        self.z.clear();
        self.r.extend(self.grid.items().iter().map(|point| point.r).chain([0.0; LANES]));
        self.z.extend(self.grid.items().iter().map(|point| point.position[2]).chain([0.0; LANES]));
    }
}

/// A ring of a layer, over which its hits are taken to be spread evenly.
#[derive(Clone, Copy)]
struct Band {
    free_hits: u32,
    /// The inverse of 2π times its width.
    per_size: f32,
}

/// How a layer is cut into bands of equal width.
#[derive(Clone, Copy)]
struct Banding {
    first: usize,
    count: usize,
    /// Where the first begins, and the inverse of their width.
    start: f64,
    per_width: f64,
}

impl Banding {
    #[inline]
    fn band(&self, along: f64) -> usize {
        self.first + (((along - self.start) * self.per_width) as u32 as usize).min(self.count - 1)
    }
}

pub struct EventIndex<'a> {
    pub hits: &'a [Hit],
    /// With a row for each band.
    pub entries: Grid<Entry>,
    pub reaches: Vec<HitReach>,
    pub points: SpacePoints,
    pub used: Vec<bool>,
    pub free_hits: usize,
    bands: Vec<Band>,
    /// By layer.
    bandings: Vec<Banding>,
    /// Each hit's band.
    hit_bands: Vec<u32>,
    repeated_hits: usize,
    /// The [`event_flags`] of the limits that the search has met.
    limits_met: AtomicU32,
}

impl<'a> EventIndex<'a> {
    pub fn new(hits: &'a [Hit], layers: &[Layer], stations: &[Station], beam: Vector) -> Self {
        let (mut variances, bandings) = (vec![[0.0f64; 2]; layers.len()], bandings(layers, hits));
        let entry = |(hit, number): (&Hit, u32)| {
            let ([x, y, z], largest) = (hit.point(), &mut variances[usize::from(hit.layer)]);
            *largest = [0, 1].map(|i| largest[i].max(hit.measurement.variances[i]));
            let (across, along) = if hit.on_disc { (z, hit.radius) } else { (hit.radius, z) };
            let across = (across - layers[usize::from(hit.layer)].shell.position) as f32;
            let band = bandings[usize::from(hit.layer)].band(along) as u16;
            Entry { phi: atan2(y, x) as f32, along: along as f32, across, hit: number, band }
        };
        let mut entries = Vec::with_capacity(hits.len());
        entries.extend(hits.iter().zip(0..).filter(|(hit, _)| !hit.is_stray).map(entry));
        let mut entries = Grid::new(bandings.last().map_or(0, |last| last.first + last.count), &entries);
        let repeated_hits = drop_repeats(&mut entries, hits);
        let reaches =
            layers.iter().zip(variances).map(|(layer, variances)| reach(layer, variances)).collect();
        let (bands, hit_bands) = bands(&bandings, &entries, hits.len());
        let (points, used, free_hits) =
            (SpacePoints::default(), vec![false; hits.len()], entries.items().len());
        let limits_met = AtomicU32::new(0);
        let mut index = Self {
            hits,
            entries,
            reaches,
            points,
            used,
            free_hits,
            bands,
            bandings,
            hit_bands,
            repeated_hits,
            limits_met,
        };

        let mut points = Vec::with_capacity(hits.len());
        for (station, number) in stations.iter().zip(0..) {
            let layer = &layers[station.layer];
            for entry in
                index.bands_within(station.layer, f64::MIN, f64::MAX).flat_map(|band| index.entries.row(band))
            {
                match station.partner {
                    Some(partner) => {
                        index.add_crossings(entry, [station.layer, partner], layers, number, &mut points)
                    }
                    None => points.push(single_point(&hits[entry.hit as usize], entry, layer, number)),
                }
            }
        }
        index.points.largest_variances = vec![[0.0; 2]; stations.len()];
        for point in &mut points {
            if beam != [0.0; 3] {
                point.position = minus(point.position, beam);
                (point.r, point.phi) =
                    (radius(point.position), atan2(point.position[1], point.position[0]) as f32);
            }
            point.density = index.density(point.hits[0], point.r);
            let largest = &mut index.points.largest_variances[usize::from(point.station)];
            *largest = [0, 1].map(|i| largest[i].max(point.variances[i].into()));
        }
        index.points.grid = Grid::new(stations.len(), &points);
        index.points.copy_coordinates();
        index
    }

    /// The bands of a layer that reach into a range of z on a cylinder, or of r on a disc.
    #[inline]
    pub fn bands_within(&self, layer: usize, min: f64, max: f64) -> Range<usize> {
        let banding = &self.bandings[layer];
        banding.band(min)..banding.band(max) + 1
    }

    /// Notes that work was dropped at a limit, which is one of the [`event_flags`].
    #[cold]
    pub fn meet_limit(&self, flag: u32) {
        self.limits_met.fetch_or(flag, Ordering::Relaxed);
    }

    /// What the search has left out.
    pub fn remarks(&self) -> Remarks {
        let mut remarks = Remarks { flags: self.limits_met.load(Ordering::Relaxed), ..Remarks::default() };
        remarks.drop_hits(self.repeated_hits, event_flags::REPEATED_HITS);
        remarks
    }

    /// What a hit adds to a candidate's evidence: see [`odds::hit`].
    #[inline]
    pub fn evidence(&self, hit: u32, chi2: f64, determinant: f64) -> f64 {
        let evidence = odds::hit(chi2, determinant, self.density(hit, self.hits[hit as usize].radius).into());
        if self.used[hit as usize] { evidence.min(odds::SHARED_HIT) } else { evidence }
    }

    /// The free hits a mm² around a hit at this radius.
    #[inline]
    fn density(&self, hit: u32, radius: f64) -> f32 {
        let Band { free_hits, per_size } = self.bands[self.hit_bands[hit as usize] as usize];
        (free_hits + 1) as f32 * per_size / radius as f32
    }

    /// Gives a hit to a track.
    pub fn take(&mut self, hit: u32) {
        if !std::mem::replace(&mut self.used[hit as usize], true) {
            self.bands[self.hit_bands[hit as usize] as usize].free_hits -= 1;
            self.free_hits -= 1;
        }
    }

    /// Takes out the points whose hits tracks have taken.
    pub fn drop_used_points(&mut self) {
        let mut grid = std::mem::take(&mut self.points.grid);
        grid.retain(|point| {
            point.density = self.density(point.hits[0], point.r);
            !(self.used[point.hits[0] as usize] | self.used[point.hits[1] as usize])
        });
        self.points.grid = grid;
        self.points.copy_coordinates();
    }

    fn add_crossings(
        &self,
        entry: &Entry,
        pair: [usize; 2],
        layers: &[Layer],
        station: u16,
        points: &mut Vec<SpacePoint>,
    ) {
        let ([layer, partner], [own, other]) = (pair.map(|i| &layers[i]), pair.map(|i| self.reaches[i]));
        let (hit, gap) =
            (&self.hits[entry.hit as usize], (layer.shell.position - partner.shell.position).abs());
        let blur = own.errors[0] + other.errors[0] + 0.3 * gap;
        let error = blur / stereo_between(layer, partner);
        let variances =
            [own.errors[0].powi(2) + (error * layer.stereo[1]).powi(2), error * error].map(|x| x as f32);
        let runs = self.entries.near(
            self.bandings[pair[1]].first,
            entry.phi.into(),
            (own.strip[0] + other.strip[0] + 4.0 * blur) / hit.radius,
        );
        let before = points.len();
        for second in runs.into_iter().flatten() {
            let second_hit = &self.hits[second.hit as usize];
            let Some(position) = crossing(hit, second_hit) else { continue };
            let on_strip = |hit: &Hit, reach: HitReach| {
                length(minus(position, hit.point())) <= reach.strip[1] + gap + 3.0 * error
            };
            if on_strip(hit, own) && on_strip(second_hit, other) {
                let (r, phi) = (radius(position), atan2(position[1], position[0]) as f32);
                points.push(SpacePoint {
                    position,
                    r,
                    phi,
                    variances,
                    density: 0.0,
                    hits: [entry.hit, second.hit],
                    station,
                    on_disc: hit.on_disc,
                });
            }
            if points.len() > before + MAX_CROSSINGS {
                self.meet_limit(event_flags::SEEDING_LIMIT);
                return points.truncate(before);
            }
        }
    }
}

/// Leaves one of each set of hits at the same place of the same module, and counts the others.
fn drop_repeats(entries: &mut Grid<Entry>, hits: &[Hit]) -> usize {
    /// A bin of more entries than this is sorted, which is then quicker than comparing all pairs.
    const FEW: usize = 8;
    let place = |entry: &Entry| {
        let hit = &hits[entry.hit as usize];
        (hit.module, hit.point().map(|x| (x + 0.0).to_bits()))
    };
    let mut repeats = Vec::new();
    for bin in entries.bins().filter(|bin| bin.len() > 1) {
        if bin.len() > FEW {
            let mut sorted = bin.to_vec();
            sorted.sort_by_key(place);
            repeats.extend(
                sorted.windows(2).filter(|two| place(&two[0]) == place(&two[1])).map(|two| two[1].hit),
            );
            continue;
        }
        for (at, entry) in bin.iter().enumerate() {
            if bin[..at].iter().any(|other| other.phi == entry.phi && place(other) == place(entry)) {
                repeats.push(entry.hit);
            }
        }
    }
    if !repeats.is_empty() {
        repeats.sort_unstable();
        entries.retain(|entry| repeats.binary_search(&entry.hit).is_err());
    }
    repeats.len()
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
fn single_point(hit: &Hit, entry: &Entry, layer: &Layer, station: u16) -> SpacePoint {
    let [u, v] = hit.measurement.variances;
    // The shift of a stereo wire is common to the points of a seed without z, but for a part.
    let variances =
        if hit.measures_v { unturned(layer, [u, v]) } else { [u + 0.001 * v * layer.stereo[1].powi(2), v] };
    let (position, variances) = (hit.point(), variances.map(|x| x as f32));
    SpacePoint {
        position,
        r: hit.radius,
        phi: entry.phi,
        variances,
        density: 0.0,
        hits: [entry.hit; 2],
        station,
        on_disc: hit.on_disc,
    }
}

fn bandings(layers: &[Layer], hits: &[Hit]) -> Vec<Banding> {
    let mut bandings = Vec::from_iter(layers.iter().map(|layer| Banding {
        first: 0,
        count: 0,
        start: layer.shell.range[0],
        per_width: 0.0,
    }));
    hits.iter().for_each(|hit| bandings[usize::from(hit.layer)].count += 1);
    let mut first = 0;
    for (banding, layer) in bandings.iter_mut().zip(layers) {
        // A strip does not tell where along it a hit is.
        let count =
            banding.count.div_ceil(HITS_A_BAND).clamp(1, if layer.measures_v { MAX_BANDS } else { 1 });
        *banding =
            Banding { first, count, per_width: count as f64 / (2.0 * layer.shell.half_length()), ..*banding };
        first += count;
    }
    bandings
}

/// The bands of all layers, and each hit's.
fn bands(bandings: &[Banding], entries: &Grid<Entry>, hits: usize) -> (Vec<Band>, Vec<u32>) {
    let of_layer = |&Banding { first, count, per_width, .. }| {
        (first..first + count).map(move |band| Band {
            free_hits: entries.row(band).len() as u32,
            per_size: (per_width / TAU) as f32,
        })
    };
    let mut hit_bands = vec![0; hits];
    entries.items().iter().for_each(|entry| hit_bands[entry.hit as usize] = entry.band.into());
    (bandings.iter().flat_map(of_layer).collect(), hit_bands)
}

fn reach(layer: &Layer, [u, v]: [f64; 2]) -> HitReach {
    if layer.measures_v {
        return HitReach { errors: unturned(layer, [u, v]).map(f64::sqrt), strip: [0.0; 2] };
    }
    // A hit may name any point of its strip, but names the middle as a rule.
    let [cos, sin] = layer.stereo.map(f64::abs);
    let half_length = 3f64.sqrt() * layer.resolution[1] / cos.max(0.1);
    let fan = if layer.shell.shape == Shape::Disc {
        2.0 * sin + 0.2 * f64::from(!layer.modules.is_empty())
    } else {
        sin
    };
    HitReach { errors: [u.sqrt(); 2], strip: [half_length * fan, 2.0 * half_length] }
}
