//! Single tracks before and after their fit, in a form that can travel to another process.
//!
//! The bytes are for processes of one job, and are not to be stored.

use crate::fit::Fitted;
use crate::kalman::state::{Covariance, Estimate, State};
use crate::planes::LooseTrack;
use crate::{RawEvent, Species, TrackFit};

/// A hit as the input gave it.
pub(crate) struct RawHit {
    /// Its number within its event.
    pub number: u32,
    pub layer: u16,
    pub module: u32,
    pub point: [f64; 3],
    pub errors: [f32; 2],
}

/// The hits of one track: all that a fit needs beside the detector.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawTrack {
    /// Kept as they travel, so that sending a track is one copy.
    hits: Vec<[u8; HIT_BYTES]>,
}

const HIT_BYTES: usize = 42;

impl RawTrack {
    /// The hits with these numbers, of an event whose lists have been checked.
    pub(crate) fn new(event: &RawEvent, numbers: &[u32]) -> Self {
        let (points, errors) = (event.positions.as_chunks::<3>().0, event.errors.as_chunks::<2>().0);
        let encode = |&number: &u32| {
            let (hit, mut bytes) = (number as usize, [0; HIT_BYTES]);
            let errors = errors.get(hit).copied().unwrap_or_default();
            bytes[..4].copy_from_slice(&number.to_le_bytes());
            bytes[4..6].copy_from_slice(&(event.layers[hit] as u16).to_le_bytes());
            bytes[6..10].copy_from_slice(&event.modules[hit].to_le_bytes());
            bytes[10..34].copy_from_slice(points[hit].map(f64::to_le_bytes).as_flattened());
            bytes[34..].copy_from_slice(errors.map(f32::to_le_bytes).as_flattened());
            bytes
        };
        Self { hits: numbers.iter().map(encode).collect() }
    }

    /// The number of hits.
    pub fn hit_count(&self) -> usize {
        self.hits.len()
    }

    /// Its hits, as hit numbers within their event.
    pub fn hit_numbers(&self) -> impl Iterator<Item = u32> + '_ {
        self.hits().map(|hit| hit.number)
    }

    pub(crate) fn hits(&self) -> impl Iterator<Item = RawHit> + '_ {
        self.hits.iter().filter_map(|bytes| {
            let bytes = &mut &bytes[..];
            Some(RawHit {
                number: u32::from_le_bytes(take(bytes)?),
                layer: u16::from_le_bytes(take(bytes)?),
                module: u32::from_le_bytes(take(bytes)?),
                point: take_array(bytes)?.map(f64::from_le_bytes),
                errors: take_array(bytes)?.map(f32::from_le_bytes),
            })
        })
    }

    /// Appends the track to `bytes`.
    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        bytes.extend((self.hits.len() as u32).to_le_bytes());
        bytes.extend_from_slice(self.hits.as_flattened());
    }

    /// Takes a track off the front of `bytes`; none if they end too early.
    pub fn read_from(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { hits: take_list(bytes)?.to_vec() })
    }
}

/// The outcome of one track's fits, for [`crate::Reconstructor::assemble`].
#[derive(Clone, Debug, Default)]
pub struct FittedTrack {
    pub(crate) track: Option<Fitted>,
    /// Its fits under the further hypotheses.
    pub(crate) refits: Vec<TrackFit>,
    /// In place of both, for a track along z.
    pub(crate) planar: Option<LooseTrack>,
}

/// The first byte of a track along z. That of a helix is 1, and that of no track 0.
const PLANAR: u8 = 2;
pub(crate) const FIT_BYTES: usize = size_of::<[f64; 21]>() + size_of::<[u32; 2]>();

impl FittedTrack {
    /// Whether the hits made a track. If not, the event's result leaves it out.
    pub fn is_track(&self) -> bool {
        self.track.is_some() || self.planar.is_some()
    }

    /// The most that [`Self::write_to`] appends for the fit of so many hits.
    pub const fn max_bytes(hits: usize) -> usize {
        let (fits, estimates) = (Species::ALL.len() * FIT_BYTES, 2 * size_of::<Estimate>());
        let lists = size_of::<[u32; 3]>() + hits * (size_of::<u32>() + size_of::<[f32; 4]>());
        let of_helix = fits + estimates + size_of::<[f64; 2]>();
        1 + if of_helix > LooseTrack::MAX_BYTES { of_helix } else { LooseTrack::MAX_BYTES } + lists
    }

