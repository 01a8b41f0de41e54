//! Multiple scattering and energy loss in a thin slab, after the Particle Data Group's review
//! "Passage of particles through matter".

use super::state::{D, KAPPA, PHI, SLOPE, Track, Z, each_parameter};
use crate::Species;
use crate::detector::Slab;
use crate::simd::math::rough_ln;
use crate::simd::{Real, lanewise};

/// A slab, as in [`Slab`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Matter<R> {
    radiation_lengths: R,
    loss_scale: R,
    ln_excitation: R,
    density_effect: R,
    max_stretch: R,
}
lanewise!(Matter: radiation_lengths, loss_scale, ln_excitation, density_effect, max_stretch);

impl From<Slab> for Matter<f64> {
    #[inline]
    fn from(
        Slab { radiation_lengths, loss_scale, ln_excitation, density_effect, max_stretch }: Slab,
    ) -> Self {
        Self { radiation_lengths, loss_scale, ln_excitation, density_effect, max_stretch }
    }
}

/// What a slab does to a particle.
pub struct Interaction<R> {
    /// The particle's energy before, in GeV.
    pub energy: R,
    /// The variance of the scattering angle in one plane.
    pub angle_variance: R,
    /// The mean energy lost, in GeV.
    pub loss: R,
    /// The width of the loss, as a Gaussian.
    pub loss_width: R,
}

impl<R: Real> Matter<R> {
    /// The effect on a particle whose path through the slab is `stretch` times its thickness.
    #[inline(always)]
    pub fn interaction(&self, stretch: R, momentum: R, mass: f64) -> Interaction<R> {
        let stretch = stretch.at_most(self.max_stretch);
        let (p2, zero) = (momentum.squared(), momentum.constant(0.0));
        let (energy2, inverse_p2) = (p2 + mass * mass, p2.inverse());
        let inverse_beta2 = energy2 * inverse_p2;

        // Highland's formula.
        let thickness = self.radiation_lengths * stretch * inverse_beta2;
        let correction = rough_ln(thickness + 1e-9) * 0.038 + 1.0;
        let angle_variance = thickness * inverse_p2 * correction.squared() * (0.0136 * 0.0136);

        // Bethe's formula for a heavy particle, with the density effect in its high-energy form.
        let xi = self.loss_scale * stretch * inverse_beta2;
        let ln_beta_gamma2 = rough_ln(p2 * (1.0 / (mass * mass)));
        let density_effect = (self.density_effect + ln_beta_gamma2 * 0.5).at_least(zero);
        let logarithm = ln_beta_gamma2 + LN_TWO_ELECTRON_MASSES - self.ln_excitation;
        let loss = xi * 2.0 * (logarithm - p2 / energy2 - density_effect).at_least(zero);
        // A Landau peak is 4ξ wide at half its height.
        Interaction { energy: energy2.sqrt(), angle_variance, loss, loss_width: xi * (4.0 / 2.355) }
    }
}

impl Matter<f64> {
    /// [`Interaction::angle_variance`] with Highland's logarithm as it is at a few per cent of a radiation length.
    #[inline(always)]
    pub fn rough_angle_variance<R: Real>(&self, stretch: R, inverse_p2: R, mass: f64) -> R {
        let thickness = stretch.at_most(stretch.constant(self.max_stretch)) * self.radiation_lengths;
        thickness * inverse_p2 * (inverse_p2 * (mass * mass) + 1.0) * (0.012 * 0.012)
    }
}

const LN_TWO_ELECTRON_MASSES: f64 = -6.885_996;

/// A slab's effect on the parameters of a track that crosses it in its own sense.
#[derive(Clone, Copy, Default)]
pub struct Crossing<R> {
    /// The path from the track's point to the slab.
    pub lever: R,
    /// The variance of the change of azimuth.
    variance: R,
    sin2_theta: R,
    /// The momentum after over that before.
    momentum_ratio: R,
    /// The width of the energy loss, as a share of the momentum.
    straggling: R,
}
lanewise!(Crossing: lever, variance, sin2_theta, momentum_ratio, straggling);

impl<R: Real> Crossing<R> {
    /// `per_depth` is the transverse path a unit of the slab's depth; 0 if the track misses it.
    #[inline(always)]
    pub fn new(track: &Track<R>, matter: &Matter<R>, per_depth: R, lever: R, species: &Species) -> Self {
        let secant2 = track.state.secant_squared();
        let secant = secant2.sqrt();
        let (momentum, stretch) = (track.assumed_pt * secant, secant * per_depth.abs());
        let Interaction { energy, angle_variance, loss, loss_width } =
            matter.interaction(stretch, momentum, species.mass);
        // A particle that left hits beyond the slab did not stop in it.
        let gain = -track.sense * loss.at_most((energy - species.mass) * 0.5);
        let inverse_p2 = momentum.squared().inverse();
        Self {
            lever,
            sin2_theta: track.assumed_pt.squared() * inverse_p2,
            variance: angle_variance * secant2 * track.scattering_scale,
            momentum_ratio: (gain * (energy * 2.0 + gain) * inverse_p2 + 1.0).sqrt(),
            straggling: loss_width * energy * inverse_p2,
        }
    }

    /// Adds the scattering to the tracks where `now` holds.
    #[inline(always)]
    pub fn scatter(&self, track: &mut Track<R>, now: R::Mask) {
        let (c, lever) = (&mut track.covariance, self.lever);
        // A kink away from the track's point shows there as an offset too.
        let turn = self.variance.only_if(now);
        c[(PHI, PHI)] = c[(PHI, PHI)] + turn;
        c[(D, PHI)] = c[(D, PHI)] - turn * lever;
        c[(D, D)] = c[(D, D)] + turn * lever.squared();
        let dip = turn * track.state.secant_squared();
        c[(SLOPE, SLOPE)] = c[(SLOPE, SLOPE)] + dip;
        c[(Z, SLOPE)] = c[(Z, SLOPE)] - dip * lever;
        c[(Z, Z)] = c[(Z, Z)] + dip * lever.squared();
        // A change of dip changes q/pT, since the momentum stays.
        let kappa_slope = track.state.kappa * track.state.slope;
        c[(KAPPA, SLOPE)] = c[(KAPPA, SLOPE)] + turn * kappa_slope;
        c[(KAPPA, Z)] = c[(KAPPA, Z)] - turn * kappa_slope * lever;
        c[(KAPPA, KAPPA)] = c[(KAPPA, KAPPA)] + turn * kappa_slope.squared() * self.sin2_theta;
    }

    /// Changes the momentum, and returns dκ'/dκ.
    #[inline(always)]
    pub fn lose_energy(&self, track: &mut Track<R>) -> R {
        let (c, kappa_ratio) = (&mut track.covariance, self.momentum_ratio.inverse());
        let derivative = kappa_ratio.squared() * kappa_ratio;
        track.assumed_pt = track.assumed_pt * self.momentum_ratio;
        track.state.kappa = track.state.kappa * kappa_ratio;
        track.deviation[KAPPA] = track.deviation[KAPPA] * derivative;
        each_parameter!(i => c[(KAPPA, i)] = c[(KAPPA, i)] * derivative);
        c[(KAPPA, KAPPA)] = c[(KAPPA, KAPPA)] * derivative + (track.state.kappa * self.straggling).squared();
        derivative
    }
}
