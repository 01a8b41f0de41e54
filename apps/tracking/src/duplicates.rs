//! Drops the found tracks that are another track's particle again.
//!
//! The finder follows a particle only outwards. A slow one that loops in the field comes back in and goes out
//! again, and each such leg is found by itself; one that runs inwards seems to go out with the opposite charge.
//! All legs lie on about the same circle, and their z0 differ by whole turns of the helix. And where a detector
//! reports each crossing as two close hits, the same leg is found twice.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use crate::beam::Beam;
use crate::detector::Slab;
use crate::fit::Fitted;
use crate::hit::Hit;
use crate::kalman::material::Scatterer;
use crate::kalman::state::{D, Estimate, KAPPA, PHI, SLOPE, Z};
use crate::navigator::NavigationSurface;
use crate::order::ascending;
use crate::vector::dot;
use crate::{Detector, Species, flags, parallel};

/// A track comes from the beam within this many sigma.
const PROMPT_SIGMAS: f64 = 4.0;
/// Two tracks are the same at their perigee within this χ², for five parameters.
const SAME_CHI2: f64 = 50.0;
/// Hits are the same within this χ², and tracks are clones if this share of the shorter one's hits are.
const SAME_HIT_CHI2: f64 = 20.0;
const CLONE_SHARE: f64 = 0.8;
/// Legs are compared across at most this many turns, and up to this χ² for four quantities.
const MAX_TURNS: i32 = 2;
const MAX_LEG_CHI2: f64 = 40.0;
/// In a busy event that χ² is lowered, until an unrelated track passes for a leg with at most this probability.
const CHANCE: f64 = 0.01;
/// Unrelated slow tracks are taken to be spread over these ranges: of the azimuth of the circle's centre, the
/// logarithm of its furthest radius, the slope, and z0 in mm.
const RANGES: [f64; 4] = [TAU, 1.5, 4.0, 600.0];
/// A looper's path through a layer, in thicknesses. It grazes those near its furthest radius.
const LOOPER_PATH_CORRECTION: f64 = 1.5;
/// The share of its momentum that a looper may lose in a turn, beyond the width that scattering gives.
const LOSS_A_TURN: f64 = 0.04;
/// Two legs have radii within these ratios.
const RADIUS_RATIOS: std::ops::Range<f64> = 0.5..2.0;
/// The field is taken to reach this many times as far out as the layers.
const FIELD_REACH: f64 = 2.0;
/// A thread's share of an event is at least this many tracks.
const LEGS_A_THREAD: usize = 256;

pub struct Duplicates {
    species: Species,
    /// What a typical layer holds.
    scatterer: Scatterer<f64>,
    /// The furthest radius from which a particle comes back.
    max_apex: f64,
}

/// A track as a part of a helix.
struct Leg<'a> {
    track: &'a Fitted,
    /// Its place among the legs, which are in order of bearing.
    place: usize,
    /// See [`bearing`].
    bearing: f64,
    /// +1 if it turns anticlockwise or not at all, and −1 otherwise.
    turn: f64,
    radius: f64,
    /// The size of its slope, which all legs share.
    steepness: f64,
    /// Its greatest distance from the axis.
    apex: f64,
    is_prompt: bool,
    /// The variance of the angle by which it scatters on its way to the apex.
    scattering: f64,
}

/// Two legs of one particle.
struct Pair {
    places: [usize; 2],
    /// Whether they are even the same turn of its helix.
    is_same: bool,
}

impl Duplicates {
    pub fn new(detector: &Detector, species: Species) -> Self {
        let mut layers = NavigationSurface::merged(detector);
        layers.truncate(detector.layer_count());
        layers.sort_by(|a, b| a.shell.slab.radiation_lengths.total_cmp(&b.shell.slab.radiation_lengths));
        let Slab { radiation_lengths, max_path_correction, .. } = layers[layers.len() / 2].shell.slab;
        let outermost = detector.layer_outlines().flatten().map(|(_, r)| r).fold(0.0, f64::max);
        Self {
            species,
            scatterer: Scatterer { radiation_lengths, max_path_correction },
            max_apex: FIELD_REACH * outermost,
        }
    }

