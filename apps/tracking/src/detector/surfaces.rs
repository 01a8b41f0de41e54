//! Checks the surfaces of a detector file and expands its lists and rings.

use std::collections::BTreeMap;
use std::f64::consts::{PI, TAU};

use super::description::{Form, ModuleEntry, Numbers, RingEntry, SurfaceEntry};
use super::rules::{is_positive, require};
use super::{Layer, Material, Module, Shape, Shell, Slab, material, plane};
use crate::vector::{Vector, cross, dot, length, moved, scaled};

/// The largest coordinate, in mm.
pub const MAX_SIZE: f64 = 1e6;
/// The largest turn of a stereo wire about the axis, from its middle to its end, in rad.
const MAX_TWIST: f64 = 0.5;
/// A grazing track crosses at most this many thicknesses of a surface, unless the file says otherwise.
const MAX_PATH_CORRECTION: f64 = 20.0;

pub type Materials = BTreeMap<String, Material>;

/// The shells that one entry stands for.
pub fn shells(entry: &SurfaceEntry, materials: &Materials) -> Result<Vec<Shell>, String> {
    let (r, z) = (entry.r.as_ref().map_or(&[][..], Numbers::as_slice), entry.z.as_slice());
    require(r.iter().chain(z).all(|x| x.abs() <= MAX_SIZE), "`r` and `z` must be numbers of at most 1e6 mm")?;
    let is_flat = entry.x.is_some() || entry.y.is_some() || entry.tilt.is_some() || !entry.grids.is_empty();
    require(!is_flat || entry.shape == Form::Plane, "only a plane has `x`, `y`, `tilt` or `grids`")?;
    let (shape, positions, range, rule) = match entry.shape {
        Form::Plane => {
            require(!z.is_empty(), "a plane needs one or more `z`")?;
            return z.iter().map(|&z| plane::shell(entry, z, slab(entry, materials)?)).collect();
        }
        Form::Cylinder => (Shape::Cylinder, r, z, "a cylinder needs `r` above 0 and `z = [min, max]`"),
        Form::Disc => (Shape::Disc, z, r, "a disc needs `z` and `r = [min, max]`, with min not below 0"),
    };
    let &[min, max] = range else { return Err(rule.into()) };
    let radii_valid = r.iter().all(|&r| r > 0.0 || (r == 0.0 && shape == Shape::Disc));
    require(min < max && radii_valid && !positions.is_empty(), rule)?;
    let slab = slab(entry, materials)?;
    Ok(positions.iter().map(|&position| Shell { shape, position, range: [min, max], slab }).collect())
}

fn slab(entry: &SurfaceEntry, materials: &Materials) -> Result<Slab, String> {
    let name = entry.material.as_deref().unwrap_or("silicon");
    let known =
        || materials.iter().map(|(name, material)| (name.as_str(), *material)).chain(material::BUILT_IN);
    let Some((_, material)) = known().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        let names: Vec<_> = known().map(|(name, _)| name).collect();
        return Err(format!(
            "unknown material '{name}': define [materials.{name}] or use {}",
            names.join(", ")
        ));
    };
    let thickness = match (entry.thickness, entry.radiation_lengths) {
        (Some(thickness), None) => thickness,
        (None, Some(share)) => share * material.radiation_length(),
        _ => return Err("give either `thickness` in mm or `radiation_lengths`; 0 means no material".into()),
    };
    let thin = (0.0..=material.radiation_length()).contains(&thickness);
    require(thin, "the material must be between 0 and 1 radiation length thick; 1% is 0.01")?;
    let max_path_correction = entry.max_stretch.unwrap_or(MAX_PATH_CORRECTION);
    require((1.0..=100.0).contains(&max_path_correction), "`max_stretch` must lie between 1 and 100")?;
    Ok(material.slab(thickness, max_path_correction))
}

/// The shells of an entry that only holds material, each with its rectangle if it is a plane.
pub fn passives(entry: &SurfaceEntry, materials: &Materials) -> Result<Vec<(Shell, Option<Module>)>, String> {
    let measures = entry.resolution.is_some() || entry.stereo.is_some() || entry.efficiency.is_some();
    let has_modules = !entry.rings.is_empty() || !entry.modules.is_empty() || !entry.grids.is_empty();
    require(!measures && !has_modules, "only a [[layer]] has a resolution, stereo, efficiency or modules")?;
    require(entry.dut.is_none(), "only a [[layer]] can be a `dut`")?;
    shells(entry, materials)?.into_iter().map(|shell| Ok((shell, face(entry, &shell)?))).collect()
}

