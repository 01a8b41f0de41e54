//! How a detector really is, beside what its file says.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Detector;
use crate::detector::{Layer, Shape};
use crate::simulate::random::Random;
use crate::vector::{Vector, dot, length, minus, moved};

/// Corrections to a detector file. The default changes nothing.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Calibration {
    /// How layers and modules have moved. A module moves within its layer, and then with it.
    pub motions: BTreeMap<Part, Motion>,
    /// The real field over that of the detector file.
    pub field_scale: f64,
    /// The centre of the beam in mm, in place of the detector file's or the measured one.
    pub beam: Option<[f64; 3]>,
}

/// A whole layer, or one module of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Part {
    /// Counted from 0 in the order of the detector file.
    pub layer: u32,
    /// Counted from 0 within the layer.
    pub module: Option<u32>,
}

/// Takes the point p of a part whose middle is c to c + shift + Rx Ry Rz (p − c).
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Motion {
    /// Along x, y and z, in mm.
    pub shift: [f64; 3],
    /// About x, y and z, in rad.
    pub rotation: [f64; 3],
}

impl Default for Calibration {
    fn default() -> Self {
        Self { motions: BTreeMap::new(), field_scale: 1.0, beam: None }
    }
}

impl Calibration {
    /// The longest shift, in mm. The layers' material and order stay as in the file, which holds only so far.
    pub const MAX_SHIFT: f64 = 10.0;
    /// The largest rotation, in rad.
    pub const MAX_ROTATION: f64 = 0.1;
    /// The largest size of the field scale. A negative scale reverses the field.
    pub const MAX_FIELD_SCALE: f64 = 10.0;

    /// Says what is wrong with it for a detector.
    pub fn check(&self, detector: &Detector) -> Result<(), String> {
        self.motions.iter().try_for_each(|(&part, motion)| motion.check(part, detector.layers()))?;
        let (scale, most) = (self.field_scale, Self::MAX_FIELD_SCALE);
        if !(-most..=most).contains(&scale) {
            return Err(format!("the field scale is {scale}, but must lie between -{most} and {most}"));
        }
        self.beam.map_or(Ok(()), crate::beam::check_centre)
    }

    /// Adds Gaussian shifts and rotations of these widths, in mm and rad, to every layer and to every module.
    pub fn scatter(&mut self, detector: &Detector, layers: [f64; 2], modules: [f64; 2], seed: u64) {
        // No event has this id.
        let mut random = Random::new(seed, u64::MAX);
        for (own, layer) in detector.layers().iter().zip(0..) {
            for module in [None].into_iter().chain((0..own.modules.len() as u32).map(Some)) {
                let [shift, rotation] = if module.is_some() { modules } else { layers };
                let normals = [(); 3].map(|()| random.normals());
                if shift > 0.0 || rotation > 0.0 {
                    let motion = self.motions.entry(Part { layer, module }).or_default();
                    for (axis, [along, about]) in normals.into_iter().enumerate() {
                        motion.shift[axis] += shift * along;
                        motion.rotation[axis] += rotation * about * f64::from(axis == 2 || own.may_tilt());
                    }
                }
            }
        }
    }

    /// Puts a layer and its modules in their real places.
    pub(crate) fn place(&self, number: u32, layer: &mut Layer) {
        let placed = |module, middle| {
            let motion = self.motions.get(&Part { layer: number, module });
            motion.filter(|motion| **motion != Motion::default()).map(|motion| Placement::new(motion, middle))
        };
        let whole = placed(None, layer.middle());
        let own = layer.modules.iter().zip(0..).map(|(module, index)| placed(Some(index), module.centre));
        layer.placements = if own.clone().any(|own| own.is_some()) {
            let whole = whole.unwrap_or(Placement::IN_PLACE);
            own.map(|own| own.map_or(whole, |own| whole.after(&own))).collect()
        } else {
            Vec::from_iter(whole)
        };
        let lever =
            layer.modules.iter().map(|module| module.half_width() + module.half_v).fold(0.0, f64::max);
        let of_module = |(module, index): (&crate::detector::Module, u32)| {
            let motion = self.motions.get(&Part { layer: number, module: Some(index) })?;
            Some(
                layer.shell.coordinates(motion.shift).0.abs().max(dot(motion.shift, module.normal).abs())
                    + lever * length(motion.rotation),
            )
        };
        let deepest = layer.modules.iter().zip(0..).filter_map(of_module).fold(0.0, f64::max);
        let Motion { shift, rotation: [about_x, about_y, _] } =
            self.motions.get(&Part::layer(number)).copied().unwrap_or_default();
        let tilt = (about_x.abs() + about_y.abs()) * layer.reach();
        layer.depth += layer.shell.coordinates(shift).0.abs() + tilt + deepest;
    }
}

