//! The directions of most tracks of a beam from upstream.
//!
//! Steep tracks are chance or slow secondaries, yet a few of them would seem to say more of a plane's z than the
//! whole beam does. So only the core takes part.

use serde::{Deserialize, Serialize};

use crate::residuals::{self, Stage};
use crate::sums::Sums;

/// The core reaches this many widths to each side of the median.
const WIDTHS: f64 = 4.0;
/// Slopes are counted as the offsets that they give over this length, in mm.
const LENGTH: f64 = 50.0;

/// The ranges of tx and ty.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct BeamCore([[f64; 2]; 2]);

impl BeamCore {
    /// Adds a track to the histograms that `beam`, the beam's number among the layers, has.
    pub fn count(sums: &mut Sums, beam: usize, slopes: [f64; 2]) {
        for (axis, slope) in slopes.into_iter().enumerate() {
            residuals::count(sums, beam as u32, axis, Stage::After, LENGTH * slope);
        }
    }

    /// That of the counted tracks, if there are any, widened by `margin`.
    pub fn of(sums: &Sums, beam: usize, margin: f64) -> Option<Self> {
        let range = |axis| {
            let own = residuals::distribution(sums, beam as u32, axis, Stage::After)?;
            Some([-1.0, 1.0].map(|side| (own.median + side * WIDTHS * own.width) / LENGTH + side * margin))
        };
        Some(Self([range(0)?, range(1)?]))
    }

    pub fn holds(&self, slopes: [f64; 2]) -> bool {
        self.0.iter().zip(slopes).all(|(&[least, most], slope)| (least..=most).contains(&slope))
    }
}
