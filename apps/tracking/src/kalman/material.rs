//! Multiple scattering and energy loss in a thin slab, after the Particle Data Group's review
//! "Passage of particles through matter". An electron's bremsstrahlung follows H. Bethe and W. Heitler.

use super::state::{D, KAPPA, PHI, SLOPE, Track, Z, each_parameter};
use crate::Species;
use crate::detector::Slab;
use crate::simd::math::quick_ln;
use crate::simd::{Real, lanewise};

/// A slab, as in [`Slab`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Matter<R> {
    radiation_lengths: R,
    loss_scale: R,
    ln_excitation: R,
    density_effect: R,
    max_path_correction: R,
}
lanewise!(Matter: radiation_lengths, loss_scale, ln_excitation, density_effect, max_path_correction);

impl From<Slab> for Matter<f64> {
    #[inline]
    fn from(
        Slab { radiation_lengths, loss_scale, ln_excitation, density_effect, max_path_correction }: Slab,
    ) -> Self {
        Self { radiation_lengths, loss_scale, ln_excitation, density_effect, max_path_correction }
    }
}

impl<R> From<[R; 5]> for Matter<R> {
    #[inline(always)]
    fn from(
        [radiation_lengths, loss_scale, ln_excitation, density_effect, max_path_correction]: [R; 5],
    ) -> Self {
        Self { radiation_lengths, loss_scale, ln_excitation, density_effect, max_path_correction }
    }
}

impl<R> Matter<R> {
    pub fn into_array(self) -> [R; 5] {
        [
            self.radiation_lengths,
            self.loss_scale,
            self.ln_excitation,
            self.density_effect,
            self.max_path_correction,
        ]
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
    /// The effect on a particle whose path through the slab is `path_correction` times its thickness.
    #[inline(always)]
    pub fn interaction(&self, path_correction: R, momentum: R, mass: f64) -> Interaction<R> {
        let path_correction = path_correction.at_most(self.max_path_correction);
        let (p2, zero) = (momentum.squared(), momentum.constant(0.0));
        let (energy2, inverse_p2) = (p2 + mass * mass, p2.inverse());
        let inverse_beta2 = energy2 * inverse_p2;

        // Highland's formula.
        let thickness = self.radiation_lengths * path_correction * inverse_beta2;
        let correction = quick_ln(thickness + 1e-9) * 0.038 + 1.0;
        let angle_variance = thickness * inverse_p2 * correction.squared() * (0.0136 * 0.0136);

        // Bethe's formula for a heavy particle, with a density effect that is 0 at low energy and has its
        // high-energy form at the other end. The hyperbola between them follows Sternheimer's curves.
        let xi_beta2 = self.loss_scale * path_correction;
        let xi = xi_beta2 * inverse_beta2;
        let ln_beta_gamma2 = quick_ln(p2 * (1.0 / (mass * mass)));
        let high_energy = self.density_effect + ln_beta_gamma2 * 0.5;
        let density_effect = (high_energy + (high_energy.squared() + 1.0).sqrt()) * 0.5;
        let logarithm = ln_beta_gamma2 + LN_TWO_ELECTRON_MASSES - self.ln_excitation;
        let loss = ((xi * (logarithm - density_effect) - xi_beta2) * 2.0).at_least(zero);
        // A Landau peak is 4ξ wide at half its height.
        Interaction { energy: energy2.sqrt(), angle_variance, loss, loss_width: xi * (4.0 / 2.355) }
    }
}

/// What a filter expects of a slab.
pub struct Effect<R> {
    /// The variance of the scattering angle in one plane.
    pub angle_variance: R,
    /// The momentum after over that before.
    pub momentum_ratio: R,
    /// The width of the energy loss, as a share of the momentum.
    pub straggling: R,
}

impl<R: Real> Matter<R> {
    /// The effect on a filter that follows the particle, with a `sense` of +1, or runs against it, with −1.
    #[inline(always)]
    pub fn effect(&self, path_correction: R, momentum: R, sense: R, species: &Species) -> Effect<R> {
        let Interaction { energy, angle_variance, loss, loss_width } =
            self.interaction(path_correction, momentum, species.mass);
        // A particle that left hits beyond the slab did not stop in it.
        let gain = -sense * loss.at_most((energy - species.mass) * 0.5);
        let inverse_p2 = momentum.squared().inverse();
        let mut momentum_ratio = (gain * (energy * 2.0 + gain) * inverse_p2 + 1.0).sqrt();
        let mut straggling = loss_width * energy * inverse_p2;
        if species.radiates() {
            let thickness = self.radiation_lengths(path_correction);
            let before_over_after = thickness * RADIATED_MEAN + 1.0;
            momentum_ratio =
                momentum_ratio * R::select(sense.above(0.0), before_over_after.inverse(), before_over_after);
            straggling = (straggling.squared() + thickness * RADIATED_VARIANCE).sqrt();
        }
        Effect { angle_variance, momentum_ratio, straggling }
    }

