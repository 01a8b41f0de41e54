//! Checks the hits of a raw event and gives each its surface and axes.

use crate::detector::{Layer, Locator, Module, Shape};
use crate::event::status;
use crate::kalman::propagation::Surface;
use crate::kalman::update::Measurement;
use crate::vector::{Vector, dot, radius, turned};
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
    /// Whether it lies far from its surface, and so takes part in nothing.
    pub is_stray: bool,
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

/// The measuring axes and the normal of a module.
type Frame = [Vector; 3];

/// Turns raw hits into [`Hit`]s.
///
/// Modules are scattered over megabytes, but many are parallel. Their few distinct frames stay in the cache.
pub struct HitMaker {
    detector: Detector,
    frames: Vec<Frame>,
    /// For each layer and module: its frame, and where along the normal it lies.
    planes: Vec<Vec<(u32, f32)>>,
}

impl HitMaker {
    pub fn new(detector: &Detector) -> Self {
        let (mut frames, mut latest) = (Vec::<Frame>::new(), vec![0; 1 << 14]);
        let mut plane = |layer: &Layer, module: &Module| {
            let [u, v] = turned(module.u, module.v, layer.stereo);
            let frame = [u, if layer.measures_v { v } else { [0.0; 3] }, module.normal];
            // A frame is compared with the last of the same hash only. Missing a twin costs a little room.
            let bits = (u[0] + 3.0 * u[1] + 7.0 * v[2]).to_bits();
            let slot = &mut latest[(bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 50) as usize];
            if frames.get(*slot) != Some(&frame) {
                *slot = frames.len();
                frames.push(frame);
            }
            (*slot as u32, dot(module.centre, module.normal) as f32)
        };
        let planes = detector
            .layers()
            .iter()
            .map(|layer| layer.modules.iter().map(|module| plane(layer, module)).collect())
            .collect();
        Self { detector: detector.clone(), frames, planes }
    }

    /// The hits of an event, or the status that says what is wrong with it.
    pub fn hits(&self, event: &RawEvent) -> Result<Vec<Hit>, u32> {
        check_lists(event, self.detector.max_event_hits())?;
        let mut hits = Vec::with_capacity(event.hit_count());
        for number in 0..event.hit_count() {
            hits.push(self.hit_of(event, number)?);
        }
        // A few stray hits are noise. Where they are most, the unit or the detector is wrong.
        if 2 * hits.iter().filter(|hit| hit.is_stray).count() > hits.len() {
            return Err(status::OFF_SURFACE);
        }
        Ok(hits)
    }

    /// One hit of an event whose lists have been checked.
    #[inline(always)]
    pub fn hit_of(&self, event: &RawEvent, number: usize) -> Result<Hit, u32> {
        let errors = event.errors.as_chunks().0.get(number).copied().unwrap_or_default();
        self.hit(
            event.layers[number] as usize,
            event.modules[number],
            event.positions.as_chunks().0[number],
            errors,
        )
    }

    #[inline(always)]
    pub fn hit(&self, number: usize, module: u32, point: Vector, errors: [f32; 2]) -> Result<Hit, u32> {
        let layer = self.detector.layers().get(number).ok_or(status::UNKNOWN_SURFACE)?;
        let (r, on_disc, measures_v) = (radius(point), layer.shell.shape == Shape::Disc, layer.measures_v);
        let measured = |[u, v]: [Vector; 2]| [u, if measures_v { v } else { [0.0; 3] }];
        let (surface, axes, distance) = match self.planes[number].get(module as usize) {
            Some(&(frame, offset)) => {
                let [u, v, normal] = self.frames[frame as usize];
                let surface = Surface::plane(point, normal);
                (surface, [u, v], surface.offset - f64::from(offset))
            }
            None if module != 0 => return Err(status::UNKNOWN_SURFACE),
            None if on_disc => {
                let axes = measured(disc_axes(layer, point, r));
                (Surface::plane(point, [0.0, 0.0, 1.0]), axes, point[2] - layer.shell.position)
            }
            None => {
                let axes = measured(turned([1.0, 0.0, 0.0], [0.0, 0.0, 1.0], layer.stereo));
                (Surface::cylinder(r), axes, r - layer.shell.position)
            }
        };

        let errors = [f64::from(errors[0]), if measures_v { f64::from(errors[1]) } else { 0.0 }];
        if !(point[0] + point[1] + point[2] + errors[0] + errors[1]).is_finite()
            | (errors[0] < 0.0)
            | (errors[1] < 0.0)
        {
            return Err(status::BAD_NUMBER);
        }
        let margin = Locator::MAX_DISTANCE + layer.shell.half_length() + 10.0 * layer.resolution[1];
        let within = layer.shell.spans(if on_disc { r } else { point[2] }, margin);
        let is_stray = !((distance.abs() <= Locator::MAX_DISTANCE) & (r > 0.0) & (r < 1e7) & within);
        let variance = |i: usize| if errors[i] > 0.0 { errors[i] } else { layer.resolution[i] }.powi(2);
        let (mut point, mut surface, mut axes, mut r) = (point, surface, axes, r);
        if let Some(placement) = layer.placement(module) {
            point = placement.point(point);
            r = radius(point);
            surface = if surface.quadratic > 0.0 {
                Surface::cylinder(r)
            } else {
                axes = axes.map(|axis| placement.direction(axis));
                Surface::plane(point, placement.direction(surface.normal))
            };
        }
        let measurement = Measurement { point, axes, variances: [variance(0), variance(1)] };
        Ok(Hit {
            measurement,
            surface,
            radius: r,
            layer: number as u16,
            on_disc,
            measures_v,
            module,
            is_stray,
        })
    }
}

pub fn check_lists(event: &RawEvent, max_hits: usize) -> Result<(), u32> {
    let count = event.hit_count();
    if event.status != status::OK {
        return Err(event.status);
    }
    if count > max_hits {
        return Err(status::TOO_MANY_HITS);
    }
    let consistent = [event.layers.len(), event.modules.len()] == [count; 2]
        && event.positions.len() == 3 * count
        && [0, 2 * count].contains(&event.errors.len())
        && event.true_hits.len() == event.true_hit_counts.iter().map(|&count| count as usize).sum()
        && event.true_hits.iter().max().is_none_or(|&hit| (hit as usize) < count);
    if consistent { Ok(()) } else { Err(status::INCONSISTENT) }
}
