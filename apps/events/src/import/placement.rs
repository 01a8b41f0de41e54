//! Puts the hits of a list on the layers and modules of a detector.

use spidercube_tracking::{Detector, Locator};

use super::hit_row::{CsvOptions, Row, Unit};

/// How many hits are tried in other units, to explain why they lie on no layer.
const SAMPLE: usize = 200;

/// Sets each row's place, and returns notes for the user or the reason to refuse the file.
pub(super) fn place(
    rows: &mut [Row],
    units: &[Unit; 3],
    detector: &Detector,
    options: &CsvOptions,
) -> Result<Vec<String>, String> {
    if !(options.tolerance > 0.0 && options.tolerance <= Locator::MAX_DISTANCE) {
        return Err(format!("--tolerance must be above 0 and at most {} mm", Locator::MAX_DISTANCE));
    }
    let (locator, mut notes) = (Locator::new(detector), Vec::new());
    let by_layer =
        |row: &Row| locator.locate(row.position, Some(row.stated_layer? as usize), Locator::MAX_DISTANCE);
    let by_position = |row: &Row| locator.locate(row.position, None, options.tolerance);

    // A layer column that numbers layers in another way must not move hits to a close neighbour.
    let stated = rows.first().is_some_and(|row| row.stated_layer.is_some());
    let contradicts = |row: &&Row| by_layer(row).is_none() && by_position(row).is_some();
    let contradiction = rows.iter().filter(|_| stated).find(contradicts).map(|row| row.line);
    if let Some(line) = contradiction {
        notes.push(format!(
            "hits were placed by position alone: on line {line}, the layer column is not the detector's layer, counted from 0"
        ));
    }
    for row in rows.iter_mut() {
        row.place = if stated && contradiction.is_none() { by_layer(row) } else { by_position(row) };
    }

    let mut unplaced = rows.iter().filter(|row| row.place.is_none());
    let Some(first) = unplaced.next() else { return Ok(notes) };
    let (count, total, [x, y, z]) = (1 + unplaced.count(), rows.len(), first.position);
    let finding = format!(
        "line {}: the hit at r = {:.2} mm, z = {z:.2} mm lies on no layer of '{}'; {count} of {total} hits do not",
        first.line,
        x.hypot(y),
        detector.name()
    );
    if let Some(unit) = better_unit(rows, units, &locator, options).filter(|_| 2 * count > total) {
        Err(format!(
            "{finding}. They would if lengths were in {}: {}",
            unit.0,
            how_to_use(unit, units, options)
        ))
    } else if options.skip_unplaced && count < total {
        notes.push(format!("{finding}, and were left out"));
        Ok(notes)
    } else {
        Err(format!("{finding}. Check the detector and --unit, raise --tolerance, or give --skip-unplaced"))
    }
}

/// A unit in which nearly all hits would lie on layers, by its name and in mm.
fn better_unit(
    rows: &[Row],
    units: &[Unit; 3],
    locator: &Locator,
    options: &CsvOptions,
) -> Option<(&'static str, f64)> {
    let sample = || rows.iter().step_by(rows.len().div_ceil(SAMPLE));
    let mut candidates =
        ["mm", "cm", "m", "um"].into_iter().filter_map(|name| Some((name, super::length_unit(name)?)));
    candidates.find(|(_, mm)| {
        let reread = |row: &Row| std::array::from_fn(|axis| row.position[axis] / units[axis].mm * mm);
        let fits = |row: &&Row| locator.locate(reread(row), None, options.tolerance).is_some();
        10 * sample().filter(fits).count() >= 9 * sample().count()
    })
}

/// `--unit` may not contradict a heading, so a wrong heading has to change.
fn how_to_use((name, mm): (&str, f64), units: &[Unit; 3], options: &CsvOptions) -> String {
    let wrong = || units.iter().filter(|unit| unit.mm != mm);
    let headings: Vec<&str> = wrong().filter_map(|unit| unit.heading.as_deref()).collect();
    let needs_option =
        wrong().any(|unit| unit.heading.is_none()) || options.unit.is_some_and(|given| given != mm);
    let steps = [
        (!headings.is_empty())
            .then(|| format!("correct the unit of '{}' in the header", headings.join("', '"))),
        needs_option.then(|| format!("give --unit {name}")),
    ];
    Vec::from_iter(steps.into_iter().flatten()).join(", and ")
}
