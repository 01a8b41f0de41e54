//! Checks the hits of a raw event and gives each its surface and axes.

use crate::detector::{Layer, Locator, Shape};
use crate::event::status;
use crate::kalman::transport::Surface;
use crate::kalman::update::Measurement;
use crate::vector::{Vector, radius, turned};
use crate::{Detector, RawEvent};

/// A hit, ready for the filter.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub measurement: Measurement<f64>,
    /// Its module's plane or its layer's shell, moved to pass through the hit.
    pub surface: Surface<f64>,
    pub radius: f64,
    pub layer: u16,
    pub on_disc: bool,
    pub measures_v: bool,
    pub module: u32,
}

impl Hit {
    #[inline]
    pub fn point(&self) -> Vector {
        self.measurement.point
    }

    #[inline]
    pub fn dimensions(&self) -> u32 {
        1 + u32::from(self.measures_v)
    }

    /// The hit at a point, with the resolution of its layer.
    #[inline]
    pub fn new(layers: &[Layer], number: u32, module: u32, point: Vector) -> Result<Self, u32> {
        let layer = layers.get(number as usize).ok_or(status::UNKNOWN_SURFACE)?;
        let (r, on_disc) = (radius(point), layer.shell.shape == Shape::Disc);
        let (surface, [u, v], distance) = match layer.modules.get(module as usize) {
            Some(module) => {
                let axes = turned(module.u, module.v, layer.stereo);
                (Surface::plane(point, module.normal), axes, module.distance(point))
            }
            None if module != 0 => return Err(status::UNKNOWN_SURFACE),
            None if on_disc => {
                let distance = (point[2] - layer.shell.position).abs();
                (Surface::plane(point, [0.0, 0.0, 1.0]), disc_axes(layer, point, r), distance)
            }
            None => {
                let axes = turned([1.0, 0.0, 0.0], [0.0, 0.0, 1.0], layer.stereo);
                (Surface::cylinder(r), axes, (r - layer.shell.position).abs())
            }
        };
        if !(r + point[2]).is_finite() {
            return Err(status::BAD_NUMBER);
        }
        let along = if on_disc { r } else { point[2] };
        let margin = Locator::MAX_DISTANCE + layer.shell.half_length() + 10.0 * layer.resolution[1];
        if distance > Locator::MAX_DISTANCE || r == 0.0 || !layer.shell.spans(along, margin) {
            return Err(status::OFF_SURFACE);
        }
        let axes = [u, if layer.measures_v { v } else { [0.0; 3] }];
        let measurement = Measurement { point, axes, variances: layer.resolution.map(|error| error * error) };
        Ok(Self {
            measurement,
            surface,
            radius: r,
            layer: number as u16,
            on_disc,
            measures_v: layer.measures_v,
            module,
        })
    }
}

/// On a smooth disc, u runs round the axis and v outwards. A strip is straight, and has its stereo angle
/// at the disc's middle radius.
pub fn disc_axes(layer: &Layer, [x, y, _]: Vector, r: f64) -> [Vector; 2] {
    let mut stereo = layer.stereo;
    if !layer.measures_v {
        let sin = (stereo[1] * layer.shell.middle() / r).clamp(-1.0, 1.0);
        stereo = [(1.0 - sin * sin).sqrt(), sin];
    }
    turned([-y / r, x / r, 0.0], [x / r, y / r, 0.0], stereo)
}

/// The hits of an event, or the status that says what is wrong with it.
pub fn prepare(detector: &Detector, event: &RawEvent) -> Result<Vec<Hit>, u32> {
    let count = event.hit_count();
    if event.status != status::OK {
        return Err(event.status);
    }
    if count > detector.max_event_hits() {
        return Err(status::TOO_MANY_HITS);
    }
    let listed: usize = event.true_hit_counts.iter().map(|&count| count as usize).sum();
    if [event.layers.len(), event.modules.len()] != [count; 2]
        || event.positions.len() != 3 * count
        || ![0, 2 * count].contains(&event.errors.len())
        || event.true_hits.len() != listed
        || event.true_hits.iter().any(|&hit| hit as usize >= count)
    {
        return Err(status::INCONSISTENT);
    }
    let (layers, mut hits) = (detector.layers(), Vec::with_capacity(count));
    // Modules are scattered over megabytes. A loop that only touches them waits for many at once.
    let named = event.layers.iter().zip(&event.modules);
    let modules =
        named.filter_map(|(&layer, &module)| layers.get(layer as usize)?.modules.get(module as usize));
    std::hint::black_box(
        modules.fold(0, |sum, module| sum ^ module.centre[0].to_bits() ^ module.half_v.to_bits()),
    );
    for ((&layer, &module), &point) in
        event.layers.iter().zip(&event.modules).zip(event.positions.as_chunks().0)
    {
        hits.push(Hit::new(layers, layer, module, point)?);
    }
    for (hit, errors) in hits.iter_mut().zip(event.errors.as_chunks::<2>().0) {
        let measured = hit.dimensions() as usize;
        for (variance, &error) in hit.measurement.variances.iter_mut().zip(errors).take(measured) {
            if !(0.0..f32::INFINITY).contains(&error) {
                return Err(status::BAD_NUMBER);
            } else if error > 0.0 {
                *variance = f64::from(error) * f64::from(error);
            }
        }
    }
    Ok(hits)
}
