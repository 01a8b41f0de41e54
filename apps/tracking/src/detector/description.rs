//! The TOML file of a detector, key for key. docs/detectors-reference.md explains each.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Material;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub format_version: u32,
    pub name: String,
    pub field: FieldEntry,
    #[serde(default)]
    pub beam: BeamEntry,
    #[serde(default)]
    pub finder: FinderOverrides,
    #[serde(default)]
    pub simulation: Simulation,
    #[serde(default)]
    pub materials: BTreeMap<String, Material>,
    #[serde(default, rename = "layer")]
    pub layers: Vec<SurfaceEntry>,
    #[serde(default, rename = "passive", skip_serializing_if = "Vec::is_empty")]
    pub passives: Vec<SurfaceEntry>,
}

/// A key that takes one number or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a number or a list of numbers")]
pub enum Numbers {
    One(f64),
    Many(Vec<f64>),
}

impl Numbers {
    pub fn as_slice(&self) -> &[f64] {
        match self {
            Self::One(number) => std::slice::from_ref(number),
            Self::Many(numbers) => numbers,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct FieldEntry {
    pub bz: Option<f64>,
    pub map: Option<MapEntry>,
    #[serde(default, rename = "box", skip_serializing_if = "Vec::is_empty")]
    pub boxes: Vec<BoxEntry>,
    pub grid: Option<GridEntry>,
}

/// A constant field inside a box.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BoxEntry {
    pub x: [f64; 2],
    pub y: [f64; 2],
    pub z: [f64; 2],
    pub b: [f64; 3],
}

/// A field map in x, y and z.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct GridEntry {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub z: Vec<f64>,
    pub b: Vec<[f64; 3]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct MapEntry {
    pub centre: Option<[f64; 3]>,
    pub r: Vec<f64>,
    pub z: Vec<f64>,
    pub bz: Vec<Vec<f64>>,
    pub br: Option<Vec<Vec<f64>>>,
}

/// The Gaussian region in which collisions happen.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub struct BeamEntry {
    /// Its middle, in mm. Without, it is measured.
    pub centre: Option<[f64; 3]>,
    /// Its width in x and in y, in mm.
    pub sigma_xy: f64,
    /// Its length in z, in mm. Without, particles come from upstream, each by itself.
    pub sigma_z: Option<f64>,
    /// That of its particles, in GeV.
    pub momentum: Option<f64>,
}

impl Default for BeamEntry {
    fn default() -> Self {
        Self { centre: None, sigma_xy: 1.0, sigma_z: None, momentum: None }
    }
}

/// Finder settings that replace the ones derived from the geometry.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct FinderOverrides {
    pub min_hits: Option<u32>,
    pub max_holes: Option<u32>,
    pub min_pt: Option<f64>,
    pub max_d0: Option<f64>,
    pub max_z0: Option<f64>,
    pub min_p: Option<f64>,
    pub max_slope: Option<f64>,
    pub hit_chi2: Option<f64>,
    pub max_event_hits: Option<u32>,
    #[serde(default, rename = "pass", skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<PassEntry>,
}

/// One of the searches that replace the usual four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PassEntry {
    pub min_pt: Option<f64>,
    pub max_d0: Option<f64>,
    pub max_z0: Option<f64>,
    pub seed_starts: Option<[u32; 2]>,
    pub seed_skips: Option<bool>,
    pub seed_errors: Option<f64>,
    pub min_hits: Option<u32>,
    pub max_holes: Option<u32>,
    pub may_end_early: Option<bool>,
    pub max_shared: Option<f64>,
    pub min_evidence: Option<f64>,
    pub min_seed_evidence: Option<f64>,
    pub scattering_scale: Option<f64>,
    pub max_d0_share: Option<f64>,
    pub seed_stride: Option<u32>,
    pub evidence_a_layer: Option<f64>,
}

/// What the simulation puts into the detector.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub struct Simulation {
    /// The kind of event.
    pub source: Source,
    /// Noise hits, as a share of the hits that particles leave.
    pub noise: f64,
    /// Collisions an event.
    pub vertices: u32,
    /// Particles a collision, for the gun.
    pub particles: u32,
    /// The name of the gun's [`crate::Species`].
    pub particle: String,
    /// The gun's range of transverse momentum, in GeV.
    pub pt: [f64; 2],
    /// The gun's range of pseudorapidity.
    pub eta: [f64; 2],
    /// The range of momentum of [`Source::Beam`], in GeV. Without, it derives from the detector.
    pub p: Option<[f64; 2]>,
    /// The width of its slopes. Without, it derives from the detector.
    pub divergence: Option<f64>,
}

impl Default for Simulation {
    fn default() -> Self {
        let particle = crate::Species::PION.name.to_owned();
        Self {
            source: Source::Gun,
            noise: 0.0,
            vertices: 1,
            particles: 10,
            particle,
            pt: [0.5, 5.0],
            eta: [-1.0, 1.0],
            p: None,
            divergence: None,
        }
    }
}

/// A kind of simulated event.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// Particles of either charge, uniform in pT, η and φ.
    Gun,
    /// Antiprotons that annihilate at rest on protons.
    Annihilation,
    /// Particles of either charge along z, for planes.
    Beam,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Cylinder,
    #[serde(alias = "disk")]
    Disc,
    Plane,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct SurfaceEntry {
    pub shape: Form,
    pub r: Option<Numbers>,
    pub z: Numbers,
    pub x: Option<[f64; 2]>,
    pub y: Option<[f64; 2]>,
    pub tilt: Option<[f64; 2]>,
    pub dut: Option<bool>,
    pub material: Option<String>,
    pub thickness: Option<f64>,
    pub radiation_lengths: Option<f64>,
    pub max_stretch: Option<f64>,
    pub resolution: Option<Numbers>,
    pub stereo: Option<f64>,
    pub efficiency: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rings: Vec<RingEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ModuleEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grids: Vec<ModuleGridEntry>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ModuleGridEntry {
    pub count: [u32; 2],
    pub pitch: [f64; 2],
    pub offset: Option<Numbers>,
    pub half_u: Numbers,
    pub half_v: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct RingEntry {
    pub count: u32,
    pub at: Numbers,
    pub offset: Option<Numbers>,
    pub phase: Option<f64>,
    pub tilt: Option<f64>,
    pub half_u: Numbers,
    pub half_v: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ModuleEntry {
    pub centre: [f64; 3],
    pub u: [f64; 3],
    pub v: [f64; 3],
    pub half_u: Numbers,
    pub half_v: f64,
}
