//! Navigation: which surfaces a seed's track may cross, and in which order.
//!
//! A track goes outwards in r and one way in z, so all tracks that go the same way meet surfaces in the same order.
//! A *route* has a bit for each surface in that order. It is planned once for a seed, and errs towards crossing.

use std::f64::consts::PI;

use super::start::Start;
use crate::detector::{Field, Shape, Shell};
use crate::kalman::state::{D, KAPPA, PHI, SLOPE, Z};
use crate::navigator::NavigationSurface;
use crate::simd::math::atan2;
use crate::simd::{Lanewise, Real, SingleRow};

/// A track may cross a surface that it misses by this many mm.
pub const MARGIN: f64 = 10.0;
/// Its slope may differ from its seed's by this times 1 + |slope|, and by so many of the seed's widened errors.
const SLOPE_SLACK: f64 = 0.015;
const SIGMAS: f64 = 2.0;
/// The least and the greatest factor on its curvature further on, in a constant field and in a map.
const CURVATURE_RANGES: [[f64; 2]; 2] = [[0.95, 1.15], [0.5, 1.3]];
/// The centre of a circle is taken to be at least this share of its radius from the axis.
const LEAST_LEAN: f64 = 0.1;

/// Lanes add up the bits of a route as floats, so many to each. With this offset they are its lowest bits.
const BITS_A_FLOAT: usize = 16;
const INTEGER_BASE: f64 = (1 << 23) as f64;

pub struct Navigator {
    /// For tracks that fall in z, and for those that rise.
    orders: [Order; 2],
    /// The length of a route.
    words: usize,
    curvature_range: [f64; 2],
}

struct Order {
    /// The surface with each rank, and the rank of each surface.
    surfaces: Vec<u32>,
    ranks: Vec<u32>,
    /// The route through every layer.
    layers: Vec<u64>,
    tubes: Vec<Tube>,
}

/// The surfaces that have one range of radii.
struct Tube {
    radii: [f64; 2],
    /// The rank of each, and its range of z, counted the way that the tracks go.
    surfaces: Vec<(usize, [f32; 2])>,
}

/// The routes of some seeds: for each, that of a falling and that of a rising track.
#[derive(Default)]
pub struct Routes {
    words: Vec<u64>,
    /// Scratch space.
    sums: Vec<SingleRow>,
}

/// One of the [`Routes`].
#[derive(Clone, Copy, Default)]
pub struct Route {
    pub seed: u32,
    pub rising: bool,
}

/// A surface's ranges of r and of z, with z counted the way that the tracks go.
fn extent(shell: &Shell, rising: bool) -> [[f64; 2]; 2] {
    let thin = [shell.position; 2];
    let (r, [min, max]) = if shell.shape == Shape::Disc { (shell.range, thin) } else { (thin, shell.range) };
    [r, if rising { [min, max] } else { [-max, -min] }]
}

impl Order {
    fn new(all: &[NavigationSurface], rising: bool, words: usize) -> Self {
        let extents = Vec::from_iter(all.iter().map(|surface| extent(&surface.shell, rising)));
        let leads_to = |from: usize, to: usize| (0..2).all(|i| extents[from][i][0] < extents[to][i][1]);
        let precedes = |a: usize, b: usize| leads_to(a, b) && !leads_to(b, a);
        // A topological sort. Only surfaces that cut each other can make a cycle.
        let mut waiting =
            Vec::from_iter((0..all.len()).map(|b| (b, (0..all.len()).filter(|&a| precedes(a, b)).count())));
        let distance = |surface: usize| extents[surface][0][0] + extents[surface][1][0].max(0.0);
        waiting.sort_by(|a, b| distance(a.0).total_cmp(&distance(b.0)));
        let mut order = Self {
            surfaces: Vec::new(),
            ranks: vec![0; all.len()],
            layers: vec![0; words],
            tubes: Vec::new(),
        };
        while let Some(next) = (0..waiting.len()).min_by_key(|&place| waiting[place].1) {
            let (surface, _) = waiting.remove(next);
            waiting.iter_mut().for_each(|(other, before)| *before -= usize::from(precedes(surface, *other)));
            order.append(surface, &all[surface], extents[surface]);
        }
        order
    }

