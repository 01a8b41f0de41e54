//! A detector in words.

use std::fmt::Write;

use crate::Detector;
use crate::detector::{Field, Shape};
use crate::find::Cuts;
use crate::planes::find::strategy::{self, Strategy};
use crate::planes::stack::Stack;

impl Detector {
    /// Lines of text that give the field, each layer with its number, and the finder's settings.
    pub fn summary(&self) -> String {
        let field = match self.field() {
            Field::Constant(tesla) => format!("a field of {tesla} T"),
            map => format!("a field map of up to {} T", map.strongest()),
        };
        let mut fields = self.magnet().describe();
        if fields.is_empty() || self.field().strongest() > 0.0 {
            fields.insert(0, field);
        }
        let field = fields.join(", ");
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
            let extent = match layer.face {
                Some(face) => {
                    format!("plane at z = {position}, {} by {} mm", 2.0 * face.half_u[0], 2.0 * face.half_v)
                }
                None => format!("{shape} = {position}, {along} from {min} to {max}"),
            };
            let role = if layer.under_test { ", under test" } else { "" };
            let errors = if layer.measures_v {
                format!("u to {u} mm and v to {v} mm")
            } else {
                format!("u to {u} mm")
            };
            let modules = if modules > 0 { format!(", {modules} modules") } else { String::new() };
            let angle = libm::atan2(layer.stereo[1], layer.stereo[0]);
            let stereo = if angle != 0.0 { format!(", stereo {angle:.3} rad") } else { String::new() };
            let _ = writeln!(
                text,
                "layer {number}: {extent}{modules}, {:.2}% X0, {errors}{stereo}{role}",
                100.0 * shell.slab.radiation_lengths
            );
        }
        let beam = self.beam();
        let centre =
            if beam.is_given { format!("at {:?}", beam.centre) } else { "to be measured".to_owned() };
        let momentum = self.beam_momentum().map_or(String::new(), |gev| format!(", momentum = {gev}"));
        let _ = if self.has_target() {
            writeln!(
                text,
                "beam: centre {centre}, sigma_xy = {}, sigma_z = {}{momentum}",
                beam.sigma_xy, beam.sigma_z
            )
        } else {
            writeln!(text, "beam: from upstream, with no target{momentum}")
        };
        let _ = writeln!(text, "findable: a particle with {} hits or more", self.findable_hits());
        if self.is_planar() {
            let strategy::Cuts { min_hits, max_holes, min_p, max_slope, hit_chi2 } =
                Strategy::new(self, &Stack::new(self, beam)).cuts;
            let min_p = if min_p.is_finite() { format!("min_p = {min_p:.3}, ") } else { String::new() };
            let _ = writeln!(
                text,
                "finder, along z: min_hits = {min_hits}, max_holes = {max_holes}, {min_p}max_slope = {max_slope:.3}, \
                 hit_chi2 = {hit_chi2}, max_event_hits = {}",
                self.max_event_hits()
            );
            return text;
        }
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
