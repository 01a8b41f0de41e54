//! Reads the files of the TrackML particle tracking challenge.

use std::path::Path;

use rustc_hash::FxHashMap;
use spidercube_tracking::{Detector, Locator, Particle, RawEvent};

use super::event_files::EventFiles;
use super::modules::{Module, read_modules};
use super::{Destination, Imported};
use crate::{RawContent, RawWriter, Result};

const MODULE_IDS: [&str; 3] = ["volume_id", "layer_id", "module_id"];

/// Imports a directory with each event's `hits`, and `truth` and `particles` if they are there.
/// `modules` is the challenge's `detectors.csv`.
pub fn import_trackml(
    directory: &Path,
    modules: &Path,
    detector: &Detector,
    to: Destination,
) -> Result<Imported> {
    let events = EventFiles::list(directory, "hits", to)?;
    let modules = read_modules(modules, MODULE_IDS, detector)?;
    let (truth, mut notes) = (events.iter().any(|files| files.has("truth")), Vec::new());
    if !truth {
        notes.push("no truth was imported, since that needs each event's truth file".to_owned());
    }
    let content = RawContent { errors: false, truth };
    let mut writer = RawWriter::create(to.path, to.force, to.provenance, detector, content)?;
    for files in &events {
        let (event, numbers) = read_hits(files, &modules)?;
        let particles = if truth { read_truth(files, &numbers)? } else { Vec::new() };
        writer.append(&event, &particles)?;
    }
    Ok(Imported { totals: writer.finish()?, notes })
}

/// The event, and each hit id's number in it.
fn read_hits(
    files: &EventFiles,
    modules: &FxHashMap<[u64; 3], Module>,
) -> Result<(RawEvent, FxHashMap<u64, u32>)> {
    let (mut table, [id, x, y, z]) = files.open("hits", ["hit_id", "x", "y", "z"])?;
    let module_ids = table.columns(MODULE_IDS)?;
    let (mut event, mut numbers) = (RawEvent { id: files.id, ..RawEvent::default() }, FxHashMap::default());
    while table.advance()? {
        let (id, ids @ [volume, layer, number]) = (table.id(id)?, table.ids(module_ids)?);
        let named = || format!("module {number} of volume {volume}, layer {layer}");
        let module = modules.get(&ids).ok_or_else(|| table.error(format!("the modules lack {}", named())))?;
        // A NaN stays, and marks its event later.
        let position = [table.any_number(x)?, table.any_number(y)?, table.any_number(z)?];
        let distance = (0..3).map(|i| (position[i] - module.centre[i]).powi(2)).sum::<f64>().sqrt();
        if distance > module.half_lengths[0].hypot(module.half_lengths[1]) + Locator::MAX_DISTANCE {
            let cause = "the hits must be in mm, and --modules must be the challenge's own file";
            return Err(table.error(format!("the hit lies {distance:.0} mm from {}: {cause}", named())));
        }
        if numbers.insert(id, event.push_hit(id, module.place.layer, module.place.module, position)).is_some()
        {
            return Err(table.error(format!("hit_id {id} occurs twice")));
        }
    }
    Ok((event, numbers))
}

fn read_truth(files: &EventFiles, numbers: &FxHashMap<u64, u32>) -> Result<Vec<Particle>> {
    let (mut particles, mut rows) = (Vec::new(), FxHashMap::default());
    if files.has("particles") {
        let names = ["particle_id", "q", "vx", "vy", "vz", "px", "py", "pz"];
        let (mut table, [id, q, vx, vy, vz, px, py, pz]) = files.open("particles", names)?;
        let kind = table.optional(&["particle_type"])?;
        while table.advance()? {
            let id = table.id(id)?;
            if rows.insert(id, particles.len()).is_some() {
                return Err(table.error(format!("particle_id {id} occurs twice")));
            }
            particles.push(Particle {
                pdg: kind.map_or(Ok(0), |kind| table.pdg_code(kind))?,
                charge: table.number(q)?,
                vertex: table.vector([vx, vy, vz])?,
                momentum: table.vector([px, py, pz])?,
                ..Particle::unknown(id)
            });
        }
    }
    let (mut table, columns) = files.open("truth", ["hit_id", "particle_id"])?;
    while table.advance()? {
        let [hit, id] = table.ids(columns)?;
        let &number = numbers.get(&hit).ok_or_else(|| table.error(format!("there is no hit {hit}")))?;
        // Particle 0 is noise.
        if id != 0 {
            let row = *rows.entry(id).or_insert_with(|| {
                particles.push(Particle::unknown(id));
                particles.len() - 1
            });
            particles[row].hits.push(number);
        }
    }
    Ok(particles)
}
