//! What straight tracks cross, which tells what a detector can measure.

use super::geometry::measure_z;
use super::{Detector, DetectorError, Layer, MIN_HITS, Shape};
use crate::beam::Beam;
use crate::planes::acceptance::Acceptance;
use crate::planes::stack::Stack;

/// Rays are this many in a unit of η, and this many to either side of η = 0.
const RAYS_A_UNIT: f64 = 25.0;
const RAYS_A_SIDE: i32 = 150;

/// The layers that a straight track crosses, inside out, each with the radius there and the place along it.
pub type Ray = Vec<(f64, usize, f64)>;

/// The rays that have enough layers for a track, from the middle and the ends of the beam region.
pub struct Rays(pub Vec<Ray>);

fn eta(step: i32) -> f64 {
    (f64::from(step) + 0.5) / RAYS_A_UNIT
}

fn ray(layers: &[Layer], z0: f64, eta: f64) -> Option<Ray> {
    let slope = libm::sinh(eta);
    let crossing = |(number, Layer { shell, .. }): (usize, &Layer)| {
        let r = if shell.shape == Shape::Disc { (shell.position - z0) / slope } else { shell.position };
        let along = if shell.shape == Shape::Disc { r } else { z0 + slope * r };
        shell.spans(along, 0.0).then_some((r, number, along))
    };
    let mut ray: Ray = layers.iter().enumerate().filter_map(crossing).collect();
    ray.sort_by(|a, b| a.0.total_cmp(&b.0));
    (ray.len() >= MIN_HITS).then_some(ray)
}

impl Rays {
    pub fn new(detector: &Detector, beam: &Beam) -> Self {
        let ends = [-3.0, 0.0, 3.0].map(|widths| beam.centre[2] + widths * beam.sigma_z);
        let steps = -RAYS_A_SIDE..RAYS_A_SIDE;
        Self(steps.flat_map(|step| ends.map(|z0| ray(detector.layers(), z0, eta(step)))).flatten().collect())
    }

    /// The median over the rays that are well inside the acceptance; 0 if there are none.
    pub fn typical(&self, of: impl Fn(&Ray) -> f64) -> f64 {
        let longest = self.0.iter().map(Vec::len).max().unwrap_or(0);
        let mut values: Vec<f64> = self.0.iter().filter(|ray| 3 * ray.len() >= 2 * longest).map(of).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(0.0)
    }
}

impl Detector {
    /// How many layers a typical straight track from the beam crosses.
    pub fn typical_layers(&self) -> usize {
        if self.is_planar() {
            return Acceptance::new(&Stack::new(self, self.beam())).layers(0.5);
        }
        Rays::new(self, &self.beam()).typical(|ray| ray.len() as f64) as usize
    }

    /// Fails, with the reason, if the finder cannot serve it. Given hit lists may still be fitted.
    pub fn check_finding(&self) -> Result<(), DetectorError> {
        let reason = if self.is_planar() {
            self.why_no_planar_track()
        } else {
            Rays::new(self, &self.beam()).0.is_empty().then(|| {
                format!(
                    "no straight track from the beam within |η| = 6 crosses {MIN_HITS} layers. Check their extents, \
                     and describe layers across a beam as planes"
                )
            })
        };
        reason.map_or(Ok(()), |why| {
            Err(DetectorError(format!("no track can be found in '{}': {why}", self.name())))
        })
    }

    /// What its user should know of a detector that is valid, but hardly as it was meant.
    pub fn warnings(&self) -> Vec<String> {
        if self.is_planar() { self.planar_warnings() } else { Vec::from_iter(self.blind_range()) }
            .into_iter()
            .chain(self.unreal_materials())
            .collect()
    }

    /// A radiation length in g/cm² follows from the nuclei, so no real material's is far from the others'.
    fn unreal_materials(&self) -> Option<String> {
        let description = &self.0.description;
        let is_used = |name: &str| {
            let mut used = description.layers.iter().chain(&description.passives);
            used.any(|entry| entry.material.as_deref().unwrap_or("silicon").eq_ignore_ascii_case(name))
        };
        let unreal = description.materials.iter().filter(|(name, its)| is_used(name) && !its.is_real());
        let names = Vec::from_iter(unreal.map(|(name, _)| format!("[materials.{name}]")));
        (!names.is_empty()).then(|| {
            format!(
                "{}: no real material has this `density` beside this `radiation_length`, so the energy loss \
                 is wrong for real tracks. The silicon of `acts-generic` is a thousand times too light, to \
                 match ACTS's simulation; for anything else write `material = \"silicon\"`",
                names.join(", ")
            )
        })
    }

    fn blind_range(&self) -> Option<String> {
        let layers = self.layers();
        let outwards = (0..RAYS_A_SIDE).flat_map(|step| [eta(step), -eta(step)]);
        let (edge, _) = outwards
            .filter_map(|eta| Some((eta.abs(), ray(layers, self.beam().centre[2], eta)?)))
            .take_while(|(_, ray)| !measure_z(ray.iter().map(|&(_, layer, _)| &layers[layer])))
            .last()?;
        Some(format!(
            "tracks up to |η| = {edge:.1} cross no layer that measures z, so those at least cannot be found. {}",
            super::check::HOW_TO_MEASURE_Z
        ))
    }
}
