//! Writes a file of raw events.

use std::iter::{once, repeat_n};
use std::path::Path;

use spidercube_tracking::{Detector, Particle, RawEvent};

use crate::Result;
use crate::growing_columns::GrowingColumns;
use crate::header::Provenance;

/// Which of its optional parts a raw file has.
#[derive(Clone, Copy, Debug, Default)]
pub struct RawContent {
    /// Each hit's own errors.
    pub errors: bool,
    /// The true particles and their hits.
    pub truth: bool,
}

/// What a raw file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RawTotals {
    /// The number of events.
    pub events: u64,
    /// The number of hits.
    pub hits: u64,
    /// The number of true particles.
    pub particles: u64,
}

/// A raw file being written. Unless it is finished, nothing is left of it.
pub struct RawWriter {
    columns: GrowingColumns,
    content: RawContent,
    totals: RawTotals,
}

impl RawWriter {
    /// Starts a file, after [`crate::check_output`].
    pub fn create(
        path: &Path,
        force: bool,
        provenance: &Provenance,
        detector: &Detector,
        content: RawContent,
    ) -> Result<Self> {
        let columns = GrowingColumns::create(path, force, detector, provenance)?;
        let mut writer = Self { columns, content, totals: RawTotals::default() };
        writer.put(None, &RawEvent::default(), &[])?;
        Ok(writer)
    }

    /// Adds an event. Its truth is taken from `particles`.
    pub fn append(&mut self, event: &RawEvent, particles: &[Particle]) -> Result<()> {
        self.totals.events += 1;
        self.totals.hits += event.hit_count() as u64;
        self.totals.particles += particles.len() as u64;
        self.put(Some(event.id), event, particles)
    }

    /// Completes the file and gives it its name.
    pub fn finish(self) -> Result<RawTotals> {
        self.columns.finish().map(|()| self.totals)
    }

    /// Without an id, this only creates the columns.
    fn put(&mut self, id: Option<u64>, event: &RawEvent, particles: &[Particle]) -> Result<()> {
        let (out, rows) = (&mut self.columns, usize::from(id.is_some()));
        out.put(("events/id", ""), id.into_iter())?;
        out.put(("events/run", ""), repeat_n(event.run, rows))?;
        out.put_offsets("events/hit_offsets", repeat_n(event.hit_count(), rows))?;
        out.put_slices(("hits/id", ""), once(&event.hit_ids[..]))?;
        out.put_slices(("hits/layer", ""), once(&event.layers[..]))?;
        out.put_slices(("hits/module", ""), once(&event.modules[..]))?;
        for (axis, name) in ["hits/x", "hits/y", "hits/z"].into_iter().enumerate() {
            out.put((name, "mm"), event.positions.chunks_exact(3).map(|position| position[axis]))?;
        }
        if self.content.errors {
            for (axis, name) in ["hits/sigma_u", "hits/sigma_v"].into_iter().enumerate() {
                let error = |hit| event.errors.get(2 * hit + axis).copied().unwrap_or(0.0);
                out.put((name, "mm"), (0..event.hit_count()).map(error))?;
            }
        }
        if !self.content.truth {
            return Ok(());
        }
        let each = || particles.iter();
        out.put_offsets("events/particle_offsets", repeat_n(particles.len(), rows))?;
        out.put(("particles/id", ""), each().map(|particle| particle.id))?;
        out.put(("particles/pdg", ""), each().map(|particle| particle.pdg))?;
        out.put(("particles/parent_pdg", ""), each().map(|particle| particle.parent_pdg))?;
        out.put(("particles/charge", "e"), each().map(|particle| particle.charge))?;
        for (axis, name) in ["particles/vx", "particles/vy", "particles/vz"].into_iter().enumerate() {
            out.put((name, "mm"), each().map(|particle| particle.vertex[axis]))?;
        }
        for (axis, name) in ["particles/px", "particles/py", "particles/pz"].into_iter().enumerate() {
            out.put((name, "GeV"), each().map(|particle| particle.momentum[axis]))?;
        }
        out.put_offsets("particles/hit_offsets", each().map(|particle| particle.hits.len()))?;
        out.put_slices(("particle_hits/hit", ""), each().map(|particle| &particle.hits[..]))
    }
}
