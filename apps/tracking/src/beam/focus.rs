//! The point in the transverse plane through which most tracks pass.
//!
//! It is a least-squares fit of d0 = −x sin φ + y cos φ with Tukey's weights. The tracks' errors start out
//! widened to millimetres and shrink step by step, so the fit settles on the densest crossing from far away.

use crate::fit::Fitted;
use crate::flags;
use crate::kalman::state::{D, PHI};
use crate::kalman::update::times;

/// What is added to each track's error at first, in mm, and how often that is halved.
const FIRST_BLUR: f64 = 4.0;
const HALVINGS: usize = 11;
/// Steps with the true errors.
const LAST_STEPS: usize = 3;
/// A track has no weight beyond this χ².
const TUKEY_CHI2: f64 = 20.0;
/// A track passes through a point within this χ², and no miss counts for more.
const PASSING_CHI2: f64 = 12.0;
/// The fit is held this loosely to where it starts, in mm, so that parallel tracks give a point too.
const LEASH: f64 = 20.0;
/// A track that passes further from the axis than this, in mm, says nothing of the beam.
const MAX_D0: f64 = 25.0;

/// A track near the z axis, seen along it.
#[derive(Clone, Copy)]
pub struct Ray {
    d0: f64,
    /// The cosine and sine of the azimuth.
    direction: [f64; 2],
    half_curvature: f64,
    /// The variance of d0, and its first and second order in the path.
    variance: [f64; 3],
}

impl Ray {
    /// None for a track that is not to be trusted or is far away.
    pub fn of(track: &Fitted) -> Option<Self> {
        let (state, c) = (&track.at_perigee.state, &track.at_perigee.covariance);
        let is_sound = track.fit.flags & (flags::POOR_CHI2 | flags::NOT_CONVERGED) == 0;
        (is_sound && track.fit.perigee.d0.abs() < MAX_D0).then(|| Self {
            d0: track.fit.perigee.d0,
            direction: state.direction,
            half_curvature: 0.5 * track.curvature,
            variance: [c[(D, D)], 2.0 * c[(D, PHI)], c[(PHI, PHI)]],
        })
    }

    /// How far to the left of a point it passes, and the variance of that.
    fn miss(&self, [x, y]: [f64; 2]) -> (f64, f64) {
        let ([cos, sin], [here, first, second]) = (self.direction, self.variance);
        let path = x * cos + y * sin;
        (
            self.d0 + self.half_curvature * path * path - (y * cos - x * sin),
            here + path * (first + path * second),
        )
    }

    /// Its χ² to a beam of this width through `point`, up to that of a clear miss.
    pub fn bounded_chi2(&self, point: [f64; 2], width: f64) -> f64 {
        let (miss, variance) = self.miss(point);
        (miss * miss / (variance + width * width)).min(PASSING_CHI2)
    }

    pub fn passes(&self, point: [f64; 2], width: f64) -> bool {
        let (miss, variance) = self.miss(point);
        miss * miss < PASSING_CHI2 * (variance + width * width)
    }
}

pub struct Focus {
    pub point: [f64; 2],
    /// As xx, xy and yy, for tracks that are independent.
    pub covariance: [f64; 3],
    /// How many pass through it.
    pub rays: usize,
}

impl Focus {
    /// That of tracks from a beam of this width, looked for around `start`. None if fewer than three meet.
    pub fn of(rays: &[Ray], start: [f64; 2], width: f64) -> Option<Self> {
        let (mut point, mut covariance) = (start, [0.0; 3]);
        let blurs = std::iter::successors(Some(FIRST_BLUR), |blur| Some(0.5 * blur)).take(HALVINGS);
        for blur in blurs.chain([0.0; LAST_STEPS]) {
            let leash = 1.0 / (LEASH * LEASH);
            let ([mut xx, mut xy, mut yy], mut pull) =
                ([leash, 0.0, leash], [0, 1].map(|i| leash * (start[i] - point[i])));
            for ray in rays {
                let ((miss, variance), [cos, sin]) = (ray.miss(point), ray.direction);
                let per_variance = 1.0 / (variance + width * width + blur * blur);
                let weight = (1.0 - miss * miss * per_variance / TUKEY_CHI2).max(0.0).powi(2) * per_variance;
                (xx, xy, yy) = (xx + weight * sin * sin, xy - weight * sin * cos, yy + weight * cos * cos);
                pull = [pull[0] - weight * miss * sin, pull[1] + weight * miss * cos];
            }
            covariance = [yy, -xy, xx].map(|element| element / (xx * yy - xy * xy));
            let step = times(&covariance, pull);
            point = [point[0] + step[0], point[1] + step[1]];
        }
        let rays = rays.iter().filter(|ray| ray.passes(point, width)).count();
        (rays >= 3 && super::check_centre([point[0], point[1], 0.0]).is_ok()).then_some(Self {
            point,
            covariance,
            rays,
        })
    }

    /// The larger of its errors in x and y.
    pub fn error(&self) -> f64 {
        self.covariance[0].max(self.covariance[2]).sqrt()
    }
}
