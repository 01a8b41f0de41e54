//! The bodies that can move, and their six parameters each.
//!
//! A body's parameters are its shifts along its own axes, and its rotations about them times its size. All are in mm.

use std::ops::Range;

use nalgebra::{Matrix3, Matrix6, Vector3, Vector6};
use spidercube_tracking::vector::{Vector, cross, dot, minus, moved};
use spidercube_tracking::{Calibration, Detector, Frame, LayerFrames, Motion, Part, Place};

/// No width of the beam counts as less than this in the scale of sums, in mm.
const LEAST_BEAM_WIDTH: f64 = 1e-3;

#[derive(Clone)]
pub(crate) struct Geometry {
    /// The layers, and then the beam spot as one more.
    pub layers: Vec<LayerFrames>,
    /// Each module that is aligned, and each layer without such modules, in order of layer.
    pub sensors: Vec<Sensor>,
    /// The number of each layer's first sensor, and then the number of sensors.
    starts: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct Sensor {
    pub part: Part,
    pub frame: Frame,
}

impl Geometry {
    pub fn new(detector: &Detector, with_modules: bool) -> Self {
        let mut layers = detector.frames();
        let (middle, width) = detector.beam_spot().unwrap_or_default();
        layers.push(LayerFrames {
            whole: Frame { middle, axes: Frame::GLOBAL_AXES, size: 1.0 },
            modules: Vec::new(),
            resolution: width.max(LEAST_BEAM_WIDTH),
            measures_v: false,
            may_tilt: false,
            under_test: false,
            radius: None,
            deflection: [0.0; 3],
        });
        let (mut sensors, mut starts) = (Vec::new(), vec![0]);
        for (frames, layer) in layers.iter_mut().zip(0..) {
            let modules = std::mem::take(&mut frames.modules);
            if with_modules && !modules.is_empty() {
                let sensor = |(frame, module)| Sensor { part: Part { layer, module: Some(module) }, frame };
                sensors.extend(modules.into_iter().zip(0..).map(sensor));
            } else {
                sensors.push(Sensor { part: Part::layer(layer), frame: frames.whole });
            }
            starts.push(sensors.len());
        }
        Self { layers, sensors, starts }
    }

    /// The same with each body's middle, which it turns about, where a calibration has it.
    pub fn placed(mut self, calibration: &Calibration) -> Self {
        let motion = |part| calibration.motions.get(&part).copied().unwrap_or_default();
        for Sensor { part, frame } in &mut self.sensors {
            let Motion { shift, rotation } = motion(Part::layer(part.layer));
            let arm = minus(frame.middle, self.layers[part.layer as usize].whole.middle);
            let own = if part.module.is_some() { motion(*part).shift } else { [0.0; 3] };
            frame.middle = [shift, cross(rotation, arm), own]
                .into_iter()
                .fold(frame.middle, |sum, by| moved(sum, 1.0, by));
        }
        for (frames, layer) in self.layers.iter_mut().zip(0..) {
            frames.whole.middle = moved(frames.whole.middle, 1.0, motion(Part::layer(layer)).shift);
        }
        self
    }

    /// The beam spot's place among the layers.
    pub fn beam(&self) -> usize {
        self.layers.len() - 1
    }

    /// From the first layer's middle to the last one's, in mm.
    pub fn length(&self) -> f64 {
        let places = self.layers[..self.beam()].iter().map(|layer| layer.whole.middle[2]);
        places.clone().fold(f64::MIN, f64::max) - places.fold(f64::MAX, f64::min)
    }

    /// In mm.
    pub fn finest_resolution(&self) -> f64 {
        self.layers[..self.beam()].iter().map(|layer| layer.resolution).fold(f64::INFINITY, f64::min)
    }

    pub fn module_count(&self) -> usize {
        self.sensors.iter().filter(|sensor| sensor.is_module()).count()
    }

    pub fn sensors_of(&self, layer: usize) -> Range<usize> {
        self.starts[layer]..self.starts[layer + 1]
    }

    /// The number of the sensor at a place, or of the beam spot.
    pub fn sensor_at(&self, place: Option<Place>) -> usize {
        let Place { layer, module } = place.unwrap_or(Place { layer: self.beam() as u32, module: 0 });
        let sensors = self.sensors_of(layer as usize);
        (sensors.start + module as usize).min(sensors.end - 1)
    }

    /// For each sensor, the derivatives of its parameters by those of its layer.
    pub fn by_layer(&self) -> Vec<Matrix6<f64>> {
        let of = |sensor: &Sensor| {
            let whole = &self.layers[sensor.layer()].whole;
            let mut carried = Matrix6::identity();
            let arm = Vector3::from(minus(whole.middle, sensor.frame.middle));
            carried.fixed_view_mut::<3, 3>(0, 3).copy_from(&arm.cross_matrix());
            from_global(&sensor.frame) * carried * to_global(whole)
        };
        self.sensors.iter().map(of).collect()
    }
}

impl Sensor {
    pub fn layer(&self) -> usize {
        self.part.layer as usize
    }

    pub fn is_module(&self) -> bool {
        self.part.module.is_some()
    }

    /// How far each parameter moves a point of the sensor along `direction`.
    #[inline]
    pub fn derivatives(&self, point: Vector, direction: Vector) -> [f64; 6] {
        let Frame { middle, axes, size } = &self.frame;
        let (torque, per_size) = (cross(minus(point, *middle), direction), 1.0 / size);
        let ([u, v, w], [a, b, c]) =
            (axes.map(|axis| dot(axis, direction)), axes.map(|axis| dot(axis, torque) * per_size));
        [u, v, w, a, b, c]
    }
}

fn with_rotations_times(axes: Matrix3<f64>, factor: f64) -> Matrix6<f64> {
    let mut matrix = Matrix6::zeros();
    matrix.fixed_view_mut::<3, 3>(0, 0).copy_from(&axes);
    matrix.fixed_view_mut::<3, 3>(3, 3).copy_from(&(axes * factor));
    matrix
}

/// Turns a body's parameters into shifts along x, y and z in mm, and rotations about them in rad.
pub(crate) fn to_global(frame: &Frame) -> Matrix6<f64> {
    with_rotations_times(Matrix3::from(frame.axes), 1.0 / frame.size)
}

/// The inverse of [`to_global`].
pub(crate) fn from_global(frame: &Frame) -> Matrix6<f64> {
    with_rotations_times(Matrix3::from(frame.axes).transpose(), frame.size)
}

/// Adds a body's parameters to its motion.
pub(crate) fn add_to(motion: &mut Motion, frame: &Frame, parameters: &Vector6<f64>) {
    let changes = to_global(frame) * parameters;
    motion
        .shift
        .iter_mut()
        .chain(&mut motion.rotation)
        .zip(&changes)
        .for_each(|(own, change)| *own += change);
}