    fn append(&mut self, number: usize, surface: &NavigationSurface, [[min, max], z]: [[f64; 2]; 2]) {
        let rank = self.surfaces.len();
        self.surfaces.push(number as u32);
        self.ranks[number] = rank as u32;
        self.layers[rank / 64] |= u64::from(surface.layer.is_some()) << (rank % 64);
        let radii = if min < max { [(min - MARGIN).max(0.0), max + MARGIN] } else { [min, max] };
        let entry = (rank, z.map(|z| z as f32));
        match self.tubes.iter_mut().find(|tube| tube.radii == radii) {
            Some(tube) => tube.surfaces.push(entry),
            None => self.tubes.push(Tube { radii, surfaces: vec![entry] }),
        }
    }
}

impl Navigator {
    pub fn new(surfaces: &[NavigationSurface], field: &Field) -> Self {
        let words = surfaces.len().div_ceil(64);
        Self {
            orders: [false, true].map(|rising| Order::new(surfaces, rising, words)),
            words,
            curvature_range: CURVATURE_RANGES[usize::from(matches!(field, Field::Map(_)))],
        }
    }

    /// Makes room for the routes of so many seeds, through no surface.
    pub fn clear(&self, routes: &mut Routes, seeds: usize) {
        routes.words.clear();
        routes.words.resize(2 * self.words * seeds, 0);
        routes.sums.resize(self.orders[0].ranks.len().div_ceil(BITS_A_FLOAT), SingleRow::default());
    }

    /// Plans the falling and the rising routes of the lanes that have a bit in `wanted`, for the seeds from `first` on.
    #[inline(always)]
    pub fn plan<R: Real>(&self, start: &Start<R>, wanted: [u32; 2], first: usize, routes: &mut Routes) {
        let reach = Reach::new(start, self.curvature_range);
        for (rising, order) in [(false, &self.orders[0]), (true, &self.orders[1])] {
            let lanes = wanted[usize::from(rising)];
            if lanes == 0 {
                continue;
            }
            let zero = reach.z.constant(0.0);
            for sum in &mut routes.sums {
                sum.write(&zero.constant(INTEGER_BASE), 0);
            }
            for tube in &order.tubes {
                let [low, high] = reach.z_range(tube.radii, rising);
                for &(rank, [min, max]) in &tube.surfaces {
                    let bit = zero.constant(((1 << (rank % BITS_A_FLOAT)) as f32).into());
                    let sum = &mut routes.sums[rank / BITS_A_FLOAT];
                    sum.write(
                        &(sum.read(zero, 0) + bit.only_if(low.below(max.into()) & high.above(min.into()))),
                        0,
                    );
                }
            }
            for (part, sum) in routes.sums.iter().enumerate() {
                let (word, shift) = (part * BITS_A_FLOAT / 64, part * BITS_A_FLOAT % 64);
                crate::simd::each_bit!(lane in lanes => {
                    let start = self.start_of(Route { seed: (first + lane) as u32, rising });
                    routes.words[start + word] |= u64::from(sum.0[lane].to_bits() as u16) << shift;
                });
            }
        }
    }

    #[inline(always)]
    fn start_of(&self, route: Route) -> usize {
        (2 * route.seed as usize + usize::from(route.rising)) * self.words
    }

    /// Makes sure that a surface is on both routes of a seed.
    #[inline(always)]
    pub fn include(&self, routes: &mut Routes, seed: u32, surface: u32) {
        for rising in [false, true] {
            let rank = self.orders[usize::from(rising)].ranks[surface as usize] as usize;
            routes.words[self.start_of(Route { seed, rising }) + rank / 64] |= 1 << (rank % 64);
        }
    }

    /// How many layers lie before a surface on a route.
    #[inline(always)]
    pub fn layers_before(&self, routes: &Routes, route: Route, surface: u32) -> u32 {
        let (order, words) = (&self.orders[usize::from(route.rising)], &routes.words[self.start_of(route)..]);
        let rank = order.ranks[surface as usize] as usize;
        let mut count = (words[rank / 64] & order.layers[rank / 64] & ((1 << (rank % 64)) - 1)).count_ones();
        for (word, layers) in words.iter().zip(&order.layers[..rank / 64]) {
            count += (word & layers).count_ones();
        }
        count
    }

