//! The kinds of charged particle that can be simulated or assumed in a fit.

use std::str::FromStr;

/// A kind of particle of unit charge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Species {
    /// Its name in options and files.
    pub name: &'static str,
    /// Its mass in GeV.
    pub mass: f64,
    /// The Particle Data Group's code for its positive form.
    pub pdg: i32,
}

impl Species {
    /// The electron. Bremsstrahlung is not modelled.
    pub const ELECTRON: Self = Self { name: "electron", mass: 0.000_510_999, pdg: -11 };
    /// The muon.
    pub const MUON: Self = Self { name: "muon", mass: 0.105_658_4, pdg: -13 };
    /// The charged pion.
    pub const PION: Self = Self { name: "pion", mass: 0.139_570_4, pdg: 211 };
    /// The charged kaon.
    pub const KAON: Self = Self { name: "kaon", mass: 0.493_677, pdg: 321 };
    /// The proton.
    pub const PROTON: Self = Self { name: "proton", mass: 0.938_272_1, pdg: 2212 };
    /// All of them, lightest first.
    pub const ALL: [Self; 5] = [Self::ELECTRON, Self::MUON, Self::PION, Self::KAON, Self::PROTON];
}

/// A name that is no [`Species`].
#[derive(Debug, thiserror::Error)]
#[error("unknown particle '{0}': choose one of {known}", known = Species::ALL.map(|s| s.name).join(", "))]
pub struct UnknownSpecies(String);

impl FromStr for Species {
    type Err = UnknownSpecies;

    fn from_str(name: &str) -> Result<Self, UnknownSpecies> {
        let named = |species: &Self| species.name.eq_ignore_ascii_case(name);
        Self::ALL.into_iter().find(named).ok_or_else(|| UnknownSpecies(name.to_owned()))
    }
}
