//! The momenta, vertices, charges and kinds that a list of hits gives for its particles.

use rustc_hash::FxHashMap;
use spidercube_tracking::Particle;

use super::heading::momentum_unit;
use super::table::Table;
use crate::Result;

/// A quantity's `N` columns, each with the size of its unit; none if the file lacks them.
type Columns<const N: usize> = Option<[(usize, f64); N]>;

type Read = fn(&Table, usize) -> Result<f64>;

const PDG_CODE: Read = |table, column| table.pdg_code(column).map(f64::from);
/// The quantities of one column each, and how it is read.
const SCALARS: [(&str, Read); 3] = [("charge", Table::number), ("pdg", PDG_CODE), ("parent_pdg", PDG_CODE)];

/// What the rows of one particle say of a quantity.
#[derive(Clone, Copy, Default)]
struct Stated<const N: usize> {
    /// The value at the hit nearest to the axis, and that hit's radius.
    innermost: Option<([f64; N], f64)>,
    /// The first line that gives another value.
    differs_on: Option<u64>,
}

#[derive(Default)]
struct Origin {
    momentum: Stated<3>,
    vertex: Stated<3>,
    scalars: [Stated<1>; SCALARS.len()],
}

/// What the rows so far say of each particle.
pub(super) struct Origins {
    momentum: Columns<3>,
    vertex: Columns<3>,
    scalars: [Columns<1>; SCALARS.len()],
    /// By event and particle.
    particles: FxHashMap<(u64, u64), Origin>,
    notes: Vec<String>,
}

impl<const N: usize> Stated<N> {
    fn read(&mut self, table: &Table, columns: Columns<N>, read: Read, radius: f64) -> Result<()> {
        let Some(columns) = columns.filter(|all| all.iter().any(|&(column, _)| !table.is_missing(column)))
        else {
            return Ok(());
        };
        let mut value = [0.0; N];
        for (part, (column, unit)) in value.iter_mut().zip(columns) {
            *part = read(table, column)? * unit;
        }
        let known = self.innermost.get_or_insert((value, radius));
        if known.0 != value {
            self.differs_on.get_or_insert(table.line());
        }
        if radius < known.1 {
            *known = (value, radius);
        }
        Ok(())
    }

    /// NaN if it is unknown, or its columns have been dropped.
    fn value(&self, columns: Columns<N>) -> [f64; N] {
        columns.and(self.innermost).map_or([f64::NAN; N], |(value, _)| value)
    }
}

impl Origins {
    /// `columns` are px, py, pz, vx, vy, vz and the [`SCALARS`]. `mm_of` gives the unit of a column of lengths.
    pub fn new(
        table: &Table,
        columns: [Option<usize>; 9],
        has_particles: bool,
        mm_of: impl Fn(usize) -> Result<f64>,
    ) -> Result<Self> {
        let ([px, py, pz, vx, vy, vz, scalars @ ..], mut notes) = (columns, Vec::new());
        let mut vector =
            |names: &str, columns: [Option<usize>; 3], unit: &dyn Fn(usize) -> Result<f64>| match columns {
                [None, None, None] => Ok(None),
                [Some(x), Some(y), Some(z)] if has_particles => {
                    Ok(Some([(x, unit(x)?), (y, unit(y)?), (z, unit(z)?)]))
                }
                _ => {
                    notes.push(format!(
                        "{names} were ignored, since they need each other and a particle column"
                    ));
                    Result::Ok(None)
                }
            };
        let momentum = vector("px, py and pz", [px, py, pz], &|column| gev_of(table, column))?;
        let vertex = vector("vx, vy and vz", [vx, vy, vz], &mm_of)?;
        for ((name, _), _) in
            SCALARS.iter().zip(scalars).filter(|(_, column)| column.is_some() && !has_particles)
        {
            notes.push(format!("{name} was ignored, since it needs a particle column"));
        }
        let scalars = scalars.map(|column| column.map(|column| [(column, 1.0)]));
        Ok(Self { momentum, vertex, scalars, particles: FxHashMap::default(), notes })
    }

    /// Takes in the table's row, which is a hit of this particle.
    pub fn read(&mut self, table: &Table, event: u64, particle: u64, [x, y, _]: [f64; 3]) -> Result<()> {
        if self.momentum.or(self.vertex).is_none() && self.scalars.iter().all(Option::is_none) {
            return Ok(());
        }
        let (origin, radius) = (self.particles.entry((event, particle)).or_default(), (x * x + y * y).sqrt());
        origin.momentum.read(table, self.momentum, Table::number, radius)?;
        origin.vertex.read(table, self.vertex, Table::number, radius)?;
        let mut scalars = origin.scalars.iter_mut().zip(self.scalars).zip(SCALARS);
        scalars.try_for_each(|((stated, columns), (_, read))| stated.read(table, columns, read, radius))
    }

    /// Drops the columns that turn out to be the hits' and not the particles', and gives notes for the user.
    pub fn settle(&mut self, zero_is_noise: bool) -> Vec<String> {
        let Self { particles, notes, .. } = self;
        particles.retain(|&(_, particle), _| particle != 0 || !zero_is_noise);
        let first = |line: &dyn Fn(&Origin) -> Option<u64>| particles.values().filter_map(line).min();
        let differs =
            |line: u64, what: &str| format!("line {line}: the {what} differs between a particle's hits");
        if let Some(line) = first(&|origin| origin.momentum.differs_on) {
            // A particle's momentum is that at its vertex, and this one has turned since.
            let vertices = if self.vertex.take().is_some() { ", and the vertices were ignored" } else { "" };
            notes.push(format!(
                "{}, so each particle has that at its innermost hit{vertices}",
                differs(line, "momentum")
            ));
        } else if let Some(line) = first(&|origin| origin.vertex.differs_on) {
            self.vertex = None;
            notes.push(format!("{}, so vx, vy and vz were ignored", differs(line, "vertex")));
        }
        for (at, (name, _)) in SCALARS.iter().enumerate() {
            if let Some(line) = first(&|origin| origin.scalars[at].differs_on) {
                self.scalars[at] = None;
                notes.push(format!("{}, so that column was ignored", differs(line, name)));
            }
        }
        std::mem::take(notes)
    }

    /// The particle, as yet without its hits.
    pub fn particle(&self, event: u64, id: u64) -> Particle {
        let Some(origin) = self.particles.get(&(event, id)) else { return Particle::unknown(id) };
        let [charge, pdg, parent_pdg] =
            std::array::from_fn(|at| origin.scalars[at].value(self.scalars[at])[0]);
        Particle {
            momentum: origin.momentum.value(self.momentum),
            vertex: origin.vertex.value(self.vertex),
            charge,
            // NaN becomes 0, which is the unknown code.
            pdg: pdg as i32,
            parent_pdg: parent_pdg as i32,
            ..Particle::unknown(id)
        }
    }
}

fn gev_of(table: &Table, column: usize) -> Result<f64> {
    let heading = &table.headings[column];
    let unknown = || table.error(format!("the unit of '{}' is not GeV or MeV", heading.text));
    heading.unit.as_deref().map_or(Some(1.0), momentum_unit).ok_or_else(unknown)
}
