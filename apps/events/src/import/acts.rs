//! Reads the CSV files that ACTS's examples write.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use spidercube_tracking::vector::moved;
use spidercube_tracking::{Detector, Particle, RawEvent};

use super::event_files::EventFiles;
use super::heading::Names;
use super::modules::{Module, read_modules};
use super::table::{Table, try_each};
use super::{Destination, Imported};
use crate::{Error, RawContent, RawWriter, Result};

/// What versions of ACTS call each table, the best first. `particles_final` has the particles where they ended.
const HITS: [&str; 2] = ["hits", "simhits"];
const PARTICLES: [&str; 3] = ["particles_simulated", "particles_initial", "particles"];
const HIT_MAP: &str = "measurement-simhit-map";
const VARIANCES: [[&str; 2]; 2] = [["var_local0", "cov0"], ["var_local1", "cov1"]];
/// The five parts of a particle's id, and their widths in bits when they are packed into one number.
const BARCODE: [(&str, u32); 5] = [
    ("particle_id_pv", 12),
    ("particle_id_sv", 12),
    ("particle_id_part", 16),
    ("particle_id_gen", 8),
    ("particle_id_subpart", 16),
];

/// Imports a directory with each event's `measurements`, and the truth if it is there.
/// `modules` is ACTS's `detectors.csv`, unless that is in the directory.
pub fn import_acts(
    directory: &Path,
    modules: Option<&Path>,
    detector: &Detector,
    to: Destination,
) -> Result<Imported> {
    let events = EventFiles::list(directory, "measurements", to)?;
    let [plain, gzipped] = ["detectors.csv", "detectors.csv.gz"].map(|name| directory.join(name));
    let beside = if gzipped.exists() && !plain.exists() { gzipped } else { plain };
    if modules.is_none() && !beside.exists() {
        return Err(Error::input(&beside, "this file is missing; if it is elsewhere, give --modules"));
    }
    let modules = read_modules(modules.unwrap_or(&beside), ["geometry_id"], detector)?;

    let hits = EventFiles::first_of(&events, &[HIT_MAP]).and(EventFiles::first_of(&events, &HITS));
    let (particles, mut notes) = (EventFiles::first_of(&events, &PARTICLES), Vec::new());
    if hits.is_none() {
        notes.push(format!("no truth was imported, since that needs each event's hits and {HIT_MAP} files"));
    } else if particles.is_none() {
        notes.push(format!("the particles have no momenta, since there are no {} files", PARTICLES[0]));
    }
    let content = RawContent { errors: true, truth: hits.is_some() };
    let mut writer = RawWriter::create(to.path, to.force, to.provenance, detector, content)?;
    let mut without_errors = 0;
    for files in &events {
        let (event, numbers) = read_measurements(files, &modules)?;
        without_errors += event.errors.chunks(2).filter(|errors| errors.contains(&0.0)).count();
        let truth = hits.map(|hits| read_truth(files, hits, particles, &numbers)).transpose()?;
        writer.append(&event, &truth.unwrap_or_default())?;
    }
    if without_errors > 0 {
        notes.push(format!(
            "{without_errors} measurements lack a variance above 0, so they get their layer's resolution"
        ));
    }
    Ok(Imported { totals: writer.finish()?, notes })
}

/// The event, and each measurement id's number in it.
fn read_measurements(
    files: &EventFiles,
    modules: &FxHashMap<[u64; 1], Module>,
) -> Result<(RawEvent, FxHashMap<u64, u32>)> {
    let names = ["measurement_id", "geometry_id", "local0", "local1"];
    let (mut table, [id, geometry_id, locals @ ..]) = files.open("measurements", names)?;
    let (key, variances) =
        (table.optional(&["local_key"])?, try_each(VARIANCES, |names| table.optional(&names))?);
    let (mut event, mut numbers) = (RawEvent { id: files.id, ..RawEvent::default() }, FxHashMap::default());
    while table.advance()? {
        let (id, surface) = (table.id(id)?, table.id(geometry_id)?);
        let unknown = || table.error(format!("geometry_id {surface} is no module of detectors.csv"));
        let module = modules.get(&[surface]).ok_or_else(unknown)?;
        // A NaN stays, and marks its event later.
        let variances =
            try_each(variances, |column| column.map_or(Ok(0.0), |column| table.any_number(column)))?;
        let errors = variances.map(|variance| if variance <= 0.0 { 0.0 } else { variance.sqrt() });
        // A coordinate that was not measured may be left empty, too.
        let is_left_out = [0, 1]
            .map(|axis| errors[axis] == 0.0 && errors[1 - axis] > 0.0 && table.is_missing(locals[axis]));
        let locals =
            try_each(
                [0, 1],
                |axis| if is_left_out[axis] { Ok(0.0) } else { table.any_number(locals[axis]) },
            )?;
        let measured = measured(key.and_then(|column| local_key(&table, column)), locals, errors);
        let mut position = module.centre;
        for axis in 0..2 {
            let anywhere = (0.0, module.half_lengths[axis] / 3f64.sqrt());
            let (local, error) = if measured[axis] { (locals[axis], errors[axis]) } else { anywhere };
            position = moved(position, local, module.axes[axis]);
            event.errors.push(error as f32);
        }
        if numbers.insert(id, event.push_hit(id, module.place.layer, module.place.module, position)).is_some()
        {
            return Err(table.error(format!("measurement_id {id} occurs twice")));
        }
    }
    Ok((event, numbers))
}

