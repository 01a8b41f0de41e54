//! The vector kernel: one step of every lane.

use super::material::Crossing;
use super::propagation::{Passage, propagate};
use super::state::{D, Jacobian, Track, Z};
use super::update::{Innovation, projection, residual, update};
use super::{Bundle, SurfaceMaterial};
use crate::Species;
use crate::detector::Field;
use crate::simd::{LANES, Lanewise, Real, Vectorised};

pub struct Step<'a> {
    pub bundle: &'a mut Bundle,
    /// One bit a lane.
    pub busy: u32,
    pub field: &'a Field,
    pub species: &'a Species,
}

impl Vectorised for Step<'_> {
    #[inline(always)]
    fn run<W: Real, N: Real>(self, wide: W, narrow: N) {
        let is_busy = |first: usize, width: usize| self.busy >> first & ((1 << width) - 1) != 0;
        for first in (0..LANES).step_by(W::WIDTH) {
            if is_busy(first, W::WIDTH) {
                approach(self.bundle, first, wide, self.field, self.species);
            }
        }
        for first in (0..LANES).step_by(N::WIDTH) {
            if is_busy(first, N::WIDTH) {
                filter(self.bundle, first, narrow, self.species);
            }
        }
    }
}

/// The geometry: moves the lanes from `first` on to their surfaces, and sizes up the material there.
#[inline(always)]
fn approach<R: Real>(bundle: &mut Bundle, first: usize, zero: R, field: &Field, species: &Species) {
    let Bundle { tracks, records, targets, crossings, .. } = bundle;
    let (one, surface) = (zero.constant(1.0), targets.surface.read(zero, first));
    let start = tracks.state.read(zero, first);
    let Passage { state, arc, arrived, under_way } = propagate(&start, &surface, field);
    if let Field::Map(_) = field {
        // A map turns transverse momentum into longitudinal.
        let change = (start.secant_squared() / state.secant_squared()).sqrt();
        tracks.assumed_pt.write(&(tracks.assumed_pt.read(zero, first) * change), first);
    }
    tracks.state.write::<R>(&state, first);
    records.arc.write::<R>(&arc, first);
    records.arrived.write(&one.only_if(arrived), first);
    records.under_way.write(&one.only_if(under_way), first);
    let per_rate = state.rate(&surface.normal_at(&state.position)).inverse();
    bundle.per_rates.write(&per_rate.only_if(arrived), first);

    let SurfaceMaterial { bounds: [min, max], matter, gap, inverse_radius } =
        targets.material.read(zero, first);
    let [x, y, z] = state.position;
    let along = R::select(surface.quadratic.above(0.0), z, x * x + y * y);
    let radial = (state.ahead(&state.position) * inverse_radius).inverse();
    let per_depth = R::select(inverse_radius.above(0.0), radial, per_rate);
    let per_depth =
        per_depth.only_if(arrived & min.less(along) & along.less(max) & per_depth.abs().below(1e4));
    crossings.write::<R>(
        &Crossing::new(&tracks.read(zero, first), &matter, per_depth, gap * per_depth, species),
        first,
    );
}

/// The algebra: predicts, takes in the hit and crosses the material.
#[inline(always)]
fn filter<R: Real>(bundle: &mut Bundle, first: usize, zero: R, species: &Species) {
    let Bundle { tracks, records, targets, measurements, gates, crossings, per_rates } = bundle;
    let (state, surface, arc) =
        (tracks.state.read(zero, first), targets.surface.read(zero, first), records.arc.read(zero, first));

    // A lane without a hit holds an old one, which must leave no trace.
    let (gate, measurement) = (gates.read(zero, first), measurements.read(zero, first));
    let has_hit = records.arrived.read(zero, first).above(0.0) & gate.above(0.0);
    let (measured, [u, v]) = measurement.compare(&surface, &state.position, has_hit);
    let (normal, per_rate) =
        (surface.normal_at(&state.position), per_rates.read(zero, first).only_if(has_hit));
    let h = [projection(&state, &u, &normal, per_rate), projection(&state, &v, &normal, per_rate)];
    // The prediction x ← F x
    let deviation = arc.apply(tracks.deviation.read(zero, first));
    let residual = residual(measured, h, &deviation, has_hit);

    // The material lies a little further along the track or a little earlier, and so acts after or before the hit.
    let (mut track, crossing) =
        (Track { deviation, ..tracks.read(zero, first) }, crossings.read(zero, first));
    // The prediction C ← F C Fᵀ, to which scattering adds Q
    track.covariance = track.covariance.transformed(&arc);
    let material_first = (crossing.lever * track.sense).below(0.0);
    crossing.scatter(&mut track, material_first);

    let c = &track.covariance;
    let innovation = Innovation::new([c[(D, D)], c[(D, Z)], c[(Z, Z)]], residual, h, measurement.variances);
    let accepted = has_hit & innovation.chi2.less(gate);
    records.innovation.write::<R>(&innovation, first);
    records.accepted.write(&zero.constant(1.0).only_if(accepted), first);
    let gain = update(&mut track.deviation, &mut track.covariance, &innovation, accepted);
    records.gain.write::<R>(&gain, first);

    crossing.scatter(&mut track, !material_first);
    records.loss_derivative.write(&crossing.lose_energy(&mut track, species), first);
    track.relinearise(arc.bending, normal[2].abs().below(0.1));
    tracks.write::<R>(&track, first);
}
