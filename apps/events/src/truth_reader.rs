//! Reads the truth of a raw file, one event after another.

use std::path::Path;

use spidercube_tracking::{Detector, Particle};

use crate::{ColumnReader, RawReader, Result};

const HITS_A_BLOCK: usize = 1 << 18;

/// What really happened in an event.
pub struct TrueEvent {
    /// The input's own number for it.
    pub id: u64,
    /// That for each of its hits.
    pub hit_ids: Vec<u64>,
    /// Each particle's charge, vertex, momentum and hits.
    pub particles: Vec<Particle>,
}

/// The detector of a raw file with truth, and its events in order. They end after the first error.
pub fn read_truth(path: &Path) -> Result<(Detector, impl Iterator<Item = Result<TrueEvent>> + use<>)> {
    let (detector, raw) = (RawReader::open(path, false)?.detector().clone(), ColumnReader::open(path)?);
    if !raw.has("particles/hit_offsets") {
        return Err(raw.refuse("it holds no truth"));
    }
    Ok((detector, raw.events(read_block)?))
}

fn read_block(raw: &ColumnReader, first: usize) -> Result<Vec<TrueEvent>> {
    let hits = raw.next_lists("events/hit_offsets", first, HITS_A_BLOCK)?;
    let rows = first..first + hits.count();
    let lists = raw.offsets("events/particle_offsets", rows.clone())?;
    let [charge, x, y, z, px, py, pz] =
        raw.read_each("particles", ["charge", "vx", "vy", "vz", "px", "py", "pz"], lists.span())?;
    let true_lists = raw.offsets("particles/hit_offsets", lists.span())?;
    let (true_hits, hit_ids): (Vec<u32>, Vec<u64>) =
        (raw.read("particle_hits/hit", true_lists.span())?, raw.read("hits/id", hits.span())?);
    let mut particles = true_lists.lists().enumerate().map(|(at, own)| Particle {
        charge: charge[at],
        vertex: [x[at], y[at], z[at]],
        momentum: [px[at], py[at], pz[at]],
        hits: true_hits[own].to_vec(),
        ..Particle::unknown(0)
    });
    let events = raw.read("events/id", rows)?.into_iter().zip(hits.lists().zip(lists.lists()));
    Ok(events
        .map(|(id, (hits, own))| TrueEvent {
            id,
            hit_ids: hit_ids[hits].to_vec(),
            particles: particles.by_ref().take(own.len()).collect(),
        })
        .collect())
}
