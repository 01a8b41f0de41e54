//! The hits of a batch of events, arranged for searching.
//!
//! Within the finder a hit goes by its *place* in this index, where hits are sorted by event, layer, band and azimuth.

use std::f64::consts::TAU;
use std::hint::black_box;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use super::grid::{Grid, Picks};
use super::odds;
use crate::detector::{Layer, Shape};
use crate::hit::Hit;
use crate::simd::math::atan2;
use crate::simd::{InstructionSet, Number, Octet, Real, SINGLE_LANES, Single, Vectorised};
use crate::{Remarks, event_flags, parallel};

/// A layer has a band for every so many hits, up to a limit.
const HITS_A_BAND: u32 = 100;
const MAX_BANDS: u32 = 64;
/// An index of up to this many hits stays in the cache.
const CACHED_HITS: usize = 8000;
/// A hit that another track has is taken only if its χ² is this much lower than a free one's.
const USED_PENALTY: f32 = 6.0;
/// The v axis of a module on a disc is radial only in its middle. This is the mean square of the angle between them.
const MODULE_SKEW: f64 = 0.003;
/// The angle by which the strips of such a module may differ from the radial direction, in rad.
const MODULE_FAN: f64 = 0.2;
/// A strip is taken to run at no smaller a cosine than this to its layer's length.
const LEAST_STRIP_COS: f64 = 0.1;

/// What the filter needs of a hit, in one line of the cache.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct PackedHit {
    /// The point, the normal and the `quadratic` of its surface, and what being taken adds to its χ².
    pub place: Octet,
    /// The axes u and v, and the variances along them.
    pub frame: Octet,
}

impl From<&Hit> for PackedHit {
    #[inline(always)]
    fn from(Hit { measurement, surface, .. }: &Hit) -> Self {
        let ([x, y, z], [a, b, c], [u, v]) = (measurement.point, surface.normal, measurement.axes);
        let [along_u, along_v] = measurement.variances;
        Self {
            place: f64::singles(&[x, y, z, a, b, c, surface.quadratic, 0.0]),
            frame: f64::singles(&[u[0], u[1], u[2], v[0], v[1], v[2], along_u, along_v]),
        }
    }
}

/// The rest of a hit.
#[derive(Clone, Copy, Default)]
pub struct Tag {
    /// Within its event.
    pub number: u32,
    pub module: u32,
    pub band: u32,
    pub layer: u16,
    pub dimensions: u8,
}

/// A ring of a layer, over which its hits are taken to be spread evenly.
#[derive(Clone, Copy)]
pub struct Band {
    free_hits: u32,
    /// The inverse of 2π times its width.
    per_size: f32,
    /// See [`odds::crowding`].
    crowding: f32,
}

impl Band {
    /// The free hits a mm², times the radius.
    #[inline]
    pub fn density(&self) -> f32 {
        (self.free_hits + 1) as f32 * self.per_size
    }

    #[inline]
    fn set_free_hits(&mut self, free_hits: u32) {
        self.free_hits = free_hits;
        self.crowding = odds::crowding(self.density());
    }
}

/// One layer of one event.
#[derive(Clone, Copy, Default)]
pub struct LayerIndex {
    /// How far a hit can lie from its track, in mm: the largest errors in rφ and along the layer, and what the
    /// length of a strip adds to each. Then where the first band begins, and the inverse of their width.
    pub reach: Octet,
    pub first_band: u32,
    bands: u32,
}

impl LayerIndex {
    pub fn errors(&self) -> [f64; 2] {
        [self.reach[0].into(), self.reach[1].into()]
    }

    pub fn strip(&self) -> [f64; 2] {
        [self.reach[2].into(), self.reach[3].into()]
    }

    /// The bands that reach into a range of z on a cylinder, or of r on a disc.
    #[inline(always)]
    pub fn bands_within(&self, [min, max]: [f32; 2]) -> Range<usize> {
        self.band(min) as usize..self.band(max) as usize + 1
    }

