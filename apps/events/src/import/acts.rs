//! Reads the CSV files that ACTS's examples write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use spidercube_tracking::{Detector, Locator, Particle, Place, RawEvent};

use super::table::Table;
use super::{Destination, Imported};
use crate::{Error, RawContent, RawWriter, Result, check_output};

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
    let listing = directory.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: Vec<PathBuf> = listing.map_err(|error| Error::input(directory, error))?;
    let is_table = |path: &&PathBuf| {
        path.to_str().is_some_and(|name| name.ends_with(".csv") || name.ends_with(".csv.gz"))
    };
    let tables: Vec<PathBuf> = paths.iter().filter(is_table).cloned().collect();
    check_output(to.path, to.force, &tables)?;

    let mut events: BTreeMap<u64, EventFiles> = BTreeMap::new();
    for path in &tables {
        let name =
            path.file_name().and_then(|name| name.to_str()?.trim_end_matches(".gz").strip_suffix(".csv"));
        if let Some((number, stem)) = name.and_then(|name| name.strip_prefix("event")?.split_once('-'))
            && let Ok(id) = number.parse()
        {
            events
                .entry(id)
                .or_insert_with(|| EventFiles { directory, id, paths: HashMap::new() })
                .paths
                .insert(stem, path);
        }
    }
    if !events.values().any(|files| files.paths.contains_key("measurements")) {
        return Err(Error::input(directory, "it has no file named like event000000000-measurements.csv"));
    }
    let geometry = tables.iter().find(|path| path.ends_with("detectors.csv.gz")).cloned();
    let modules = read_modules(&geometry.unwrap_or(directory.join("detectors.csv")), detector)?;

    let any_has = |stem| events.values().any(|files| files.paths.contains_key(stem));
    let (truth, mut notes) = (any_has(HITS) && any_has(HIT_MAP), Vec::new());
    if !truth {
        notes
            .push(format!("no truth was imported, since that needs each event's {HITS} and {HIT_MAP} files"));
    }
    let mut writer =
        RawWriter::create(to.path, to.force, to.provenance, detector, RawContent { errors: true, truth })?;
    for files in events.values() {
        let event = read_measurements(files, &modules)?;
        let particles = if truth { read_truth(files, &event)? } else { Vec::new() };
        writer.append(&event, &particles)?;
    }
    Ok(Imported { totals: writer.finish()?, notes })
}

struct EventFiles<'a> {
    directory: &'a Path,
    id: u64,
    paths: HashMap<&'a str, &'a PathBuf>,
}

impl EventFiles<'_> {
    fn open<const N: usize>(&self, stem: &str, names: [&str; N]) -> Result<(Table, [usize; N])> {
        let missing = || {
            Error::input(
                &self.directory.join(format!("event{:09}-{stem}.csv", self.id)),
                "this file is missing",
            )
        };
        open(self.paths.get(stem).ok_or_else(missing)?, names)
    }
}

fn open<const N: usize>(path: &Path, names: [&str; N]) -> Result<(Table, [usize; N])> {
    let table = Table::open(path, &names.each_ref().map(std::slice::from_ref))?;
    let mut columns = [0; N];
    for (column, name) in columns.iter_mut().zip(names) {
        *column = table.column(&[name])?;
    }
    Ok((table, columns))
}

fn vector(table: &Table, [x, y, z]: [usize; 3]) -> Result<[f64; 3]> {
    Ok([table.number(x)?, table.number(y)?, table.number(z)?])
}

struct Module {
    place: Place,
    centre: [f64; 3],
    axes: [[f64; 3]; 2],
    half_lengths: [f64; 2],
}

/// Matches each module of `detectors.csv` with one of the detector, by position, since ids differ between geometries.
fn read_modules(path: &Path, detector: &Detector) -> Result<HashMap<u64, Module>> {
    let names = [
        "geometry_id",
        "module_id",
        "cx",
        "cy",
        "cz",
        "rot_xu",
        "rot_yu",
        "rot_zu",
        "rot_xv",
        "rot_yv",
        "rot_zv",
    ];
    let (mut table, [geometry_id, module_id, cx, cy, cz, xu, yu, zu, xv, yv, zv]) = open(path, names)?;
    let (locator, mut modules) = (Locator::new(detector), HashMap::new());
    let other = format!("this is not the detector '{}'", detector.name());
    while table.advance()? {
        if table.id(module_id)? == 0 {
            continue;
        }
        let (centre, axes) =
            (vector(&table, [cx, cy, cz])?, [vector(&table, [xu, yu, zu])?, vector(&table, [xv, yv, zv])?]);
        let unknown = || table.error(format!("{other}, which has no such module at {centre:.2?}"));
        let (place, half_lengths) = locator.module_at(centre, axes).ok_or_else(unknown)?;
        modules.insert(table.id(geometry_id)?, Module { place, centre, axes, half_lengths });
    }
    let found = modules.values().map(|module| module.place).collect::<HashSet<_>>().len();
    if found != detector.module_count() {
        return Err(Error::input(
            path,
            format!("{other}, which has {} modules, not {found}", detector.module_count()),
        ));
    }
    Ok(modules)
}

fn read_measurements(files: &EventFiles, modules: &HashMap<u64, Module>) -> Result<RawEvent> {
    let names = ["measurement_id", "geometry_id", "local0", "local1", "var_local0", "var_local1"];
    let (mut table, [id, geometry_id, local0, local1, var0, var1]) = files.open("measurements", names)?;
    let (mut event, mut seen) = (RawEvent { id: files.id, ..RawEvent::default() }, HashSet::new());
    while table.advance()? {
        let (id, surface) = (table.id(id)?, table.id(geometry_id)?);
        if !seen.insert(id) {
            return Err(table.error(format!("measurement_id {id} occurs twice")));
        }
        let unknown = || table.error(format!("geometry_id {surface} is no module of detectors.csv"));
        let module = modules.get(&surface).ok_or_else(unknown)?;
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

fn barcode(table: &Table, columns: [usize; 5]) -> Result<[u64; 5]> {
    let [a, b, c, d, e] = columns.map(|column| table.id(column));
    Ok([a?, b?, c?, d?, e?])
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

    if files.paths.contains_key(PARTICLES) {
        let (mut table, ids) = files.open(PARTICLES, barcode_names)?;
        let [pdg, q, vx, vy, vz, px, py, pz] =
            ["particle_type", "q", "vx", "vy", "vz", "px", "py", "pz"].map(|name| table.column(&[name]));
        let (pdg, charge, vertex, momentum) = (pdg?, q?, [vx?, vy?, vz?], [px?, py?, pz?]);
        while table.advance()? {
            let row = row_of(&mut particles, barcode(&table, ids)?);
            let particle = &mut particles[row];
            (particle.pdg, particle.charge) = (table.number(pdg)? as i32, table.number(charge)?);
            (particle.vertex, particle.momentum) = (vector(&table, vertex)?, vector(&table, momentum)?);
        }
    }

    // A true hit has no id but its row.
    let ((mut table, ids), mut true_hits) = (files.open(HITS, barcode_names)?, Vec::new());
    let time = table.optional(&["tt"])?;
    while table.advance()? {
        true_hits.push((
            row_of(&mut particles, barcode(&table, ids)?),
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
