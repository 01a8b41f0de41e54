//! Where collisions happen.

mod focus;
mod survey;

pub use survey::{BeamPosition, BeamSurvey};

use crate::Calibration;
use crate::fit::Fitted;
use crate::vector::{Vector, radius};
use focus::{Focus, Ray};

/// How far a given centre may lie from the z axis and along it, in mm. The order in which tracks meet the
/// layers is worked out for the axis.
const MAX_OFFSET: [f64; 2] = [20.0, 1e5];
/// An event gets a beam position of its own if that lowers its tracks' bounded χ² by this much,
/// which takes three tracks or more.
const OWN_BEAM_GAIN: f64 = 32.0;
/// The factor on the variance of such a position. The vertex fit uses the same tracks again, so it must weigh little.
const OWN_BEAM_INFLATION: f64 = 20.0;

/// A Gaussian region along z.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beam {
    pub centre: Vector,
    /// Its width in x and in y, with the error of the centre.
    pub sigma_xy: f64,
    pub sigma_z: f64,
    /// Whether the user has given the centre, which tracks then do not overrule.
    pub is_given: bool,
}

pub fn check_centre(centre: Vector) -> Result<(), String> {
    let [aside, along] = MAX_OFFSET;
    if radius(centre) <= aside && centre[2].abs() <= along {
        return Ok(());
    }
    Err(format!(
        "the beam's centre is {centre:?}, but must lie within {aside} mm of the z axis and {along} mm along it"
    ))
}

impl Beam {
    pub fn calibrated(self, calibration: &Calibration) -> Self {
        calibration.beam.map_or(self, |centre| Self { centre, is_given: true, ..self })
    }

    pub fn measured(self, position: BeamPosition) -> Self {
        let sigma_xy = libm::hypot(self.sigma_xy, position.error);
        if self.is_given { self } else { Self { centre: position.centre, sigma_xy, ..self } }
    }

    /// The beam of one event, if its tracks clearly meet somewhere else. That keeps vertices right when the beam
    /// moves during a job, or could not be measured before it.
    pub fn overruled_by(&self, tracks: &[&Fitted]) -> Option<Self> {
        let (assumed, rays) =
            ([self.centre[0], self.centre[1]], || tracks.iter().filter_map(|track| Ray::of(track)));
        let missing = rays().filter(|ray| !ray.passes(assumed, self.sigma_xy)).count();
        if self.is_given || missing < 3 || 3 * missing < tracks.len() {
            return None;
        }
        let rays = Vec::from_iter(rays());
        let focus = Focus::of(&rays, assumed, self.sigma_xy)?;
        let loss = |point| rays.iter().map(|ray| ray.bounded_chi2(point, self.sigma_xy)).sum::<f64>();
        let is_clear = loss(assumed) - loss(focus.point) > OWN_BEAM_GAIN && 2 * focus.rays > rays.len();
        is_clear.then(|| Self {
            centre: [focus.point[0], focus.point[1], self.centre[2]],
            sigma_xy: libm::hypot(self.sigma_xy, OWN_BEAM_INFLATION.sqrt() * focus.error()),
            ..*self
        })
    }
}
