//! The second step of seeding: which space points around a middle point can lie on one track with it.
//!
//! A doublet joins the middle point to another. Taken as part of a track from the beam, it says in which
//! direction that track passes the middle point. An inner and an outer doublet make a pair, and so a triplet,
//! if they agree.

use super::MiddlePoint;
use super::middles::{Block, Bounds, Middle, Target};
use super::triplets::{Surroundings, TURN_MARGIN};
use crate::detector::PT_WITHOUT_FIELD;
use crate::find::Finder;
use crate::find::grid::apart;
use crate::find::queue::Queue;
use crate::find::space_points::{Corner, SpacePoints};
use crate::find::strategy::Pass;
use crate::simd::{Lanewise, Real, SINGLE_LANES, SingleRow, each_bit, single_lane};

/// So few combinations are quicker to try than to sift.
const FEW_PAIRS: usize = 6;
/// The error of [`chord_per_arc`] over the sixth power of its argument.
const SERIES_ERROR: f64 = 0.05;
/// Without z, the tolerance of a direction is twice as wide.
const WITHOUT_Z_INFLATION: f64 = 4.0;

/// The doublets and pairs of one middle point, and room for the next one's.
#[derive(Default)]
pub struct Doublets {
    /// The places of the doublets' points, the inner ones first.
    places: Queue<u32>,
    /// The track of each at the middle point: the sine of its angle to the radial direction, its dz/ds, and the
    /// squares of their tolerances. The slope is NaN if it is no wanted track.
    headings: [Vec<f32>; 4],
    /// Scratch space: inner points, each with a bit for each of a run of outer ones with which it pairs.
    partners: Vec<(u32, u32)>,
    /// The places of each pair's inner and outer point.
    pub pairs: Vec<[u32; 2]>,
}

/// Bounds on the work for one middle point, where hits are too dense for a pass.
#[derive(Clone, Copy)]
pub struct Budget {
    pub doublets: u32,
    pub triplets: u32,
}

/// The search around the middle point in one lane of a block.
pub struct Pairing<'a> {
    pub finder: &'a Finder,
    pub pass: &'a Pass,
    pub points: &'a SpacePoints,
    pub block: &'a Block,
    pub lane: usize,
    pub middle: &'a MiddlePoint<'a>,
    pub budget: Budget,
}