    /// Says for each of an event's tracks whether it stays. `hit` gives a hit by its number.
    pub fn survivors(
        &self,
        beam: &Beam,
        tracks: &[&Fitted],
        hit: impl Fn(u32) -> Option<Hit> + Sync,
    ) -> Vec<bool> {
        let order = Vec::from_iter(ascending(tracks, |track| bearing(track)));
        let legs = parallel::map(order.len(), LEGS_A_THREAD, |at| self.leg(beam, at, tracks[order[at]]));
        let loopers = legs.iter().filter(|leg| leg.apex < self.max_apex).count();
        let density = loopers as f64 / RANGES.iter().product::<f64>();
        let pairs = parallel::in_pieces(&legs, LEGS_A_THREAD, |some| {
            let mut pairs = Vec::new();
            some.iter().for_each(|leg| self.add_pairs(leg, &legs, density, &hit, &mut pairs));
            pairs
        });

        // Each track points at an earlier leg of its particle, or at itself.
        let mut firsts = Vec::from_iter(0..legs.len());
        for Pair { places, is_same } in pairs {
            let [a, b] = places.map(|leg| first_of(&firsts, leg));
            let (earlier, later) = if legs[a].rank() > legs[b].rank() { (a, b) } else { (b, a) };
            // One leg may by chance suit two particles from the beam.
            if is_same || !legs[later].is_prompt {
                firsts[later] = earlier;
            }
        }
        let mut stays = vec![true; legs.len()];
        order.iter().enumerate().for_each(|(at, &number)| stays[number] = firsts[at] == at);
        stays
    }

    /// Lists those among the `legs` that are of the same particle as one of them.
    fn add_pairs(
        &self,
        leg: &Leg,
        legs: &[Leg],
        density: f64,
        hit: &impl Fn(u32) -> Option<Hit>,
        pairs: &mut Vec<Pair>,
    ) {
        let Estimate { state, covariance } = &leg.track.at_perigee;
        let may_loop = !leg.is_prompt && leg.apex < self.max_apex;
        let mut window = (2.0 * SAME_CHI2 * covariance[(PHI, PHI)]).sqrt();
        if may_loop {
            let sigmas = leg.sigmas(leg, 1);
            window = window.max(sigmas[0] * (f64::from(MAX_TURNS) * max_leg_chi2(sigmas, density)).sqrt());
        }
        let slope_window = (window * state.secant_squared().sqrt())
            .max((2.0 * SAME_CHI2 * covariance[(SLOPE, SLOPE)]).sqrt());
        let compare = |partner: &Leg| {
            let is_same = leg.meets_at_perigee(partner)
                && if leg.turn == partner.turn {
                    are_clones(leg.track, partner.track, hit)
                } else {
                    // Two particles from the beam may well fly back to back.
                    !leg.is_prompt && !partner.is_prompt
                };
            (is_same || (may_loop && leg.is_turns_from(partner, density)))
                .then_some(Pair { places: [leg.place, partner.place], is_same })
        };
        let is_near = |other: &&Leg| wrapped(other.bearing - leg.bearing).abs() < window;
        let is_as_steep = |other: &&Leg| (other.steepness - leg.steepness).abs() <= slope_window;
        let others = legs[leg.place + 1..].iter().chain(&legs[..leg.place]);
        pairs.extend(others.clone().take_while(is_near).filter(is_as_steep).filter_map(compare));
        pairs.extend(others.rev().take_while(is_near).filter(is_as_steep).filter_map(compare));
    }

    fn leg<'a>(&self, beam: &Beam, place: usize, track: &'a Fitted) -> Leg<'a> {
        let (perigee, state, c) = (&track.fit.perigee, &track.at_perigee.state, &track.at_perigee.covariance);
        let (turn, radius) = (curvature(track).signum(), 1.0 / curvature(track).abs());
        let is_near = |miss: f64, variance: f64| miss * miss < PROMPT_SIGMAS.powi(2) * variance;
        let inverse_p2 = perigee.qop * perigee.qop;
        let a_layer = self.scatterer.angle_variance(
            LOOPER_PATH_CORRECTION * state.secant_squared().sqrt(),
            inverse_p2,
            self.species.mass,
        );
        Leg {
            track,
            place,
            bearing: bearing(track),
            turn,
            radius,
            steepness: state.slope.abs(),
            apex: 2.0 * radius + turn * perigee.d0,
            is_prompt: is_near(perigee.d0 - state.left(&beam.centre), c[(D, D)] + beam.sigma_xy.powi(2))
                && is_near(perigee.z0 - beam.centre[2], c[(Z, Z)] + beam.sigma_z.powi(2)),
            scattering: a_layer * track.hits.len() as f64 + c[(PHI, PHI)],
        }
    }
}