    /// Appends the track to `bytes`.
    pub fn write_to(&self, bytes: &mut Vec<u8>) {
        if let Some(track) = &self.planar {
            bytes.push(PLANAR);
            return track.write_to(bytes);
        }
        bytes.push(self.is_track().into());
        let Some(track) = &self.track else { return };
        write_fit(&track.fit, bytes);
        for Estimate { state, covariance } in [&track.at_perigee, &track.at_first_hit] {
            let ([x, y, z], [cos, sin]) = (state.position, state.direction);
            write_numbers([x, y, z, cos, sin, state.slope, state.kappa], bytes);
            write_numbers(covariance.lower, bytes);
        }
        write_numbers([track.curvature, track.third_radius], bytes);
        bytes.extend((track.hits.len() as u32).to_le_bytes());
        bytes.extend(track.hits.iter().flat_map(|hit| hit.to_le_bytes()));
        bytes.extend((track.residuals.len() as u32).to_le_bytes());
        bytes.extend(track.residuals.as_flattened().iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend((self.refits.len() as u32).to_le_bytes());
        self.refits.iter().for_each(|fit| write_fit(fit, bytes));
    }

    /// Takes a track off the front of `bytes`; none if they end too early.
    pub fn read_from(bytes: &mut &[u8]) -> Option<Self> {
        match take(bytes)? {
            [0] => return Some(Self::default()),
            [PLANAR] => return Some(Self { planar: Some(LooseTrack::read_from(bytes)?), ..Self::default() }),
            _ => {}
        }
        let residuals_of = |hit: &[u8; 16]| std::array::from_fn(|i| f32::from_le_bytes(hit.as_chunks().0[i]));
        let track = Fitted {
            fit: take_fit(bytes)?,
            at_perigee: take_estimate(bytes)?,
            at_first_hit: take_estimate(bytes)?,
            curvature: f64::from_le_bytes(take(bytes)?),
            third_radius: f64::from_le_bytes(take(bytes)?),
            hits: take_list(bytes)?.iter().copied().map(u32::from_le_bytes).collect(),
            residuals: take_list(bytes)?.iter().map(residuals_of).collect(),
        };
        let refits = take_list::<FIT_BYTES>(bytes)?.iter().map(|fit| take_fit(&mut &fit[..]));
        Some(Self { track: Some(track), refits: refits.collect::<Option<_>>()?, planar: None })
    }
}

#[inline]
pub(crate) fn write_numbers<const COUNT: usize>(numbers: [f64; COUNT], bytes: &mut Vec<u8>) {
    bytes.extend_from_slice(numbers.map(f64::to_le_bytes).as_flattened());
}

#[inline]
pub(crate) fn take_numbers<const COUNT: usize>(bytes: &mut &[u8]) -> Option<[f64; COUNT]> {
    Some(take_array(bytes)?.map(f64::from_le_bytes))
}

pub(crate) fn write_fit(fit: &TrackFit, bytes: &mut Vec<u8>) {
    write_numbers(fit.perigee.to_array(), bytes);
    write_numbers(fit.covariance, bytes);
    write_numbers([fit.chi2], bytes);
    bytes.extend(fit.ndf.to_le_bytes());
    bytes.extend(fit.flags.to_le_bytes());
}

pub(crate) fn take_fit(bytes: &mut &[u8]) -> Option<TrackFit> {
    Some(TrackFit {
        perigee: take_numbers(bytes)?.into(),
        plane: None,
        covariance: take_numbers(bytes)?,
        chi2: f64::from_le_bytes(take(bytes)?),
        ndf: i32::from_le_bytes(take(bytes)?),
        flags: u32::from_le_bytes(take(bytes)?),
    })
}

fn take_estimate(bytes: &mut &[u8]) -> Option<Estimate> {
    let [x, y, z, cos, sin, slope, kappa] = take_numbers(bytes)?;
    let state = State { position: [x, y, z], direction: [cos, sin], slope, kappa };
    Some(Estimate { state, covariance: Covariance { lower: take_numbers(bytes)? } })
}

#[inline]
pub(crate) fn take<const SIZE: usize>(bytes: &mut &[u8]) -> Option<[u8; SIZE]> {
    bytes.split_off(..SIZE)?.try_into().ok()
}

#[inline]
fn take_array<const SIZE: usize, const COUNT: usize>(bytes: &mut &[u8]) -> Option<[[u8; SIZE]; COUNT]> {
    bytes.split_off(..SIZE * COUNT)?.as_chunks().0.try_into().ok()
}

/// Items behind their count.
#[inline]
pub(crate) fn take_list<'a, const SIZE: usize>(bytes: &mut &'a [u8]) -> Option<&'a [[u8; SIZE]]> {
    let count = u32::from_le_bytes(take(bytes)?) as usize;
    Some(bytes.split_off(..count.checked_mul(SIZE)?)?.as_chunks().0)
}
