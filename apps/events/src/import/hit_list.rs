//! Reads a user's own list of hits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use rustc_hash::FxHashMap;
use spidercube_tracking::{Detector, RawEvent};

use super::heading::{Names, length_unit};
use super::hit_row::{CsvOptions, Row, Unit};
use super::origins::Origins;
use super::table::{Table, try_each};
use super::{Destination, Imported, placement};
use crate::{Error, RawContent, RawWriter, Result, check_output};

/// All rows are held in memory, to bring each event's together.
const MAX_ROWS: usize = 100_000_000;

/// Each kind of column, by the headings that it is recognised by. The required ones come first.
const KINDS: [Names; 21] = [
    &["event", "event_id", "event_number", "event_no", "evt"],
    &["x"],
    &["y"],
    &["z"],
    &["u"],
    &["v"],
    &["module", "module_id"],
    &["layer", "layer_id"],
    &["hit_id", "hit"],
    &["sigma_u"],
    &["sigma_v"],
    &["particle", "particle_id"],
    &["px"],
    &["py"],
    &["pz"],
    &["vx"],
    &["vy"],
    &["vz"],
    &["charge", "q"],
    &["pdg", "pdg_id", "pdg_code"],
    &["parent_pdg", "parent_pdg_id", "mother_pdg"],
];

const REQUIRED_KINDS: usize = 4;
/// The places in [`KINDS`] of x, y and z, and of what may stand for them among planes: u, v and the module.
const GLOBAL: Range<usize> = 1..4;
const LOCAL: Range<usize> = 4..7;
/// Those that a list of local coordinates requires: the event, u and the layer.
const REQUIRED_LOCAL: [usize; 3] = [0, 4, 7];

/// Imports a table with one hit a row. Events are written in ascending order of their ids.
pub fn import_csv(
    path: &Path,
    detector: &Detector,
    options: &CsvOptions,
    to: Destination,
) -> Result<Imported> {
    check_output(to.path, to.force, &[&to.provenance.inputs[..], &[path.to_owned()]].concat())?;
    let mut notes = Vec::new();
    let (mut rows, units, content, mut origins) = read_rows(path, detector, options, &mut notes)?;
    notes.extend(
        placement::place(&mut rows, &units, detector, options).map_err(|cause| Error::input(path, cause))?,
    );
    rows.sort_unstable_by_key(|row| (row.event, row.line));
    let events = || rows.chunk_by(|a, b| a.event == b.event);

    let zero_is_noise = match options.zero_is_noise {
        Some(chosen) => chosen,
        None if !content.truth || rows.iter().any(|row| row.particle.is_none()) => false,
        None => zero_is_noise(events(), detector).map_err(|cause| Error::input(path, cause))?,
    };
    let zeros = rows.iter().filter(|row| row.particle == Some(0)).count();
    if zero_is_noise && zeros > 0 {
        notes.push(format!("the {zeros} hits of particle 0 were taken as noise"));
    }
    notes.extend(origins.settle(zero_is_noise));

    let mut writer = RawWriter::create(to.path, to.force, to.provenance, detector, content)?;
    for rows in events() {
        let mut event = RawEvent { id: rows[0].event, ..RawEvent::default() };
        let (mut particles, mut lines) = (BTreeMap::new(), FxHashMap::default());
        for (row, number) in rows.iter().zip(0..) {
            let id = row.hit_id.unwrap_or(number);
            if let Some(earlier) = lines.insert(id, row.line) {
                let cause = format!(
                    "line {}: event {} has the hit id {id} on line {earlier} too",
                    row.line, row.event
                );
                return Err(Error::input(path, cause));
            }
            let Some(place) = row.place else { continue };
            let hit = event.push_hit(id, place.layer, place.module, row.position);
            event.errors.extend(row.errors);
            if let Some(id) = row.particle.filter(|&id| id != 0 || !zero_is_noise) {
                particles.entry(id).or_insert_with(|| origins.particle(row.event, id)).hits.push(hit);
            }
        }
        writer.append(&event, &particles.into_values().collect::<Vec<_>>())?;
    }
    Ok(Imported { totals: writer.finish()?, notes })
}

