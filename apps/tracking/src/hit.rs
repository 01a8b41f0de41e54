//! Checks the hits of a raw event and gives each its surface and axes.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::detector::{Layer, Locator, Module, Shape};
use crate::event::status;
use crate::kalman::propagation::Surface;
use crate::kalman::update::Measurement;
use crate::vector::{Vector, dot, radius, turned};
use crate::{Detector, RawEvent, parallel};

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
    layers: Vec<LayerRules>,
    has_placements: bool,
}

/// What a hit needs of its layer.
struct LayerRules {
    /// For each module: its frame, and where along the normal it lies.
    planes: Vec<(u32, f32)>,
    /// A hit outside this range of z on a cylinder, or of r on a disc, is a stray.
    range: [f64; 2],
    variances: [f64; 2],
    on_disc: bool,
    measures_v: bool,
}

/// A hit is a stray if it lies more than half its layer's length and this many sigma beyond the layer's end,
/// or further from the axis than this, in mm.
const STRAY_SIGMAS: f64 = 10.0;
const MAX_RADIUS: f64 = 1e7;
/// A thread's share of an event is at least this many hits.
const HITS_A_THREAD: usize = 8000;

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
        let rules = |layer: &Layer| {
            let margin =
                Locator::MAX_DISTANCE + layer.shell.half_length() + STRAY_SIGMAS * layer.resolution[1];
            LayerRules {
                planes: layer.modules.iter().map(|module| plane(layer, module)).collect(),
                range: [layer.shell.range[0] - margin, layer.shell.range[1] + margin],
                variances: layer.resolution.map(|error| error * error),
                on_disc: layer.shell.shape == Shape::Disc,
                measures_v: layer.measures_v,
            }
        };
        let layers = detector.layers().iter().map(rules).collect();
        let has_placements = detector.layers().iter().any(|layer| layer.placement(0).is_some());
        Self { detector: detector.clone(), frames, layers, has_placements }
    }

    /// The hits of an event, or the status that says what is wrong with it.
    pub fn hits(&self, event: &RawEvent) -> Result<Vec<Hit>, u32> {
        check_lists(event, self.detector.max_event_hits())?;
        let (count, errors) = (event.hit_count(), event.errors.as_chunks().0);
        let (layers, modules) = (&event.layers[..count], &event.modules[..count]);
        let points = &event.positions.as_chunks().0[..count];
        let (first_fault, strays) = (AtomicUsize::new(usize::MAX), AtomicUsize::new(0));
        let mut hits = parallel::map(
            count,
            HITS_A_THREAD,
            #[inline(always)]
            |number| {
                let errors = errors.get(number).copied().unwrap_or_default();
                let (hit, fault) =
                    self.nominal(layers[number] as usize, modules[number], points[number], errors);
                if fault != status::OK {
                    first_fault.fetch_min(number, Ordering::Relaxed);
                } else if hit.is_stray {
                    strays.fetch_add(1, Ordering::Relaxed);
                }
                hit
            },
        );
        let first_fault = first_fault.into_inner();
        if first_fault < hits.len() {
            self.hit_of(event, first_fault)?;
        }
        // A few stray hits are noise. Where they are most, the unit or the detector is wrong.
        if 2 * strays.into_inner() > hits.len() {
            return Err(status::OFF_SURFACE);
        }
        if self.has_placements {
            hits.iter_mut().for_each(|hit| self.place(hit));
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
        let (mut hit, fault) = self.nominal(number, module, point, errors);
        if fault != status::OK {
            return Err(fault);
        }
        if self.has_placements {
            self.place(&mut hit);
        }
        Ok(hit)
    }

    /// The hit before any calibration. It means nothing unless the status is OK.
    #[inline(always)]
    fn nominal(&self, number: usize, module: u32, point: Vector, errors: [f32; 2]) -> (Hit, u32) {
        let mut is_known = number < self.layers.len();
        let number = if is_known { number } else { 0 };
        let (rules, r) = (&self.layers[number], radius(point));
        let LayerRules { range, variances, on_disc, measures_v, .. } = *rules;
        let (surface, axes, distance) = if let Some(&(frame, offset)) = rules.planes.get(module as usize) {
            let [u, v, normal] = self.frames[frame as usize];
            let surface = Surface::plane(point, normal);
            (surface, [u, v], surface.offset - f64::from(offset))
        } else {
            is_known &= module == 0;
            let layer = &self.detector.layers()[number];
            let (surface, [u, v], across) = if on_disc {
                (Surface::plane(point, [0.0, 0.0, 1.0]), disc_axes(layer, point, r), point[2])
            } else {
                (Surface::cylinder(r), turned([1.0, 0.0, 0.0], [0.0, 0.0, 1.0], layer.stereo), r)
            };
            (surface, [u, if measures_v { v } else { [0.0; 3] }], across - layer.shell.position)
        };

        let errors = [f64::from(errors[0]), if measures_v { f64::from(errors[1]) } else { 0.0 }];
        let is_sound = (point[0] + point[1] + point[2] + errors[0] + errors[1]).is_finite()
            & (errors[0] >= 0.0)
            & (errors[1] >= 0.0);
        let along = [point[2], r][usize::from(on_disc)];
        let within = (along >= range[0]) & (along <= range[1]) & (r > 0.0) & (r < MAX_RADIUS);
        let is_stray = !((distance.abs() <= Locator::MAX_DISTANCE) & within);
        let variance = |i: usize| if errors[i] > 0.0 { errors[i] * errors[i] } else { variances[i] };
        let measurement = Measurement { point, axes, variances: [variance(0), variance(1)] };
        let fault = match (is_known, is_sound) {
            (true, true) => status::OK,
            (true, false) => status::BAD_NUMBER,
            (false, _) => status::UNKNOWN_SURFACE,
        };
        (
            Hit {
                measurement,
                surface,
                radius: r,
                layer: number as u16,
                on_disc,
                measures_v,
                module,
                is_stray,
            },
            fault,
        )
    }

    /// Moves a hit to where a calibration says that its module is.
    fn place(&self, hit: &mut Hit) {
        let Some(placement) = self.detector.layers()[usize::from(hit.layer)].placement(hit.module) else {
            return;
        };
        let point = placement.point(hit.point());
        (hit.measurement.point, hit.radius) = (point, radius(point));
        hit.surface = if hit.surface.quadratic > 0.0 {
            Surface::cylinder(hit.radius)
        } else {
            hit.measurement.axes = hit.measurement.axes.map(|axis| placement.direction(axis));
            Surface::plane(point, placement.direction(hit.surface.normal))
        };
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
        && event.true_hits.iter().fold(true, |all, &hit| all & (hit < count as u32));
    if consistent { Ok(()) } else { Err(status::INCONSISTENT) }
}
