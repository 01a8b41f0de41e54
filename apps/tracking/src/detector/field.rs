//! The magnetic field: constant along z, or a map in r and z.

use super::description::{FieldEntry, MapEntry};
use crate::simd::{Octet, Real, SINGLE_LANES};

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
    /// Br and Bz at the four corners of each cell, with z running fastest.
    cells: Vec<Octet>,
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
            Self::Map(map) => {
                map.cells.as_flattened_mut().iter_mut().for_each(|tesla| *tesla *= factor as f32)
            }
        }
    }

    /// The field's x, y and z components at a point, in tesla.
    #[inline(always)]
    pub fn at<R: Real>(&self, [x, y, z]: [R; 3]) -> [R; 3] {
        match self {
            Self::Constant(bz) => [x.constant(0.0), x.constant(0.0), x.constant(*bz)],
            Self::Map(map) => {
                let (x, y) = (x - map.centre[0], y - map.centre[1]);
                let r = (x * x + y * y).sqrt();
                let [br, bz] = map.at(r, z - map.centre[2]);
                let per_mm = br / r.at_least(r.constant(1e-9));
                [per_mm * x, per_mm * y, bz]
            }
        }
    }

    /// The curvature, in rad/mm, of a track with q/pT = 1/GeV near a point.
    #[inline(always)]
    pub fn bending<R: Real>(&self, point: [R; 3]) -> R {
        if let Self::Constant(bz) = self {
            point[0].constant(-BENDING * bz)
        } else {
            self.at(point)[2] * -BENDING
        }
    }

    /// The same for a track that flies along `way`, which the field across the axis bends too.
    /// It is kept within a factor of two, since it serves to turn a curvature into a first q/pT.
    #[inline(always)]
    pub fn bending_along<R: Real>(&self, point: [R; 3], [x, y, z]: [R; 3]) -> R {
        if let Self::Constant(_) = self {
            return self.bending(point);
        }
        let [bx, by, bz] = self.at(point);
        let across = z * (bx * x + by * y) / (x * x + y * y + 1e-12);
        bz * (-across / bz + 1.0).at_least(x.constant(0.5)).at_most(x.constant(2.0)) * -BENDING
    }

    /// The longest stretch of track, in mm, over which the field may be taken to change steadily.
    pub fn longest_step(&self) -> f64 {
        if let Self::Map(map) = self { map.longest_step } else { f64::INFINITY }
    }

    /// The largest magnitude of Bz.
    pub fn strongest(&self) -> f64 {
        match self {
            Self::Constant(bz) => bz.abs(),
            Self::Map(map) => map
                .cells
                .as_flattened()
                .iter()
                .skip(1)
                .step_by(2)
                .map(|bz| bz.abs())
                .fold(0.0, f32::max)
                .into(),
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
        let cell =
            |first: usize| std::array::from_fn(|i| values[first + i / 4 * columns + i / 2 % 2][i % 2] as f32);
        let cells =
            (0..(rows - 1) * columns).filter(|first| first % columns + 1 < columns).map(cell).collect();
        Ok(Self { centre, r: Axis::new(&entry.r), z: Axis::new(&entry.z), cells, longest_step })
    }

    /// Br and Bz, interpolated bilinearly. A map that starts at z = 0 is mirrored, as a solenoid's field is.
    #[inline(always)]
    fn at<R: Real>(&self, r: R, z: R) -> [R; 2] {
        let mirrored = if self.z.nodes[0] == 0.0 { -1.0 } else { 1.0 };
        let side = R::select(z.below(0.0), z.constant(mirrored), z.constant(1.0));
        let ((rows, up), (columns, along)) = (self.r.cells(r), self.z.cells(side * z));
        let mut cells = [&self.cells[0]; SINGLE_LANES];
        for lane in 0..R::WIDTH {
            cells[lane] = &self.cells
                [rows[lane] as i32 as usize * (self.z.nodes.len() - 1) + columns[lane] as i32 as usize];
        }
        let (corners, mut tesla) = (r.gather(&cells), [r; 2]);
        for i in 0..2 {
            let lower = corners[i] + along * (corners[i + 2] - corners[i]);
            let upper = corners[i + 4] + along * (corners[i + 6] - corners[i + 4]);
            tesla[i] = lower + up * (upper - lower);
        }
        [side * tesla[0], tesla[1]]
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

    /// [`Self::cell`] for a value a lane.
    #[inline(always)]
    fn cells<R: Real>(&self, x: R) -> ([f32; SINGLE_LANES], R) {
        let (mut indices, mut shares) = ([0.0; SINGLE_LANES], [0.0; SINGLE_LANES]);
        let Some(per_step) = self.per_step else {
            x.store_to(&mut shares);
            for lane in 0..R::WIDTH {
                let (index, share) = self.cell(shares[lane]);
                (indices[lane], shares[lane]) = (index as f32, share);
            }
            return (indices, x.load_from(&shares));
        };
        let end = x.constant((self.nodes.len() - 1) as f64);
        let steps = ((x - self.nodes[0]) * per_step).at_least(x.constant(0.0)).at_most(end);
        let index = steps.whole_part().at_most(end - 1.0);
        index.store_to(&mut indices);
        (indices, steps - index)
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
