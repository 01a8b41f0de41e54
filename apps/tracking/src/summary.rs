//! A detector in words.

use std::fmt::Write;

use crate::Detector;
use crate::detector::{Field, Shape};
use crate::find::Cuts;

impl Detector {
    /// Lines of text that give the field, each layer with its number, and the finder's settings.
    pub fn summary(&self) -> String {
        let field = match self.field() {
            Field::Constant(tesla) => format!("a field of {tesla} T"),
            map => format!("a field map of up to {} T", map.strongest()),
        };
        let (layers, modules, passives) = (self.layer_count(), self.module_count(), self.passives().len());
        let mut text = format!(
            "{}: {layers} layers, {modules} modules, {passives} passive surfaces, {field}\n",
            self.name()
        );
        for (number, layer) in self.layers().iter().enumerate() {
            let (shell, [u, v]) = (&layer.shell, layer.resolution);
            let (shape, along) =
                if shell.shape == Shape::Disc { ("disc at z", "r") } else { ("cylinder at r", "z") };
            let (position, [min, max], modules) = (shell.position, shell.range, layer.modules.len());
            let errors = if layer.measures_v {
                format!("u to {u} mm and v to {v} mm")
            } else {
                format!("u to {u} mm")
            };
            let _ = writeln!(
                text,
                "layer {number}: {shape} = {position}, {along} from {min} to {max}, {modules} modules, {:.2}% X0, {errors}",
                100.0 * shell.slab.radiation_lengths
            );
        }
        let beam = self.beam();
        let centre =
            if beam.is_given { format!("at {:?}", beam.centre) } else { "to be measured".to_owned() };
        let _ =
            writeln!(text, "beam: centre {centre}, sigma_xy = {}, sigma_z = {}", beam.sigma_xy, beam.sigma_z);
        let _ = writeln!(text, "findable: a particle with {} hits or more", self.findable_hits());
        let Cuts { min_hits, max_holes, min_pt, max_d0, max_z0, hit_chi2 } = Cuts::new(self, &beam);
        let _ = writeln!(
            text,
            "finder: min_hits = {min_hits}, max_holes = {max_holes}, min_pt = {min_pt:.3}, max_d0 = {max_d0:.1}, \
             max_z0 = {max_z0:.1}, hit_chi2 = {hit_chi2}, max_event_hits = {}",
            self.max_event_hits()
        );
        text
    }
}
