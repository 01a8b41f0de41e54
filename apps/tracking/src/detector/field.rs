//! The magnetic field: constant along z, or a map in r and z.

use super::description::{FieldEntry, MapEntry};
use crate::vector::minus;

/// A track of unit charge and pT = 1 GeV turns by this many rad in 1 mm of a 1 T field.
pub const BENDING: f64 = 0.299_792_458e-3;
/// A curvature at q/pT = 1/GeV of at most this, in rad/mm, is that of no field.
pub const NO_BENDING: f64 = 1e-7;
/// Without a field, material acts as on a track of this pT, in GeV.
pub const PT_WITHOUT_FIELD: f64 = 1.0;

const MAX_TESLA: f64 = 100.0;

#[derive(Clone, Debug)]
pub enum Field {
    Constant(f64),
    Map(FieldMap),
}

#[derive(Clone, Debug)]
pub struct FieldMap {
    /// Where r and z are 0.
    centre: [f64; 3],
    r: Axis,
    z: Axis,
    /// Br and Bz, with z running fastest.
    values: Vec<[f64; 2]>,
    longest_step: f64,
}

impl Field {
    pub fn new(entry: &FieldEntry) -> Result<Self, String> {
        match (entry.bz, &entry.map) {
            (Some(bz), None) => Ok(Self::Constant(checked(bz)?)),
            (None, Some(map)) => FieldMap::new(map).map(Self::Map),
            (None, None) if entry.is_spatial() => Ok(Self::Constant(0.0)),
            _ => {
                Err("give either `bz` or a [field.map]; or for planes, [[field.box]] or a [field.grid]"
                    .into())
            }
        }
    }

    pub fn scale(&mut self, factor: f64) {
        match self {
            Self::Constant(bz) => *bz *= factor,
            Self::Map(map) => map.values.as_flattened_mut().iter_mut().for_each(|tesla| *tesla *= factor),
        }
    }

    /// The field's x, y and z components at a point, in tesla.
    #[inline(always)]
    pub fn at(&self, point: [f64; 3]) -> [f64; 3] {
        match self {
            Self::Constant(bz) => [0.0, 0.0, *bz],
            Self::Map(map) => {
                let [x, y, z] = minus(point, map.centre);
                let r = (x * x + y * y).sqrt();
                let [br, bz] = map.at(r, z);
                let per_mm = br / r.max(1e-9);
                [per_mm * x, per_mm * y, bz]
            }
        }
    }

    /// The curvature, in rad/mm, of a track with q/pT = 1/GeV near a point.
    #[inline]
    pub fn bending(&self, point: [f64; 3]) -> f64 {
        -BENDING * if let Self::Constant(bz) = self { *bz } else { self.at(point)[2] }
    }

    /// The same for a track that flies along `way`, which the field across the axis bends too.
    /// It is kept within a factor of two, since it serves to turn a curvature into a first q/pT.
    #[inline]
    pub fn bending_along(&self, point: [f64; 3], [x, y, z]: [f64; 3]) -> f64 {
        if let Self::Constant(_) = self {
            return self.bending(point);
        }
        let [bx, by, bz] = self.at(point);
        let across = z * (bx * x + by * y) / (x * x + y * y + 1e-12);
        -BENDING * if bz == 0.0 { bz } else { bz * (1.0 - across / bz).clamp(0.5, 2.0) }
    }

    /// The longest stretch of track, in mm, over which the field may be taken to change steadily.
    pub fn longest_step(&self) -> f64 {
        if let Self::Map(map) = self { map.longest_step } else { f64::INFINITY }
    }

    /// The largest magnitude of Bz.
    pub fn strongest(&self) -> f64 {
        match self {
            Self::Constant(bz) => bz.abs(),
            Self::Map(map) => map.values.iter().map(|[_, bz]| bz.abs()).fold(0.0, f64::max),
        }
    }
}

pub(super) fn checked(tesla: f64) -> Result<f64, String> {
    if tesla.abs() <= MAX_TESLA {
        Ok(tesla)
    } else {
        Err(format!("{tesla} is not a field in tesla, between -{MAX_TESLA} and {MAX_TESLA}"))
    }
}