    /// The radiation lengths on a path that is `path_correction` times the slab's thickness.
    #[inline(always)]
    pub fn radiation_lengths(&self, path_correction: R) -> R {
        self.radiation_lengths * path_correction.at_most(self.max_path_correction)
    }
}

/// The mean and the variance of the share of its energy that an electron loses in a radiation length, for a thin slab.
///
/// They are the moments of Bethe and Heitler's spectrum over the losses below a half. A greater loss is rare and
/// mostly ends the track, and counting it would make the errors of all the others twice too large.
const RADIATED_MEAN: f64 = 0.625;
const RADIATED_VARIANCE: f64 = 0.148;

/// A slab as far as a first estimate of scattering needs it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scatterer<R> {
    pub radiation_lengths: R,
    pub max_path_correction: R,
}
lanewise!(Scatterer: radiation_lengths, max_path_correction);

/// Highland's 13.6 MeV times his logarithmic term at a few per cent of a radiation length, in GeV.
const ROUGH_HIGHLAND: f64 = 0.012;
/// A track is taken to cross a disc at no smaller a slope than this.
const LEAST_SLOPE: f64 = 0.3;

impl<R: Real> Scatterer<R> {
    /// Roughly [`Interaction::angle_variance`].
    #[inline(always)]
    pub fn angle_variance(&self, path_correction: R, inverse_p2: R, mass: f64) -> R {
        let thickness = path_correction.at_most(self.max_path_correction) * self.radiation_lengths;
        thickness * inverse_p2 * (inverse_p2 * (mass * mass) + 1.0) * (ROUGH_HIGHLAND * ROUGH_HIGHLAND)
    }

    /// The variance of the change of azimuth of a track from the axis that crosses it as a cylinder or a disc.
    #[inline(always)]
    pub fn turn_variance(&self, is_disc: R::Mask, kappa: R, slope: R, mass: f64) -> R {
        let secant2 = slope.squared() + 1.0;
        let (rate, secant) = (slope.abs().at_least(slope.constant(LEAST_SLOPE)), secant2.sqrt());
        let path_correction =
            if R::any(is_disc) { R::select(is_disc, secant / rate, secant) } else { secant };
        self.angle_variance(path_correction, kappa.squared() / secant2, mass) * secant2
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
        let (momentum, path_correction) = (track.assumed_pt * secant, secant * per_depth.abs());
        let Effect { angle_variance, momentum_ratio, straggling } =
            matter.effect(path_correction, momentum, track.sense, species);
        let inverse_p2 = momentum.squared().inverse();
        Self {
            lever,
            sin2_theta: track.assumed_pt.squared() * inverse_p2,
            variance: angle_variance * secant2 * track.scattering_scale,
            momentum_ratio,
            straggling,
        }
    }

