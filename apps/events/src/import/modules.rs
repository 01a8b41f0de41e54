//! Reads a `detectors.csv`, in which ACTS and TrackML list their modules.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use spidercube_tracking::vector::Vector;
use spidercube_tracking::{Detector, Locator, Place};

use super::table::Table;
use crate::{Error, Result};

const HINT: &str = "`spidercube import detector` makes a detector of this file";

/// A row of the file.
pub struct Surface {
    pub centre: Vector,
    pub axes: [Vector; 2],
    /// ACTS also lists surfaces that measure nothing.
    pub is_module: bool,
}

/// The open file, at one of its surfaces.
pub struct Surfaces {
    pub table: Table,
    columns: [usize; 10],
}

impl Surfaces {
    pub fn open(path: &Path) -> Result<Self> {
        let names =
            ["module_id", "cx", "cy", "cz", "rot_xu", "rot_yu", "rot_zu", "rot_xv", "rot_yv", "rot_zv"];
        Table::with_columns(path, names).map(|(table, columns)| Self { table, columns })
    }

    pub fn next(&mut self) -> Result<Option<Surface>> {
        let Self { table, columns: [module_id, cx, cy, cz, xu, yu, zu, xv, yv, zv] } = self;
        if !table.advance()? {
            return Ok(None);
        }
        Ok(Some(Surface {
            centre: table.vector([*cx, *cy, *cz])?,
            axes: [table.vector([*xu, *yu, *zu])?, table.vector([*xv, *yv, *zv])?],
            is_module: table.id(*module_id)? != 0,
        }))
    }
}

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
) -> Result<FxHashMap<[u64; N], Module>> {
    let mut surfaces = Surfaces::open(path)?;
    let (ids, locator, mut modules) =
        (surfaces.table.columns(ids)?, Locator::new(detector), FxHashMap::default());
    let other = format!("this is not the detector '{}'", detector.name());
    while let Some(Surface { centre, axes, is_module }) = surfaces.next()? {
        if !is_module {
            continue;
        }
        let table = &surfaces.table;
        let unknown = || table.error(format!("{other}, which has no such module at {centre:.2?}; {HINT}"));
        let (place, half_lengths) = locator.module_at(centre, axes).ok_or_else(unknown)?;
        modules.insert(table.ids(ids)?, Module { place, centre, axes, half_lengths });
    }
    let (found, own) =
        (FxHashSet::from_iter(modules.values().map(|module| module.place)).len(), detector.module_count());
    if found != own {
        return Err(Error::input(path, format!("{other}, which has {own} modules, not {found}; {HINT}")));
    }
    Ok(modules)
}
