//! The rigid bodies of a detector, as alignment sees them.

use crate::Detector;
use crate::detector::{Layer, Module, Shape};
use crate::planes::transport::State;
use crate::vector::{Vector, cross, turned};

/// Where the detector file has a layer or a module.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The point that it turns about.
    pub middle: Vector,
    /// Right-handed: u, v and the normal of anything flat, and otherwise x, y and z.
    pub axes: [Vector; 3],
    /// About how far it reaches from its middle, in mm.
    pub size: f64,
}

/// A layer and its modules.
#[derive(Clone, Debug)]
pub struct LayerFrames {
    /// That of the whole layer.
    pub whole: Frame,
    /// Those of its modules.
    pub modules: Vec<Frame>,
    /// The smaller of its errors, in mm.
    pub resolution: f64,
    /// Whether it measures a second coordinate.
    pub measures_v: bool,
    /// Whether a calibration may turn it about x and y.
    pub may_tilt: bool,
    /// Whether it is a device under test.
    pub under_test: bool,
    /// Its radius, if it is a cylinder.
    pub radius: Option<f64>,
    /// Among planes: how far the field has moved a fast particle from the z axis when it gets here, in mm.
    pub deflection: Vector,
}

impl Frame {
    /// The axes x, y and z.
    pub const GLOBAL_AXES: [Vector; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

    fn of(module: &Module, stereo: [f64; 2]) -> Self {
        let [u, v] = turned(module.u, module.v, stereo);
        Self {
            middle: module.centre,
            axes: [u, v, cross(u, v)],
            size: module.half_width().max(module.half_v),
        }
    }
}

impl Detector {
    /// Those of each layer.
    pub fn frames(&self) -> Vec<LayerFrames> {
        let frames = |layer: &Layer| {
            let (shell, [error_u, error_v]) = (&layer.shell, layer.resolution);
            let radius = (shell.shape == Shape::Cylinder).then_some(shell.position);
            let size = radius.map_or(shell.range[1], |radius| radius.max(shell.half_length()));
            // A plane's face has its stereo angle already, unless that is of its modules.
            let stereo = if layer.modules.is_empty() { [1.0, 0.0] } else { layer.stereo };
            let axes = layer.face.map_or(Frame::GLOBAL_AXES, |face| Frame::of(&face, stereo).axes);
            LayerFrames {
                whole: Frame { middle: layer.middle(), axes, size },
                modules: layer.modules.iter().map(|module| Frame::of(module, layer.stereo)).collect(),
                resolution: if layer.measures_v { error_u.min(error_v) } else { error_u },
                measures_v: layer.measures_v,
                may_tilt: layer.may_tilt(),
                under_test: layer.under_test,
                deflection: self.deflection_at(shell.position),
                radius,
            }
        };
        self.layers().iter().map(frames).collect()
    }

    /// The centre of the target or collision region, and its width in x and y. None for a beam from upstream.
    pub fn beam_spot(&self) -> Option<(Vector, f64)> {
        let beam = self.beam();
        self.has_target().then_some((beam.centre, beam.sigma_xy))
    }

    /// Whether its planes see a beam from upstream, with no field.
    pub fn is_telescope(&self) -> bool {
        self.is_planar() && !self.has_target() && !self.has_field()
    }

    fn deflection_at(&self, z: f64) -> Vector {
        const QOP: f64 = 0.01;
        let mut track = State { x: [0.0, 0.0, 0.0, 0.0, QOP], z: self.beam().centre[2] };
        track.fly_to(&[0.0, 0.0, z], &[0.0, 0.0, 1.0], self.is_planar(), self.magnet());
        let [x, y, _] = track.point();
        if (x + y).is_finite() { [x, y, 0.0] } else { [0.0; 3] }
    }
}
