//! The field as tracks along z meet it: in boxes, on a grid in x, y and z, or everywhere.

use super::description::{BoxEntry, FieldEntry, GridEntry};
use super::field::{Axis, checked};
use super::rules::require;
use super::{BENDING, Field};
use crate::vector::{Vector, cross, length, moved, scaled};

const MAX_BOXES: usize = 100;
/// One Runge–Kutta step turns a track by at most this, in rad.
const MAX_TURN: f64 = 0.1;
/// A track this near to the face of a box, in mm, has crossed it.
const ON_FACE: f64 = 1e-4;
/// The range, in mm, of the longest step on a grid, which is twice its finest spacing in z.
const GRID_STEPS: [f64; 2] = [10.0, 200.0];

/// The sum of all fields of a detector of planes.
#[derive(Clone, Debug, Default)]
pub struct Magnet {
    axial: Option<Field>,
    boxes: Vec<(Region, Vector)>,
    grid: Option<Grid>,
}

/// The ranges of x, y and z.
#[derive(Clone, Copy, Debug)]
struct Region([[f64; 2]; 3]);

#[derive(Clone, Debug)]
struct Grid {
    region: Region,
    axes: [Axis; 3],
    counts: [usize; 3],
    /// With z running fastest.
    values: Vec<Vector>,
    longest_step: f64,
}

/// A piece of track over which the field is smooth.
#[derive(Clone, Copy, Default)]
pub struct FieldStep {
    /// The signed distance in z.
    pub dz: f64,
    /// The field at its start, middle and end, in tesla.
    pub fields: [Vector; 3],
}

impl FieldEntry {
    /// Whether it has parts that only a detector of planes can use.
    pub fn is_spatial(&self) -> bool {
        !self.boxes.is_empty() || self.grid.is_some()
    }
}

impl Magnet {
    /// `axial` is the entry's `bz` or map in r and z.
    pub fn new(entry: &FieldEntry, axial: &Field) -> Result<Self, String> {
        require(entry.boxes.len() <= MAX_BOXES, &format!("there may be at most {MAX_BOXES} boxes"))?;
        let one_box = |(BoxEntry { x, y, z, b }, number): (&BoxEntry, u32)| {
            if ![x, y, z].iter().all(|[min, max]| min < max && (max - min).is_finite()) {
                return Err(format!("box number {number} needs `x`, `y` and `z` as [min, max]"));
            }
            Ok((Region([*x, *y, *z]), [checked(b[0])?, checked(b[1])?, checked(b[2])?]))
        };
        let mut boxes = entry.boxes.iter().zip(1..).map(one_box).collect::<Result<Vec<_>, _>>()?;
        boxes.retain(|&(_, b)| b != [0.0; 3]);
        let grid = entry.grid.as_ref().map(Grid::new).transpose()?;
        Ok(Self { axial: (axial.strongest() > 0.0).then(|| axial.clone()), boxes, grid })
    }

    pub fn scale(&mut self, factor: f64) {
        if factor == 0.0 {
            *self = Self::default();
        }
        self.axial.iter_mut().for_each(|field| field.scale(factor));
        let on_grid = self.grid.iter_mut().flat_map(|grid| &mut grid.values);
        self.boxes.iter_mut().map(|(_, b)| b).chain(on_grid).for_each(|b| *b = scaled(*b, factor));
    }

    /// Whether there is any field.
    pub fn bends(&self) -> bool {
        self.bends_between(f64::NEG_INFINITY, f64::INFINITY)
    }

    /// Whether there is any between two values of z.
    #[inline]
    pub fn bends_between(&self, from: f64, to: f64) -> bool {
        let overlaps = |&Region([.., [min, max]]): &Region| from.min(to) < max && from.max(to) > min;
        self.axial.is_some()
            || self.boxes.iter().any(|(region, _)| overlaps(region))
            || self.grid.as_ref().is_some_and(|grid| overlaps(&grid.region))
    }

