//! A detector whose sensors may be out of place.

use super::description::Numbers;
use super::{Detector, DetectorError};

impl Detector {
    /// The same detector with `tolerance`, in mm, added in quadrature to its resolutions and to the beam's width.
    pub(crate) fn loosened(&self, tolerance: f64) -> Result<Self, DetectorError> {
        let (mut description, widened) =
            (self.0.description.clone(), |&error: &f64| libm::hypot(error, tolerance));
        for resolution in description.layers.iter_mut().filter_map(|layer| layer.resolution.as_mut()) {
            *resolution = Numbers::Many(resolution.as_slice().iter().map(widened).collect());
        }
        description.beam.sigma_xy = widened(&description.beam.sigma_xy);
        Self::new(description)
    }
}
