//! Reads a file of raw events in blocks.

use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::File;
use spidercube_tracking::{Detector, RawEvent, status};

use crate::source_column::SourceColumn;
use crate::{Error, Result, header};
use spidercube_files::root_cause;

/// About what a hit and an event take in a [`RawEvent`].
const HIT_BYTES: usize = 52;
const EVENT_BYTES: usize = size_of::<RawEvent>();
/// An event's true hit lists may be this many times as long as its hit limit.
const TRUTH_A_HIT: usize = 10;

/// An open and checked file of raw events.
pub struct RawReader {
    path: PathBuf,
    detector: Detector,
    columns: RawColumns,
    next: usize,
}

struct RawColumns {
    event_ids: SourceColumn,
    runs: Option<SourceColumn>,
    hit_offsets: SourceColumn,
    hit_ids: SourceColumn,
    layers: SourceColumn,
    modules: Option<SourceColumn>,
    positions: [SourceColumn; 3],
    errors: [Option<SourceColumn>; 2],
    truth: Option<TruthColumns>,
}

struct TruthColumns {
    particle_offsets: SourceColumn,
    hit_offsets: SourceColumn,
    hits: SourceColumn,
}

impl RawReader {
    /// Opens a file read-only and without locks, and checks its layout.
    /// With `true_hits`, the file must have truth and events carry their true hit lists; without, truth is never read.
    pub fn open(path: &Path, true_hits: bool) -> Result<Self> {
        let file = open_hdf5(path)?;
        let detector = header::read_raw(&file, path)?;
        let columns =
            RawColumns::open(&file, &detector, true_hits).map_err(|cause| Error::input(path, cause))?;
        Ok(Self { path: path.to_owned(), detector, columns, next: 0 })
    }

    /// The number of events in the file.
    pub fn event_count(&self) -> u64 {
        self.columns.event_ids.rows as u64
    }

    /// The detector that the file embeds.
    pub fn detector(&self) -> &Detector {
        &self.detector
    }

    /// Makes the event in this row the next to be read.
    pub fn seek(&mut self, row: u64) {
        self.next = row.min(self.event_count()) as usize;
    }

    /// The next events: as many as fit in about `max_bytes`, but at least one. Empty at the end of the file.
    /// An event past the detector's hit limit is not read, and comes without hits and with its status set.
    pub fn read_block(&mut self, max_bytes: usize) -> Result<Vec<RawEvent>> {
        let events = self.columns.read(self.next, max_bytes, self.detector.max_event_hits());
        let events = events.map_err(|cause| Error::input(&self.path, cause))?;
        self.next += events.len();
        Ok(events)
    }
}

pub(crate) fn open_hdf5(path: &Path) -> Result<File> {
    let metadata = path.metadata().map_err(|error| Error::input(path, error))?;
    if !metadata.is_file() {
        let hint = if metadata.is_dir() {
            "a directory; `spidercube import` makes raw files"
        } else {
            "no plain file"
        };
        return Err(Error::input(path, format!("this is {hint}")));
    }
    spidercube_files::open_hdf5(path).map_err(|error| {
        let cause = match root_cause(error) {
            _ if metadata.len() == 0 => "the file is empty".into(),
            cause if cause.contains("truncated") => "the file is truncated; copy or make it again".into(),
            cause if cause.contains("signature") => {
                "this is not an HDF5 file; `spidercube import` makes raw files".into()
            }
            cause => format!("cannot open it as HDF5: {cause}"),
        };
        Error::input(path, cause)
    })
}

impl RawColumns {
    fn open(file: &File, detector: &Detector, true_hits: bool) -> std::result::Result<Self, String> {
        let event_ids = SourceColumn::integers(file, "events/id", None)?;
        let hit_ids = SourceColumn::integers(file, "hits/id", None)?;
        let (events, hits) = (Some(event_ids.rows), hit_ids.rows);
        let lengths = |name| SourceColumn::lengths(file, name, hits);
        let optional = |name| file.link_exists(name).then(|| lengths(name)).transpose();
        let has_modules = detector.module_count() > 0 || file.link_exists("hits/module");
        let truth = || {
            if !file.link_exists("particles") {
                return Err("it holds no truth, which --true-hits needs".to_owned());
            }
            let hits = SourceColumn::integers(file, "particle_hits/hit", None)?;
            let (particle_offsets, particles) =
                SourceColumn::offsets(file, "events/particle_offsets", events, None)?;
            let (hit_offsets, _) =
                SourceColumn::offsets(file, "particles/hit_offsets", Some(particles), Some(hits.rows))?;
            Ok(TruthColumns { particle_offsets, hit_offsets, hits })
        };
        let runs = || SourceColumn::integers(file, "events/run", events);
        Ok(Self {
            runs: file.link_exists("events/run").then(runs).transpose()?,
            hit_offsets: SourceColumn::offsets(file, "events/hit_offsets", events, Some(hits))?.0,
            layers: SourceColumn::integers(file, "hits/layer", Some(hits))?,
            modules: has_modules
                .then(|| SourceColumn::integers(file, "hits/module", Some(hits)))
                .transpose()?,
            positions: [lengths("hits/x")?, lengths("hits/y")?, lengths("hits/z")?],
            errors: [optional("hits/sigma_u")?, optional("hits/sigma_v")?],
            truth: true_hits.then(truth).transpose()?,
            event_ids,
            hit_ids,
        })
    }

