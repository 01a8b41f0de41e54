//! What a pass adds up over its tracks.
//!
//! Every term is rounded to a whole number first. So the total has the same bits in any order, however the tracks
//! are shared among ranks and threads.

use rustc_hash::FxHashMap;

use crate::geometry::Geometry;

/// A 6 × 6 matrix, row by row, or any other 36 numbers that belong together.
pub(crate) type Block = [i64; 36];

/// The number that stands for 1 in a sum of terms of that order. Over 10¹⁰ of them fit into a block.
pub(crate) const ONE: f64 = (1 << 28) as f64;
/// What stands for 1 in the sums of χ² and of degrees of freedom.
pub(crate) const CHI2_ONE: f64 = 1024.0;
/// The blocks of [`Key::Resampled`].
pub(crate) const RESAMPLED_BLOCKS: u32 = 3;

/// For each layer, the factor on its derivatives that makes a track's share of the normal matrix about [`ONE`].
pub(crate) fn scales(geometry: &Geometry, tolerance: f64) -> Vec<f64> {
    geometry
        .layers
        .iter()
        .map(|layer| (ONE * (layer.resolution.powi(2) + tolerance.powi(2))).sqrt())
        .collect()
}

/// What a block holds. G is the derivatives of a track's residuals r by a sensor's parameters, and W their weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Key {
    /// GᵀW G for two sensors, of which the first is not the later.
    Normal(u32, u32),
    /// GᵀW r of a sensor, in the first row.
    Gradient(u32),
    /// The same, with a random sign for each track in each row.
    Resampled(u32, u32),
    /// GᵀG of a sensor: how far its parameters move its residuals.
    Sensitivity(u32),
    /// The same for how far they move its hits in space.
    Travel(u32),
    /// A piece of a histogram of residuals.
    Histogram(u32, u32),
    /// A layer's hits, and those on tracks.
    Hits(u32),
    /// Events, tracks, their χ² and their degrees of freedom.
    Totals,
}

impl Key {
    const KIND_SHIFT: u32 = 56;
    const FIRST_SHIFT: u32 = 28;

    #[inline]
    fn packed(self) -> u64 {
        let (kind, first, second) = match self {
            Self::Normal(first, second) => (0, first, second),
            Self::Gradient(sensor) => (1, sensor, 0),
            Self::Resampled(sensor, block) => (2, sensor, block),
            Self::Sensitivity(sensor) => (3, sensor, 0),
            Self::Travel(sensor) => (4, sensor, 0),
            Self::Histogram(number, piece) => (5, number, piece),
            Self::Hits(layer) => (6, layer, 0),
            Self::Totals => (7, 0, 0),
        };
        kind << Self::KIND_SHIFT | u64::from(first) << Self::FIRST_SHIFT | u64::from(second)
    }
}

/// The sums of some tracks.
#[derive(Default)]
pub struct Sums {
    places: FxHashMap<u64, u32>,
    keys: Vec<u64>,
    blocks: Vec<Block>,
}

/// The whole number nearest to a value below 2⁵¹. Unlike a cast, this runs in vectors.
#[inline(always)]
pub(crate) fn whole(value: f64) -> i64 {
    const SHIFTER: f64 = (3u64 << 51) as f64;
    (value + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits()) as i64
}

impl Sums {
    /// Adds the sums of other tracks.
    pub fn merge(&mut self, other: &Self) {
        self.add_packed(&other.keys, &other.blocks);
    }

    /// Its keys and their blocks, as they travel.
    pub(crate) fn packed(&self) -> (&[u64], &[Block]) {
        (&self.keys, &self.blocks)
    }

    pub(crate) fn add_packed(&mut self, keys: &[u64], blocks: &[Block]) {
        for (&key, block) in keys.iter().zip(blocks) {
            self.at(key).iter_mut().zip(block).for_each(|(sum, &term)| *sum = sum.wrapping_add(term));
        }
    }

    #[inline]
    fn at(&mut self, key: u64) -> &mut Block {
        let place = *self.places.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.blocks.push([0; 36]);
            self.blocks.len() as u32 - 1
        });
        &mut self.blocks[place as usize]
    }

    #[inline]
    pub(crate) fn block(&mut self, key: Key) -> &mut Block {
        self.at(key.packed())
    }

    /// Adds terms to the start of a block.
    #[inline]
    pub(crate) fn add(&mut self, key: Key, terms: &[f64]) {
        self.block(key).iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.wrapping_add(whole(term)));
    }

    pub(crate) fn get(&self, key: Key) -> Block {
        self.places.get(&key.packed()).map_or([0; 36], |&place| self.blocks[place as usize])
    }

    /// The blocks of [`Key::Normal`], in order of their sensors.
    pub(crate) fn normal_blocks(&self) -> impl Iterator<Item = ([u32; 2], &Block)> {
        let mut blocks = Vec::from_iter(
            self.keys.iter().zip(&self.blocks).filter(|(key, _)| **key >> Key::KIND_SHIFT == 0),
        );
        blocks.sort_unstable_by_key(|(key, _)| **key);
        let sensors =
            |key: u64| [key >> Key::FIRST_SHIFT, key % (1 << Key::FIRST_SHIFT)].map(|sensor| sensor as u32);
        blocks.into_iter().map(move |(&key, block)| (sensors(key), block))
    }
}
