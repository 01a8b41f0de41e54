//! The third step of seeding: whether two doublets lie on one helix, and how likely that is to be a track.
//!
//! The circle through the three space points is exact. So the test is in z: the slopes dz/ds of the two arcs must
//! agree within the errors and the scattering. Triplets of any middle points and events share a vector.

use std::f64::consts::TAU;

use crate::circle::arc_per_chord;
use crate::detector::{NO_BENDING, PT_WITHOUT_FIELD};
use crate::find::Finder;
use crate::find::odds::Origin;
use crate::find::space_points::Corner;
use crate::find::strategy::Pass;
use crate::kalman::material::Scatterer;
use crate::simd::math::quick_ln;
use crate::simd::{Real, lanewise};
use crate::vector::rotated;

/// A seed may be this many times as curved as the pass's slowest track, and turn by this much more, in rad.
pub const CURVATURE_MARGIN: f64 = 1.1;
pub const TURN_MARGIN: f64 = 0.02;
/// The range of pT at which material is taken to act on a seed, in GeV.
const PT_RANGE: [f64; 2] = [0.005, 100.0];
/// The χ² of the slopes counts this much, for the tails of scattering.
const CHI2_WEIGHT: f64 = 0.8;
/// The d0 of a seed without z is expected within this share of the most that it may be.
const D0_SHARE: f64 = 0.25;
/// The centre of a circle is taken to be at least this share of its radius from the axis.
const LEAST_LEAN: f64 = 0.1;

/// What is known of the tracks through a middle space point.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<R> {
    /// The curvature at q/pT = 1/GeV.
    pub bending: R,
    /// By what share the curvature may differ nearer to the beam.
    pub field_variation: R,
    pub scatterer: Scatterer<R>,
    /// 1 if the seed ignores z, and otherwise 0.
    pub without_z: R,
    /// How far beside the beam such a track seems to start, if it is seen along stereo wires.
    pub twist: R,
    /// How far from the beam a track may start.
    pub max_d0: R,
    /// How many tracks its event is expected to have left.
    pub tracks: R,
}
lanewise!(Surroundings: bending, field_variation, scatterer, without_z, twist, max_d0, tracks);

impl<R> Surroundings<R> {
    #[inline(always)]
    pub fn into_array(self) -> [R; 8] {
        let Self { bending, field_variation, scatterer, without_z, twist, max_d0, tracks } = self;
        [
            bending,
            field_variation,
            scatterer.radiation_lengths,
            scatterer.max_path_correction,
            without_z,
            twist,
            max_d0,
            tracks,
        ]
    }
}

impl<R> From<[R; 8]> for Surroundings<R> {
    #[inline(always)]
    fn from(
        [bending, field_variation, radiation_lengths, max_path_correction, without_z, twist, max_d0, tracks]: [R; 8],
    ) -> Self {
        let scatterer = Scatterer { radiation_lengths, max_path_correction };
        Self { bending, field_variation, scatterer, without_z, twist, max_d0, tracks }
    }
}

/// Three space points, inside out.
#[derive(Clone, Copy, Default)]
pub struct Triplet<R> {
    pub corners: [Corner<R>; 3],
    pub surroundings: Surroundings<R>,
}

/// The helix through a triplet.
#[derive(Clone, Copy, Default)]
pub struct Helix<R> {
    pub curvature: R,
    /// The two chords together.
    pub length: R,
    /// The variances of the bend at the middle point, in azimuth and in slope.
    pub kink_variances: [R; 2],
    /// The pT at which material acts on it.
    pub pt: R,
    /// The curvature at q/pT = 1/GeV.
    pub bending: R,
    /// At the inner point.
    pub direction: [R; 2],
    pub slope: R,
    /// See [`Origin::ln_density`].
    pub ln_density: R,
    /// See [`crate::find::odds`]. That of a seed without z only serves to compare it with others.
    pub evidence: R,
}
lanewise!(Helix: curvature, length, kink_variances, pt, bending, direction, slope, ln_density, evidence);

/// The straight line between two space points.
struct Chord<R> {
    direction: [R; 2],
    length: R,
    per_length: R,
    slope: R,
}

impl<R: Real> Chord<R> {
    #[inline(always)]
    fn new(from: &Corner<R>, to: &Corner<R>) -> Self {
        let (dx, dy) = (to.position[0] - from.position[0], to.position[1] - from.position[1]);
        let length = (dx * dx + dy * dy + 1e-12).sqrt();
        let per_length = length.inverse();
        let slope = (to.position[2] - from.position[2]) * per_length;
        Self { direction: [dx * per_length, dy * per_length], length, per_length, slope }
    }

    /// The slope of a helix between its ends.
    #[inline(always)]
    fn along_arc(&self, curvature: R) -> R {
        self.slope / arc_per_chord(curvature * self.length * 0.5)
    }
}

