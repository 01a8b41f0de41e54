//! Planes across the beam in a detector file, and what they ask of the rest of it.

use super::description::{Description, Form, ModuleGridEntry, Numbers, SurfaceEntry};
use super::rules::require;
use super::surfaces::{MAX_SIZE, outline};
use super::{Detector, Layer, Module, Shape, Shell, Slab, Source};
use crate::vector::{Vector, cross, dot, minus, moved, radius, turned};

/// The largest tilt of a plane about x or y, in rad.
const MAX_TILT: f64 = 1.4;
pub const MAX_DUTS: usize = 8;
/// Discs in a field are a telescope if their radius is at most this share of the length that they span.
const TELESCOPE_ASPECT: f64 = 0.2;
/// The length of a collision region, in mm, unless the file gives one.
const SIGMA_Z: f64 = 50.0;

/// The rectangle of an entry's plane at one z. With modules, its stereo angle turns only their strips.
pub fn face(entry: &SurfaceEntry, z: f64) -> Result<Module, String> {
    let is_range = |&[min, max]: &[f64; 2]| min < max && min.abs().max(max.abs()) <= MAX_SIZE;
    let (Some(x), Some(y)) = (entry.x.filter(is_range), entry.y.filter(is_range)) else {
        return Err("a plane needs `z`, `x = [min, max]` and `y = [min, max]`".into());
    };
    let tilt = entry.tilt.unwrap_or_default();
    require(
        tilt.iter().all(|angle| angle.abs() <= MAX_TILT),
        &format!("`tilt` is two angles in rad, about x and about y, of at most {MAX_TILT}"),
    )?;
    let is_placed = !entry.modules.is_empty() || !entry.rings.is_empty();
    require(tilt == [0.0; 2] || !is_placed, "`tilt` does not move `modules` or `rings`; use `grids`")?;
    let [(sin_a, cos_a), (sin_b, cos_b)] = tilt.map(libm::sincos);
    let (sin, cos) =
        libm::sincos(entry.stereo.filter(|_| !is_placed && entry.grids.is_empty()).unwrap_or(0.0));
    // The first two columns of Rx Ry.
    let [u, v] = turned([cos_b, sin_a * sin_b, -cos_a * sin_b], [0.0, cos_a, sin_a], [cos, sin]);
    let [(middle_u, half_u), (middle_v, half_v)] =
        [x, y].map(|[min, max]| ((min + max) / 2.0, (max - min) / 2.0));
    let centre = moved(moved([0.0, 0.0, z], middle_u, u), middle_v, v);
    Ok(Module { centre, u, v, normal: cross(u, v), half_u: [half_u; 2], half_v })
}

/// The disc that holds a plane, less the hole that its `r` cuts out.
pub fn shell(entry: &SurfaceEntry, z: f64, slab: Slab) -> Result<Shell, String> {
    let furthest = face(entry, z)?.corners().map(radius).into_iter().fold(0.0, f64::max);
    let range = match entry.r.as_ref().map(Numbers::as_slice) {
        None => [0.0, furthest],
        Some(&[min, max]) if 0.0 <= min && min < max.min(furthest) => [min, max.min(furthest)],
        Some(_) => return Err("a plane's `r` is [min, max], and must leave some of its `x` and `y`".into()),
    };
    Ok(Shell { shape: Shape::Disc, position: z, range, slab })
}

/// Adds rows of equal modules around the middle of a plane, with u running fastest.
pub fn add_grid(modules: &mut Vec<Module>, face: &Module, grid: &ModuleGridEntry) -> Result<(), String> {
    let offsets = grid.offset.as_ref().map_or(&[0.0][..], Numbers::as_slice);
    require(
        !grid.count.contains(&0) && !offsets.is_empty(),
        "a grid's `count` and `offset` must not be empty",
    )?;
    require(
        offsets.iter().chain(&grid.pitch).all(|x| x.is_finite()),
        "`offset` and `pitch` must be numbers",
    )?;
    let (half_u, half_v) = outline(&grid.half_u, grid.half_v)?;
    let along = |axis: usize, index: u32| {
        grid.pitch[axis] * (f64::from(index) - f64::from(grid.count[axis] - 1) / 2.0)
    };
    for row in 0..grid.count[1] {
        for (column, offset) in
            (0..grid.count[0]).zip(offsets.iter().cycle().skip(row as usize % offsets.len()))
        {
            let centre = moved(moved(face.centre, along(0, column), face.u), along(1, row), face.v);
            modules.push(Module { centre: moved(centre, *offset, face.normal), half_u, half_v, ..*face });
        }
    }
    Ok(())
}

impl Module {
    /// The corners of the rectangle that holds it.
    pub fn corners(&self) -> [Vector; 4] {
        [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)]
            .map(|(u, v)| moved(moved(self.centre, u * self.half_width(), self.u), v * self.half_v, self.v))
    }
}

/// The keys that a file gives, where a default must not pass for one.
#[derive(serde::Deserialize)]
pub struct GivenKeys {
    #[serde(default)]
    simulation: toml::Table,
}

impl GivenKeys {
    /// Whether it chooses a source of particles, or has the ranges of the gun.
    pub fn names_source(&self) -> bool {
        ["source", "pt", "eta"].into_iter().any(|key| self.simulation.contains_key(key))
    }
}

