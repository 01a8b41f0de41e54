//! Reads the outlines and layers of a `detectors.csv`, which ACTS and TrackML describe in different columns.

use std::collections::BTreeMap;
use std::path::Path;

use spidercube_tracking::vector::{dot, length};

use super::layers::{Plate, Shell};
use super::modules::{Surface, Surfaces};
use super::table::{Table, try_each};
use crate::{Error, Result};

/// As many as a detector may have.
const MAX_MODULES: usize = 2_000_000;
/// ACTS's `bounds_type`. Early versions count the last two from 7.
const CYLINDER: u64 = 1;
const DIAMOND: u64 = 2;
const DISC: u64 = 3;
const RECTANGLE: u64 = 6;
const TRAPEZOID: u64 = 7;

/// The ids of a volume and of a layer in it.
pub type LayerId = [u64; 2];

/// The modules of one layer.
pub struct Layer {
    pub plates: Vec<Plate>,
    /// The thickness and the two pitches of its first module, in mm, where the file has them.
    pub thickness: Option<f64>,
    pub pitches: [Option<f64>; 2],
}

#[derive(Default)]
pub struct Geometry {
    pub layers: BTreeMap<LayerId, Layer>,
    /// The layers that measure nothing, such as a beam pipe.
    pub passives: BTreeMap<LayerId, Shell>,
}

/// The columns that give a surface's outline.
enum Outlines {
    Bounds([usize; 6]),
    HalfLengths([usize; 3]),
}

impl Geometry {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut surfaces, mut geometry, mut count) = (Surfaces::open(path)?, Self::default(), 0);
        let table = &surfaces.table;
        let (ids, outlines) = (table.columns(["volume_id", "layer_id"])?, Outlines::of(table)?);
        let sizes = try_each(["module_t", "pitch_u", "pitch_v"], |name| table.optional(&[name]))?;
        while let Some(Surface { centre, axes, is_module }) = surfaces.next()? {
            let table = &surfaces.table;
            let id = table.ids(ids)?;
            if !is_module {
                // Layer 0 is a volume's boundary, and the odd ones only guide ACTS's navigation.
                if id[1] != 0 && id[1] % 2 == 0 {
                    geometry.passives.extend(outlines.shell(table, centre[2])?.map(|shell| (id, shell)));
                }
                continue;
            }
            count += 1;
            if count > MAX_MODULES {
                return Err(table.error(format!("a detector may have at most {MAX_MODULES} modules")));
            }
            if axes.iter().any(|&axis| (length(axis) - 1.0).abs() > 0.01)
                || dot(axes[0], axes[1]).abs() > 0.01
            {
                return Err(table.error("the columns rot_xu to rot_zv are no rotation"));
            }
            let (half_u, half_v) = outlines.half_lengths(table)?;
            // ACTS writes −1 for what it does not know.
            let size = |column: Option<usize>| match column.filter(|&column| !table.is_missing(column)) {
                Some(column) => table.number(column).map(|mm| (mm > 0.0).then_some(mm)),
                None => Ok(None),
            };
            let [thickness, pitches @ ..] = try_each(sizes, size)?;
            let layer = geometry.layers.entry(id).or_insert(Layer { plates: Vec::new(), thickness, pitches });
            layer.plates.push(Plate { centre, axes, half_u, half_v });
        }
        if count == 0 {
            return Err(Error::input(path, "it lists no module, which is a row whose module_id is not 0"));
        }
        geometry.passives.retain(|id, _| !geometry.layers.contains_key(id));
        Ok(geometry)
    }
}

impl Outlines {
    fn of(table: &Table) -> Result<Self> {
        if table.optional(&["bounds_type"])?.is_none() {
            return table.columns(["module_minhu", "module_maxhu", "module_hv"]).map(Self::HalfLengths);
        }
        let names =
            ["bounds_type", "bound_param0", "bound_param1", "bound_param2", "bound_param3", "bound_param4"];
        table.columns(names).map(Self::Bounds)
    }

    fn bounds(table: &Table, [kind, values @ ..]: [usize; 6]) -> Result<(u64, [f64; 5])> {
        Ok((table.id(kind)?, try_each(values, |column| table.number(column))?))
    }

    /// Those of the module in the table's row. An outline that no trapezoid has gives the rectangle around it.
    fn half_lengths(&self, table: &Table) -> Result<([f64; 2], f64)> {
        let (half_u, half_v) = match *self {
            Self::HalfLengths(columns) => {
                table.vector(columns).map(|[near, far, half_v]| ([near, far], half_v))?
            }
            Self::Bounds(columns) => match Self::bounds(table, columns)? {
                (kind, [min_u, min_v, max_u, max_v, _])
                    if kind == RECTANGLE || (kind == TRAPEZOID && min_u < 0.0) =>
                {
                    ([max_u.max(-min_u); 2], max_v.max(-min_v))
                }
                (kind, [near, far, half_v, turn, -1.0]) if kind == TRAPEZOID || kind == TRAPEZOID + 1 => {
                    let is_turned = turn != 0.0 && turn != -1.0;
                    let reach = near.max(far).hypot(half_v);
                    if is_turned { ([reach; 2], reach) } else { ([near, far], half_v) }
                }
                (DIAMOND, [_, widest, _, below, above]) => ([widest; 2], below.max(above)),
                (kind, _) => {
                    return Err(table.error(format!(
                        "the module has the bounds_type {kind}, but must be a flat rectangle, trapezoid or diamond"
                    )));
                }
            },
        };
        if half_u[0].min(half_u[1]).min(half_v) <= 0.0 {
            return Err(table.error("the module's half lengths must be above 0"));
        }
        Ok((half_u, half_v))
    }

    /// The cylinder or disc in the table's row, whose middle is at `z`.
    fn shell(&self, table: &Table, z: f64) -> Result<Option<Shell>> {
        let &Self::Bounds(columns) = self else { return Ok(None) };
        Ok(match Self::bounds(table, columns)? {
            (CYLINDER, [r, half_z, ..]) => {
                Some(Shell { is_disc: false, position: r, range: [z - half_z, z + half_z] })
            }
            (DISC, [inner, outer, ..]) => Some(Shell { is_disc: true, position: z, range: [inner, outer] }),
            _ => None,
        })
    }
}
