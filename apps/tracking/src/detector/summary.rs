//! A detector in words.

use std::fmt::Write;

use super::{Detector, Field, Shape};

impl Detector {
    /// Lines of text that give the field and each layer with its number.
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
        text
    }
}