    /// The surface after this one on a route, or before it if the track runs `inwards`.
    #[inline(always)]
    pub fn next(&self, routes: &Routes, route: Route, surface: u32, inwards: bool) -> Option<u32> {
        let (order, start) = (&self.orders[usize::from(route.rising)], self.start_of(route));
        let rank = order.ranks[surface as usize] as usize;
        let mut word = rank / 64;
        let mut bits =
            routes.words[start + word] & [!1 << (rank % 64), (1 << (rank % 64)) - 1][usize::from(inwards)];
        while bits == 0 {
            word = Some(if inwards { word.wrapping_sub(1) } else { word + 1 })
                .filter(|&word| word < self.words)?;
            bits = routes.words[start + word];
        }
        let bit = std::hint::select_unpredictable(inwards, bits.ilog2(), bits.trailing_zeros());
        Some(order.surfaces[64 * word + bit as usize])
    }
}

/// The helices that a seed's track may follow, seen from their perigee to the axis.
///
/// At the radius r, the chord from the perigee is c = √((r² − d0²) / (1 + ω d0)), and the path s = (2/ω) asin(ωc/2).
struct Reach<R> {
    d0_square: R,
    per_lean: R,
    /// No surface that lies wholly inside this radius is crossed.
    least_radius: R,
    /// The least and the greatest |ω|/2, and the longest path on the way out.
    half_curvatures: [R; 2],
    longest_path: R,
    /// At the seed.
    path: R,
    z: R,
    z_margin: R,
    slope: R,
    slope_margin: R,
}

impl<R: Real> Reach<R> {
    #[inline(always)]
    fn new(Start { state, variances, bending, .. }: &Start<R>, [least, most]: [f64; 2]) -> Self {
        let ([x, y, z], curvature, zero) = (state.position, *bending * state.kappa, bending.constant(0.0));
        let (left, rate) = (state.left(&state.position), curvature.abs().at_least(zero.constant(1e-9)));
        let twice = left * 2.0 + curvature * (x * x + y * y);
        let d0 = twice / ((curvature * twice + 1.0).at_least(zero).sqrt() + 1.0);
        let path = atan2(rate * state.ahead(&state.position), curvature * left + 1.0) / rate;
        let error = variances[KAPPA].sqrt() * bending.abs();
        let half_curvatures = [(rate * least - error).at_least(zero) * 0.5, (rate * most + error) * 0.5];
        Self {
            d0_square: d0.squared(),
            per_lean: (curvature * d0 + 1.0).at_least(zero.constant(LEAST_LEAN)).inverse(),
            least_radius: d0.abs() - (variances[D] + variances[PHI] * path.squared()).sqrt(),
            half_curvatures,
            longest_path: half_curvatures[0].inverse() * (0.5 * PI),
            path,
            z,
            z_margin: variances[Z].sqrt() * SIGMAS + MARGIN,
            slope: state.slope,
            slope_margin: variances[SLOPE].sqrt() * SIGMAS + (state.slope.abs() + 1.0) * SLOPE_SLACK,
        }
    }

    /// Where in z the track can be between two radii, with z counted the way that it goes.
    #[inline(always)]
    fn z_range(&self, [inner, outer]: [f64; 2], rising: bool) -> [R; 2] {
        let (z, slope) = if rising { (self.z, self.slope) } else { (-self.z, -self.slope) };
        let shortest = self.chord(inner);
        let longest = if inner == outer { shortest } else { self.chord(outer) };
        // 1 + x²/6 ≤ asin(x) / x ≤ 1 + x²/6 + (π/2 − 7/6) x⁶, very nearly.
        let (least, most) = (
            (shortest * self.half_curvatures[0]).squared(),
            (longest * self.half_curvatures[1]).squared().at_most(z.constant(1.0)),
        );
        let first = shortest * (least * (1.0 / 6.0) + 1.0) - self.path;
        let last = longest * (most * (most.squared() * (0.5 * PI - 7.0 / 6.0) + 1.0 / 6.0) + 1.0);
        let last = last.at_most(self.longest_path) - self.path;
        let low = z - self.z_margin + slope * first - self.slope_margin * first.abs();
        let high = z + self.z_margin + slope * last + self.slope_margin * last.abs();
        [R::select(least.below(1.0) & self.least_radius.below(outer), low, z.constant(f64::INFINITY)), high]
    }

    #[inline(always)]
    fn chord(&self, r: f64) -> R {
        ((-self.d0_square + r * r) * self.per_lean).at_least(self.z.constant(0.0)).sqrt()
    }
}