impl FieldMap {
    fn new(entry: &MapEntry) -> Result<Self, String> {
        for (name, axis) in [("r", &entry.r), ("z", &entry.z)] {
            if axis.len() < 2 || !axis.is_sorted_by(|a, b| a < b) || !axis.iter().all(|x| x.is_finite()) {
                return Err(format!("the map's `{name}` needs two or more values in ascending order"));
            }
        }
        let (rows, columns) = (entry.r.len(), entry.z.len());
        let mut values = Vec::new();
        for (component, name, table) in [(1, "bz", Some(&entry.bz)), (0, "br", entry.br.as_ref())] {
            let Some(table) = table else { continue };
            if table.len() != rows || table.iter().any(|row| row.len() != columns) {
                return Err(format!(
                    "the map's `{name}` needs {rows} rows, one an r, of {columns} values, one a z"
                ));
            }
            values.resize(rows * columns, [0.0; 2]);
            for (value, &tesla) in values.iter_mut().zip(table.iter().flatten()) {
                value[component] = checked(tesla)?;
            }
        }
        let spacings = entry.r.windows(2).chain(entry.z.windows(2)).map(|nodes| nodes[1] - nodes[0]);
        let longest_step = (2.0 * spacings.fold(f64::INFINITY, f64::min)).clamp(30.0, 400.0);
        let centre = entry.centre.unwrap_or_default();
        if !centre.iter().all(|x| x.is_finite()) {
            return Err("the map's `centre` must be three numbers".into());
        }
        Ok(Self { centre, r: Axis::new(&entry.r), z: Axis::new(&entry.z), values, longest_step })
    }

    /// Br and Bz, interpolated bilinearly. A map that starts at z = 0 is mirrored, as a solenoid's field is.
    #[inline(always)]
    fn at(&self, r: f64, z: f64) -> [f64; 2] {
        let side = if self.z.nodes[0] == 0.0 && z < 0.0 { -1.0 } else { 1.0 };
        let ((row, up), (column, along)) = (self.r.cell(r), self.z.cell(side * z));
        let blend = |a: [f64; 2], b: [f64; 2], share: f64| {
            [a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])]
        };
        let (lower, upper) = (row * self.z.nodes.len() + column, (row + 1) * self.z.nodes.len() + column);
        let (lower, upper) = (&self.values[lower..lower + 2], &self.values[upper..upper + 2]);
        let [br, bz] = blend(blend(lower[0], lower[1], along), blend(upper[0], upper[1], along), up);
        [side * br, bz]
    }
}

#[derive(Clone, Debug)]
pub(super) struct Axis {
    nodes: Vec<f64>,
    /// The inverse of their spacing, if it is even.
    per_step: Option<f64>,
}

impl Axis {
    pub fn new(nodes: &[f64]) -> Self {
        let step = (nodes[nodes.len() - 1] - nodes[0]) / (nodes.len() - 1) as f64;
        let even = nodes.windows(2).all(|pair| (pair[1] - pair[0] - step).abs() < 1e-9 * step);
        Self { nodes: nodes.to_vec(), per_step: even.then_some(1.0 / step) }
    }

    /// The interval that holds `x`, and how far into it `x` lies. Outside, the edge's value holds.
    #[inline(always)]
    pub fn cell(&self, x: f64) -> (usize, f64) {
        let (nodes, last) = (&self.nodes, self.nodes.len() as i32 - 2);
        let (index, share) = if let Some(per_step) = self.per_step {
            let steps = (x - nodes[0]) * per_step;
            let index = (steps as i32).max(0).min(last);
            (index as usize, steps - f64::from(index))
        } else {
            let index = nodes.partition_point(|&node| node <= x).clamp(1, nodes.len() - 1) - 1;
            (index, (x - nodes[index]) / (nodes[index + 1] - nodes[index]))
        };
        (index, share.clamp(0.0, 1.0))
    }
}
