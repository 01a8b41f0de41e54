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
    /// The electron, which alone loses energy by bremsstrahlung too.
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

    pub(crate) fn radiates(&self) -> bool {
        self.pdg == Self::ELECTRON.pdg
    }
}

/// The kinds of particle as which each track is fitted. Parse it from names with commas between them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hypotheses {
    /// The one that finding and vertices assume.
    pub first: Species,
    /// Whether each of [`Species::ALL`] is a further one.
    others: [bool; Species::ALL.len()],
}

impl Hypotheses {
    /// The further ones, lightest first.
    pub fn others(&self) -> impl Iterator<Item = Species> + Clone + use<> {
        Species::ALL.into_iter().zip(self.others).filter_map(|(species, wanted)| wanted.then_some(species))
    }
}

impl From<Species> for Hypotheses {
    fn from(first: Species) -> Self {
        Self { first, others: Default::default() }
    }
}

impl FromStr for Hypotheses {
    type Err = UnknownSpecies;

    fn from_str(names: &str) -> Result<Self, UnknownSpecies> {
        let named = names.split(',').map(|name| name.trim().parse()).collect::<Result<Vec<Species>, _>>()?;
        let others = Species::ALL.map(|species| species != named[0] && named.contains(&species));
        Ok(Self { first: named[0], others })
    }
}

impl std::fmt::Display for Hypotheses {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.first.name)?;
        self.others().try_for_each(|species| write!(f, ",{}", species.name))
    }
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