    #[inline(always)]
    fn band(&self, along: f32) -> u32 {
        self.first_band
            + (((along - self.reach[4]) * self.reach[5]) as i32).clamp(0, self.bands as i32 - 1) as u32
    }
}

#[derive(Default)]
pub struct EventState {
    pub free_hits: usize,
    repeated_hits: usize,
    /// The [`event_flags`] of the limits that the search has met.
    limits_met: AtomicU32,
}

impl EventState {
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
}

pub struct HitIndex {
    pub events: Vec<EventState>,
    /// With a row for each band.
    pub grid: Grid,
    pub packed: Vec<PackedHit>,
    pub tags: Vec<Tag>,
    /// Whether a track has it.
    pub used: Vec<bool>,
    /// The coordinates by which a search skips a hit, with a vector's worth of room after the last: its azimuth,
    /// its z on a cylinder or r on a disc, and how far it lies beyond its layer's shell. The last is NaN for a repeat.
    pub phi: Vec<f32>,
    pub along: Vec<f32>,
    pub across: Vec<f32>,
    pub bands: Vec<Band>,
    /// By event and layer.
    layers: Vec<LayerIndex>,
    layer_count: usize,
}

impl HitIndex {
    pub fn new(events: &[&[Hit]], layers: &[Layer], instruction_set: InstructionSet) -> Self {
        let total = events.iter().map(|hits| hits.len()).sum::<usize>() + SINGLE_LANES;
        let mut rows = Vec::with_capacity(total);
        let (mut x, mut y) = (Vec::with_capacity(total), Vec::with_capacity(total));
        let (mut layer_indices, mut bands) = (Vec::with_capacity(events.len() * layers.len()), Vec::new());
        let (mut states, mut census) = (Vec::with_capacity(events.len()), Vec::new());
        for hits in events {
            let (first_layer, before) = (layer_indices.len(), rows.len());
            let sound = || hits.iter().filter(|hit| !hit.is_stray);
            census.clear();
            census.resize(layers.len(), (0, [0.0; 2]));
            for hit in sound() {
                let (count, largest) = &mut census[usize::from(hit.layer)];
                *count += 1;
                *largest = [0, 1].map(|i| hit.measurement.variances[i].at_least(largest[i]));
            }
            for (layer, &(count, variances)) in layers.iter().zip(&census) {
                layer_indices.push(layer_index(layer, count, variances, &mut bands));
            }
            for hit in sound() {
                rows.push(
                    layer_indices[first_layer + usize::from(hit.layer)].band(coordinates(hit).1 as f32),
                );
                x.push(hit.point()[0] as f32);
                y.push(hit.point()[1] as f32);
            }
            states.push(EventState { free_hits: rows.len() - before, ..EventState::default() });
        }
        let phis = azimuths(instruction_set, x, y);
        let (grid, places) = Grid::new(bands.len(), &rows, &phis);
        bands.iter_mut().enumerate().for_each(|(row, band)| band.set_free_hits(grid.row(row).len() as u32));

        let packed = || {
            let mut packed = vec![PackedHit::default(); places.len()];
            each_sound_hit(events, |thing, hit, _| packed[places[thing] as usize] = hit.into());
            packed
        };
        let the_rest = || {
            let (mut tags, [mut phi, mut along, mut across]) =
                (vec![Tag::default(); places.len()], [(); 3].map(|()| vec![0.0; total]));
            each_sound_hit(events, |thing, hit, number| {
                let (place, (own_across, own_along)) = (places[thing] as usize, coordinates(hit));
                let (Hit { module, layer, .. }, dimensions) = (*hit, hit.dimensions() as u8);
                tags[place] = Tag { number, module, band: rows[thing], layer, dimensions };
                (phi[place], along[place]) = (phis[thing], own_along as f32);
                across[place] = (own_across - layers[usize::from(layer)].shell.position) as f32;
            });
            (tags, phi, along, across)
        };
        let (packed, (tags, phi, along, across)) = parallel::both(total > CACHED_HITS, packed, the_rest);
        let (used, layer_count) = (vec![false; tags.len()], layers.len());
        let mut index = Self {
            events: states,
            grid,
            packed,
            tags,
            used,
            phi,
            along,
            across,
            bands,
            layers: layer_indices,
            layer_count,
        };
        index.drop_repeats(events);
        index
    }

