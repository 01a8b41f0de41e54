//! Reads a `detectors.csv`, in which ACTS and TrackML list their modules.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::Path;

use spidercube_tracking::{Detector, Locator, Place};

use super::table::Table;
use crate::{Error, Result};

/// A module of the file, and its place in the detector.
pub struct Module {
    pub place: Place,
    pub centre: [f64; 3],
    pub axes: [[f64; 3]; 2],
    pub half_lengths: [f64; 2],
}

/// Each module by its values in the columns `ids`. Modules are matched with the detector's by position,
/// since ids differ between geometries.
pub fn read_modules<const N: usize>(
    path: &Path,
    ids: [&str; N],
    detector: &Detector,
) -> Result<HashMap<[u64; N], Module>> {
    let names = ["module_id", "cx", "cy", "cz", "rot_xu", "rot_yu", "rot_zu", "rot_xv", "rot_yv", "rot_zv"];
    let (mut table, [module_id, cx, cy, cz, xu, yu, zu, xv, yv, zv]) = Table::with_columns(path, names)?;
    let (ids, locator, mut modules) = (table.columns(ids)?, Locator::new(detector), HashMap::new());
    let other = format!("this is not the detector '{}'", detector.name());
    while table.advance()? {
        if table.id(module_id)? == 0 {
            continue;
        }
        let centre = table.vector([cx, cy, cz])?;
        let axes = [table.vector([xu, yu, zu])?, table.vector([xv, yv, zv])?];
        let unknown = || table.error(format!("{other}, which has no such module at {centre:.2?}"));
        let (place, half_lengths) = locator.module_at(centre, axes).ok_or_else(unknown)?;
        modules.insert(table.ids(ids)?, Module { place, centre, axes, half_lengths });
    }
    let (found, own) = (count_distinct(modules.values().map(|module| module.place)), detector.module_count());
    if found != own {
        return Err(Error::input(path, format!("{other}, which has {own} modules, not {found}")));
    }
    Ok(modules)
}

fn count_distinct<T: Eq + Hash>(items: impl Iterator<Item = T>) -> usize {
    items.collect::<HashSet<_>>().len()
}
