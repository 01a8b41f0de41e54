//! Finds the layer and module at a point in space.

use std::f64::consts::{PI, TAU};

use super::{Detector, Layer, Module, Shape};
use crate::vector::{Vector, dot, length, minus, radius, turned};

const SECTORS: usize = 128;
/// A measured coordinate may fall this many sigma outside the surface that measured it.
const EDGE_SIGMAS: f64 = 6.0;

/// A layer and a module on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// Counted from 0 in the order of the detector file.
    pub layer: u32,
    /// Counted from 0 within the layer; 0 if it has no modules.
    pub module: u32,
}

/// An index of a detector's modules by azimuth.
pub struct Locator {
    detector: Detector,
    /// For each layer and sector, the modules that reach into it.
    sectors: Vec<Vec<Vec<u32>>>,
}

fn sector(phi: f64) -> i64 {
    ((phi + PI) / TAU * SECTORS as f64).floor() as i64
}

impl Locator {
    /// The largest distance, in mm, between a hit and its surface that reconstruction accepts.
    pub const MAX_DISTANCE: f64 = 10.0;

    /// Indexes a detector.
    pub fn new(detector: &Detector) -> Self {
        Self { detector: detector.clone(), sectors: detector.layers().iter().map(index).collect() }
    }

    /// The surface nearest to a point, if one is within `tolerance` mm. `only` confines the search to a layer.
    pub fn locate(&self, point: Vector, only: Option<usize>, tolerance: f64) -> Option<Place> {
        let mut nearest: Option<(f64, Place)> = None;
        let mut offer = |distance: f64, layer: usize, module: u32| {
            if distance <= tolerance && nearest.is_none_or(|(best, _)| distance < best) {
                nearest = Some((distance, Place { layer: layer as u32, module }));
            }
        };
        let layers = self.detector.layers().iter().enumerate();
        for (number, layer) in layers.skip(only.unwrap_or(0)).take(only.map_or(usize::MAX, |_| 1)) {
            let (across, along) = layer.shell.coordinates(point);
            let distance = (across - layer.shell.position).abs();
            if distance > layer.depth + tolerance {
                continue;
            }
            let [error_u, error_v] = layer.resolution;
            let error_v = if layer.measures_v { error_v } else { 0.0 };
            let [cos, sin] = layer.stereo.map(f64::abs);
            // A strip is given by its middle, which for a stereo strip can lie beside its module.
            let overhang = if layer.measures_v { 0.0 } else { 2.0 * sin * layer.resolution[1] };
            let margins = [cos * error_u + sin * error_v, sin * error_u + cos * error_v]
                .map(|error| tolerance + overhang + EDGE_SIGMAS * error);
            match layer.face.filter(|_| layer.modules.is_empty()) {
                // A strip is given by any of its points, which may lie in the plane's hole.
                Some(face)
                    if face.covers(point, margins)
                        && (!layer.measures_v || layer.shell.spans(along, margins[1])) =>
                {
                    let outside = if face.covers(point, [0.0; 2]) { 0.0 } else { 0.01 * tolerance };
                    offer(face.distance(point) + outside, number, 0);
                }
                None if layer.modules.is_empty() && layer.shell.spans(along, margins[1]) => {
                    offer(distance, number, 0)
                }
                _ => {}
            }
            for (index, module) in self.modules_near(number, point) {
                if module.covers(point, margins) {
                    // Of two modules in one plane, the one that holds the point outright wins.
                    let outside = if module.covers(point, [0.0; 2]) { 0.0 } else { 0.01 * tolerance };
                    offer(module.distance(point) + outside, number, index);
                }
            }
        }
        nearest.map(|(_, place)| place)
    }

    /// The module with this centre and these measuring axes, of either sign, and its half lengths in u and v.
    pub fn module_at(&self, centre: Vector, axes: [Vector; 2]) -> Option<(Place, [f64; 2])> {
        self.detector.layers().iter().enumerate().find_map(|(number, layer)| {
            let same = |module: &Module| {
                let own = turned(module.u, module.v, layer.stereo);
                length(minus(module.centre, centre)) < 0.05
                    && (0..2).all(|i| dot(own[i], axes[i]).abs() > 0.9999)
            };
            if (layer.shell.coordinates(centre).0 - layer.shell.position).abs() > layer.depth + 1.0 {
                return None;
            }
            let (index, module) = self.modules_near(number, centre).find(|(_, module)| same(module))?;
            Some((Place { layer: number as u32, module: index }, [module.half_width(), module.half_v]))
        })
    }

    /// The modules of a layer at about the azimuth of a point.
    pub(crate) fn modules_near(&self, layer: usize, point: Vector) -> impl Iterator<Item = (u32, &Module)> {
        let modules = &self.detector.layers()[layer].modules;
        let sector = || sector(libm::atan2(point[1], point[0])).rem_euclid(SECTORS as i64) as usize;
        let listed = if modules.is_empty() { &[][..] } else { &self.sectors[layer][sector()] };
        listed.iter().map(|&index| (index, &modules[index as usize]))
    }
}

fn index(layer: &Layer) -> Vec<Vec<u32>> {
    let mut sectors = vec![Vec::new(); if layer.modules.is_empty() { 0 } else { SECTORS }];
    for (number, module) in layer.modules.iter().enumerate() {
        let r = radius(module.centre);
        let tangent = [-module.centre[1] / r, module.centre[0] / r, 0.0];
        let outward = [tangent[1], -tangent[0], 0.0];
        let reach = |axis| {
            module.half_width() * dot(module.u, axis).abs() + module.half_v * dot(module.v, axis).abs()
        };
        // An inclined track meets a module away from where it crosses the shell.
        let slant = layer.depth * if layer.shell.shape == Shape::Cylinder { 3.0 } else { 2.0 };
        let half_angle = libm::atan2(reach(tangent) + slant + 1.0, r - reach(outward));
        // A module on the axis has no azimuth, and NaN for its reach.
        let half_angle = if r > reach(outward) { half_angle } else { PI };
        let phi = libm::atan2(module.centre[1], module.centre[0]);
        for sector in (sector(phi - half_angle)..=sector(phi + half_angle)).take(SECTORS) {
            sectors[sector.rem_euclid(SECTORS as i64) as usize].push(number as u32);
        }
    }
    sectors
}
