//! Seeds: the best few triplets around each middle space point.

use super::triplets::Helix;
use crate::find::space_points::SpacePoints;
use crate::simd::{Real, Single};

/// Two seeds with a common point are one track within this χ², in the bend and in the slope.
const TWIN_CHI2: f64 = 4.0;
/// How many seeds a middle point keeps, with z and without.
const SEEDS_A_POINT: [usize; 2] = [3, 6];
/// Seeds are followed in this many groups of about the same slope.
const SLOPE_GROUPS: usize = 64;
/// Half of the groups are for slopes of less than this size.
const MEDIAN_SLOPE: f32 = 3.0;

/// Which triplet a seed is made of.
#[derive(Clone, Copy, Default)]
pub struct Source {
    /// Which event of the batch it is in.
    pub event: u32,
    /// The places of its points, inside out.
    pub points: [u32; 3],
    pub without_z: bool,
}

/// Three space points and the helix through them.
#[derive(Clone, Copy)]
pub struct Seed {
    pub source: Source,
    pub helix: Helix<Single>,
}

impl Seed {
    /// Whether both can be the same track, given that they share a point.
    #[inline]
    fn resembles(&self, other: &Self) -> bool {
        let (own, other) = (&self.helix, &other.helix);
        let bend = (own.curvature - other.curvature) * own.length * 0.5;
        bend.squared().less(own.kink_variances[0] * TWIN_CHI2)
            & (own.slope - other.slope).squared().less(own.kink_variances[1] * TWIN_CHI2)
    }
}

/// Keeps the best few seeds of a middle point, which are the last, and only the better of two that are one track.
pub fn keep_best(seeds: &mut Vec<Seed>, seed: Seed) {
    let middle = |Seed { source, .. }: &Seed| (source.event, source.points[1], source.without_z);
    let first = seeds.iter().rposition(|other| middle(other) != middle(&seed)).map_or(0, |before| before + 1);
    let own = &mut seeds[first..];
    let full = own.len() >= SEEDS_A_POINT[usize::from(seed.source.without_z)];
    let twin = own.iter().position(|other| seed.resembles(other));
    let worst = || {
        (0..own.len())
            .max_by(|&a, &b| own[b].helix.evidence.0.total_cmp(&own[a].helix.evidence.0))
            .filter(|_| full)
    };
    match twin.or_else(worst) {
        Some(rival) if seed.helix.evidence.0 > own[rival].helix.evidence.0 => own[rival] = seed,
        Some(_) => {}
        None => seeds.push(seed),
    }
}

/// Brings together the seeds that go through the same part of the detector. They then use the same part of
/// the index, which stays in the cache, and take the same turns in the code, which the processor foresees.
pub fn by_slope(seeds: &[Seed]) -> Vec<&Seed> {
    let group = |seed: &Seed| {
        // Tracks are spread evenly in pseudorapidity, which this follows roughly.
        let slope = seed.helix.slope.0;
        (((slope / (slope.abs() + MEDIAN_SLOPE) + 1.0) * (SLOPE_GROUPS / 2) as f32) as usize)
            .min(SLOPE_GROUPS - 1)
    };
    let mut starts = [0; SLOPE_GROUPS + 1];
    seeds.iter().for_each(|seed| starts[group(seed) + 1] += 1);
    (0..SLOPE_GROUPS).for_each(|group| starts[group + 1] += starts[group]);
    let mut sorted = Vec::from_iter(seeds);
    for seed in seeds {
        let next = &mut starts[group(seed)];
        sorted[*next] = seed;
        *next += 1;
    }
    sorted
}

/// Drops each seed that repeats an earlier one through another of two overlapping modules.
pub fn drop_twins(seeds: &mut Vec<Seed>, points: &SpacePoints) {
    // For each point, the last seed that ends there.
    let (mut kept, mut latest) = (0, vec![u32::MAX; points.points.len()]);
    for next in 0..seeds.len() {
        let seed = &seeds[next];
        let ends = [seed.source.points[0] as usize, seed.source.points[2] as usize];
        let mut others = ends.into_iter().map(|point| latest[point] as usize);
        let twin = others.find(|&other| other < kept && seed.resembles(&seeds[other]));
        let place = twin.unwrap_or(kept);
        if twin.is_none() || seed.helix.evidence.0 > seeds[place].helix.evidence.0 {
            seeds[place] = seeds[next];
        }
        ends.into_iter().for_each(|point| latest[point] = place as u32);
        kept += usize::from(twin.is_none());
    }
    seeds.truncate(kept);
}
