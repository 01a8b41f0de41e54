//! The hits of a batch of events, arranged for searching.
//!
//! Within the finder a hit goes by its *place* in this index, where hits are sorted by event, layer, band and azimuth.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use super::grid::{Grid, bins_for, whole};
use super::queue::Queue;
use crate::detector::{Layer, Shape};
use crate::hit::Hit;
use crate::simd::math::atan2;
use crate::simd::{InstructionSet, Number, Octet, Real, SINGLE_LANES, Vectorised};
use crate::{Remarks, event_flags, parallel};

/// A layer has a band and a ring for every so many hits, up to a limit.
const HITS_A_BAND: u32 = 400;
const HITS_A_RING: u32 = 100;
const MAX_SLICES: u32 = 64;
/// A thread's share of the index is at least this many hits.
const HITS_A_THREAD: usize = 4000;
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
    pub ring: u32,
    pub layer: u16,
}

/// A slice of a layer, over which its hits are taken to be spread evenly.
#[derive(Clone, Copy)]
pub struct Ring {
    /// One more than its free hits.
    expected_hits: f32,
    /// The inverse of 2π times its width.
    per_size: f32,
}

impl Ring {
    /// The free hits a mm², times the radius.
    #[inline(always)]
    pub fn density(&self) -> f32 {
        self.expected_hits * self.per_size
    }
}

/// One layer of one event. It is searched in *bands*, which are slices along it that have their own bins of azimuth.
#[derive(Clone, Copy, Default)]
pub struct LayerIndex {
    /// How far a hit can lie from its track, in mm: the largest errors in rφ and along the layer, and what the
    /// length of a strip adds to each. Then where the first band begins, the inverse of their width, their
    /// number, and the bins of each.
    pub reach: Octet,
    pub first_band: u32,
    pub first_bin: u32,
    bands: u32,
    first_ring: u32,
    rings: u32,
    per_ring_width: f32,
    pub hits: u32,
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
        self.first_band + self.slice(along, self.reach[5], self.bands)
    }

    #[inline(always)]
    fn ring(&self, along: f32) -> u32 {
        self.first_ring + self.slice(along, self.per_ring_width, self.rings)
    }

    #[inline(always)]
    fn slice(&self, along: f32, per_width: f32, count: u32) -> u32 {
        whole(((along - self.reach[4]) * per_width).max(0.0)).min(count - 1)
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
    pub rings: Vec<Ring>,
    /// By event and layer.
    layers: Vec<LayerIndex>,
    layer_count: usize,
}

/// A hit on its way into the index.
#[derive(Clone, Copy)]
struct Unsorted<'a> {
    hit: &'a Hit,
    tag: Tag,
    along: f32,
    across: f32,
}