impl Description {
    /// Whether it uses anything that only the planar track model has.
    pub fn has_planes(&self) -> bool {
        let is_new = |entry: &SurfaceEntry| entry.shape == Form::Plane || entry.dut == Some(true);
        self.layers.iter().chain(&self.passives).any(is_new) || self.field.is_spatial()
    }

    /// Fills in the defaults that depend on the kind of detector. `names_source` is asked of a file of planes.
    pub fn complete(&mut self, names_source: impl FnOnce() -> bool) {
        if !self.has_planes() && self.beam.momentum.is_none() {
            self.beam.sigma_z.get_or_insert(SIGMA_Z);
        } else if !names_source() {
            let centre = self.beam.centre.unwrap_or_default()[2];
            let sides = || self.layers.iter().flat_map(|entry| entry.z.as_slice()).map(|&z| z > centre);
            if self.beam.sigma_z.is_some() && sides().any(|side| side) && sides().any(|side| !side) {
                (self.simulation.pt, self.simulation.eta) = ([0.2, 2.0], [-5.0, 5.0]);
            } else {
                self.simulation.source = Source::Beam;
            }
        }
    }

    /// Whether its tracks are best described along z. Fails if it mixes the two kinds of detector.
    pub fn is_planar(&self, layers: &[Layer], bends: bool) -> Result<bool, String> {
        let are_flat = layers.iter().all(|layer| layer.shell.shape == Shape::Disc);
        let ends =
            |extreme: fn(f64, f64) -> f64| layers.iter().map(|layer| layer.shell.position).reduce(extreme);
        let span = ends(f64::max).unwrap_or(0.0) - ends(f64::min).unwrap_or(0.0);
        let is_narrow = layers.iter().all(|layer| layer.shell.range[1] <= TELESCOPE_ASPECT * span);
        let is_asked =
            self.has_planes() || self.beam.momentum.is_some() || self.simulation.source == Source::Beam;
        require(
            are_flat || !is_asked,
            "a detector whose layers include cylinders cannot have planes, a `dut`, boxes or a grid of field, a \
             beam's `momentum` or the source \"beam\"",
        )?;
        let is_planar = are_flat && (is_asked || !bends || is_narrow);
        let finder = &self.finder;
        require(
            is_planar || finder.min_p.is_none() && finder.max_slope.is_none(),
            "[finder]: `min_p` and `max_slope` are for planes; use `min_pt`",
        )?;
        require(
            !self.has_planes() || finder.min_pt.is_none() && finder.passes.is_empty(),
            "[finder]: `min_pt` and passes are for cylinders and discs; planes have `min_p` and `max_slope`",
        )?;
        require(
            layers.iter().filter(|layer| layer.under_test).count() <= MAX_DUTS,
            &format!("at most {MAX_DUTS} layers may be a `dut`"),
        )?;
        Ok(is_planar)
    }
}

impl Detector {
    /// Whether tracks are found and fitted along z: among planes, or among discs that a beam crosses straight.
    pub fn is_planar(&self) -> bool {
        self.0.is_planar
    }

    /// Whether its tracks are given by [`crate::PlaneState`]. Files of discs alone keep the perigee.
    pub fn has_planes(&self) -> bool {
        self.0.description.has_planes()
    }

    /// Whether there is any field.
    pub fn has_field(&self) -> bool {
        self.0.magnet.bends()
    }

    /// Whether particles come from a target or a collision region, and not each from upstream by itself.
    pub fn has_target(&self) -> bool {
        self.0.description.beam.sigma_z.is_some()
    }

    /// The beam's momentum in GeV, if the file states it.
    pub fn beam_momentum(&self) -> Option<f64> {
        self.0.description.beam.momentum
    }

    /// The numbers of the layers that are devices under test.
    pub fn duts(&self) -> Vec<u32> {
        self.layers()
            .iter()
            .zip(0..)
            .filter_map(|(layer, number)| layer.under_test.then_some(number))
            .collect()
    }

    /// The point with the coordinates u and v on a plane, counted from the z axis, or on a module, counted from
    /// its centre. A strip needs no v, and a plane without modules no module.
    pub fn point_on(
        &self,
        number: u32,
        module: Option<u32>,
        u: f64,
        v: Option<f64>,
    ) -> Result<Vector, String> {
        let last = self.layer_count() - 1;
        let layer = self
            .layers()
            .get(number as usize)
            .ok_or_else(|| format!("there is no layer {number}; they are counted from 0 to {last}"))?;
        if layer.measures_v && v.is_none() {
            return Err(format!("layer {number} has pixels, so its hits need v"));
        }
        let (v, count) = (v.filter(|_| layer.measures_v), layer.modules.len());
        let (origin, axes, middle) =
            match (module.and_then(|module| layer.modules.get(module as usize)), layer.face) {
                (Some(own), _) => (own.centre, turned(own.u, own.v, layer.stereo), 0.0),
                (None, _) if count > 0 => {
                    return Err(format!(
                        "a hit on layer {number} needs a module, counted from 0 to {}",
                        count - 1
                    ));
                }
                (None, _) if module.is_some_and(|module| module > 0) => {
                    return Err(format!("layer {number} has no modules"));
                }
                (None, Some(face)) => {
                    let origin = [0.0, 0.0, layer.shell.position];
                    (origin, [face.u, face.v], dot(minus(face.centre, origin), face.v))
                }
                (None, None) => {
                    return Err(format!("layer {number} is no plane, so its hits need x, y and z"));
                }
            };
        Ok(moved(moved(origin, u, axes[0]), v.unwrap_or(middle), axes[1]))
    }
}
