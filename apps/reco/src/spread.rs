//! Parallel track fitting: a worker spreads tracks over fitters through two tables.
//!
//! Worker, fitter and worker again is a cycle of bounded tables. It cannot jam, because a worker
//! has no more out than there is room for the results of, and waits for room only with none out.

use std::ops::Range;
use std::time::Duration;

use spidercube::{ALL, Bytes, Failure, Handle, Job, Predicate, Row, Table, World, column};
use spidercube_tracking::{FittedTrack, RawTrack};

/// Bundles of this many tracks fill any vector, and are small enough to keep all fitters in step.
const LARGEST_BUNDLE: usize = 128;
/// A fitter finds its next bundle waiting, and one on its way.
const BUNDLES_A_FITTER: usize = 3;

/// A row of table `raw_tracks`.
#[derive(Row)]
pub struct RawBundle {
    worker: u64,
    /// Tells a worker's bundles from those of one that has died in its place.
    predecessors: u64,
    first: u64,
    /// The events that its tracks are of.
    pub positions: Vec<u64>,
    /// The run of one of them. They share a calibration.
    pub run: u64,
    /// That event's id.
    pub id: u64,
    tracks: Bytes,
}

/// A row of table `fitted_tracks`.
#[derive(Row)]
struct FittedBundle {
    worker: u64,
    predecessors: u64,
    first: u64,
    tracks: Bytes,
    /// Why no fitter could fit them, or nothing.
    failure: String,
}

impl RawBundle {
    fn answer(&self, tracks: Vec<u8>, failure: String) -> FittedBundle {
        let Self { worker, predecessors, first, .. } = *self;
        FittedBundle { worker, predecessors, first, tracks: tracks.into(), failure }
    }
}

/// The two tables, and how much of them is one worker's.
#[derive(Clone, Copy)]
pub struct Spread {
    raw: Table<RawBundle>,
    fitted: Table<FittedBundle>,
    fitters: usize,
    room: usize,
    worker_fits: bool,
}

/// Tracks to fit, which share a calibration.
pub struct Tracks<'a> {
    /// The tracks.
    pub raw: &'a [RawTrack],
    /// The position of each one's event.
    pub positions: &'a [u64],
    /// The run and id of one of those events.
    pub moment: (u64, u64),
}

impl Spread {
    /// Declares the tables of a job that has roles `worker` and `fitter`.
    pub fn declare(job: &mut Job<'_>, world: &World) -> Result<Self, Failure> {
        let (raw, fitted) = (job.table("raw_tracks")?, job.table("fitted_tracks")?);
        job.on_failure(raw, move |handle, bundle: RawBundle, failure| {
            Ok(handle.insert(fitted, &bundle.answer(Vec::new(), failure.to_string()))?)
        });
        let (assignment, tables) = (job.layout().assign(world.hosts())?, job.layout().tables());
        let workers = assignment.ranks_of("worker")?.len();
        Ok(Self {
            raw,
            fitted,
            fitters: assignment.ranks_of("fitter")?.len().div_ceil(workers),
            room: tables["fitted_tracks"].part_capacity() as usize / workers,
            worker_fits: tables["raw_tracks"].consumers().iter().any(|role| role == "worker"),
        })
    }

    /// The code of a fitter.
    pub fn serve(
        &self,
        handle: &Handle<'_>,
        mut fit: impl FnMut(&RawBundle, &[RawTrack]) -> Result<Vec<FittedTrack>, Failure>,
    ) -> Result<(), Failure> {
        while let Some(bundle) = handle.select_and_delete(self.raw, ALL)? {
            let (mut bytes, mut tracks) = (&bundle.tracks[..], Vec::with_capacity(bundle.tracks.len() * 2));
            let raw: Vec<RawTrack> = std::iter::from_fn(|| RawTrack::read_from(&mut bytes)).collect();
            fit(&bundle, &raw)?.iter().for_each(|track| track.write_to(&mut tracks));
            handle.insert(self.fitted, &bundle.answer(tracks, String::new()))?;
        }
        Ok(())
    }