fn face(entry: &SurfaceEntry, shell: &Shell) -> Result<Option<Module>, String> {
    (entry.shape == Form::Plane).then(|| plane::face(entry, shell.position)).transpose()
}

/// How many modules [`layers`] would make.
pub fn module_count(entry: &SurfaceEntry) -> usize {
    let copies =
        entry.r.as_ref().filter(|_| entry.shape == Form::Cylinder).unwrap_or(&entry.z).as_slice().len();
    let in_rings: usize = entry.rings.iter().map(|ring| ring.count as usize * ring.at.as_slice().len()).sum();
    let in_grids =
        entry.grids.iter().map(|grid| (grid.count[0] as usize).saturating_mul(grid.count[1] as usize));
    copies.saturating_mul(in_grids.fold(in_rings + entry.modules.len(), usize::saturating_add))
}

/// The layers that one entry stands for.
pub fn layers(entry: &SurfaceEntry, materials: &Materials) -> Result<Vec<Layer>, String> {
    let resolution = entry.resolution.as_ref().map_or(&[][..], Numbers::as_slice);
    require(
        matches!(resolution.len(), 1 | 2) && resolution.iter().copied().all(is_positive),
        "`resolution` needs one error in mm, or two as [u, v], above 0",
    )?;
    let (stereo, efficiency) = (entry.stereo.unwrap_or(0.0), entry.efficiency.unwrap_or(1.0));
    // A plane may be mounted upside down.
    let (most, name) = if entry.shape == Form::Plane { (PI, "π") } else { (PI / 2.0, "π/2") };
    require(
        stereo.abs() <= most + 1e-3,
        &format!("`stereo` is an angle in rad, between -{name} and {name}"),
    )?;
    require(efficiency > 0.0 && efficiency <= 1.0, "`efficiency` must be above 0 and at most 1")?;
    let shells = shells(entry, materials)?;
    require(shells.len() == 1 || entry.modules.is_empty(), "a table of `modules` belongs to a single layer")?;

    let layer = |shell: Shell| {
        let (mut modules, face) = (Vec::new(), face(entry, &shell)?);
        for (grid, face) in entry.grids.iter().zip(face.iter().cycle()) {
            plane::add_grid(&mut modules, face, grid)?;
        }
        for ring in &entry.rings {
            add_ring(&mut modules, &shell, ring)?;
        }
        for (index, module) in entry.modules.iter().enumerate() {
            modules.push(listed_module(module).map_err(|why| format!("module {index}: {why}"))?);
        }
        let half_length = modules.iter().map(|module| module.half_v).reduce(f64::max);
        let along_strip =
            half_length.or(face.map(|face| face.half_v)).unwrap_or(shell.half_length()) / 3f64.sqrt();
        let layer = Layer {
            shell,
            face,
            under_test: entry.dut == Some(true),
            resolution: [resolution[0], resolution.get(1).copied().unwrap_or(along_strip)],
            measures_v: resolution.len() == 2,
            stereo: [libm::cos(stereo), libm::sin(stereo)],
            efficiency,
            depth: depth(&shell, face.as_ref(), &modules)?,
            modules,
            placements: Vec::new(),
        };
        check_strips(&layer)?;
        Ok(layer)
    };
    shells.into_iter().map(layer).collect()
}

fn check_strips(layer: &Layer) -> Result<(), String> {
    if layer.measures_v || !layer.modules.is_empty() || layer.face.is_some() {
        return Ok(());
    }
    let (shell, [cos, sin]) = (&layer.shell, layer.stereo.map(f64::abs));
    match shell.shape {
        Shape::Cylinder => require(
            shell.half_length() * sin <= MAX_TWIST * shell.position * cos,
            "a stereo wire may turn by at most 1 rad about the axis from end to end; lower `stereo`",
        ),
        Shape::Disc => require(
            shell.middle() * sin <= shell.range[0],
            "strips at this stereo angle do not reach the disc's inner edge; lower `stereo`",
        ),
    }
}