    #[inline]
    pub fn layer(&self, event: usize, layer: usize) -> &LayerIndex {
        &self.layers[event * self.layer_count + layer]
    }

    /// The places of a layer's hits.
    #[inline]
    pub fn places(&self, event: usize, layer: usize) -> Range<usize> {
        let LayerIndex { first_band, bands, .. } = *self.layer(event, layer);
        self.grid.row(first_band as usize).start..self.grid.row((first_band + bands - 1) as usize).end
    }

    /// Brings the coordinates at these places into the cache, if the index is too large to stay there.
    #[inline(always)]
    pub fn fetch_runs(&self, places: impl Iterator<Item = usize>) {
        if self.tags.len() > CACHED_HITS {
            let read = |place: usize| {
                self.phi[place].to_bits() ^ self.along[place].to_bits() ^ self.across[place].to_bits()
            };
            black_box(places.fold(0, |all, place| all ^ read(place)));
        }
    }

    /// The same for the first hits of each list.
    #[inline(always)]
    pub fn fetch_hits(&self, lists: &[Picks]) {
        if self.tags.len() > CACHED_HITS {
            let read =
                |place: u32| self.packed[place as usize].place[0].to_bits() ^ self.tags[place as usize].band;
            black_box(
                lists.iter().fold(0, |all, list| all ^ read(list.get_or_zero(0)) ^ read(list.get_or_zero(1))),
            );
        }
    }

    /// A hit's evidence, from what [`odds::hit`] gives.
    #[inline(always)]
    pub fn evidence(&self, tag: &Tag, is_used: bool, of_its_fit: f32) -> f32 {
        let most = [f32::INFINITY, odds::SHARED_HIT][usize::from(is_used)];
        Single(of_its_fit - self.bands[tag.band as usize].crowding).at_most(Single(most)).0
    }

    /// Gives a hit to a track.
    #[inline]
    pub fn take(&mut self, event: usize, place: usize) {
        if !std::mem::replace(&mut self.used[place], true) {
            self.packed[place].place[7] = USED_PENALTY;
            let band = &mut self.bands[self.tags[place].band as usize];
            band.set_free_hits(band.free_hits - 1);
            self.events[event].free_hits -= 1;
        }
    }

    /// Leaves one of each set of hits at the same point of the same module, and counts the others.
    fn drop_repeats(&mut self, events: &[&[Hit]]) {
        /// Repeats are in one bin. In a bin of up to this many, they are found by looking at the azimuths.
        const FEW: usize = 8;
        let suspect = |bin: &Range<usize>| {
            let (phis, mut is_suspect) = (&self.phi[bin.start..][..FEW], bin.len() > FEW);
            for later in 1..FEW.min(bin.len()) {
                is_suspect |= phis[..later].contains(&phis[later]);
            }
            is_suspect
        };
        let mut repeats = Vec::new();
        for bin in self.grid.bins().filter(suspect) {
            let band = self.tags[bin.start].band;
            let event =
                (self.layers.partition_point(|layer| layer.first_band <= band) - 1) / self.layer_count;
            let point = |&place: &usize| {
                let hit = &events[event][self.tags[place].number as usize];
                (hit.module, hit.point().map(|x| (x + 0.0).to_bits()))
            };
            let mut sorted = Vec::from_iter(bin);
            sorted.sort_by_key(point);
            let twins = sorted.windows(2).filter(|two| point(&two[0]) == point(&two[1]));
            repeats.extend(twins.map(|two| (event, two[1])));
        }
        for (event, place) in repeats {
            self.take(event, place);
            self.across[place] = f32::NAN;
            self.events[event].repeated_hits += 1;
        }
    }
}

