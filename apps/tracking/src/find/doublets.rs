//! The first step of seeding: which space points around a middle point can lie on one track with it.
//!
//! A doublet joins the middle point to another. Taken as part of a track from the beam, it says in which
//! direction that track passes the middle point. An inner and an outer doublet make a pair, and so a triplet,
//! if they agree.

use super::Finder;
use super::index::{SpacePoint, SpacePoints};
use super::strategy::{Neighbours, Pass};
use super::triplets::{CURVATURE_MARGIN, Corner, Surroundings, TURN_MARGIN};
use crate::circle::arc_per_chord;
use crate::detector::{NO_BENDING, PT_WITHOUT_FIELD, Shape, Shell};
use crate::simd::{LANES, Lanewise, Real, Row, Vectorised, lanewise};
use crate::vector::{Vector, radius};

/// So few combinations are quicker to try than to sift.
const FEW_PAIRS: usize = 4;
/// How far a track may stray on the middle layer from the straight ones that led to a station: shares of
/// `max_z0` and of its own coordinate, a factor on `max_d0`, and sigmas of its hit.
const STRAY_Z0: f64 = 0.3;
const STRAY_SHARE: f64 = 0.1;
const STRAY_D0: f64 = 3.0;
const STRAY_SIGMAS: f64 = 3.0;
/// The least and greatest share of a point's z by which a track from beside the beam seems to move its z0.
const Z0_SHIFT: [f64; 2] = [0.02, 0.3];
/// The window in azimuth allows for scattering by this angle, in rad.
const WINDOW_SCATTERING: f64 = 0.02;
/// The error of [`chord_per_arc`] over the sixth power of its argument.
const SERIES_ERROR: f64 = 0.05;
/// Without z, the tolerance of a direction is twice as wide.
const WITHOUT_Z_INFLATION: f64 = 4.0;

/// The track of a doublet, at the middle point. Two agree if they differ by less than their tolerances in quadrature.
#[derive(Clone, Copy, Default)]
struct Heading<R> {
    /// The sine of the angle from the radial direction.
    lean: R,
    /// dz/ds; NaN if the doublet is no part of a wanted track.
    slope: R,
    /// The squares of their tolerances.
    tolerances: [R; 2],
}
lanewise!(Heading: lean, slope, tolerances);

/// A middle point, and what is known of the tracks through it.
#[derive(Clone, Copy)]
pub struct Middle<'a> {
    pub point: &'a SpacePoint,
    pub surroundings: Surroundings<f64>,
}

/// The doublets and pairs of one middle point, and room for the next one's.
#[derive(Default)]
pub struct Doublets {
    /// Inwards and outwards, the places of the doublets' points.
    places: [Vec<u32>; 2],
    headings: [Vec<Heading<Row>>; 2],
    /// The places of each pair's inner and outer point.
    pub pairs: Vec<[u32; 2]>,
    /// Whether there are none since there would be too many.
    pub overwhelmed: bool,
}

/// Bounds on the work for one middle point, where hits are too dense for a pass.
#[derive(Clone, Copy)]
pub struct Budget {
    pub doublets: usize,
    pub triplets: usize,
}

/// Fills [`Doublets::pairs`].
pub struct Pairing<'a> {
    pub finder: &'a Finder,
    pub pass: &'a Pass,
    pub points: &'a SpacePoints,
    pub around: &'a Neighbours,
    pub middle: &'a Middle<'a>,
    pub budget: Budget,
    pub doublets: &'a mut Doublets,
}