    fn read(
        &self,
        first: usize,
        max_bytes: usize,
        max_hits: usize,
    ) -> std::result::Result<Vec<RawEvent>, String> {
        let most = (self.event_ids.rows - first).min((max_bytes / EVENT_BYTES).max(1));
        if most == 0 {
            return Ok(Vec::new());
        }
        let offsets: Vec<u64> = self.hit_offsets.read(first..first + most + 1)?;
        let hits_of = |event: usize| (offsets[event + 1] - offsets[event]) as usize;
        let fits = |event: usize| {
            let bytes = ((offsets[event + 1] - offsets[0]) as usize).saturating_mul(HIT_BYTES)
                + (event + 1) * EVENT_BYTES;
            hits_of(event) <= max_hits && (event == 0 || bytes <= max_bytes)
        };
        let count = (0..most).take_while(|&event| fits(event)).count();
        let ids = self.event_ids.read_ids(first..first + count.max(1))?;
        let runs = self.runs.as_ref().map(|runs| runs.read_ids(first..first + ids.len())).transpose()?;
        let run = |event: usize| runs.as_ref().map_or(0, |runs| runs[event]);
        if count == 0 {
            return Ok(vec![RawEvent {
                id: ids[0],
                run: run(0),
                status: status::TOO_MANY_HITS,
                ..RawEvent::default()
            }]);
        }

        let rows = offsets[0] as usize..offsets[count] as usize;
        let (hit_ids, layers) =
            (self.hit_ids.read_ids(rows.clone())?, self.layers.read_indices(rows.clone())?);
        let modules = self
            .modules
            .as_ref()
            .map_or(Ok(vec![0; rows.len()]), |column| column.read_indices(rows.clone()))?;
        let [x, y, z] = self.positions.each_ref().map(|column| column.read::<f64>(rows.clone()));
        let (x, y, z) = (x?, y?, z?);
        let has_errors = self.errors.iter().any(Option::is_some);
        let zeros = || Ok(vec![0.0; if has_errors { rows.len() } else { 0 }]);
        let [u, v] = self
            .errors
            .each_ref()
            .map(|column| column.as_ref().map_or_else(zeros, |column| column.read::<f32>(rows.clone())));
        let (u, v) = (u?, v?);

        let event = |(event, id): (usize, u64)| {
            let hits = within(&offsets, event);
            let with_errors = if has_errors { hits.clone() } else { 0..0 };
            RawEvent {
                id,
                run: run(event),
                hit_ids: hit_ids[hits.clone()].to_vec(),
                layers: layers[hits.clone()].to_vec(),
                modules: modules[hits.clone()].to_vec(),
                positions: hits.map(|hit| [x[hit], y[hit], z[hit]]).collect::<Vec<_>>().into_flattened(),
                errors: with_errors.map(|hit| [u[hit], v[hit]]).collect::<Vec<_>>().into_flattened(),
                ..RawEvent::default()
            }
        };
        let mut events: Vec<RawEvent> = ids.into_iter().enumerate().map(event).collect();
        if let Some(truth) = &self.truth {
            truth.read(first, &mut events, TRUTH_A_HIT * max_hits)?;
        }
        Ok(events)
    }
}

impl TruthColumns {
    fn read(&self, first: usize, events: &mut [RawEvent], limit: usize) -> std::result::Result<(), String> {
        let span = |offsets: &[u64], what: &str| {
            let rows = offsets[0] as usize..offsets[offsets.len() - 1] as usize;
            let too_many = || format!("from row {first} on, an event has more than {limit} {what}");
            (rows.len() <= limit.saturating_mul(offsets.len()).min(1 << 28))
                .then_some(rows)
                .ok_or_else(too_many)
        };
        let particle_offsets: Vec<u64> = self.particle_offsets.read(first..first + events.len() + 1)?;
        let particles = span(&particle_offsets, "particles")?;
        let hit_offsets: Vec<u64> = self.hit_offsets.read(particles.start..particles.end + 1)?;
        let hits = self.hits.read_indices(span(&hit_offsets, "true hits")?)?;
        for (number, event) in events.iter_mut().enumerate() {
            let particles = within(&particle_offsets, number);
            let listed = |particle: usize| (hit_offsets[particle] - hit_offsets[0]) as usize;
            event.true_hits = hits[listed(particles.start)..listed(particles.end)].to_vec();
            event.true_hit_counts =
                particles.map(|particle| within(&hit_offsets, particle).len() as u32).collect();
        }
        Ok(())
    }
}

/// The rows of one list, counted from the start of the first.
fn within(offsets: &[u64], list: usize) -> Range<usize> {
    (offsets[list] - offsets[0]) as usize..(offsets[list + 1] - offsets[0]) as usize
}