/// How far modules, or a tilted plane, reach from their shell.
fn depth(shell: &Shell, face: Option<&Module>, modules: &[Module]) -> Result<f64, String> {
    let corners = face.into_iter().flat_map(Module::corners);
    let tilt = corners.map(|corner| (corner[2] - shell.position).abs()).fold(0.0, f64::max);
    let mut depth = tilt;
    for (index, module) in modules.iter().enumerate() {
        let (across, along) = shell.coordinates(module.centre);
        let is_beside = face.is_some_and(|face| !face.covers(module.centre, [0.0; 2]));
        let is_off = (across - shell.position).abs() > 0.25 * shell.position.abs() + 5.0 + tilt;
        if !shell.spans(along, 0.0) || is_beside || is_off {
            let keys = if face.is_some() { "`x`, `y`" } else { "`r`" };
            return Err(format!(
                "module {index}, at {:.1?}, lies outside its layer's {keys} and `z`",
                module.centre
            ));
        }
        for (side_u, side_v) in [(0.0, 0.0), (-1.0, -1.0), (1.0, -1.0), (-1.0, 1.0), (1.0, 1.0)] {
            let edge = moved(module.centre, side_u * module.half_width(), module.u);
            let corner = moved(edge, side_v * module.half_v, module.v);
            depth = depth.max((shell.coordinates(corner).0 - shell.position).abs());
        }
    }
    Ok(depth)
}

fn add_ring(modules: &mut Vec<Module>, shell: &Shell, ring: &RingEntry) -> Result<(), String> {
    let offsets = ring.offset.as_ref().map_or(&[0.0][..], Numbers::as_slice);
    let (phase, tilt) = (ring.phase.unwrap_or(0.0), ring.tilt.unwrap_or(0.0));
    require(ring.count > 0 && !offsets.is_empty(), "a ring's `count` and `offset` must not be empty")?;
    require(offsets.iter().chain([&phase]).all(|x| x.is_finite()), "`offset` and `phase` must be numbers")?;
    require(tilt.abs() <= 0.7, "a ring's `tilt` is an angle in rad, of at most 0.7")?;
    require(tilt == 0.0 || shell.shape == Shape::Cylinder, "only the rings of a cylinder have a `tilt`")?;
    let (half_u, half_v) = outline(&ring.half_u, ring.half_v)?;
    let azimuth = |index| phase - PI + TAU * (f64::from(index) + 0.5) / f64::from(ring.count);
    let angles: Vec<_> =
        (0..ring.count).map(|i| (libm::sincos(azimuth(i)), libm::sincos(azimuth(i) + tilt))).collect();
    for &at in ring.at.as_slice() {
        for (&((sin, cos), (sin_u, cos_u)), offset) in angles.iter().zip(offsets.iter().cycle()) {
            let across = shell.position + offset * shell.position.signum();
            let (centre, v) = match shell.shape {
                Shape::Cylinder => ([across * cos, across * sin, at], [0.0, 0.0, 1.0]),
                Shape::Disc => ([at * cos, at * sin, across], [cos, sin, 0.0]),
            };
            modules.push(module(centre, [-sin_u, cos_u, 0.0], v, half_u, half_v));
        }
    }
    Ok(())
}

fn listed_module(entry: &ModuleEntry) -> Result<Module, String> {
    let (half_u, half_v) = outline(&entry.half_u, entry.half_v)?;
    let unit = |axis| scaled(axis, 1.0 / length(axis));
    let (u, v) = (unit(entry.u), unit(entry.v));
    require(dot(u, v).abs() < 0.01, "`u` and `v` must be perpendicular directions")?;
    require(entry.centre.iter().all(|x| x.is_finite()), "`centre` must be three numbers")?;
    // Axes typed with a few digits are not quite perpendicular.
    Ok(module(entry.centre, u, unit(moved(v, -dot(u, v), u)), half_u, half_v))
}

pub fn outline(half_u: &Numbers, half_v: f64) -> Result<([f64; 2], f64), String> {
    let rule = "`half_v` and `half_u`, one length or two for a trapezoid, must be above 0";
    let half_u = match *half_u.as_slice() {
        [half] => [half, half],
        [inner, outer] => [inner, outer],
        _ => return Err(rule.into()),
    };
    require([half_u[0], half_u[1], half_v].into_iter().all(is_positive), rule)?;
    Ok((half_u, half_v))
}

fn module(centre: Vector, u: Vector, v: Vector, half_u: [f64; 2], half_v: f64) -> Module {
    let normal = cross(u, v);
    let inward = normal[0] * centre[0] + normal[1] * centre[1] < 0.0;
    Module { centre, u, v, normal: scaled(normal, if inward { -1.0 } else { 1.0 }), half_u, half_v }
}