impl Vectorised for Pairing<'_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(mut self, wide: W, narrow: N) {
        self.doublets.pairs.clear();
        self.doublets.overwhelmed = false;
        let (around, points, middle) = (self.around, self.points, self.middle.point);
        // Curved tracks, and those from elsewhere than the beam region's middle, stray from the straight ones.
        let beam = self.finder.beam.centre;
        let (along, stray) = if middle.on_disc {
            (middle.r, radius(beam))
        } else {
            (middle.position[2] + beam[2], STRAY_Z0 * self.pass.max_z0)
        };
        let stray = stray
            + STRAY_SHARE * along.abs()
            + STRAY_D0 * self.pass.max_d0
            + STRAY_SIGMAS * f64::from(middle.variances[1]).sqrt();
        let leads_to = |&&(station, [min, max]): &&(usize, [f64; 2])| {
            (around.without_z || (min - stray..max + stray).contains(&along))
                && !points.grid.row(station).is_empty()
        };
        let sides = [around.inner.iter().filter(leads_to), around.outer.iter().filter(leads_to)];
        if sides[1].clone().next().is_none() {
            return;
        }
        for (side, stations) in sides.into_iter().enumerate() {
            self.doublets.places[side].clear();
            for &(station, _) in stations {
                self.add_doublets(wide, station, side);
            }
            self.doublets.overwhelmed = self.doublets.places[side].len() > self.budget.doublets;
            if self.doublets.places[side].is_empty() || self.doublets.overwhelmed {
                return;
            }
        }
        let [inner, outer] = &self.doublets.places;
        if inner.len() * outer.len() <= FEW_PAIRS {
            self.doublets.pairs.extend(inner.iter().flat_map(|&a| outer.iter().map(move |&c| [a, c])));
        } else {
            self.find_headings(narrow, 0);
            self.find_headings(narrow, 1);
            self.pair(wide);
        }
    }
}

/// Runs its body for the place of each set bit, lowest first. A closure might lose the instruction set.
macro_rules! each_bit {
    ($place:ident in $bits:expr => $body:expr) => {
        let mut bits: u32 = $bits;
        while bits != 0 {
            let $place = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            $body;
        }
    };
}