/// Whether the key, if it is one, lists each of the two coordinates. It has the bit 2 for the first and 4 for the
/// second, and never the bit 1. ACTS writes it as a raw byte, and other programs as a number.
fn local_key(table: &Table, column: usize) -> Option<[bool; 2]> {
    let key = match *table.bytes(column) {
        [byte] if !byte.is_ascii_digit() => u64::from(byte),
        _ => table.as_id(column)?,
    };
    (key & 1 == 0 && key & 6 != 0).then_some([key & 2 != 0, key & 4 != 0])
}

/// Which coordinates a measurement has. One that it lacks is written as 0 with a variance of 0, but so is the
/// middle of a module by a digitisation that gives no variances at all.
fn measured(key: Option<[bool; 2]>, locals: [f64; 2], errors: [f64; 2]) -> [bool; 2] {
    let is_blank = |axis: usize| locals[axis] == 0.0 && errors[axis] == 0.0;
    [0, 1].map(|axis| match key {
        Some(listed) if errors == [0.0; 2] => listed[axis],
        _ => key.is_none_or(|listed| listed[axis]) && !is_blank(axis),
    })
}

/// Where a table has its particles' ids.
#[derive(Clone, Copy)]
enum Barcode {
    Parts([usize; 5]),
    /// As before version 44.
    Packed(usize),
}

impl Barcode {
    fn of(table: &Table) -> Result<Self> {
        match table.optional(&[BARCODE[0].0])? {
            Some(_) => table.columns(BARCODE.map(|(name, _)| name)).map(Self::Parts),
            None => table.column(&["particle_id"]).map(Self::Packed),
        }
    }

    fn parts(self, table: &Table) -> Result<[u64; 5]> {
        match self {
            Self::Parts(columns) => table.ids(columns),
            Self::Packed(column) => table.id(column).map(|mut id| {
                BARCODE.map(|(_, bits)| {
                    id = id.rotate_left(bits);
                    id & ((1 << bits) - 1)
                })
            }),
        }
    }
}

/// `hits` and `described` name the tables of true hits and of particles.
fn read_truth(
    files: &EventFiles,
    hits: &str,
    described: Option<&str>,
    numbers: &FxHashMap<u64, u32>,
) -> Result<Vec<Particle>> {
    let (mut particles, mut rows) = (Vec::new(), FxHashMap::default());
    let mut row_of = |particles: &mut Vec<Particle>, parts: [u64; 5]| {
        *rows.entry(parts).or_insert_with(|| {
            particles.push(Particle::unknown(
                parts.iter().zip(BARCODE).fold(0, |id, (part, (_, bits))| id << bits | part),
            ));
            particles.len() - 1
        })
    };

    if let Some(stem) = described.filter(|stem| files.has(stem)) {
        let names = ["particle_type", "q", "vx", "vy", "vz", "px", "py", "pz"];
        let (mut table, [pdg, charge, vx, vy, vz, px, py, pz]) = files.open(stem, names)?;
        let barcode = Barcode::of(&table)?;
        while table.advance()? {
            let row = row_of(&mut particles, barcode.parts(&table)?);
            let particle = &mut particles[row];
            (particle.pdg, particle.charge) = (table.pdg_code(pdg)?, table.number(charge)?);
            (particle.vertex, particle.momentum) = (table.vector([vx, vy, vz])?, table.vector([px, py, pz])?);
        }
    }

    // A true hit has no id but its row.
    let id_names: Names = &["particle_id", BARCODE[0].0];
    let (mut table, mut true_hits) = (Table::open(files.path(hits)?, &[id_names], "")?, Vec::new());
    let (barcode, time) = (Barcode::of(&table)?, table.optional(&["tt"])?);
    while table.advance()? {
        true_hits.push((
            row_of(&mut particles, barcode.parts(&table)?),
            time.map_or(Ok(0.0), |time| table.number(time))?,
        ));
    }

    let ((mut table, [measurement, hit]), mut links) =
        (files.open(HIT_MAP, ["measurement_id", "hit_id"])?, Vec::new());
    while table.advance()? {
        let (measurement, hit) = (table.id(measurement)?, table.id(hit)?);
        let number = numbers
            .get(&measurement)
            .ok_or_else(|| table.error(format!("there is no measurement {measurement}")))?;
        let &(particle, time) =
            true_hits.get(hit as usize).ok_or_else(|| table.error(format!("there is no true hit {hit}")))?;
        links.push((time, *number, particle));
    }
    links.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut seen = FxHashSet::default();
    for (_, number, particle) in links {
        if seen.insert((number, particle)) {
            particles[particle].hits.push(number);
        }
    }
    Ok(particles)
}
