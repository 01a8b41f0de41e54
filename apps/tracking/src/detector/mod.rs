//! A detector is data: surfaces, material and a field, read from a TOML file.

mod description;
mod field;
mod geometry;
mod locator;
mod material;
mod outline;
mod surfaces;

use std::sync::Arc;

pub(crate) use description::{Beam, FinderOverrides, PassEntry};
use description::{Description, FieldEntry};
pub use description::{Simulation, Source};
pub(crate) use field::{BENDING, Field, NO_BENDING, PT_WITHOUT_FIELD};
pub(crate) use geometry::{Layer, MAX_PAIR_GAP, Module, Shape, Shell, is_stereo_pair, stereo_between};
pub use locator::{Locator, Place};
pub(crate) use material::{Material, Slab};
use surfaces::require;

use crate::Calibration;

const FORMAT_VERSION: u32 = 1;
const MAX_SURFACES: usize = 500;
const MAX_PASSES: usize = 32;
const MAX_MODULES: usize = 2_000_000;
const MAX_EVENT_HITS: u32 = 200_000;

/// The name and file of each built-in detector.
pub const BUILT_IN: [(&str, &str); 3] = [
    ("acts-generic", include_str!("../../detectors/acts-generic.toml")),
    ("cplear", include_str!("../../detectors/cplear.toml")),
    ("trackml", include_str!("../../detectors/trackml.toml")),
];

/// Why a text is no detector, or a calibration does not suit one.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DetectorError(String);

/// A checked detector. Cloning is cheap, and two are equal if their files say the same.
#[derive(Clone, Debug)]
pub struct Detector(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    description: Description,
    layers: Vec<Layer>,
    passives: Vec<Shell>,
    field: Field,
}

impl PartialEq for Detector {
    /// Ignores what only the simulation reads, so that samples of different kinds can be mixed.
    fn eq(&self, other: &Self) -> bool {
        let essence =
            |of: &Self| Description { simulation: Simulation::default(), ..of.0.description.clone() };
        Arc::ptr_eq(&self.0, &other.0) || essence(self) == essence(other)
    }
}

impl Detector {
    /// One of [`BUILT_IN`].
    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(Self::from_toml(text).expect("built-in detectors are valid"))
    }

    /// Reads the text of a detector file.
    pub fn from_toml(text: &str) -> Result<Self, DetectorError> {
        let description = toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(start).filter(|&byte| byte == b'\n').count();
            DetectorError(format!("line {line}: {}", error.message()))
        })?;
        Self::new(description)
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DetectorError> {
        Self::from_toml(str::from_utf8(bytes).map_err(|error| DetectorError(error.to_string()))?)
    }

    /// A detector file that gives this detector, in UTF-8.
    pub fn to_bytes(&self) -> Vec<u8> {
        toml::to_string(&self.0.description).expect("a description holds only TOML's types").into_bytes()
    }

    /// The same detector in a constant field along z.
    pub fn with_field(&self, tesla: f64) -> Result<Self, DetectorError> {
        Self::new(Description {
            field: FieldEntry { bz: Some(tesla), map: None },
            ..self.0.description.clone()
        })
    }

    /// The same detector with other simulated events.
    pub fn with_simulation(&self, simulation: Simulation) -> Result<Self, DetectorError> {
        Self::new(Description { simulation, ..self.0.description.clone() })
    }

    /// The name in its file.
    pub fn name(&self) -> &str {
        &self.0.description.name
    }

    /// The number of layers that measure.
    pub fn layer_count(&self) -> usize {
        self.0.layers.len()
    }

    /// The number of planar modules on all layers.
    pub fn module_count(&self) -> usize {
        self.0.layers.iter().map(|layer| layer.modules.len()).sum()
    }

    /// The most hits that an event may have.
    pub fn max_event_hits(&self) -> usize {
        self.finder_overrides().max_event_hits.unwrap_or(MAX_EVENT_HITS) as usize
    }

    /// What the simulation puts into it.
    pub fn simulation(&self) -> &Simulation {
        &self.0.description.simulation
    }

    pub(crate) fn layers(&self) -> &[Layer] {
        &self.0.layers
    }

    pub(crate) fn passives(&self) -> &[Shell] {
        &self.0.passives
    }

    pub(crate) fn field(&self) -> &Field {
        &self.0.field
    }

    pub(crate) fn beam(&self) -> Beam {
        self.0.description.beam
    }

    pub(crate) fn finder_overrides(&self) -> &FinderOverrides {
        &self.0.description.finder
    }

    /// The detector of the same file as it really is. It replaces any earlier calibration.
    pub(crate) fn calibrated(&self, calibration: &Calibration) -> Result<Self, DetectorError> {
        calibration.check(self.layer_count()).map_err(DetectorError)?;
        let mut parts = Parts::new(self.0.description.clone())?;
        parts.field.scale(calibration.field_scale);
        for (layer, &shift) in parts.layers.iter_mut().zip(&calibration.layer_shifts) {
            layer.shift = (shift != [0.0; 3]).then_some(shift);
            layer.depth += layer.shell.coordinates(shift).0.abs();
        }
        Ok(Self(Arc::new(parts)))
    }

    fn new(description: Description) -> Result<Self, DetectorError> {
        Parts::new(description).map(Arc::new).map(Self)
    }
}

