//! What a picture of a detector needs.

use super::{Detector, Shape};

impl Detector {
    /// The two ends of each layer, as z and r.
    pub fn layer_outlines(&self) -> impl Iterator<Item = [(f64, f64); 2]> {
        self.layers().iter().map(|layer| {
            let (shell, is_disc) = (&layer.shell, layer.shell.shape == Shape::Disc);
            shell.range.map(|end| if is_disc { (shell.position, end) } else { (end, shell.position) })
        })
    }

    /// Whether any layer measures only u.
    pub fn has_strips(&self) -> bool {
        self.layers().iter().any(|layer| !layer.measures_v)
    }

    /// The field along z at the origin, in tesla.
    pub fn central_field(&self) -> f64 {
        self.field().at([0.0; 3])[2]
    }
}