impl Part {
    /// A whole layer.
    pub const fn layer(layer: u32) -> Self {
        Self { layer, module: None }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.module {
            Some(module) => write!(f, "module {module} of layer {}", self.layer),
            None => write!(f, "layer {}", self.layer),
        }
    }
}

impl Motion {
    /// A shift with no rotation.
    pub const fn shifted(shift: [f64; 3]) -> Self {
        Self { shift, rotation: [0.0; 3] }
    }

    fn check(&self, part: Part, layers: &[Layer]) -> Result<(), String> {
        let Some(layer) = layers.get(part.layer as usize) else {
            return Err(format!(
                "it moves {part}, but the detector has the layers 0 to {}",
                layers.len() - 1
            ));
        };
        let (modules, Self { shift, rotation }) = (layer.modules.len(), *self);
        if part.module.is_some_and(|module| module as usize >= modules) {
            return Err(format!("it moves {part}, but that layer has {modules} modules"));
        }
        let is_within = |vector, most| length(vector) <= most;
        if !is_within(shift, Calibration::MAX_SHIFT) {
            let most = Calibration::MAX_SHIFT;
            return Err(format!("{part} is shifted by {shift:?}, but may move by at most {most} mm"));
        }
        if !is_within(rotation, Calibration::MAX_ROTATION) {
            let most = Calibration::MAX_ROTATION;
            return Err(format!("{part} is rotated by {rotation:?}, but may turn by at most {most} rad"));
        }
        if !layer.may_tilt() && rotation[..2] != [0.0; 2] {
            return Err(format!("{part} is a cylinder of wires or strips, which may turn only about z"));
        }
        Ok(())
    }
}

impl Layer {
    /// Where a calibration has put this module, or the layer if it has none.
    #[inline]
    pub fn placement(&self, module: u32) -> Option<&Placement> {
        self.placements.get(module as usize).or(self.placements.first())
    }

    /// The point that it turns about.
    pub fn middle(&self) -> Vector {
        [
            0.0,
            0.0,
            if self.shell.shape == Shape::Cylinder { self.shell.middle() } else { self.shell.position },
        ]
    }

    /// How far a tilt of 1 rad lifts its furthest point off its surface.
    fn reach(&self) -> f64 {
        if self.shell.shape == Shape::Cylinder { self.shell.half_length() } else { self.shell.range[1] }
    }

    /// A hit on a cylinder of wires does not say where along its wire it is, and so at what radius.
    pub fn may_tilt(&self) -> bool {
        self.measures_v || !self.modules.is_empty() || self.shell.shape != Shape::Cylinder
    }
}

/// A rigid map from where the detector file has a part to where it is.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The rows of the rotation matrix.
    rows: [Vector; 3],
    offset: Vector,
}

impl Placement {
    const IN_PLACE: Self =
        Self { rows: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], offset: [0.0; 3] };

    fn new(motion: &Motion, middle: Vector) -> Self {
        let [(sa, ca), (sb, cb), (sc, cc)] = motion.rotation.map(libm::sincos);
        let rows = [
            [cb * cc, -cb * sc, sb],
            [ca * sc + sa * sb * cc, ca * cc - sa * sb * sc, -sa * cb],
            [sa * sc - ca * sb * cc, sa * cc + ca * sb * sc, ca * cb],
        ];
        Self { rows, offset: moved(motion.shift, 1.0, minus(middle, rows.map(|row| dot(row, middle)))) }
    }

    fn after(&self, first: &Self) -> Self {
        Self { rows: self.rows.map(|row| first.undo_direction(row)), offset: self.point(first.offset) }
    }

    /// Where a point of the part really is.
    #[inline]
    pub fn point(&self, point: Vector) -> Vector {
        moved(self.direction(point), 1.0, self.offset)
    }

    /// Where an axis of the part really points.
    #[inline]
    pub fn direction(&self, axis: Vector) -> Vector {
        self.rows.map(|row| dot(row, axis))
    }

    /// The inverse of [`Self::point`].
    pub fn undo_point(&self, point: Vector) -> Vector {
        self.undo_direction(minus(point, self.offset))
    }

    /// The inverse of [`Self::direction`].
    pub fn undo_direction(&self, axis: Vector) -> Vector {
        [0, 1, 2].map(|column| dot(self.rows.map(|row| row[column]), axis))
    }
}
