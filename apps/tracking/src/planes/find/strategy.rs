//! Derives from the planes what to look for, and what to ask of a track.

use crate::Detector;
use crate::detector::MIN_HITS;
use crate::planes::acceptance::{Acceptance, kick};
use crate::planes::stack::Stack;

/// A pass looks this many sigma around what it expects.
pub const PRIOR_SIGMAS: f64 = 4.0;
/// The widths of the slopes in the early passes of a beam: one that is collimated, and one that is not or is askew.
const BEAM_SLOPES: [f64; 2] = [0.002, 0.02];
/// No track is looked for that is steeper than this.
const STEEPEST: f64 = 2.0;
/// The slowest track is turned by this, in rad, unless that makes it slower than this, in GeV.
const LARGEST_TURN: f64 = 0.75;
const SLOWEST: f64 = 0.1;
/// The first pass looks for tracks this many times as fast.
const FAST_FIRST: f64 = 2.5;
/// The second pass of a target widens it by this across and along the beam, in mm.
const DISPLACED: [f64; 2] = [0.75, 15.0];
/// Smooth discs around a hole may stand for staggered halves if there are this many.
const MANY_DISCS: usize = 12;

/// The finder's settings, as docs/detectors-reference.md describes them.
#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    pub min_hits: usize,
    pub max_holes: u32,
    /// Infinite where no field bends the tracks.
    pub min_p: f64,
    pub max_slope: f64,
    pub hit_chi2: f64,
}

/// What a pass expects of a track before its second hit.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub origin: Origin,
    /// The width of q/p around 0.
    pub sigma_qop: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Origin {
    /// A region around a point, with this width across and this half length along z.
    Target { centre: [f64; 3], sigma_xy: f64, reach: f64 },
    /// Anywhere upstream, with this width of the slopes.
    Upstream { sigma_slope: f64 },
}

pub struct Strategy {
    pub cuts: Cuts,
    /// From the narrowest expectation to the widest. Each has the hits that the earlier ones left.
    pub passes: Vec<Pass>,
    /// How many layers a track may skip before its direction is known.
    pub max_skips: u32,
    /// Whether every second layer may lie on the other side of the beam, although the file does not say so.
    pub may_stagger: bool,
}

impl Strategy {
    pub fn new(detector: &Detector, stack: &Stack) -> Self {
        let (acceptance, given) = (Acceptance::new(stack), detector.finder_overrides());
        let min_hits = given
            .min_hits
            .map_or((3 * acceptance.layers(0.1)).div_ceil(5).clamp(MIN_HITS, 12), |hits| hits as usize);
        let tracking = Vec::from_iter(stack.tracking());
        let slopes = tracking.windows(min_hits).map(|sheets| {
            let (first, last) = (sheets[0], sheets[min_hits - 1]);
            (first.radii[1] + last.radii[1]) / (last.z() - first.z())
        });
        let kick = kick(stack, detector.magnet());
        let of_beam =
            detector.beam_momentum().map_or(f64::INFINITY, |momentum| momentum / (2.0 * FAST_FIRST));
        let min_p = (kick / LARGEST_TURN).max(SLOWEST).min(of_beam);
        let cuts = Cuts {
            min_hits,
            max_holes: given.max_holes.unwrap_or(acceptance.layers(0.9).div_ceil(4).max(2) as u32),
            min_p: if detector.has_field() { given.min_p.unwrap_or(min_p) } else { f64::INFINITY },
            max_slope: given.max_slope.unwrap_or(slopes.fold(BEAM_SLOPES[1], f64::max).min(STEEPEST)),
            hit_chi2: given.hit_chi2.unwrap_or(900.0),
        };

        let widest = cuts.max_slope / PRIOR_SIGMAS;
        let mut origins = Vec::new();
        if let Some(beam) = stack.target {
            let reach = given.max_z0.unwrap_or(PRIOR_SIGMAS * beam.sigma_z);
            let target = |sigma_xy, reach| Origin::Target { centre: beam.centre, sigma_xy, reach };
            let aside = given.max_d0.map_or(DISPLACED[0], |d0| d0 / PRIOR_SIGMAS);
            let along = if given.max_z0.is_some() { 0.0 } else { PRIOR_SIGMAS * DISPLACED[1] };
            origins =
                vec![target(beam.sigma_xy, reach), target(libm::hypot(beam.sigma_xy, aside), reach + along)];
        } else {
            let narrower = BEAM_SLOPES.into_iter().filter(|&sigma| 2.0 * sigma < widest);
            origins.extend(narrower.map(|sigma_slope| Origin::Upstream { sigma_slope }));
        }
        if stack.target.is_none() || given.max_d0.is_none() {
            origins.push(Origin::Upstream { sigma_slope: widest });
        }
        let is_alone = origins.len() == 1;
        let pass = |(number, origin)| {
            let speed = if number == 0 && !is_alone { FAST_FIRST } else { 1.0 };
            Pass { origin, sigma_qop: 1.0 / (PRIOR_SIGMAS * speed * cuts.min_p) }
        };
        let are_smooth = !detector.has_planes() && detector.module_count() == 0;
        Self {
            cuts,
            passes: origins.into_iter().enumerate().map(pass).collect(),
            max_skips: (2 * acceptance.stagger() as u32 + 1).max(3),
            may_stagger: are_smooth && stack.hole > 0.0 && tracking.len() >= MANY_DISCS,
        }
    }
}