impl Parts {
    fn new(description: Description) -> Result<Self, DetectorError> {
        check_settings(&description).map_err(DetectorError)?;
        let field = Field::new(&description.field).map_err(|why| DetectorError(format!("[field]: {why}")))?;
        let in_entry =
            |kind, index: usize| move |why| DetectorError(format!("[[{kind}]] number {}: {why}", index + 1));
        let (mut layers, mut passives) = (Vec::new(), Vec::new());
        for (index, entry) in description.layers.iter().enumerate() {
            layers.extend(surfaces::layers(entry, &description.materials).map_err(in_entry("layer", index))?);
        }
        for (index, entry) in description.passives.iter().enumerate() {
            passives.extend(
                surfaces::passives(entry, &description.materials).map_err(in_entry("passive", index))?,
            );
        }
        check_layout(&layers, &passives).map_err(DetectorError)?;
        Ok(Self { description, layers, passives, field })
    }
}

fn is_positive(x: f64) -> bool {
    x > 0.0 && x.is_finite()
}

fn check_settings(description: &Description) -> Result<(), String> {
    let Description { format_version, beam, finder, simulation, materials, layers, .. } = description;
    if *format_version != FORMAT_VERSION {
        return Err(format!("format_version is {format_version}, but this program reads {FORMAT_VERSION}"));
    }
    if layers.iter().map(surfaces::module_count).fold(0, usize::saturating_add) > MAX_MODULES {
        return Err(format!("a detector may have at most {MAX_MODULES} modules"));
    }
    if let Some((name, _)) = materials.iter().find(|(_, material)| !material.is_valid()) {
        return Err(format!("[materials.{name}]: every value must be above 0"));
    }
    let is_size = |x: f64| x >= 0.0 && x.is_finite();
    require(is_size(beam.sigma_xy) && is_size(beam.sigma_z), "[beam]: a width must be 0 or more")?;

    require(finder.min_hits.is_none_or(|hits| hits >= 3), "[finder]: `min_hits` must be 3 or more")?;
    require(finder.max_d0.is_none_or(is_size), "[finder]: `max_d0` must be 0 or more")?;
    require(
        [finder.min_pt, finder.max_z0, finder.hit_chi2].into_iter().flatten().all(is_positive),
        "[finder]: `min_pt`, `max_z0` and `hit_chi2` must be above 0",
    )?;

    require(finder.passes.len() <= MAX_PASSES, "[finder]: there may be at most 32 passes")?;
    for (pass, number) in finder.passes.iter().zip(1..) {
        check_pass(pass).map_err(|why| format!("[[finder.pass]] number {number}: {why}"))?;
    }

    let Simulation { noise, vertices, particles, particle, pt, eta, .. } = simulation;
    particle.parse::<crate::Species>().map_err(|error| format!("simulation: {error}"))?;
    require((0.0..=100.0).contains(noise), "simulation: `noise` must lie between 0 and 100; 10% is 0.1")?;
    require(
        u64::from(*vertices) * u64::from(*particles.max(&1)) <= 1_000_000,
        "simulation: an event may have at most 1000000 particles",
    )?;
    require(
        pt[0] >= 1e-3 && pt[0] <= pt[1] && pt[1] <= 1e5,
        "simulation: `pt` needs 0.001 ≤ min ≤ max ≤ 100000",
    )?;
    require(-6.0 <= eta[0] && eta[0] <= eta[1] && eta[1] <= 6.0, "simulation: `eta` needs -6 ≤ min ≤ max ≤ 6")
}

fn check_pass(pass: &PassEntry) -> Result<(), String> {
    require(pass.min_hits.is_none_or(|hits| hits >= 3), "`min_hits` must be 3 or more")?;
    require(pass.max_d0.is_none_or(|d0| d0 == 0.0 || is_positive(d0)), "`max_d0` must be 0 or more")?;
    require(
        [pass.min_pt, pass.max_z0, pass.seed_errors, pass.scattering_scale]
            .into_iter()
            .flatten()
            .all(is_positive),
        "`min_pt`, `max_z0`, `seed_errors` and `scattering_scale` must be above 0",
    )?;
    require(pass.seed_starts.iter().flatten().all(|&start| start < 12), "`seed_starts` must be below 12")?;
    require(
        pass.max_shared.is_none_or(|share| (0.0..=0.5).contains(&share)),
        "`max_shared` must lie between 0 and 0.5",
    )?;
    require(
        [pass.min_evidence, pass.min_seed_evidence].into_iter().flatten().all(f64::is_finite),
        "an evidence must be a number",
    )
}

fn check_layout(layers: &[Layer], passives: &[Shell]) -> Result<(), String> {
    require(layers.len() >= 3, "a detector needs at least three layers, each in a [[layer]] table")?;
    if layers.len() + passives.len() > MAX_SURFACES {
        return Err(format!("a detector may have at most {MAX_SURFACES} layers and passive surfaces"));
    }
    for (second, Layer { shell: b, .. }) in layers.iter().enumerate() {
        let coincides = |Layer { shell: a, .. }: &Layer| {
            a.shape == b.shape
                && a.position == b.position
                && a.range[0] < b.range[1]
                && b.range[0] < a.range[1]
        };
        if let Some(first) = layers[..second].iter().position(coincides) {
            return Err(format!(
                "layers {first} and {second} both lie at {} mm; set them apart, if only by a sensor's thickness",
                b.position
            ));
        }
    }
    Ok(())
}