    /// Has the tracks fitted, and gives them in order. `fit` is for the worker's own share.
    pub fn fit(
        &self,
        handle: &Handle<'_>,
        tracks: &Tracks<'_>,
        fit: impl Fn(&[RawTrack]) -> Vec<FittedTrack>,
    ) -> Result<Vec<FittedTrack>, Failure> {
        let worker = u64::from(handle.rank()) << 32 | handle.thread() as u64;
        let (own, predecessors): (Predicate, _) = (column("worker").eq(worker), handle.predecessors());
        let result_bytes = |range: Range<usize>| -> usize {
            tracks.raw[range].iter().map(|track| FittedTrack::max_bytes(track.hit_count())).sum()
        };
        // One track each, until they outnumber the fitters.
        let size = tracks.raw.len().div_ceil(self.fitters + usize::from(self.worker_fits));
        let size = size.min(self.room / FittedTrack::max_bytes(0) / 4).clamp(1, LARGEST_BUNDLE);
        let bundle = |first: usize| first..tracks.raw.len().min(first + size);
        let mut unsent = (0..tracks.raw.len()).step_by(size);
        let mut fitted: Vec<Vec<FittedTrack>> = vec![Vec::new(); unsent.len()];
        let (mut bundles_out, mut bytes_out) = (0, 0);
        while unsent.len() + bundles_out > 0 {
            // In one insert, so that fitters hear of them all at once.
            let mut planned = (bundles_out, bytes_out);
            let has_room = |&first: &usize| {
                planned = (planned.0 + 1, planned.1 + result_bytes(bundle(first)));
                planned.0 == 1 || planned.0 <= BUNDLES_A_FITTER * self.fitters && planned.1 <= self.room
            };
            let next = unsent
                .clone()
                .take(unsent.len().saturating_sub(usize::from(self.worker_fits)))
                .take_while(has_room);
            let rows: Vec<RawBundle> =
                next.map(|first| tracks.bundle(worker, predecessors, bundle(first))).collect();
            let mut sent = handle.try_insert_batch(self.raw, &rows, Duration::ZERO)?;
            if let Some(first) = rows.first().filter(|_| sent + bundles_out == 0) {
                sent = handle.insert(self.raw, first).map(|()| 1)?;
            }
            bytes_out += unsent.by_ref().take(sent).map(|first| result_bytes(bundle(first))).sum::<usize>();
            bundles_out += sent;
            let may_fit = self.worker_fits && unsent.len() > 0;
            let result = match may_fit {
                true if unsent.len() == 1 => None,
                true => handle.try_select_and_delete(self.fitted, &own, Duration::ZERO)?.into_option(),
                false => Some(
                    handle
                        .select_and_delete(self.fitted, &own)?
                        .ok_or_else(|| Failure::new("the fitters ended with tracks still out"))?,
                ),
            };
            if let Some(FittedBundle { first, tracks, failure, predecessors: theirs, .. }) = result {
                if theirs != predecessors {
                    continue;
                }
                if !failure.is_empty() {
                    return Err(Failure::new(format!("a fitter {failure}")));
                }
                let (mut bytes, first) = (&tracks[..], first as usize);
                fitted[first / size].extend(std::iter::from_fn(|| FittedTrack::read_from(&mut bytes)));
                (bundles_out, bytes_out) = (bundles_out - 1, bytes_out - result_bytes(bundle(first)));
            } else if let Some(first) = unsent.next_back() {
                fitted[first / size] = fit(&tracks.raw[bundle(first)]);
            }
        }
        let mut all = Vec::with_capacity(tracks.raw.len());
        fitted.into_iter().for_each(|bundle| all.extend(bundle));
        Ok(all)
    }
}

impl Tracks<'_> {
    fn bundle(&self, worker: u64, predecessors: u64, range: Range<usize>) -> RawBundle {
        let (mut positions, mut tracks) = (self.positions[range.clone()].to_vec(), Vec::new());
        positions.dedup();
        self.raw[range.clone()].iter().for_each(|track| track.write_to(&mut tracks));
        RawBundle {
            worker,
            predecessors,
            first: range.start as u64,
            positions,
            run: self.moment.0,
            id: self.moment.1,
            tracks: tracks.into(),
        }
    }
}
