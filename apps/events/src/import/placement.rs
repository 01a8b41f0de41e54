//! Puts the hits of a list on the layers and modules of a detector.

use spidercube_tracking::{Detector, Locator};

use super::hit_list::{CsvOptions, Row};

/// How many hits are tried in other units, to explain why they lie on no layer.
const SAMPLE: usize = 200;

/// Sets each row's place, and returns notes for the user or the reason to refuse the file.
pub(super) fn place(
    rows: &mut [Row],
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
    if let Some(unit) = better_unit(rows, &locator, options).filter(|_| 2 * count > total) {
        Err(format!("{finding}. They would if lengths were in {unit}: give --unit {unit}"))
    } else if options.skip_unplaced && count < total {
        notes.push(format!("{finding}, and were left out"));
        Ok(notes)
    } else {
        Err(format!("{finding}. Check the detector and --unit, raise --tolerance, or give --skip-unplaced"))
    }
}

/// A unit in which nearly all hits would lie on layers.
fn better_unit(rows: &[Row], locator: &Locator, options: &CsvOptions) -> Option<&'static str> {
    let sample = || rows.iter().step_by(rows.len().div_ceil(SAMPLE));
    ["mm", "cm", "m", "um"].into_iter().find(|name| {
        let factor = super::length_unit(name).unwrap_or(1.0) / options.unit.unwrap_or(1.0);
        let fits =
            |row: &&Row| locator.locate(row.position.map(|x| x * factor), None, options.tolerance).is_some();
        10 * sample().filter(fits).count() >= 9 * sample().count()
    })
}