/// Some files number particles from 0 and others keep 0 for noise. A particle crosses three or more surfaces, once each.
fn zero_is_noise<'a>(
    events: impl Iterator<Item = &'a [Row]>,
    detector: &Detector,
) -> std::result::Result<bool, String> {
    let (mut like_a_track, mut unlike, mut first_line) = (0, 0, None);
    for rows in events {
        let zeros: Vec<&Row> = rows.iter().filter(|row| row.particle == Some(0)).collect();
        let Some(first) = zeros.first() else { continue };
        first_line.get_or_insert(first.line);
        let places: HashSet<_> = zeros.iter().map(|row| row.place).collect();
        let direction = |row: &Row| row.position[0] * first.position[0] + row.position[1] * first.position[1];
        let is_track = zeros.len() >= 3
            && places.len() == zeros.len()
            && (detector.is_planar() || zeros.iter().all(|row| direction(row) > 0.0));
        *(if is_track { &mut like_a_track } else { &mut unlike }) += 1;
    }
    match first_line {
        Some(line) if like_a_track > unlike => Err(format!(
            "line {line}: particle 0 often means noise, but here looks like a track; give --zero-is particle or --zero-is noise"
        )),
        _ => Ok(true),
    }
}

fn read_rows(
    path: &Path,
    detector: &Detector,
    options: &CsvOptions,
    notes: &mut Vec<String>,
) -> Result<(Vec<Row>, [Unit; 3], RawContent, Origins)> {
    let (mut names, mut chosen) = (KINDS.map(<[&str]>::to_vec), [false; KINDS.len()]);
    for (kind, heading) in &options.columns {
        let known = KINDS.map(|names| names[0]).join(", ");
        let unknown = || Error::BadInput(format!("'{kind}' is no kind of column: choose one of {known}"));
        let index = KINDS
            .iter()
            .position(|names| names.contains(&kind.to_lowercase().as_str()))
            .ok_or_else(unknown)?;
        if heading.is_empty() && index < REQUIRED_KINDS {
            return Err(Error::BadInput(format!("the column {kind} is required, so it needs a heading")));
        }
        (names[index], chosen[index]) =
            (if heading.is_empty() { vec![] } else { vec![heading.as_str()] }, !heading.is_empty());
    }
    let open = |names: &[Vec<&str>], is_required: &dyn Fn(usize) -> bool| {
        let kinds = (0..KINDS.len()).filter(|&kind| is_required(kind) || chosen[kind]);
        let required: Vec<Names> = kinds.map(|kind| &names[kind][..]).collect();
        let hint = if detector.has_planes() { "; layer, u and v may stand for x, y and z" } else { "" };
        Table::open(path, &required, &format!("{hint}; --column KIND=HEADING names a column"))
    };
    let is_local_chosen = chosen[LOCAL].contains(&true);
    if is_local_chosen && !detector.has_planes() {
        return Err(Error::BadInput("the columns u, v and module are for a detector of planes".into()));
    }
    let local = || open(&names, &|kind| REQUIRED_LOCAL.contains(&kind)).map(|table| (table, true));
    let (mut table, is_local) = match is_local_chosen {
        true => local()?,
        false => match open(&names, &|kind| kind < REQUIRED_KINDS) {
            Ok(table) => (table, false),
            Err(error) => detector.has_planes().then(local).and_then(Result::ok).ok_or(error)?,
        },
    };
    names[if is_local { GLOBAL } else { LOCAL }].iter_mut().for_each(Vec::clear);
    notes.extend(ignored_columns(&table, &names)?);

    let [event, x, y, z, u, optional @ ..] = names;
    let [v, module, layer, hit_id, sigma_u, sigma_v, particle, of_origin @ ..] =
        optional.map(|names| table.optional(&names));
    let (event, v, module, layer, hit_id, particle) =
        (table.column(&event)?, v?, module?, layer?, hit_id?, particle?);
    let with_unit = |column: usize| unit_of(&table, column, options.unit).map(|unit| (column, unit));
    let axes = match is_local {
        true => table.column(&u).map(|u| [u, v.unwrap_or(u), u])?,
        false => try_each([x, y, z], |names| table.column(&names))?,
    };
    let axes = [with_unit(axes[0])?, with_unit(axes[1])?, with_unit(axes[2])?];
    let sigmas = [sigma_u?.map(with_unit).transpose()?, sigma_v?.map(with_unit).transpose()?];
    let mm_of = |column| with_unit(column).map(|(_, unit)| unit.mm);
    let mut origins = Origins::new(&table, try_each(of_origin, |column| column)?, particle.is_some(), mm_of)?;

    let (mut rows, mut labels) = (Vec::new(), HashMap::new());
    while table.advance()? {
        if rows.len() == MAX_ROWS {
            return Err(table
                .error(format!("a file may have at most {MAX_ROWS} hits; split it and import each part")));
        }
        let length = |(column, unit): &(usize, Unit)| table.number(*column).map(|length| length * unit.mm);
        let position = match layer.filter(|_| is_local) {
            None => try_each(axes.each_ref(), length)?,
            Some(layer) => {
                let (u, has_v) = (length(&axes[0])?, v.is_some_and(|v| !table.is_missing(v)));
                let v = has_v.then(|| length(&axes[1])).transpose()?;
                local_point(&table, detector, (layer, module), u, v)?
            }
        };
        let [u, v] = sigmas.each_ref().map(|sigma| match sigma {
            &Some((column, ref unit)) if !table.is_missing(column) => match table.number(column)? {
                error if error < 0.0 => Err(table.error(format!("an error of {error} is negative"))),
                error => Ok((error * unit.mm) as f32),
            },
            _ => Ok(0.0),
        });
        let row = Row {
            line: table.line(),
            event: table.id(event)?,
            hit_id: hit_id.map(|column| table.id(column)).transpose()?,
            particle: particle.map(|column| particle_id(&table, column, &mut labels)).transpose()?.flatten(),
            position,
            errors: [u?, v?],
            stated_layer: layer
                .map(|column| table.as_id(column).and_then(|id| id.try_into().ok()).unwrap_or(u32::MAX)),
            place: None,
        };
        if let Some(particle) = row.particle {
            origins.read(&table, row.event, particle, row.position)?;
        }
        rows.push(row);
    }
    let content = RawContent { errors: sigmas.iter().any(Option::is_some), truth: particle.is_some() };
    Ok((rows, axes.map(|(_, unit)| unit), content, origins))
}

