//! The first step of seeding: where on its neighbouring stations the tracks through a middle point can be.
//!
//! It takes a middle point a lane.

use super::MiddlePoint;
use super::triplets::{CURVATURE_MARGIN, Surroundings};
use crate::circle::arc_per_chord;
use crate::detector::{Field, Layer, NO_BENDING, Shape};
use crate::find::index::HitIndex;
use crate::find::space_points::{Corner, SpacePoints};
use crate::find::strategy::Pass;
use crate::find::{Finder, odds};
use crate::simd::{Lanewise, Real, SINGLE_LANES, SingleRow, lanewise};
use crate::vector::{Vector, radius};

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
/// The share by which the curvature is taken to vary along any track, and the part of a map's change that adds to it.
const FIELD_VARIATION: [f64; 2] = [0.005, 0.3];

/// A middle point, and what is known of the tracks through it.
#[derive(Clone, Copy, Default)]
pub struct Middle<R> {
    pub point: Corner<R>,
    pub per_r: R,
    /// The sine of the greatest angle to the radial direction at which a wanted track from the beam passes it.
    pub max_lean: R,
    /// The q/pT of such a track for each unit of that sine; 0 without a field.
    pub kappa_per_lean: R,
    pub surroundings: Surroundings<R>,
}
lanewise!(Middle: point, per_r, max_lean, kappa_per_lean, surroundings);

/// What a doublet's other point must meet.
#[derive(Clone, Copy, Default)]
pub struct Bounds<R> {
    /// In azimuth.
    pub half_width: R,
    pub max_z0: R,
    /// What errors add to z0 times the points' difference in radius.
    pub margin: R,
}
lanewise!(Bounds: half_width, max_z0, margin);

/// A station in which some lanes look for doublets.
pub struct Target {
    pub station: usize,
    /// A bit for each.
    pub lanes: u32,
    pub bounds: Bounds<SingleRow>,
    /// Whether a track may have turned back towards the axis on its way there.
    pub at_any_radius: bool,
}

/// Middle points that have the same neighbours.
#[derive(Default)]
pub struct Block {
    pub middles: Middle<SingleRow>,
    /// Inwards and outwards.
    pub targets: [Vec<Target>; 2],
}

impl Block {
    /// Returns the bits of the lanes that have a station on either side.
    #[inline(always)]
    pub fn prepare<R: Real>(
        &mut self,
        zero: R,
        finder: &Finder,
        pass: &Pass,
        index: &HitIndex,
        points: &SpacePoints,
        middles: &[MiddlePoint],
    ) -> u32 {
        let around = middles[0].around;
        let layer_of = |station: usize| &finder.layers()[finder.strategy.stations[station].layer];
        let (own, mut routes) = (layer_of(around.middle), [SingleRow::default(); 2]);
        for first in (0..middles.len()).step_by(R::WIDTH) {
            let (mut octets, mut tracks) = ([&points.points[0].octet; SINGLE_LANES], [0f32; SINGLE_LANES]);
            for lane in 0..R::WIDTH {
                let middle = &middles[(first + lane).min(middles.len() - 1)];
                octets[lane] = &points.points[middle.place as usize].octet;
                tracks[lane] = odds::expected_tracks(index.events[middle.event as usize].free_hits);
            }
            let point = Corner::from(zero.gather(&octets));
            let surroundings =
                surroundings(finder, pass, &point, around.middle, around.without_z, zero.load_from(&tracks));
            let (per_r, bending) = (point.r.inverse(), surroundings.bending.abs());
            let max_lean = point.r * (0.5 * CURVATURE_MARGIN * finder.strongest_bending / pass.min_pt);
            let kappa_per_lean = (per_r * 2.0 / bending).only_if(bending.above(NO_BENDING));
            let middle = Middle { point, per_r, max_lean, kappa_per_lean, surroundings };
            self.middles.write::<R>(&middle, first);
            routes.write::<R>(&middle.range_on_layer(own, pass, finder.beam.centre), first);
        }

        let mut hopeful = (1 << middles.len()) - 1;
        for (side, stations) in [&around.inner, &around.outer].into_iter().enumerate() {
            let (mut reached, sense) = (0, if side == 0 { -1.0 } else { 1.0 });
            self.targets[side].clear();
            for &(station, [min, max]) in stations {
                let (mut lanes, mut variances) =
                    (if around.without_z { u32::MAX } else { 0 }, [SingleRow::default(); 2]);
                for first in (0..middles.len()).step_by(R::WIDTH) {
                    let [low, high] = routes.read(zero, first);
                    lanes |= R::bits(high.above(min) & low.below(max)) << first;
                }
                if lanes & hopeful == 0 {
                    continue;
                }
                for (lane, middle) in middles.iter().enumerate().take(SINGLE_LANES) {
                    let row = points.row(middle.event as usize, station);
                    [variances[0].0[lane], variances[1].0[lane]] = points.rows[row].largest_variances;
                    lanes &= !(u32::from(points.grid.row(row).is_empty()) << lane);
                }
                if lanes & hopeful == 0 {
                    continue;
                }
                let (layer, mut bounds, mut in_reach) =
                    (layer_of(station), Bounds::<SingleRow>::default(), 0);
                let at_any_radius = own.shell.shape == Shape::Disc && layer.shell.shape == Shape::Disc;
                for first in (0..middles.len()).step_by(R::WIDTH) {
                    let middle = self.middles.read(zero, first);
                    let (found, is_beyond) =
                        middle.bounds(finder, pass, layer, variances.read(zero, first), sense);
                    bounds.write::<R>(&found, first);
                    in_reach |= R::bits(is_beyond) << first;
                }
                lanes &= if at_any_radius { hopeful } else { hopeful & in_reach };
                self.targets[side].push(Target { station, lanes, bounds, at_any_radius });
                reached |= lanes;
            }
            hopeful &= reached;
        }
        hopeful
    }
}

