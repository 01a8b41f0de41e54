//! A detector is data: surfaces, material and a field, read from a TOML file.

mod check;
mod description;
mod field;
mod geometry;
mod locator;
mod magnet;
mod material;
mod outline;
mod plane;
mod rays;
mod rules;
mod surfaces;
mod tolerance;

use std::sync::Arc;

use description::{BeamEntry, Description, FieldEntry};
pub(crate) use description::{FinderOverrides, PassEntry};
pub use description::{Simulation, Source};
pub(crate) use field::{BENDING, Field, NO_BENDING, PT_WITHOUT_FIELD};
pub(crate) use geometry::{Layer, MAX_PAIR_GAP, Module, Shape, Shell, is_stereo_pair, stereo_between};
pub use locator::{Locator, Place};
pub(crate) use magnet::Magnet;
pub(crate) use material::{Material, Slab};
pub(crate) use plane::MAX_DUTS;
pub(crate) use rays::Rays;

use crate::Calibration;
use crate::beam::Beam;

/// The fewest hits that fix a helix.
pub(crate) const MIN_HITS: usize = 3;
/// Seeds start in one of a track's first stations, this many at most.
pub(crate) const MAX_SEED_DEPTH: usize = 12;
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
    /// The rectangle of each that is a plane.
    passive_faces: Vec<Option<Module>>,
    field: Field,
    /// All of the field, for planes.
    magnet: Magnet,
    is_planar: bool,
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
        Some(Self::from_toml(Self::built_in_text(name)?).expect("built-in detectors are valid"))
    }

    /// The file of one of [`BUILT_IN`], whose name may be in any case.
    pub fn built_in_text(name: &str) -> Option<&'static str> {
        BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, text)| text)
    }

    /// Reads the text of a detector file.
    pub fn from_toml(text: &str) -> Result<Self, DetectorError> {
        let mut description: Description = toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(start).filter(|&byte| byte == b'\n').count();
            DetectorError(format!("line {line}: {}", error.message()))
        })?;
        description.complete(|| toml::from_str(text).is_ok_and(|file: plane::GivenKeys| file.names_source()));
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
            field: FieldEntry { bz: Some(tesla), ..FieldEntry::default() },
            ..self.0.description.clone()
        })
    }

    /// The same detector with the centre of its beam given, in mm.
    pub fn with_beam(&self, centre: [f64; 3]) -> Result<Self, DetectorError> {
        let description = self.0.description.clone();
        Self::new(Description { beam: BeamEntry { centre: Some(centre), ..description.beam }, ..description })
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

    pub(crate) fn passive_faces(&self) -> &[Option<Module>] {
        &self.0.passive_faces
    }

    pub(crate) fn magnet(&self) -> &Magnet {
        &self.0.magnet
    }

    /// The detector of its file, without any calibration.
    pub(crate) fn nominal(&self) -> Self {
        Self::new(self.0.description.clone()).expect("it was made from this description")
    }

    pub(crate) fn field(&self) -> &Field {
        &self.0.field
    }

    pub(crate) fn beam(&self) -> Beam {
        let BeamEntry { centre, sigma_xy, sigma_z, .. } = self.0.description.beam;
        let sigma_z = sigma_z.unwrap_or(0.0);
        Beam { centre: centre.unwrap_or_default(), sigma_xy, sigma_z, is_given: centre.is_some() }
    }

    pub(crate) fn finder_overrides(&self) -> &FinderOverrides {
        &self.0.description.finder
    }

    /// The detector of the same file as it really is, but for the beam. It replaces any earlier calibration.
    pub(crate) fn calibrated(&self, calibration: &Calibration) -> Result<Self, DetectorError> {
        calibration.check(self).map_err(DetectorError)?;
        let mut parts = Parts::new(self.0.description.clone())?;
        parts.field.scale(calibration.field_scale);
        parts.magnet.scale(calibration.field_scale);
        parts.layers.iter_mut().zip(0..).for_each(|(layer, number)| calibration.place(number, layer));
        Ok(Self(Arc::new(parts)))
    }

    fn new(description: Description) -> Result<Self, DetectorError> {
        Parts::new(description).map(Arc::new).map(Self)
    }
}

impl Parts {
    fn new(description: Description) -> Result<Self, DetectorError> {
        check::settings(&description).map_err(DetectorError)?;
        let in_field = |why| DetectorError(format!("[field]: {why}"));
        let field = Field::new(&description.field).map_err(in_field)?;
        let magnet = Magnet::new(&description.field, &field).map_err(in_field)?;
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
        let (passives, passive_faces): (Vec<_>, _) = passives.into_iter().unzip();
        check::layout(&layers, &passives, description.has_planes()).map_err(DetectorError)?;
        let is_planar = description.is_planar(&layers, magnet.bends()).map_err(DetectorError)?;
        Ok(Self { description, layers, passives, passive_faces, field, magnet, is_planar })
    }
}