/// Tells `visit` of each hit that is no stray: how many came before it, and its number within its event.
#[inline(always)]
fn each_sound_hit(events: &[&[Hit]], mut visit: impl FnMut(usize, &Hit, u32)) {
    let mut before = 0;
    for hits in events {
        for (hit, number) in hits.iter().zip(0..).filter(|(hit, _)| !hit.is_stray) {
            visit(before, hit, number);
            before += 1;
        }
    }
}

/// A hit's coordinates across its layer and along it.
#[inline]
fn coordinates(hit: &Hit) -> (f64, f64) {
    if hit.on_disc { (hit.point()[2], hit.radius) } else { (hit.radius, hit.point()[2]) }
}

/// Cuts a layer with so many hits into bands of equal width, and appends those.
#[inline]
fn layer_index(layer: &Layer, hits: u32, [u, v]: [f64; 2], bands: &mut Vec<Band>) -> LayerIndex {
    // A strip does not tell where along it a hit is.
    let count = hits.div_ceil(HITS_A_BAND).clamp(1, if layer.measures_v { MAX_BANDS } else { 1 });
    let (first_band, per_width) = (bands.len() as u32, f64::from(count) / (2.0 * layer.shell.half_length()));
    bands.extend((0..count).map(|_| Band {
        free_hits: 0,
        per_size: (per_width * (1.0 / TAU)) as f32,
        crowding: 0.0,
    }));
    let (errors, strip) = if layer.measures_v {
        (unturned(layer, [u, v]).map(f64::sqrt), [0.0; 2])
    } else {
        // A hit may name any point of its strip, but names the middle as a rule.
        let [cos, sin] = layer.stereo.map(f64::abs);
        let half_length = 3f64.sqrt() * layer.resolution[1] / cos.max(LEAST_STRIP_COS);
        let on_disc = 2.0 * sin + MODULE_FAN * f64::from(!layer.modules.is_empty());
        let fan = if layer.shell.shape == Shape::Disc { on_disc } else { sin };
        ([u.sqrt(); 2], [half_length * fan, 2.0 * half_length])
    };
    let reach = [errors[0], errors[1], strip[0], strip[1], layer.shell.range[0], per_width, 0.0, 0.0];
    LayerIndex { reach: reach.map(|x| x as f32), first_band, bands: count }
}

/// Variances in u and v as variances in rφ and along the layer.
#[inline]
pub fn unturned(layer: &Layer, [u, v]: [f64; 2]) -> [f64; 2] {
    let [cos2, sin2] = layer.stereo.map(|x| x * x);
    let skew = if layer.shell.shape == Shape::Disc && !layer.modules.is_empty() { MODULE_SKEW } else { 0.0 };
    [cos2 * u + (sin2 + skew) * v, sin2 * u + cos2 * v]
}

pub fn azimuths(instruction_set: InstructionSet, mut x: Vec<f32>, mut y: Vec<f32>) -> Vec<f32> {
    struct Azimuths<'a>(&'a mut [f32], &'a [f32]);
    impl Vectorised for Azimuths<'_> {
        #[inline(always)]
        fn run<W: Real, N: Real>(self, zero: W, _: N) {
            for (x, y) in self.0.chunks_exact_mut(W::WIDTH).zip(self.1.chunks_exact(W::WIDTH)) {
                atan2(zero.load_from(y), zero.load_from(x)).store_to(x);
            }
        }
    }
    let count = x.len();
    x.extend([1.0; SINGLE_LANES]);
    y.extend([1.0; SINGLE_LANES]);
    instruction_set.run_single(Azimuths(&mut x, &y));
    x.truncate(count);
    x
}