impl Pairing<'_> {
    /// Adds those to the points of a station inside the middle point (`side` 0) or outside it (1).
    #[inline(always)]
    fn add_doublets<R: Real>(&mut self, zero: R, station: usize, side: usize) {
        let (middle, sense) = (self.middle.point, if side == 0 { -1.0 } else { 1.0 });
        let Some(Window { half_width, max_z0, margin, any_radius }) = self.window(station, sense) else {
            return;
        };
        let places = &mut self.doublets.places[side];
        let nearest = if any_radius { f64::NEG_INFINITY } else { 0.0 };
        for run in self.points.grid.places_near(station, middle.phi.into(), half_width) {
            for first in run.clone().step_by(R::WIDTH) {
                let (r, z) =
                    (zero.load_from(&self.points.r[first..]), zero.load_from(&self.points.z[first..]));
                // The straight line in r and z must come from the beam region.
                let (apart, z0_by_apart) = ((r - middle.r) * sense, r * middle.position[2] - z * middle.r);
                let fits = apart.above(nearest) & z0_by_apart.abs().less(apart.abs() * max_z0 + margin);
                let within = (1 << (run.end - first).min(R::WIDTH)) - 1;
                each_bit!(lane in R::bits(fits) & within => places.push((first + lane) as u32));
            }
        }
    }

    /// Where on a station the tracks through the middle point can be, if anywhere.
    #[inline]
    fn window(&self, station: usize, sense: f64) -> Option<Window> {
        let (pass, middle) = (self.pass, self.middle.point);
        let layer = &self.finder.filter.detector.layers()[self.finder.strategy.stations[station].layer];
        let (z, per_r) = (middle.position[2], 1.0 / middle.r);
        let max_z0 =
            pass.max_z0 + 2.0 * pass.max_d0 + z.abs() * (pass.max_d0 * per_r).clamp(Z0_SHIFT[0], Z0_SHIFT[1]);
        let r = furthest_radius(&layer.shell, layer.depth, self.finder.beam.centre, middle, max_z0, sense);
        let any_radius = middle.on_disc && layer.shell.shape == Shape::Disc;
        if sense * (r - middle.r) <= 0.0 && !any_radius {
            return None;
        }
        let half_curvature = 0.5 * self.finder.strongest_bending / pass.min_pt;
        let [(arc_there, turn_there), (arc_here, turn_here)] = [r, middle.r].map(|r| {
            let sin = (half_curvature * r).min(1.0);
            (arc_per_chord(sin), sin * arc_per_chord(sin))
        });
        let (apart, least) = ((r - middle.r).abs().max(1e-3), r.min(middle.r));
        let offset = (pass.max_d0 / least).min(1.0);
        let [error_u, error_v] = [0, 1].map(|i| {
            pass.seed_sigmas
                * (f64::from(middle.variances[i]) + self.points.largest_variances[station][i]).sqrt()
        });
        let half_width = (turn_there - turn_here).abs()
            + offset * (arc_per_chord(offset) - least / r.max(middle.r))
            + (error_u + WINDOW_SCATTERING * apart) / least;
        // A slow track's path is longer than its radius says.
        let detour = (z.abs() + max_z0) * r.max(middle.r) * (arc_there - arc_here).abs() / apart;
        let lever = if middle.on_disc || layer.shell.shape == Shape::Disc { z.abs() + max_z0 } else { 0.0 };
        let margin = if self.around.without_z { f64::INFINITY } else { error_v * (r.max(middle.r) + lever) };
        Some(Window { half_width, max_z0: max_z0 + detour, margin, any_radius })
    }

    #[inline(always)]
    fn find_headings<R: Real>(&mut self, zero: R, side: usize) {
        let (places, mut ends) = (&self.doublets.places[side], Corner::<Row>::default());
        let mut headings = std::mem::take(&mut self.doublets.headings[side]);
        headings.resize(places.len().div_ceil(LANES), Heading::default());
        for (places, headings) in places.chunks(LANES).zip(&mut headings) {
            for (lane, &place) in places.iter().enumerate() {
                ends.set_lane(lane, &Corner::from(&self.points.grid.items()[place as usize]));
            }
            for first in (0..places.len()).step_by(R::WIDTH) {
                headings.write::<R>(&self.heading(&ends.read(zero, first), side), first);
            }
            headings.slope.0[places.len()..].fill(f64::NAN);
        }
        self.doublets.headings[side] = headings;
    }

    #[inline(always)]
    fn heading<R: Real>(&self, end: &Corner<R>, side: usize) -> Heading<R> {
        let (pass, Middle { point: middle, surroundings }) = (self.pass, self.middle);
        let Surroundings { bending, field_variation, scatterer, twist, .. } = *surroundings;
        let ([x, y, z], sense, one) =
            (middle.position, if side == 0 { -1.0 } else { 1.0 }, end.r.constant(1.0));
        let (dx, dy, dz) = (end.position[0] - x, end.position[1] - y, end.position[2] - z);
        let length = (dx * dx + dy * dy + 1e-12).sqrt();
        let per_both = (length * end.r).inverse();
        let (per_length, per_r) = (per_both * end.r, per_both * length);
        // The circle through the axis and both points has the curvature 2 lean / r.
        let lean = (dy * x - dx * y) * per_both * sense;
        let (off_beam, max_lean) = (
            per_r * pass.max_d0,
            0.5 * CURVATURE_MARGIN * self.finder.strongest_bending / pass.min_pt * middle.r,
        );
        let most = (lean.abs() + off_beam).at_most(one * max_lean);
        let least = (lean.abs() - off_beam).at_least(one * 0.0);

        let half_turns = [
            (least * length * (1.0 / middle.r)).at_most(one),
            (most * length * (1.0 / middle.r)).at_most(one),
        ];
        let steepest = dz * per_length * sense;
        let shrink = [chord_per_arc(half_turns[0]), chord_per_arc(half_turns[1])];
        let slope = steepest * (shrink[0] + shrink[1]) * 0.5;
        let blur = steepest
            * ((shrink[0] - shrink[1]) * 0.5
                + (half_turns[1].squared() * half_turns[1]).squared() * SERIES_ERROR);

        let (slope2, lean2) = (slope.squared(), most.squared().at_most(one));
        let kappa = if bending.abs() > NO_BENDING {
            most * (2.0 / (bending.abs() * middle.r))
        } else {
            one * (1.0 / PT_WITHOUT_FIELD)
        };
        let turn = scatterer.in_every_lane(one).turn_variance(
            one.above(f64::from(!middle.on_disc)),
            kappa,
            slope,
            self.finder.filter.species.mass,
        ) * pass.scattering_scale;
        // The middle point's errors act on both doublets, so they count twice.
        let ([own_u, own_v], on_disc) =
            (middle.variances.map(|x| 2.0 * f64::from(x)), f64::from(middle.on_disc));
        let radial = end.variances[1] * end.on_disc + own_v * on_disc;
        let axial = end.variances[1] + own_v - radial;
        let across = (end.variances[0] + own_u + radial * lean2) * per_length.squared();
        let lean_variance = turn * 0.5
            + across * (per_r * middle.r).squared().at_least(one)
            + lean2 * field_variation.powi(2);
        let slope_variance = turn * (slope2 + 1.0) * 0.5
            + (axial + radial * slope2) * per_length.squared()
            + slope2 * lean2 * (turn + across);

        let lean_tolerance = lean_variance * pass.seed_sigmas.powi(2) + off_beam.squared() * 2.0;
        let is_wanted =
            least.below(max_lean + TURN_MARGIN) | (least - max_lean).squared().less(lean_tolerance);
        let [lean_tolerance, slope_tolerance] = if self.around.without_z {
            [(lean_tolerance + (per_r * twist).squared()) * WITHOUT_Z_INFLATION, one * f64::INFINITY]
        } else {
            [lean_tolerance, slope_variance * pass.seed_sigmas.powi(2) + blur.squared() * 2.0]
        };
        Heading {
            lean,
            slope: R::select(is_wanted, slope, one * f64::NAN),
            tolerances: [lean_tolerance, slope_tolerance],
        }
    }

    #[inline(always)]
    fn pair<R: Real>(&mut self, zero: R) {
        let Doublets { places: [inner, outer], headings, pairs, overwhelmed } = &mut *self.doublets;
        for (doublet, &place) in inner.iter().enumerate() {
            let a = headings[0][doublet / LANES].lane(doublet % LANES);
            if a.slope.is_nan() {
                continue;
            }
            for (row, others) in headings[1].iter().enumerate() {
                let mut agreeing = 0;
                for first in (0..LANES).step_by(R::WIDTH) {
                    let c = others.read(zero, first);
                    let agree = (c.slope - a.slope).squared().less(c.tolerances[1] + a.tolerances[1])
                        & (c.lean - a.lean).squared().less(c.tolerances[0] + a.tolerances[0]);
                    agreeing |= R::bits(agree) << first;
                }
                each_bit!(lane in agreeing => pairs.push([place, outer[row * LANES + lane]]));
            }
            if pairs.len() > self.budget.triplets {
                pairs.clear();
                *overwhelmed = true;
                return;
            }
        }
    }
}

