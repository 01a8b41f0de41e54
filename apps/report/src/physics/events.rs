//! A result's events and a raw file's truth, one event after another.

use spidercube_files::Result;
use spidercube_tracking::{Particle, Perigee};

use crate::source::Source;

const TRACKS_A_BLOCK: usize = 1 << 14;
const HITS_A_BLOCK: usize = 1 << 18;
/// Where the variances lie in a covariance's lower triangle.
const DIAGONAL: [usize; 5] = [0, 2, 5, 9, 14];

pub struct Track {
    pub perigee: Perigee,
    pub variances: [f64; 5],
    pub hit_ids: Vec<u64>,
}

pub struct Event {
    pub id: u64,
    pub file: usize,
    pub tracks: Vec<Track>,
}

pub struct TrueEvent {
    pub id: u64,
    pub hit_ids: Vec<u64>,
    pub particles: Vec<Particle>,
}

pub fn reconstructed(result: &Source) -> Result<impl Iterator<Item = Result<Event>>> {
    in_blocks(result, result_block)
}

pub fn truth(raw: &Source) -> Result<impl Iterator<Item = Result<TrueEvent>>> {
    in_blocks(raw, truth_block)
}

/// It ends after its first error.
fn in_blocks<T>(
    source: &Source,
    read: fn(&Source, usize) -> Result<Vec<T>>,
) -> Result<impl Iterator<Item = Result<T>>> {
    let (events, mut next) = (source.rows("events/id")?, 0);
    let blocks = std::iter::from_fn(move || {
        let block = (next < events).then(|| read(source, next))?;
        next = block.as_ref().map_or(events, |block| next + block.len());
        Some(block.map_or_else(|error| vec![Err(error)], |block| block.into_iter().map(Ok).collect()))
    });
    Ok(blocks.flatten())
}

fn columns<const N: usize>(
    source: &Source,
    group: &str,
    names: [&str; N],
    rows: &std::ops::Range<usize>,
) -> Result<[Vec<f64>; N]> {
    let mut columns = [const { Vec::new() }; N];
    for (column, name) in columns.iter_mut().zip(names) {
        *column = source.read(&format!("{group}/{name}"), rows.clone())?;
    }
    Ok(columns)
}

fn result_block(result: &Source, first: usize) -> Result<Vec<Event>> {
    let lists = result.next_lists("events/track_offsets", first, TRACKS_A_BLOCK)?;
    let (rows, span) = (first..first + lists.count(), lists.span());
    let [d0, z0, phi, theta, qop] = columns(result, "tracks", ["d0", "z0", "phi", "theta", "qop"], &span)?;
    let covariances = result.read_matrix::<15>("tracks/cov", span.clone())?;
    let hit_lists = result.offsets("tracks/hit_offsets", span)?;
    let hit_ids: Vec<u64> = result.read("track_hits/hit_id", hit_lists.span())?;
    let mut tracks = hit_lists.lists().enumerate().map(|(at, hits)| Track {
        perigee: Perigee { d0: d0[at], z0: z0[at], phi: phi[at], theta: theta[at], qop: qop[at] },
        variances: DIAGONAL.map(|place| covariances[at][place]),
        hit_ids: hit_ids[hits].to_vec(),
    });
    let names =
        result.read("events/id", rows.clone())?.into_iter().zip(result.read::<u32>("events/file", rows)?);
    let events = names.zip(lists.lists()).map(|((id, file), own)| Event {
        id,
        file: file as usize,
        tracks: tracks.by_ref().take(own.len()).collect(),
    });
    Ok(events.collect())
}

fn truth_block(raw: &Source, first: usize) -> Result<Vec<TrueEvent>> {
    let hits = raw.next_lists("events/hit_offsets", first, HITS_A_BLOCK)?;
    let rows = first..first + hits.count();
    let lists = raw.offsets("events/particle_offsets", rows.clone())?;
    let [charge, x, y, z, px, py, pz] =
        columns(raw, "particles", ["charge", "vx", "vy", "vz", "px", "py", "pz"], &lists.span())?;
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