/// The point of a row with local coordinates, whose layer and module are in these columns.
fn local_point(
    table: &Table,
    detector: &Detector,
    (layer, module): (usize, Option<usize>),
    u: f64,
    v: Option<f64>,
) -> Result<[f64; 3]> {
    let number = |column| table.id(column).map(|id| u32::try_from(id).unwrap_or(u32::MAX));
    let (layer, module) =
        (number(layer)?, module.filter(|&column| !table.is_missing(column)).map(number).transpose()?);
    detector.point_on(layer, module, u, v).map_err(|why| table.error(why))
}

/// A note of the columns that are of no kind, since one may be misspelt.
fn ignored_columns(table: &Table, kinds: &[Vec<&str>]) -> Result<Option<String>> {
    let used = kinds.iter().map(|names| table.optional(names)).collect::<Result<Vec<_>>>()?;
    let ignored: Vec<&str> = (table.headings.iter().enumerate())
        .filter(|(column, heading)| !used.contains(&Some(*column)) && !heading.text.is_empty())
        .map(|(_, heading)| heading.text.as_str())
        .collect();
    Ok((!ignored.is_empty())
        .then(|| format!("ignored the columns {}; --column KIND=HEADING names a column", ignored.join(", "))))
}

fn unit_of(table: &Table, column: usize, chosen: Option<f64>) -> Result<Unit> {
    let heading = &table.headings[column];
    match (heading.unit.as_deref().map(length_unit), chosen) {
        (None, _) => Ok(Unit { mm: chosen.unwrap_or(1.0), heading: None }),
        (Some(Some(own)), _) if chosen.is_none_or(|chosen| chosen == own) => {
            Ok(Unit { mm: own, heading: Some(heading.text.clone()) })
        }
        (Some(Some(_)), _) => Err(table.error(format!("the heading '{}' contradicts --unit", heading.text))),
        (Some(None), Some(chosen)) => Ok(Unit { mm: chosen, heading: None }),
        (Some(None), None) => {
            Err(table.error(format!("the unit of '{}' is not um, mm, cm or m; give --unit", heading.text)))
        }
    }
}

/// A particle's number, or None for noise. Labels that are no numbers get numbers from the top of the range.
fn particle_id(table: &Table, column: usize, labels: &mut HashMap<String, u64>) -> Result<Option<u64>> {
    if let Some(id) = table.as_id(column) {
        return Ok(Some(id));
    }
    let text = table.text(column);
    if table.is_missing(column) || text.eq_ignore_ascii_case("noise") {
        return Ok(None);
    }
    match text.replace(',', ".").replace('\u{2212}', "-").parse::<f64>() {
        Ok(number) if number < 0.0 => Ok(None),
        Ok(_) => table.id(column).map(Some),
        Err(_) => {
            let next = (1 << 63) + labels.len() as u64;
            Ok(Some(*labels.entry(text.to_owned()).or_insert(next)))
        }
    }
}