impl Leg<'_> {
    /// The first leg of a particle comes from the beam, or else has lost the least momentum.
    /// Of two clones the one with more hits stays.
    fn rank(&self) -> (bool, usize, f64, usize) {
        let hits = if self.is_prompt { self.track.hits.len() } else { 0 };
        (self.is_prompt, hits, -self.track.fit.perigee.qop.abs(), self.place)
    }

    /// Whether both are at their perigee on the same helix, in either direction.
    fn meets_at_perigee(&self, other: &Self) -> bool {
        let (sense, [a, b]) = (self.turn * other.turn, [self, other].map(|leg| &leg.track.at_perigee));
        let [perigee_a, perigee_b] = [self, other].map(|leg| &leg.track.fit.perigee);
        let chi2 = |i, difference: f64, slack: f64| {
            difference * difference / (a.covariance[(i, i)] + b.covariance[(i, i)] + slack * slack)
        };
        // The fit has added the energy loss to a leg that runs inwards, where it should have taken it off.
        chi2(Z, perigee_a.z0 - perigee_b.z0, 0.0)
            + chi2(D, perigee_a.d0 - sense * perigee_b.d0, 0.0)
            + chi2(PHI, wrapped(self.bearing - other.bearing), 0.0)
            + chi2(SLOPE, a.state.slope - sense * b.state.slope, 0.0)
            + chi2(KAPPA, a.state.kappa - sense * b.state.kappa, LOSS_A_TURN * a.state.kappa)
            < SAME_CHI2
    }

    /// How much two legs that are so many turns apart differ in the four quantities of [`RANGES`].
    fn sigmas(&self, other: &Self, turns: i32) -> [f64; 4] {
        let (state, turns) = (&self.track.at_perigee.state, f64::from(turns.abs()));
        let (angle, secant2) =
            (((self.scattering + other.scattering) * turns).sqrt(), state.secant_squared());
        let (pitch, loss) = (TAU * self.radius * state.slope * turns, LOSS_A_TURN * turns);
        let along = libm::hypot(0.5 * PI * self.radius * angle * secant2 * turns, loss * pitch);
        [angle * secant2.sqrt(), libm::hypot(angle, loss), angle * secant2, along]
    }

    /// Whether `other` is the same particle, one or more turns earlier or later.
    fn is_turns_from(&self, other: &Self, density: f64) -> bool {
        if !RADIUS_RATIOS.contains(&(self.radius / other.radius)) {
            return false;
        }
        let own_slope = self.track.at_perigee.state.slope;
        let slope = self.turn * other.turn * other.track.at_perigee.state.slope;
        let pitch = PI * (self.radius * own_slope + other.radius * slope);
        let rise = other.track.fit.perigee.z0 - self.track.fit.perigee.z0;
        let apart = 2.0 * (other.apex - self.apex) / (other.apex + self.apex);
        (1..=MAX_TURNS).any(|turns| {
            let sigmas = self.sigmas(other, turns);
            // A leg from the beam is the first, so it cannot be the one that is further along the helix.
            let way = if other.is_prompt { -self.turn * other.turn } else { (rise * pitch).signum() };
            let misses = [
                wrapped(other.bearing - self.bearing),
                apart,
                slope - own_slope,
                rise - way * f64::from(turns) * pitch,
            ];
            let chi2: f64 = misses.iter().zip(sigmas).map(|(miss, sigma)| (miss / sigma).powi(2)).sum();
            chi2 < max_leg_chi2(sigmas, density)
        })
    }
}

/// A track's, or 0 if that is not measured.
fn curvature(track: &Fitted) -> f64 {
    if track.fit.flags & flags::MOMENTUM_UNMEASURED == 0 { track.curvature + 0.0 } else { 0.0 }
}

/// The azimuth from the z axis to the centre of a track's circle, in [0, 2π].
fn bearing(track: &Fitted) -> f64 {
    let azimuth = track.fit.perigee.phi + FRAC_PI_2.copysign(curvature(track));
    azimuth + TAU * f64::from(azimuth < 0.0)
}

/// The χ² within which [`CHANCE`] unrelated tracks are expected. A ball in four dimensions has the volume π²r⁴/2.
fn max_leg_chi2(sigmas: [f64; 4], density: f64) -> f64 {
    (CHANCE / (0.5 * PI * PI * density * sigmas.iter().product::<f64>())).sqrt().min(MAX_LEG_CHI2)
}

/// Whether two tracks have their hits in the same places.
fn are_clones(a: &Fitted, b: &Fitted, hit: impl Fn(u32) -> Option<Hit>) -> bool {
    let [a, b] = [a, b].map(|track| Vec::from_iter(track.hits.iter().filter_map(|&number| hit(number))));
    let coincide = |a: &Hit, b: &Hit| {
        let (residual, _) = a.measurement.compare(&a.surface, &b.point(), true);
        let variances = [0, 1].map(|i| a.measurement.variances[i] + b.measurement.variances[i]);
        let pulls = [residual[0] / variances[0].sqrt(), residual[1] / variances[1].sqrt(), 0.0];
        (a.layer, a.module) == (b.layer, b.module) && dot(pulls, pulls) < SAME_HIT_CHI2
    };
    let shared = a.iter().filter(|own| b.iter().any(|other| coincide(own, other))).count();
    shared as f64 >= CLONE_SHARE * a.len().min(b.len()) as f64
}

fn first_of(firsts: &[usize], mut leg: usize) -> usize {
    while firsts[leg] != leg {
        leg = firsts[leg];
    }
    leg
}

/// A difference of two angles in [0, 2π), the short way round.
fn wrapped(angle: f64) -> f64 {
    angle - TAU * (f64::from(angle > PI) - f64::from(angle < -PI))
}