impl HitIndex {
    pub fn new(events: &[&[Hit]], layers: &[Layer], instruction_set: InstructionSet) -> Self {
        let total = events.iter().map(|hits| hits.len()).sum::<usize>() + SINGLE_LANES;
        let (mut unsorted, mut rows) = (Vec::with_capacity(total), Vec::with_capacity(total));
        let (mut x, mut y) = (Vec::with_capacity(total), Vec::with_capacity(total));
        let (mut layer_indices, mut first_bins, mut rings) =
            (Vec::with_capacity(events.len() * layers.len()), vec![0], Vec::new());
        let (mut states, mut census) = (Vec::with_capacity(events.len()), Vec::new());
        for hits in events {
            let (first_layer, before) = (layer_indices.len(), unsorted.len());
            census.clear();
            census.extend(layers.iter().map(|layer| (0, [0.0; 2], layer.shell.position)));
            for (hit, number) in hits.iter().zip(0..).filter(|(hit, _)| !hit.is_stray) {
                let ((count, largest, position), (across, along)) =
                    (&mut census[usize::from(hit.layer)], coordinates(hit));
                *count += 1;
                *largest = [0, 1].map(|i| hit.measurement.variances[i].at_least(largest[i]));
                let tag = Tag { number, module: hit.module, ring: 0, layer: hit.layer };
                unsorted.push(Unsorted {
                    hit,
                    tag,
                    along: along as f32,
                    across: (across - *position) as f32,
                });
                x.push(hit.point()[0] as f32);
                y.push(hit.point()[1] as f32);
            }
            for (layer, &(count, variances, _)) in layers.iter().zip(&census) {
                layer_indices.push(layer_index(layer, count, variances, &mut first_bins, &mut rings));
            }
            rows.extend(unsorted[before..].iter_mut().map(|Unsorted { tag, along, .. }| {
                let layer = &layer_indices[first_layer + usize::from(tag.layer)];
                tag.ring = layer.ring(*along);
                rings[tag.ring as usize].expected_hits += 1.0;
                layer.band(*along)
            }));
            states.push(EventState { free_hits: unsorted.len() - before, ..EventState::default() });
        }
        let phis = azimuths(instruction_set, x, y);
        let (grid, things) = Grid::new(first_bins, rows, &phis);

        let at = |place: usize| &unsorted[things[place] as usize];
        let packed = || parallel::map(things.len(), HITS_A_THREAD, |place| at(place).hit.into());
        let the_rest = || {
            let (mut tags, [mut phi, mut along, mut across]) =
                (Vec::with_capacity(things.len()), [(); 3].map(|()| vec![f32::NAN; total]));
            let columns = phi.iter_mut().zip(&mut along).zip(&mut across);
            tags.extend(things.iter().zip(columns).map(|(&thing, ((phi, along), across))| {
                let hit = &unsorted[thing as usize];
                (*phi, *along, *across) = (phis[thing as usize], hit.along, hit.across);
                hit.tag
            }));
            (tags, phi, along, across)
        };
        let (packed, (tags, phi, along, across)) = parallel::both(total > HITS_A_THREAD, packed, the_rest);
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
            rings,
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

    /// See [`Ring::density`].
    #[inline(always)]
    pub fn density_around(&self, place: u32) -> f32 {
        self.rings[self.tags[place as usize].ring as usize].density()
    }

    /// Gives hits of an event to a track, and lists those that were free for [`Self::weigh_used`].
    #[inline(always)]
    pub fn take(&mut self, event: usize, places: impl Iterator<Item = u32>, newly_used: &mut Queue<u32>) {
        let before = newly_used.len();
        for place in places {
            newly_used.push_if(place, !std::mem::replace(&mut self.used[place as usize], true));
        }
        self.events[event].free_hits -= newly_used.len() - before;
    }

    /// Makes hits that have been taken cost more, and takes them out of the density.
    /// They are scattered over memory, so plain loops over many are much faster than doing it for each track.
    pub fn weigh_used(&mut self, places: &[u32]) {
        let (Self { packed, rings, tags, .. }, places) = (self, places.iter().map(|&place| place as usize));
        parallel::both(
            places.len() > HITS_A_THREAD,
            || places.clone().for_each(|place| packed[place].place[7] = USED_PENALTY),
            || places.clone().for_each(|place| rings[tags[place].ring as usize].expected_hits -= 1.0),
        );
    }

    /// Leaves one of each set of hits at the same point of the same module, and counts the others.
    fn drop_repeats(&mut self, events: &[&[Hit]]) {
        // Repeats are in one bin. In a bin of up to this many, they show as equal azimuths a few places apart.
        const FEW: usize = 8;
        let mut suspects = Vec::from_iter(self.grid.bins().filter(|bin| bin.len() > FEW));
        for first in (0..self.tags.len()).step_by(FEW) {
            let (phis, mut is_suspect) = (&self.phi[first..first + 2 * FEW], false);
            for apart in 1..FEW {
                (0..FEW).for_each(|place| is_suspect |= phis[place] == phis[place + apart]);
            }
            if is_suspect {
                suspects
                    .extend((first..self.tags.len().min(first + FEW)).map(|place| self.grid.bin_of(place)));
            }
        }
        suspects.sort_by_key(|bin| bin.start);
        suspects.dedup();
        let mut repeats = Vec::new();
        for bin in suspects {
            let ring = self.tags[bin.start].ring;
            let event =
                (self.layers.partition_point(|layer| layer.first_ring <= ring) - 1) / self.layer_count;
            let point = |&place: &usize| {
                let hit = &events[event][self.tags[place].number as usize];
                (hit.module, hit.point().map(|x| (x + 0.0).to_bits()))
            };
            let mut sorted = Vec::from_iter(bin);
            sorted.sort_by_key(point);
            let twins = sorted.windows(2).filter(|two| point(&two[0]) == point(&two[1]));
            repeats.extend(twins.map(|two| (event, two[1])));
        }
        let mut dropped = Queue::default();
        for (event, place) in repeats {
            self.take(event, [place as u32].into_iter(), &mut dropped);
            self.across[place] = f32::NAN;
            self.events[event].repeated_hits += 1;
        }
        self.weigh_used(&dropped);
    }
}

/// A hit's coordinates across its layer and along it.
#[inline]
fn coordinates(hit: &Hit) -> (f64, f64) {
    if hit.on_disc { (hit.point()[2], hit.radius) } else { (hit.radius, hit.point()[2]) }
}

/// Cuts a layer with so many hits into bands and rings of equal width, and appends the end of each band's bins.
#[inline]
fn layer_index(
    layer: &Layer,
    hits: u32,
    [u, v]: [f64; 2],
    first_bins: &mut Vec<u32>,
    rings: &mut Vec<Ring>,
) -> LayerIndex {
    // A strip does not tell where along it a hit is.
    let slices = |each| hits.div_ceil(each).clamp(1, if layer.measures_v { MAX_SLICES } else { 1 });
    let (bands, ring_count, per_length) =
        (slices(HITS_A_BAND), slices(HITS_A_RING), 0.5 / layer.shell.half_length());
    let (first_band, first_ring, bins) = (first_bins.len() - 1, rings.len() as u32, bins_for(hits / bands));
    let (first_bin, per_ring_width) = (first_bins[first_band], f64::from(ring_count) * per_length);
    first_bins.extend((1..=bands).map(|band| first_bin + band * bins));
    let ring = Ring { expected_hits: 1.0, per_size: (per_ring_width * (1.0 / TAU)) as f32 };
    rings.extend((0..ring_count).map(|_| ring));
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
    let ([error_u, error_v], [strip_u, strip_v], count) = (errors, strip, f64::from(bands));
    let reach =
        [error_u, error_v, strip_u, strip_v, layer.shell.range[0], count * per_length, count, bins.into()];
    LayerIndex {
        reach: reach.map(|x| x as f32),
        first_band: first_band as u32,
        first_bin,
        bands,
        first_ring,
        rings: ring_count,
        per_ring_width: per_ring_width as f32,
        hits,
    }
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
