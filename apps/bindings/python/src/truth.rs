//! True particles from arrays.

use std::collections::HashMap;
use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use spidercube_tracking::Particle;

use crate::columns::column;

const CODES: [&str; 2] = ["pdg", "parent_pdg"];
const NUMBERS: [&str; 7] = ["charge", "vx", "vy", "vz", "px", "py", "pz"];

/// The particles of all events. The package has checked their columns, and left out the absent ones.
pub struct Truth {
    offsets: Vec<i64>,
    /// Without these, a particle's id is its row within its event.
    ids: Option<Vec<u64>>,
    codes: Vec<Vec<i32>>,
    numbers: Vec<Vec<f64>>,
    /// The id of each hit's particle, unless the hit is noise.
    owners: Vec<u64>,
    is_noise: Vec<u8>,
}

impl Truth {
    pub fn new(columns: &Bound<'_, PyDict>) -> PyResult<Self> {
        Ok(Self {
            offsets: column(columns, "offsets")?,
            ids: columns.contains("id")?.then(|| column(columns, "id")).transpose()?,
            codes: CODES.iter().map(|name| column(columns, name)).collect::<PyResult<_>>()?,
            numbers: NUMBERS.iter().map(|name| column(columns, name)).collect::<PyResult<_>>()?,
            owners: column(columns, "owner")?,
            is_noise: column(columns, "is_noise")?,
        })
    }

    /// Those of the event in a row, which has these hits. Rows that repeat a particle count once.
    pub fn particles(&self, event: usize, hits: Range<usize>) -> Result<Vec<Particle>, String> {
        let rows = self.offsets[event] as usize..self.offsets[event + 1] as usize;
        let (mut particles, mut known) = (Vec::new(), HashMap::new());
        for (row, number) in rows.zip(0..) {
            let id = self.ids.as_ref().map_or(number, |ids| ids[row]);
            let &mut (_, first) = known.entry(id).or_insert((particles.len(), row));
            if first == row {
                particles.push(self.particle(id, row));
            } else if let Some(name) = self.difference(first, row) {
                return Err(format!(
                    "`{name}` differs between the rows of particle {id}; leave that column out"
                ));
            }
        }
        for (hit, number) in hits.zip(0..).filter(|&(hit, _)| self.is_noise[hit] == 0) {
            let id = self.owners[hit];
            if self.ids.is_none() && !known.contains_key(&id) {
                return Err(format!(
                    "a hit is of the particle in row {id}, but there are {}; if that is an id, give the particles `id`",
                    particles.len()
                ));
            }
            // Simulations keep only some of their particles.
            let &mut (at, _) = known.entry(id).or_insert_with(|| {
                particles.push(Particle::unknown(id));
                (particles.len() - 1, 0)
            });
            particles[at].hits.push(number);
        }
        Ok(particles)
    }

    fn particle(&self, id: u64, row: usize) -> Particle {
        let [pdg, parent_pdg] = std::array::from_fn(|at| self.codes[at].get(row).copied().unwrap_or(0));
        let [charge, vx, vy, vz, px, py, pz] =
            std::array::from_fn(|at| self.numbers[at].get(row).copied().unwrap_or(f64::NAN));
        Particle {
            pdg,
            parent_pdg,
            charge,
            vertex: [vx, vy, vz],
            momentum: [px, py, pz],
            ..Particle::unknown(id)
        }
    }

    /// The first column in which two rows differ.
    fn difference(&self, a: usize, b: usize) -> Option<&'static str> {
        let codes = self.codes.iter().map(|column| column.get(a) != column.get(b));
        let known = |column: &[f64], row| column.get(row).copied().filter(|number: &f64| !number.is_nan());
        let numbers = self.numbers.iter().map(|column| known(column, a) != known(column, b));
        CODES
            .into_iter()
            .zip(codes)
            .chain(NUMBERS.into_iter().zip(numbers))
            .find(|pair| pair.1)
            .map(|pair| pair.0)
    }
}
