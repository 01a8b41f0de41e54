//! Materials, and slabs of them reduced to what scattering and energy loss need.

use serde::{Deserialize, Serialize};

/// A material's bulk properties.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Material {
    /// In mm.
    radiation_length: f64,
    /// In g/cm³.
    density: f64,
    z_over_a: f64,
    /// The mean excitation energy in eV.
    excitation: f64,
}

/// The Particle Data Group's values.
pub const BUILT_IN: [(&str, Material); 9] = [
    ("air", Material::new(303_900.0, 0.001_205, 0.4992, 85.7)),
    ("aluminium", Material::new(88.97, 2.699, 0.4818, 166.0)),
    ("argon", Material::new(117_600.0, 0.001_662, 0.4506, 188.0)),
    ("beryllium", Material::new(352.8, 1.848, 0.4438, 63.7)),
    ("carbon", Material::new(193.2, 2.21, 0.4995, 78.0)),
    ("copper", Material::new(14.36, 8.96, 0.4564, 322.0)),
    ("mylar", Material::new(285.4, 1.40, 0.5204, 78.7)),
    ("polystyrene", Material::new(413.1, 1.06, 0.5377, 68.7)),
    ("silicon", Material::new(93.70, 2.329, 0.4985, 173.0)),
];

impl Material {
    const fn new(radiation_length: f64, density: f64, z_over_a: f64, excitation: f64) -> Self {
        Self { radiation_length, density, z_over_a, excitation }
    }

    #[cfg(test)]
    pub fn built_in(name: &str) -> Self {
        BUILT_IN.into_iter().find(|(known, _)| *known == name).unwrap().1
    }

    pub fn is_valid(&self) -> bool {
        [self.radiation_length, self.density, self.z_over_a, self.excitation]
            .into_iter()
            .all(super::rules::is_positive)
    }

    /// Whether its radiation length in g/cm² is within a factor of three of those from uranium to deuterium.
    pub fn is_real(&self) -> bool {
        (6.0 / 3.0..=126.0 * 3.0).contains(&(0.1 * self.radiation_length * self.density))
    }

    pub fn radiation_length(&self) -> f64 {
        self.radiation_length
    }

    /// A slab `thickness` mm thick.
    pub fn slab(&self, thickness: f64, max_path_correction: f64) -> Slab {
        const HALF_K: f64 = 0.307_075e-3 / 2.0; // GeV cm²/mol
        let electrons = self.density * self.z_over_a;
        let plasma_energy = 28.816 * electrons.sqrt(); // eV
        Slab {
            radiation_lengths: thickness / self.radiation_length,
            loss_scale: HALF_K * electrons * thickness / 10.0,
            ln_excitation: libm::log(self.excitation * 1e-9),
            density_effect: libm::log(plasma_energy / self.excitation) - 0.5,
            max_path_correction,
        }
    }
}

/// Material as a particle meets it at normal incidence. The default is vacuum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slab {
    pub radiation_lengths: f64,
    /// Landau's ξ at β = 1, in GeV.
    pub loss_scale: f64,
    /// ln(I / GeV).
    pub ln_excitation: f64,
    /// The density correction δ/2 at high energy, less ln βγ.
    pub density_effect: f64,
    /// A grazing track crosses at most this many thicknesses.
    pub max_path_correction: f64,
}

impl Slab {
    /// One slab that acts like both.
    pub fn combined(&self, other: &Self) -> Self {
        let loss_scale = self.loss_scale + other.loss_scale;
        let share = if loss_scale > 0.0 { other.loss_scale / loss_scale } else { 0.0 };
        Self {
            radiation_lengths: self.radiation_lengths + other.radiation_lengths,
            loss_scale,
            ln_excitation: self.ln_excitation + share * (other.ln_excitation - self.ln_excitation),
            density_effect: self.density_effect + share * (other.density_effect - self.density_effect),
            max_path_correction: self.max_path_correction
                + share * (other.max_path_correction - self.max_path_correction),
        }
    }
}