/// The helices, and which of them make seeds. None if no lane has one.
#[inline(always)]
pub fn fit<R: Real>(finder: &Finder, pass: &Pass, triplet: &Triplet<R>) -> Option<(Helix<R>, R::Mask)> {
    let Triplet { corners: [a, b, c], surroundings } = triplet;
    let Surroundings { bending, field_variation, scatterer, without_z, twist, max_d0, tracks } =
        *surroundings;
    let (inner, outer, has_z) = (Chord::new(a, b), Chord::new(b, c), without_z.below(0.5));
    let (zero, one, sigmas2) = (a.r.constant(0.0), a.r.constant(1.0), pass.seed_sigmas.powi(2));

    // The circle: ω = 2 sin(bend) / |c − a|.
    let sin = inner.direction[0] * outer.direction[1] - inner.direction[1] * outer.direction[0];
    let cos = inner.direction[0] * outer.direction[0] + inner.direction[1] * outer.direction[1];
    let span =
        (inner.length.squared() + outer.length.squared() + inner.length * outer.length * cos * 2.0).sqrt();
    let (curvature, length) = (sin * 2.0 / span, inner.length + outer.length);
    // How much an error of each point bends the path at the middle one.
    let levers = [
        inner.per_length.squared(),
        (inner.per_length + outer.per_length).squared(),
        outer.per_length.squared(),
    ];
    let turn_variance = a.variances[0] * levers[0] + b.variances[0] * levers[1] + c.variances[0] * levers[2];
    let max_curvature = CURVATURE_MARGIN * finder.strongest_bending / pass.min_pt;
    let excess = (length * (curvature.abs() - max_curvature) * 0.5 - TURN_MARGIN).at_least(zero);
    let mut is_seed = cos.above(0.0) & !(turn_variance * sigmas2).less(excess.squared());

    // The slopes of the two arcs.
    let slopes = [inner.along_arc(curvature).only_if(has_z), outer.along_arc(curvature).only_if(has_z)];
    let per_length = length.inverse();
    let slope = (slopes[0] * inner.length + slopes[1] * outer.length) * per_length;
    let slope2 = slope.squared();
    let kappa =
        (curvature / bending).abs().at_least(one * (1.0 / PT_RANGE[1])).at_most(one * (1.0 / PT_RANGE[0]));
    let kappa = R::select(bending.abs().above(NO_BENDING), kappa, one * (1.0 / PT_WITHOUT_FIELD));
    let scattering = scatterer.turn_variance(b.on_disc.above(0.5), kappa, slope, finder.filter.species.mass);
    let scattering = scattering * pass.scattering_scale;
    // On a disc an error in r is one in z too, and on an inclined track an error along it is one across it.
    let per_r = b.r.inverse();
    let tilt2 = ((b.position[0] * inner.direction[1] - b.position[1] * inner.direction[0]) * per_r).squared();
    let (mut dip_variance, mut radial) =
        (scattering * (slope2 + 1.0) + slope2 * tilt2 * (turn_variance + scattering), zero);
    for (corner, lever) in [(a, levers[0]), (b, levers[1]), (c, levers[2])] {
        dip_variance =
            dip_variance + corner.variances[1] * R::select(corner.on_disc.above(0.5), slope2, one) * lever;
        radial = radial.at_least(corner.variances[1] * corner.on_disc);
    }
    let turn_variance =
        turn_variance + scattering + (tilt2 * radial * levers[1]).only_if((b.on_disc + c.on_disc).above(0.5));
    let chi2 = (slopes[0] - slopes[1]).squared() / dip_variance;
    is_seed = is_seed & !chi2.above(sigmas2);
    if !R::any(is_seed) {
        return None;
    }

    // The perigee to the beam.
    let half_turn = (curvature * inner.length * 0.5).at_least(-one).at_most(one);
    let half_cos = (one - half_turn.squared()).sqrt();
    let [x, y] = rotated(inner.direction, half_cos, half_turn);
    let twice = (b.position[1] * x - b.position[0] * y) * 2.0 + curvature * b.r.squared();
    let d0 = twice / ((curvature * twice + 1.0).at_least(zero).sqrt() + 1.0);
    let d0_variance = turn_variance * ((a.r * b.r * per_length).squared() + a.r.squared())
        + a.variances[0]
        + (field_variation * curvature * a.r * b.r).squared();
    let beyond = (d0.abs() - twist - max_d0).at_least(zero);
    is_seed = is_seed & !(d0_variance * sigmas2).less(beyond.squared());
    let chord = ((b.r.squared() - d0.squared()) / (curvature * d0 + 1.0).at_least(one * LEAST_LEAN))
        .at_least(zero)
        .sqrt();
    let path = (chord * arc_per_chord(curvature * chord * 0.5)).only_if(has_z);
    let origin = Origin {
        d0,
        d0_variance: d0_variance + twist.squared(),
        z0: (b.position[2] - slope * path).only_if(has_z),
        z0_variance: dip_variance * path.squared(),
        slope,
    };

    // Tracks a unit of the five parameters become tracks a unit of five of the points' six coordinates.
    let sweep = bending.abs() * outer.length * length * (1.0 / finder.strategy.cuts.min_pt);
    let (mut odds, mut chance) =
        (tracks * levers[0] * outer.per_length, sweep + outer.length * (turn_variance * TAU).sqrt());
    for corner in [a, b, c] {
        odds = odds * R::select(corner.on_disc.above(0.5), slope.abs(), one);
        chance = chance * corner.density;
    }
    let ln_density = origin.ln_density(&finder.beam, 0.0);
    let mut evidence =
        ln_density + quick_ln(odds / chance) - (quick_ln(dip_variance * TAU) + chi2 * CHI2_WEIGHT) * 0.5;
    is_seed = is_seed & (evidence.above(pass.min_seed_evidence) | !has_z);
    if R::any(!has_z) {
        let spread = d0_variance + ((twist + max_d0) * D0_SHARE).squared();
        let sharpness = quick_ln(dip_variance * (d0_variance + max_d0.squared()) + 1e-30);
        evidence = R::select(has_z, evidence, (d0.squared() / spread + sharpness) * -0.5);
    }
    let kink_variances = [turn_variance, dip_variance];
    let (pt, direction) = (kappa.inverse(), rotated(inner.direction, half_cos, -half_turn));
    Some((
        Helix { curvature, length, kink_variances, pt, bending, direction, slope, ln_density, evidence },
        is_seed,
    ))
}