impl Pairing<'_> {
    /// Fills [`Doublets::pairs`]. None if that would be over the budget.
    #[inline(always)]
    pub fn run<W: Real, N: Real>(&self, wide: W, narrow: N, doublets: &mut Doublets) -> Option<()> {
        let (places, mut counts) = (&mut doublets.places, [0; 2]);
        doublets.pairs.clear();
        places.clear();
        for side in 0..2 {
            for target in self.block.targets[side].iter().filter(|target| target.lanes >> self.lane & 1 == 1)
            {
                self.add_doublets(narrow, target, if side == 0 { -1.0 } else { 1.0 }, places);
            }
            counts[side] = places.len() - counts[0];
            if counts[side] == 0 || counts[side] > self.budget.doublets as usize {
                return (counts[side] == 0).then_some(());
            }
        }
        if counts[0] * counts[1] <= FEW_PAIRS {
            let (inner, outer) = places.split_at(counts[0]);
            for &a in inner {
                outer.iter().for_each(|&c| doublets.pairs.push([a, c]));
            }
            return Some(());
        }
        self.find_headings(wide, counts[0], doublets);
        self.pair(narrow, counts[0], doublets)
    }

    /// Adds those to the points of a station inside the middle point (`sense` −1) or outside it (+1).
    #[inline(always)]
    fn add_doublets<R: Real>(&self, zero: R, target: &Target, sense: f64, places: &mut Queue<u32>) {
        let (points, place) = (self.points, self.middle.place as usize);
        let (row, mut bounds) =
            (points.row(self.middle.event as usize, target.station), single_lane(&target.bounds, self.lane));
        // Widening the window by a bin costs two more tries. Where an event has few points, that finds tracks
        // well beyond the pass's limits.
        bounds.half_width.0 += points.rows[row].spacing;
        let (Bounds { half_width, max_z0, margin }, phi) = (bounds.read(zero, 0), points.phi[place]);
        let (own_r, own_z) = (zero.constant(points.r[place].into()), zero.constant(points.z[place].into()));
        let nearest = if target.at_any_radius { f64::NEG_INFINITY } else { 0.0 };
        for run in points.grid.near(row, phi, bounds.half_width.0) {
            let padded = run.start..run.start + run.len().next_multiple_of(R::WIDTH);
            let phis = points.phi[padded.clone()].chunks_exact(R::WIDTH);
            let (rs, zs) =
                (points.r[padded.clone()].chunks_exact(R::WIDTH), points.z[padded].chunks_exact(R::WIDTH));
            let mut first = run.start;
            for ((phis, r), z) in phis.zip(rs).zip(zs) {
                let (r, z) = (zero.load_from(r), zero.load_from(z));
                let aside = apart(zero.load_from(phis), zero.constant(phi.into()));
                // The straight line in r and z must come from the beam region.
                let (beyond, z0_by_beyond) = ((r - own_r) * sense, r * own_z - z * own_r);
                let fits = beyond.above(nearest) & z0_by_beyond.abs().less(beyond.abs() * max_z0 + margin);
                places.pick(first..run.end, R::bits(fits & aside.less(half_width)));
                first += R::WIDTH;
            }
        }
    }

    #[inline(always)]
    fn find_headings<R: Real>(
        &self,
        zero: R,
        inner: usize,
        Doublets { places, headings, .. }: &mut Doublets,
    ) {
        let (points, middle) = (&self.points.points, single_lane(&self.block.middles, self.lane));
        if headings[0].len() < places.len() + SINGLE_LANES {
            headings.iter_mut().for_each(|column| column.resize(2 * places.len() + SINGLE_LANES, 0.0));
        }
        for first in (0..places.len()).step_by(R::WIDTH) {
            let mut ends = [&points[0].octet; SINGLE_LANES];
            for (lane, end) in ends.iter_mut().enumerate().take(R::WIDTH) {
                *end = &points[places[(first + lane).min(places.len() - 1)] as usize].octet;
            }
            let is_inner = zero.mask((1 << inner.saturating_sub(first).min(R::WIDTH)) - 1);
            let sense = R::select(is_inner, zero.constant(-1.0), zero.constant(1.0));
            let heading = self.heading(&middle.read(zero, 0), &zero.gather(&ends).into(), sense);
            for (column, value) in headings.iter_mut().zip(heading) {
                value.store_to(&mut column[first..]);
            }
        }
    }

    /// See [`Doublets::headings`].
    #[inline(always)]
    fn heading<R: Real>(&self, middle: &Middle<R>, end: &Corner<R>, sense: R) -> [R; 4] {
        let (pass, Middle { point: own, max_lean, kappa_per_lean, .. }) = (self.pass, *middle);
        let Surroundings { field_variation, scatterer, twist, max_d0, .. } = middle.surroundings;
        let ([x, y, z], zero, one) = (own.position, sense.constant(0.0), sense.constant(1.0));
        let (dx, dy, dz) = (end.position[0] - x, end.position[1] - y, end.position[2] - z);
        let length = (dx * dx + dy * dy + 1e-12).sqrt();
        let per_both = (length * end.r).inverse();
        let (per_length, per_r) = (per_both * end.r, per_both * length);
        // The circle through the axis and both points has the curvature 2 lean / r.
        let (lean, off_beam) = ((dy * x - dx * y) * per_both * sense, per_r * max_d0);
        let (least, most) =
            ((lean.abs() - off_beam).at_least(zero), (lean.abs() + off_beam).at_most(max_lean));

        let half_turns =
            [(least * length * middle.per_r).at_most(one), (most * length * middle.per_r).at_most(one)];
        let steepest = dz * per_length * sense;
        let shrink = [chord_per_arc(half_turns[0]), chord_per_arc(half_turns[1])];
        let slope = steepest * (shrink[0] + shrink[1]) * 0.5;
        let blur = steepest
            * ((shrink[0] - shrink[1]) * 0.5
                + (half_turns[1].squared() * half_turns[1]).squared() * SERIES_ERROR);

        let (slope2, lean2) = (slope.squared(), most.squared().at_most(one));
        let kappa =
            R::select(kappa_per_lean.above(0.0), most * kappa_per_lean, one * (1.0 / PT_WITHOUT_FIELD));
        let turn =
            scatterer.turn_variance(own.on_disc.above(0.0), kappa, slope, self.finder.filter.species.mass)
                * pass.scattering_scale;
        // The middle point's errors act on both doublets, so they count twice.
        let (own_u, own_v) = (own.variances[0] * 2.0, own.variances[1] * 2.0);
        let radial = end.variances[1] * end.on_disc + own_v * own.on_disc;
        let axial = end.variances[1] + own_v - radial;
        let across = (end.variances[0] + own_u + radial * lean2) * per_length.squared();
        let lean_variance =
            turn * 0.5 + across * (per_r * own.r).squared().at_least(one) + lean2 * field_variation.squared();
        let slope_variance = turn * (slope2 + 1.0) * 0.5
            + (axial + radial * slope2) * per_length.squared()
            + slope2 * lean2 * (turn + across);

        let lean_tolerance = lean_variance * pass.seed_sigmas.powi(2) + off_beam.squared() * 2.0;
        let is_wanted =
            least.less(max_lean + TURN_MARGIN) | (least - max_lean).squared().less(lean_tolerance);
        let slope = R::select(is_wanted, slope, one * f64::NAN);
        if self.middle.around.without_z {
            [
                lean,
                slope,
                (lean_tolerance + (per_r * twist).squared()) * WITHOUT_Z_INFLATION,
                one * f64::INFINITY,
            ]
        } else {
            [lean, slope, lean_tolerance, slope_variance * pass.seed_sigmas.powi(2) + blur.squared() * 2.0]
        }
    }

    /// Two doublets agree if they differ by less than their tolerances in quadrature.
    #[inline(always)]
    fn pair<R: Real>(&self, zero: R, inner: usize, doublets: &mut Doublets) -> Option<()> {
        let Doublets { places, headings, partners, pairs } = doublets;
        let (places, [leans, slopes, lean_tolerances, slope_tolerances]) = (&places[..], &*headings);
        let own = [&leans[..inner], &slopes[..inner], &lean_tolerances[..inner], &slope_tolerances[..inner]];
        if partners.len() < inner {
            partners.resize(2 * inner, (0, 0));
        }
        let partners = &mut partners[..inner];
        // Runs of a fixed length keep the order of the pairs the same for every width.
        for run in (inner..places.len()).step_by(SINGLE_LANES) {
            let (mut others, outer, mut count) = ([SingleRow::default(); 4], &places[run..], 0);
            for (row, column) in others.iter_mut().zip(&*headings) {
                row.0.copy_from_slice(&column[run..run + SINGLE_LANES]);
            }
            let within = (1 << outer.len().min(SINGLE_LANES)) - 1;
            for doublet in 0..inner {
                let mut agreeing = 0;
                for part in 0..SINGLE_LANES / R::WIDTH {
                    let [lean, slope, lean_tolerance, slope_tolerance] = others.read(zero, part * R::WIDTH);
                    let in_lean = (lean - f64::from(own[0][doublet]))
                        .squared()
                        .less(lean_tolerance + f64::from(own[2][doublet]));
                    let in_slope = (slope - f64::from(own[1][doublet]))
                        .squared()
                        .less(slope_tolerance + f64::from(own[3][doublet]));
                    agreeing |= R::bits(in_lean & in_slope) << (part * R::WIDTH);
                }
                partners[count.min(doublet)] = (places[doublet], agreeing & within);
                count += usize::from(agreeing & within != 0);
            }
            for &(place, agreeing) in &partners[..count] {
                each_bit!(lane in agreeing => pairs.push([place, outer[lane]]));
            }
            if pairs.len() > self.budget.triplets as usize {
                return None;
            }
        }
        Some(())
    }
}

/// x / asin(x), to within [`SERIES_ERROR`] x⁶.
#[inline(always)]
fn chord_per_arc<R: Real>(sin: R) -> R {
    let square = sin.squared();
    -square * (square * (square * (square * 0.11 + 0.024) + 17.0 / 360.0) + 1.0 / 6.0) + 1.0
}
