//! Gives each hit on a plane or disc its axes, in the place where its sensor really is.

use super::transport::State;
use crate::detector::Locator;
use crate::event::status;
use crate::hit::{check_lists, disc_axes};
use crate::vector::{Vector, dot, minus, radius, turned};
use crate::{Detector, RawEvent, Remarks, event_flags};

/// A hit, ready for the filter.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    pub point: Vector,
    /// The directions of u and v. A strip runs along v.
    pub axes: [Vector; 2],
    pub normal: Vector,
    /// A strip's v has the variance of a point anywhere on it.
    pub variances: [f64; 2],
    /// Its number within its event.
    pub number: u32,
    pub module: u32,
    pub layer: u16,
    pub measures_v: bool,
    /// Whether it lies far from its surface, and so takes part in nothing.
    pub is_stray: bool,
}

impl Hit {
    #[inline(always)]
    pub fn new(
        detector: &Detector,
        number: u32,
        (layer_number, module): (u32, u32),
        point: Vector,
        errors: [f32; 2],
    ) -> Result<Self, u32> {
        let layer = detector.layers().get(layer_number as usize).ok_or(status::UNKNOWN_SURFACE)?;
        let (centre, mut axes, mut normal) = match (layer.modules.get(module as usize), &layer.face) {
            (Some(own), _) => (own.centre, turned(own.u, own.v, layer.stereo), own.normal),
            (None, _) if module != 0 => return Err(status::UNKNOWN_SURFACE),
            (None, Some(face)) => (face.centre, [face.u, face.v], face.normal),
            (None, None) => {
                // On the axis itself, any azimuth will do.
                let aside = if radius(point) > 0.0 { point } else { [1.0, 0.0, 0.0] };
                ([0.0, 0.0, layer.shell.position], disc_axes(layer, aside, radius(aside)), [0.0, 0.0, 1.0])
            }
        };
        let errors = [f64::from(errors[0]), if layer.measures_v { f64::from(errors[1]) } else { 0.0 }];
        if !(point[0] + point[1] + point[2] + errors[0] + errors[1]).is_finite()
            || errors[0] < 0.0
            || errors[1] < 0.0
        {
            return Err(status::BAD_NUMBER);
        }
        let furthest = 2.0 * layer.shell.range[1] + Locator::MAX_DISTANCE;
        let is_stray = dot(minus(point, centre), normal).abs() > Locator::MAX_DISTANCE
            || point[0] * point[0] + point[1] * point[1] > furthest * furthest;
        let mut point = point;
        if let Some(placement) = layer.placement(module) {
            (point, normal) = (placement.point(point), placement.direction(normal));
            axes = axes.map(|axis| placement.direction(axis));
        }
        let variances = [0, 1].map(|i| if errors[i] > 0.0 { errors[i] } else { layer.resolution[i] }.powi(2));
        let (layer, measures_v) = (layer_number as u16, layer.measures_v);
        Ok(Self { point, axes, normal, variances, number, module, layer, measures_v, is_stray })
    }

    /// One hit of an event whose lists have been checked.
    #[inline(always)]
    pub fn of(detector: &Detector, event: &RawEvent, number: usize) -> Result<Self, u32> {
        let errors = event.errors.as_chunks().0.get(number).copied().unwrap_or_default();
        let place = (event.layers[number], event.modules[number]);
        Self::new(detector, number as u32, place, event.positions.as_chunks().0[number], errors)
    }

    #[inline]
    pub fn dimensions(&self) -> u32 {
        1 + u32::from(self.measures_v)
    }

    /// The hit less a straight track along u and v, and the distance in z over which the track reaches its plane.
    #[inline(always)]
    pub fn miss(&self, track: &State<f64>) -> ([f64; 2], f64) {
        let dz = track.dz_to(&self.point, &self.normal);
        let there = track.drifted(dz);
        ([there.way_to(&self.point, &self.axes[0]), there.way_to(&self.point, &self.axes[1])], dz)
    }

    /// How far from the hit its strip may run. A stereo strip is longer than its module, and not centred on it.
    #[inline]
    pub fn strip_reach(&self) -> f64 {
        2.5 * self.variances[1].sqrt()
    }
}

/// Appends all hits of an event in its order, or none if it fails.
pub fn append(detector: &Detector, event: &RawEvent, hits: &mut Vec<Hit>) -> Remarks {
    let (first, mut strays) = (hits.len(), 0);
    let outcome = check_lists(event, detector.max_event_hits()).and_then(|()| {
        for number in 0..event.hit_count() {
            let hit = Hit::of(detector, event, number)?;
            strays += usize::from(hit.is_stray);
            hits.push(hit);
        }
        // A few stray hits are noise. Where they are most, the unit or the detector is wrong.
        if 2 * strays > event.hit_count() { Err(status::OFF_SURFACE) } else { Ok(()) }
    });
    let mut remarks = Remarks::failed(outcome.err().unwrap_or(status::OK));
    match outcome {
        Ok(()) => remarks.drop_hits(strays, event_flags::STRAY_HITS),
        Err(_) => hits.truncate(first),
    }
    remarks
}