    /// The next piece, of at most `dz`, of a track with these slopes and this q/p along +z.
    pub fn field_step(&self, point: Vector, [tx, ty]: [f64; 2], qop: f64, dz: f64) -> FieldStep {
        let (sign, secant2) = (dz.signum(), 1.0 + tx * tx + ty * ty);
        let (mut room, way) = (dz.abs(), scaled([tx, ty, 1.0], sign));
        let mut constant = [0.0; 3];
        for (region, b) in &self.boxes {
            if region.holds_next(point, way, &mut room) {
                constant = moved(constant, 1.0, *b);
            }
        }
        let grid = self.grid.as_ref().filter(|grid| grid.region.holds_next(point, way, &mut room));
        let field_at = |point| {
            let on_grid = grid.map_or(constant, |grid| moved(constant, 1.0, grid.at(point)));
            self.axial.as_ref().map_or(on_grid, |field| moved(on_grid, 1.0, field.at(point)))
        };
        let start = field_at(point);
        room = room.min(grid.map_or(f64::INFINITY, |grid| grid.longest_step));
        room = room.min(self.axial.as_ref().map_or(f64::INFINITY, Field::longest_step));
        if start == [0.0; 3] && grid.is_none() && self.axial.is_none() {
            return FieldStep { dz: sign * room, fields: [start; 3] };
        }
        room = room.min((MAX_TURN / (BENDING * qop.abs() * length(start) * secant2)).max(1.0));

        // The track curves away from its tangent, and may so reach the side of a box sooner.
        let [fx, fy, fz] = scaled(cross([tx, ty, 1.0], start), 0.5 * BENDING * qop * secant2.sqrt());
        let sag = [fx - tx * fz, fy - ty * fz, 0.0];
        let chord = moved(way, room, sag);
        for region in self.boxes.iter().map(|(region, _)| region).chain(grid.map(|grid| &grid.region)) {
            region.holds_next(point, chord, &mut room);
        }
        let after = |path: f64| field_at(moved(moved(point, path, way), path * path, sag));
        FieldStep { dz: sign * room, fields: [start, after(0.5 * room), after(room)] }
    }

    /// In words that fit in a list.
    pub fn describe(&self) -> Vec<String> {
        let boxes = self
            .boxes
            .iter()
            .map(|(Region([.., [min, max]]), b)| format!("a box of {b:?} T from z = {min} to {max}"));
        let grid = self.grid.iter().map(|Grid { counts: [x, y, z], values, .. }| {
            let strongest = values.iter().map(|&b| length(b)).fold(0.0, f64::max);
            format!("a field grid of {x} × {y} × {z} points and up to {strongest:.3} T")
        });
        boxes.chain(grid).collect()
    }
}

impl Region {
    /// Whether a straight track goes on inside it. Cuts `room`, a distance in z, at the next face.
    #[inline]
    fn holds_next(&self, point: Vector, way: Vector, room: &mut f64) -> bool {
        let (mut enters, mut leaves) = (f64::NEG_INFINITY, f64::INFINITY);
        for (axis, range) in self.0.iter().enumerate() {
            let [one, other] = range.map(|face| (face - point[axis]) / way[axis]);
            (enters, leaves) = (enters.max(one.min(other)), leaves.min(one.max(other)));
        }
        let is_met = enters < leaves && leaves > ON_FACE;
        if is_met {
            *room = room.min(if enters > ON_FACE { enters } else { leaves });
        }
        is_met && enters <= ON_FACE
    }
}

impl Grid {
    fn new(GridEntry { x, y, z, b }: &GridEntry) -> Result<Self, String> {
        for (name, axis) in [("x", x), ("y", y), ("z", z)] {
            if axis.len() < 2 || !axis.is_sorted_by(|a, b| a < b) || !axis.iter().all(|x| x.is_finite()) {
                return Err(format!("the grid's `{name}` needs two or more values in ascending order"));
            }
        }
        let counts = [x, y, z].map(Vec::len);
        if counts.into_iter().fold(1, usize::saturating_mul) != b.len() {
            let [x, y, z] = counts;
            return Err(format!(
                "the grid's `b` needs {x} × {y} × {z} vectors, with z running fastest, but has {}",
                b.len()
            ));
        }
        b.as_flattened().iter().try_for_each(|&tesla| checked(tesla).map(drop))?;
        let finest = z.windows(2).map(|nodes| nodes[1] - nodes[0]).fold(f64::INFINITY, f64::min);
        Ok(Self {
            region: Region([x, y, z].map(|nodes| [nodes[0], nodes[nodes.len() - 1]])),
            axes: [x, y, z].map(|nodes| Axis::new(nodes)),
            counts,
            values: b.clone(),
            longest_step: (2.0 * finest).clamp(GRID_STEPS[0], GRID_STEPS[1]),
        })
    }

    /// The field, interpolated trilinearly.
    fn at(&self, point: Vector) -> Vector {
        let [(i, along_x), (j, along_y), (k, along_z)] =
            [0, 1, 2].map(|axis| self.axes[axis].cell(point[axis]));
        let blend = |a: Vector, b: Vector, share: f64| moved(scaled(a, 1.0 - share), share, b);
        let line = |i: usize, j: usize| {
            let first = (i * self.counts[1] + j) * self.counts[2] + k;
            blend(self.values[first], self.values[first + 1], along_z)
        };
        let sheet = |i| blend(line(i, j), line(i, j + 1), along_y);
        blend(sheet(i), sheet(i + 1), along_x)
    }
}