#[inline(always)]
fn surroundings<R: Real>(
    finder: &Finder,
    pass: &Pass,
    point: &Corner<R>,
    station: usize,
    without_z: bool,
    tracks: R,
) -> Surroundings<R> {
    let (field, beam, [x, y, z]) = (finder.filter.detector.field(), finder.beam.centre, point.position);
    let mut bendings = [x.constant(field.bending(beam)); 2];
    if let Field::Map(_) = field {
        for (bending, share) in bendings.iter_mut().zip([1.0, 0.5]) {
            *bending = field.bending_along(
                [x * share + beam[0], y * share + beam[1], z * share + beam[2]],
                point.position,
            );
        }
    }
    let [bending, half_way] = bendings;
    let change = ((bending - half_way).abs() / bending.abs().at_least(x.constant(NO_BENDING)))
        .at_most(x.constant(1.0));
    let stereo = finder.layers()[finder.strategy.stations[station].layer].stereo[1].abs();
    Surroundings {
        bending,
        field_variation: change * FIELD_VARIATION[1] + FIELD_VARIATION[0],
        scatterer: finder.scatterers[station].read(x, 0),
        without_z: x.constant(without_z.into()),
        twist: x.constant(if without_z { stereo * (pass.max_z0 + beam[2].abs()) } else { 0.0 }),
        max_d0: (point.r * pass.max_d0_share).at_most(x.constant(pass.max_d0)),
        tracks,
    }
}

impl<R: Real> Middle<R> {
    /// Where along its layer straight tracks from the beam region's middle can be that go the same way as its own.
    #[inline(always)]
    fn range_on_layer(&self, layer: &Layer, pass: &Pass, beam: Vector) -> [R; 2] {
        let (along, stray) = if layer.shell.shape == Shape::Disc {
            (self.point.r, radius(beam))
        } else {
            (self.point.position[2] + beam[2], STRAY_Z0 * pass.max_z0)
        };
        let stray = along.abs() * STRAY_SHARE
            + self.surroundings.max_d0 * STRAY_D0
            + self.point.variances[1].sqrt() * STRAY_SIGMAS
            + stray;
        [along - stray, along + stray]
    }

    /// Those on a layer inwards (`sense` −1) or outwards (+1) whose points have at most these variances,
    /// and whether a track gets further in or out on its way there.
    #[inline(always)]
    fn bounds(
        &self,
        finder: &Finder,
        pass: &Pass,
        layer: &Layer,
        variances: [R; 2],
        sense: f64,
    ) -> (Bounds<R>, R::Mask) {
        let (point, max_d0, zero) = (&self.point, self.surroundings.max_d0, self.per_r.constant(0.0));
        let (z, one) = (point.position[2].abs(), zero.constant(1.0));
        let shift =
            (max_d0 * self.per_r).at_least(zero.constant(Z0_SHIFT[0])).at_most(zero.constant(Z0_SHIFT[1]));
        let max_z0 = max_d0 * 2.0 + z * shift + pass.max_z0;
        let r = furthest_radius(layer, finder.beam.centre, point, max_z0, sense);

        // The slowest track's direction and path at both radii.
        let half_curvature = 0.5 * finder.strongest_bending / pass.min_pt;
        let (sin_there, sin_here) =
            ((r * half_curvature).at_most(one), (point.r * half_curvature).at_most(one));
        let (arc_there, arc_here) = (arc_per_chord(sin_there), arc_per_chord(sin_here));
        let (apart, least, most) = ((r - point.r).abs() + 1e-3, r.at_most(point.r), r.at_least(point.r));
        let (per_least, on_disc) = (least.inverse(), layer.shell.shape == Shape::Disc);
        let offset = (max_d0 * per_least).at_most(one);
        let error_u = (point.variances[0] + variances[0]).sqrt() * pass.seed_sigmas;
        let error_v = (point.variances[1] + variances[1]).sqrt() * pass.seed_sigmas;
        let half_width = (sin_there * arc_there - sin_here * arc_here).abs()
            + offset * (arc_per_chord(offset) - least / most)
            + (error_u + apart * WINDOW_SCATTERING) * per_least;
        // A slow track's path is longer than its radius says.
        let detour = (z + max_z0) * most * (arc_there - arc_here).abs() / apart;
        let lever = (z + max_z0).only_if((point.on_disc + f64::from(on_disc)).above(0.0));
        let margin = R::select(
            self.surroundings.without_z.above(0.0),
            zero.constant(f64::INFINITY),
            error_v * (most + lever),
        );
        (Bounds { half_width, max_z0: max_z0 + detour, margin }, ((r - point.r) * sense).above(0.0))
    }
}

/// The radius on a layer, inwards or outwards, that lies furthest from `middle` on a track from the beam.
#[inline(always)]
fn furthest_radius<R: Real>(layer: &Layer, beam: Vector, middle: &Corner<R>, max_z0: R, sense: f64) -> R {
    let (shell, aside) = (&layer.shell, beam[0].abs() + beam[1].abs());
    if shell.shape == Shape::Cylinder {
        return max_z0.constant((shell.position + sense * (layer.depth + aside)).max(1.0));
    }
    let z = shell.position - beam[2];
    let rise = middle.position[2] * z.signum() - max_z0;
    let scaled = middle.r * (-max_z0 + (z.abs() + sense * layer.depth)) / rise;
    R::select(rise.above(0.0), scaled, rise.constant(sense * f64::INFINITY))
        .at_most(rise.constant(shell.range[1] + aside))
        .at_least(rise.constant((shell.range[0] - aside).max(1.0)))
}
