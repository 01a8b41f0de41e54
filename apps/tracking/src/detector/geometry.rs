//! Cylinders, discs and the planar modules on them.

use super::Slab;
use crate::calibration::Placement;
use crate::vector::{Vector, dot, minus, radius};

/// Two strips this near, in mm, make a point in space.
pub const MAX_PAIR_GAP: f64 = 15.0;

/// The shape of a surface around the z axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// At one radius.
    Cylinder,
    /// At one z. A plane has the disc that holds it.
    Disc,
}

/// A bounded cylinder or disc, and its material.
#[derive(Clone, Copy, Debug)]
pub struct Shell {
    pub shape: Shape,
    /// A cylinder's radius or a disc's z.
    pub position: f64,
    /// A cylinder's range of z or a disc's range of radius.
    pub range: [f64; 2],
    pub slab: Slab,
}

impl Shell {
    /// A point's coordinate across the surface, like `position`, and along it, like `range`.
    #[inline]
    pub fn coordinates(&self, point: Vector) -> (f64, f64) {
        match self.shape {
            Shape::Cylinder => (radius(point), point[2]),
            Shape::Disc => (point[2], radius(point)),
        }
    }

    #[inline]
    pub fn spans(&self, along: f64, margin: f64) -> bool {
        (along >= self.range[0] - margin) & (along <= self.range[1] + margin)
    }

    pub fn least_radius(&self) -> f64 {
        if self.shape == Shape::Disc { self.range[0] } else { self.position }
    }

    pub fn middle(&self) -> f64 {
        (self.range[0] + self.range[1]) / 2.0
    }

    pub fn half_length(&self) -> f64 {
        (self.range[1] - self.range[0]) / 2.0
    }
}

/// A surface that measures.
#[derive(Clone, Debug)]
pub struct Layer {
    pub shell: Shell,
    /// The rectangle of a plane.
    pub face: Option<Module>,
    /// Whether it is a device under test, whose hits take no part in finding or fitting.
    pub under_test: bool,
    /// The errors in u and v. Without a measurement of v, that of a point anywhere on the strip.
    pub resolution: [f64; 2],
    pub measures_v: bool,
    /// The cosine and sine of the stereo angle.
    pub stereo: [f64; 2],
    pub efficiency: f64,
    /// Empty for a smooth layer.
    pub modules: Vec<Module>,
    /// How far its modules reach to either side of the shell.
    pub depth: f64,
    /// Where a calibration puts it: none, one for the whole layer, or one a module. `depth` allows for them.
    pub placements: Vec<Placement>,
}

/// Whether the strips of two layers cross and lie near enough to each other to give points in space.
pub fn is_stereo_pair(a: &Layer, b: &Layer) -> bool {
    let gap = (a.shell.position - b.shell.position).abs();
    // An inclined track blurs the crossing. On cylinders it is then better to seed without z; discs have no choice.
    let sharp = gap <= 100.0 * stereo_between(a, b) || a.shell.shape == Shape::Disc;
    !a.measures_v
        && !b.measures_v
        && a.shell.shape == b.shell.shape
        && a.modules.is_empty() == b.modules.is_empty()
        && gap <= MAX_PAIR_GAP
        && sharp
        && a.shell.spans(b.shell.middle(), 0.0)
        && stereo_between(a, b) > 0.005
}

/// The sine of the angle between the strips of two layers.
pub fn stereo_between(a: &Layer, b: &Layer) -> f64 {
    (a.stereo[1] * b.stereo[0] - a.stereo[0] * b.stereo[1]).abs()
}

/// Whether any of these layers measures v, or their strips have different angles.
pub fn measure_z<'a>(mut layers: impl Iterator<Item = &'a Layer>) -> bool {
    let Some(first) = layers.next() else { return false };
    first.measures_v || layers.any(|layer| layer.measures_v || layer.stereo != first.stereo)
}

/// A flat rectangle or trapezoid.
#[derive(Clone, Copy, Debug)]
pub struct Module {
    pub centre: Vector,
    pub u: Vector,
    pub v: Vector,
    /// Points away from the z axis.
    pub normal: Vector,
    /// The half widths at v = −`half_v` and at v = +`half_v`.
    pub half_u: [f64; 2],
    pub half_v: f64,
}

impl Module {
    /// Whether a point, seen along the normal, lies within `margin` of the module's outline.
    pub fn covers(&self, point: Vector, [margin_u, margin_v]: [f64; 2]) -> bool {
        let offset = minus(point, self.centre);
        let v = dot(offset, self.v);
        let share = (0.5 + 0.5 * v / self.half_v).clamp(0.0, 1.0);
        let half_u = self.half_u[0] + share * (self.half_u[1] - self.half_u[0]);
        v.abs() <= self.half_v + margin_v && dot(offset, self.u).abs() <= half_u + margin_u
    }

    #[inline]
    pub fn distance(&self, point: Vector) -> f64 {
        dot(minus(point, self.centre), self.normal).abs()
    }

    pub fn half_width(&self) -> f64 {
        self.half_u[0].max(self.half_u[1])
    }
}