/// What a doublet's point must meet.
struct Window {
    /// In azimuth.
    half_width: f64,
    max_z0: f64,
    /// What errors add to z0 times the points' difference in radius.
    margin: f64,
    /// Whether the track may have turned back towards the axis.
    any_radius: bool,
}

/// x / asin(x), to within [`SERIES_ERROR`] x⁶.
#[inline(always)]
fn chord_per_arc<R: Real>(sin: R) -> R {
    let square = sin.squared();
    -square * (square * (square * (square * 0.11 + 0.024) + 17.0 / 360.0) + 1.0 / 6.0) + 1.0
}

/// The radius on a shell, inwards or outwards, that lies furthest from `middle` on a track from the beam.
#[inline]
fn furthest_radius(
    shell: &Shell,
    depth: f64,
    beam: Vector,
    middle: &SpacePoint,
    max_z0: f64,
    sense: f64,
) -> f64 {
    let aside = beam[0].abs() + beam[1].abs();
    let r = if shell.shape == Shape::Cylinder {
        shell.position + sense * (depth + aside)
    } else {
        let z = shell.position - beam[2];
        let rise = middle.position[2] * z.signum() - max_z0;
        let scaled =
            if rise > 0.0 { middle.r * (z.abs() + sense * depth - max_z0) / rise } else { sense * f64::MAX };
        scaled.clamp(shell.range[0] - aside, shell.range[1] + aside)
    };
    r.max(1.0)
}
