//! A fitted track along z apart from its event, in a form that can travel to another process.

use super::dut::Prediction;
use crate::detector::MAX_DUTS;
use crate::track::{FIT_BYTES, take, take_fit, take_list, take_numbers, write_fit, write_numbers};
use crate::{PlaneState, Species, TrackFit};

/// The fit of one track, borrowed from wherever it is kept.
#[derive(Clone, Copy)]
pub struct Fitted<'a> {
    pub fit: &'a TrackFit,
    pub refits: &'a [TrackFit],
    /// Its hits along its flight, as numbers within the event.
    pub hits: &'a [u32],
    pub residuals: &'a [[f32; 4]],
    pub predictions: &'a [Prediction],
}

/// The same, with lists of its own.
#[derive(Clone, Debug, Default)]
pub struct LooseTrack {
    /// The fit, and then the refits.
    fits: Vec<TrackFit>,
    hits: Vec<u32>,
    residuals: Vec<[f32; 4]>,
    predictions: Vec<Prediction>,
}

impl From<Fitted<'_>> for LooseTrack {
    fn from(Fitted { fit, refits, hits, residuals, predictions }: Fitted) -> Self {
        Self {
            fits: [&[*fit], refits].concat(),
            hits: hits.into(),
            residuals: residuals.into(),
            predictions: predictions.into(),
        }
    }
}

impl LooseTrack {
    /// The most that [`Self::write_to`] appends, beside what it does for each hit.
    pub const MAX_BYTES: usize = size_of::<[u32; 4]>()
        + Species::ALL.len() * (FIT_BYTES + size_of::<[f64; 2]>())
        + MAX_DUTS * size_of::<Prediction>();

    pub fn borrowed(&self) -> Option<Fitted<'_>> {
        let (fit, refits) = self.fits.split_first()?;
        Some(Fitted {
            fit,
            refits,
            hits: &self.hits,
            residuals: &self.residuals,
            predictions: &self.predictions,
        })
    }

    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        let count = |count: usize, bytes: &mut Vec<u8>| bytes.extend((count as u32).to_le_bytes());
        count(self.fits.len(), bytes);
        for fit in &self.fits {
            let plane = fit.plane.unwrap_or_default();
            // The perigee is derived later, so its bytes are free to hold the parameters.
            write_fit(&TrackFit { perigee: plane.to_array().into(), ..*fit }, bytes);
            write_numbers([plane.z, plane.direction.into()], bytes);
        }
        count(self.hits.len(), bytes);
        bytes.extend(self.hits.iter().flat_map(|hit| hit.to_le_bytes()));
        count(self.residuals.len(), bytes);
        bytes.extend(self.residuals.as_flattened().iter().flat_map(|value| value.to_le_bytes()));
        count(self.predictions.len(), bytes);
        for &Prediction { point: [x, y, z], slopes: [tx, ty], errors: [u, v] } in &self.predictions {
            write_numbers([x, y, z, tx, ty, u, v], bytes);
        }
    }

    pub fn read_from(bytes: &mut &[u8]) -> Option<Self> {
        let mut track = Self::default();
        for _ in 0..u32::from_le_bytes(take(bytes)?) {
            let (fit, [z, direction]) = (take_fit(bytes)?, take_numbers(bytes)?);
            let [x, y, tx, ty, qop] = fit.perigee.to_array();
            let plane = Some(PlaneState { x, y, tx, ty, qop, z, direction: direction as i8 });
            track.fits.push(TrackFit { plane, perigee: Default::default(), ..fit });
        }
        track.hits.extend(take_list(bytes)?.iter().copied().map(u32::from_le_bytes));
        let residuals_of = |hit: &[u8; 16]| std::array::from_fn(|i| f32::from_le_bytes(hit.as_chunks().0[i]));
        track.residuals.extend(take_list(bytes)?.iter().map(residuals_of));
        for _ in 0..u32::from_le_bytes(take(bytes)?) {
            let [x, y, z, tx, ty, u, v] = take_numbers(bytes)?;
            track.predictions.push(Prediction { point: [x, y, z], slopes: [tx, ty], errors: [u, v] });
        }
        Some(track)
    }
}