    /// Whether a filter crosses the slab before it takes in a hit at the track's point.
    #[inline(always)]
    pub fn comes_first(&self, track: &Track<R>) -> R::Mask {
        (self.lever * track.sense).below(0.0)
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
    pub fn lose_energy(&self, track: &mut Track<R>, species: &Species) -> R {
        let (c, kappa_ratio) = (&mut track.covariance, self.momentum_ratio.inverse());
        // Ionisation takes a fixed amount, and radiation a fixed share.
        let radiates = kappa_ratio.constant(species.radiates().into()).above(0.0);
        let derivative = R::select(radiates, kappa_ratio, kappa_ratio.squared() * kappa_ratio);
        track.assumed_pt = track.assumed_pt * self.momentum_ratio;
        track.state.kappa = track.state.kappa * kappa_ratio;
        track.deviation[KAPPA] = track.deviation[KAPPA] * derivative;
        each_parameter!(i => c[(KAPPA, i)] = c[(KAPPA, i)] * derivative);
        c[(KAPPA, KAPPA)] = c[(KAPPA, KAPPA)] * derivative + (track.state.kappa * self.straggling).squared();
        derivative
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detector::Material;

    fn slab(name: &str, thickness: f64) -> Matter<f64> {
        Material::built_in(name).slab(thickness, 20.0).into()
    }

    #[test]
    fn the_least_energy_loss_is_that_of_the_particle_data_group() {
        // A muon's minimum ionisation in MeV cm²/g, and the density in g/cm³.
        let tabulated = [
            ("air", 1.815, 0.001_205),
            ("aluminium", 1.615, 2.699),
            ("argon", 1.519, 0.001_662),
            ("beryllium", 1.595, 1.848),
            ("carbon", 1.742, 2.21),
            ("copper", 1.403, 8.96),
            ("polystyrene", 1.936, 1.06),
            ("silicon", 1.664, 2.329),
        ];
        for (name, least, density) in tabulated {
            let loss =
                |step| slab(name, 10.0).interaction(1.0, 0.01 * f64::from(step), Species::MUON.mass).loss;
            let found = 1e3 * (10..200).map(loss).fold(f64::INFINITY, f64::min) / density;
            assert!((found / least - 1.0).abs() < 0.02, "{name}: {found} for {least}");
        }
    }

    #[test]
    fn a_slow_proton_loses_what_the_stopping_power_tables_say() {
        // Kinetic energies in GeV, and MeV cm²/g in aluminium.
        for (kinetic, stopping) in [(0.01, 33.76), (0.1, 5.678), (1.0, 1.750)] {
            let momentum = f64::sqrt(kinetic * (kinetic + 2.0 * Species::PROTON.mass));
            let found =
                1e3 * slab("aluminium", 10.0).interaction(1.0, momentum, Species::PROTON.mass).loss / 2.699;
            assert!((found / stopping - 1.0).abs() < 0.025, "{kinetic} GeV: {found} for {stopping}");
        }
    }

    #[test]
    fn the_scattering_angle_is_highlands() {
        // θ0 = 13.6 MeV / (βp) × √(x/X0) × (1 + 0.038 ln(x / (X0 β²))), with X0 = 93.70 mm in silicon.
        let worked_out = [
            (Species::MUON, 10.0, 93.70, 1.0, 1.3601e-3),
            (Species::PION, 1.0, 0.937, 1.0, 1.1339e-3),
            (Species::PION, 1.0, 0.4685, 2.0, 1.1339e-3),
            (Species::PROTON, 0.3, 0.3, 1.0, 7.3478e-3),
        ];
        for (species, momentum, thickness, path_correction, angle) in worked_out {
            let found = slab("silicon", thickness)
                .interaction(path_correction, momentum, species.mass)
                .angle_variance;
            assert!(
                (found.sqrt() / angle - 1.0).abs() < 1e-3,
                "{}: {} for {angle}",
                species.name,
                found.sqrt()
            );
        }
    }

    #[test]
    fn bremsstrahlung_has_the_moments_of_bethe_and_heitlers_spectrum() {
        // After t radiation lengths, the share z that is kept has the density (−ln z)^(c − 1) / Γ(c), where
        // c = t / ln 2. For a small t that is c / (−ln z).
        let moment = |power| -> f64 {
            let kept = (0..1000).map(|step| 0.5 + (f64::from(step) + 0.5) / 2000.0);
            kept.map(|z| (1.0 - z).powi(power) / -z.ln() / std::f64::consts::LN_2 / 2000.0).sum()
        };
        assert!((moment(1) - RADIATED_MEAN).abs() < 1e-3 && (moment(2) - RADIATED_VARIANCE).abs() < 1e-3);
    }
}
