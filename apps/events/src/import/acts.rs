//! Reads the CSV files that ACTS's examples write.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use spidercube_tracking::{Detector, Particle, RawEvent};

use super::event_files::EventFiles;
use super::modules::{Module, read_modules};
use super::{Destination, Imported};
use crate::{RawContent, RawWriter, Result};

const HITS: &str = "hits";
const HIT_MAP: &str = "measurement-simhit-map";
const PARTICLES: &str = "particles_simulated";
/// The five parts of a particle's id, and their widths in bits when they are packed into one number.
const BARCODE: [(&str, u32); 5] = [
    ("particle_id_pv", 12),
    ("particle_id_sv", 12),
    ("particle_id_part", 16),
    ("particle_id_gen", 8),
    ("particle_id_subpart", 16),
];

/// Imports a directory with `detectors.csv` and each event's `measurements`, and the truth if it is there.
pub fn import_acts(directory: &Path, detector: &Detector, to: Destination) -> Result<Imported> {
    let events = EventFiles::list(directory, "measurements", to)?;
    let [plain, gzipped] = ["detectors.csv", "detectors.csv.gz"].map(|name| directory.join(name));
    let geometry = if gzipped.exists() && !plain.exists() { gzipped } else { plain };
    let modules = read_modules(&geometry, ["geometry_id"], detector)?;

    let any_has = |stem| events.iter().any(|files| files.has(stem));
    let (truth, mut notes) = (any_has(HITS) && any_has(HIT_MAP), Vec::new());
    if !truth {
        notes
            .push(format!("no truth was imported, since that needs each event's {HITS} and {HIT_MAP} files"));
    }
    let mut writer =
        RawWriter::create(to.path, to.force, to.provenance, detector, RawContent { errors: true, truth })?;
    for files in &events {
        let event = read_measurements(files, &modules)?;
        let particles = if truth { read_truth(files, &event)? } else { Vec::new() };
        writer.append(&event, &particles)?;
    }
    Ok(Imported { totals: writer.finish()?, notes })
}

fn read_measurements(files: &EventFiles, modules: &HashMap<[u64; 1], Module>) -> Result<RawEvent> {
    let names = ["measurement_id", "geometry_id", "local0", "local1", "var_local0", "var_local1"];
    let (mut table, [id, geometry_id, local0, local1, var0, var1]) = files.open("measurements", names)?;
    let (mut event, mut seen) = (RawEvent { id: files.id, ..RawEvent::default() }, HashSet::new());
    while table.advance()? {
        let (id, surface) = (table.id(id)?, table.id(geometry_id)?);
        if !seen.insert(id) {
            return Err(table.error(format!("measurement_id {id} occurs twice")));
        }
        let unknown = || table.error(format!("geometry_id {surface} is no module of detectors.csv"));
        let module = modules.get(&[surface]).ok_or_else(unknown)?;
        let mut position = module.centre;
        for (axis, (local, variance)) in [(local0, var0), (local1, var1)].into_iter().enumerate() {
            // A coordinate that was not measured has a variance of 0. A NaN stays, and marks its event later.
            let (local, error) = match table.any_number(variance)? {
                0.0 => (0.0, module.half_lengths[axis] / 3f64.sqrt()),
                variance => (table.any_number(local)?, variance.sqrt()),
            };
            position = std::array::from_fn(|i| position[i] + local * module.axes[axis][i]);
            event.errors.push(error as f32);
        }
        event.push_hit(id, module.place.layer, module.place.module, position);
    }
    Ok(event)
}

fn read_truth(files: &EventFiles, event: &RawEvent) -> Result<Vec<Particle>> {
    let barcode_names = BARCODE.map(|(name, _)| name);
    let (mut particles, mut rows) = (Vec::new(), HashMap::new());
    let mut row_of = |particles: &mut Vec<Particle>, parts: [u64; 5]| {
        *rows.entry(parts).or_insert_with(|| {
            particles.push(Particle::unknown(
                parts.iter().zip(BARCODE).fold(0, |id, (part, (_, bits))| id << bits | part),
            ));
            particles.len() - 1
        })
    };

    if files.has(PARTICLES) {
        let (mut table, ids) = files.open(PARTICLES, barcode_names)?;
        let [pdg, charge, vx, vy, vz, px, py, pz] =
            table.columns(["particle_type", "q", "vx", "vy", "vz", "px", "py", "pz"])?;
        while table.advance()? {
            let row = row_of(&mut particles, table.ids(ids)?);
            let particle = &mut particles[row];
            (particle.pdg, particle.charge) = (table.number(pdg)? as i32, table.number(charge)?);
            (particle.vertex, particle.momentum) = (table.vector([vx, vy, vz])?, table.vector([px, py, pz])?);
        }
    }

    // A true hit has no id but its row.
    let ((mut table, ids), mut true_hits) = (files.open(HITS, barcode_names)?, Vec::new());
    let time = table.optional(&["tt"])?;
    while table.advance()? {
        true_hits.push((
            row_of(&mut particles, table.ids(ids)?),
            time.map_or(Ok(0.0), |time| table.number(time))?,
        ));
    }

    let numbers: HashMap<u64, u32> = event.hit_ids.iter().copied().zip(0..).collect();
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
    let mut seen = HashSet::new();
    for (_, number, particle) in links {
        if seen.insert((number, particle)) {
            particles[particle].hits.push(number);
        }
    }
    Ok(particles)
}
