//! A branch's track: packed in memory, and a track a lane in the kernels.

use crate::kalman::state::{Covariance, State};
use crate::simd::{Octet, Real, SINGLE_LANES, Single};

/// The filter is always linearised about its best estimate.
#[derive(Clone, Copy, Default)]
pub struct TrackState<R> {
    pub state: State<R>,
    pub covariance: Covariance<R>,
    /// The pT that material acts on. It is negative while the filter runs against the particle.
    pub directed_pt: R,
    /// The curvature at q/pT = 1/GeV where it is.
    pub bending: R,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct PackedTrack([Octet; 3]);

/// A place among the tracks for each lane.
pub type Slots = [u32; SINGLE_LANES];

impl<R: Real> TrackState<R> {
    #[inline(always)]
    pub fn gather(zero: R, tracks: &[PackedTrack], slots: &Slots) -> Self {
        let mut octets = [[&[0.0; 8]; SINGLE_LANES]; 3];
        for lane in 0..R::WIDTH {
            let PackedTrack([a, b, c]) = &tracks[slots[lane] as usize];
            (octets[0][lane], octets[1][lane], octets[2][lane]) = (a, b, c);
        }
        let [x, y, z, cos, sin, slope, kappa, bending] = zero.gather(&octets[0]);
        let [a, b, c, d, e, f, g, h] = zero.gather(&octets[1]);
        let [i, j, k, l, m, n, o, directed_pt] = zero.gather(&octets[2]);
        Self {
            state: State { position: [x, y, z], direction: [cos, sin], slope, kappa },
            covariance: Covariance { lower: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] },
            directed_pt,
            bending,
        }
    }

    #[inline(always)]
    pub fn scatter(&self, tracks: &mut [PackedTrack], slots: &Slots) {
        let State { position: [x, y, z], direction: [cos, sin], slope, kappa } = self.state;
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = self.covariance.lower;
        scatter_part(0, [x, y, z, cos, sin, slope, kappa, self.bending], tracks, slots);
        scatter_part(1, [a, b, c, d, e, f, g, h], tracks, slots);
        scatter_part(2, [i, j, k, l, m, n, o, self.directed_pt], tracks, slots);
    }
}

#[inline(always)]
fn scatter_part<R: Real>(part: usize, columns: [R; 8], tracks: &mut [PackedTrack], slots: &Slots) {
    let octets = R::scatter(columns);
    for lane in 0..R::WIDTH {
        tracks[slots[lane] as usize].0[part] = octets[lane];
    }
}

impl PackedTrack {
    #[inline(always)]
    pub fn unpacked(&self) -> TrackState<Single> {
        TrackState::gather(Single(0.0), std::slice::from_ref(self), &[0; SINGLE_LANES])
    }
}

impl From<TrackState<Single>> for PackedTrack {
    #[inline(always)]
    fn from(track: TrackState<Single>) -> Self {
        let mut packed = [Self::default()];
        track.scatter(&mut packed, &[0; SINGLE_LANES]);
        packed[0]
    }
}
