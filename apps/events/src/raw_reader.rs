//! Reads a file of raw events in blocks.

use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::File;
use spidercube_tracking::{Detector, RawEvent, status};

use crate::faults::Faults;
use crate::source_column::SourceColumn;
use crate::{ColumnReader, Error, Result, header};

/// About what a hit and an event take in a [`RawEvent`].
const HIT_BYTES: usize = 52;
const EVENT_BYTES: usize = size_of::<RawEvent>();
/// An event may have this many times its hit limit of true particles and of their hits, up to a ceiling.
const TRUTH_A_HIT: usize = 10;
const MAX_TRUTH: usize = 1 << 28;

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
        let foreign =
            |what| Error::input(path, format!("this is {what}; `spidercube import` makes raw files"));
        if path.is_dir() {
            return Err(foreign("a directory"));
        }
        let raw = ColumnReader::open_if_hdf5(path)?.ok_or_else(|| foreign("not an HDF5 file"))?;
        let detector = header::read_raw(&raw)?;
        let columns =
            RawColumns::open(&raw.file, &detector, true_hits).map_err(|cause| Error::input(path, cause))?;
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

    /// The run and the id of the events in these rows, without their hits. One that cannot be read is 0.
    pub fn names(&self, rows: Range<u64>) -> impl Iterator<Item = (u64, u64)> + use<> {
        let events = self.columns.read_names(rows.start as usize..rows.end as usize, &mut Faults::default());
        events.into_iter().map(|event| (event.run, event.id))
    }

    /// Makes the event in this row the next to be read.
    pub fn seek(&mut self, row: u64) {
        self.next = row.min(self.event_count()) as usize;
    }

    /// The next events: as many as fit in about `max_bytes`, but at least one. Empty at the end of the file.
    /// An event past the detector's hit limit or with a negative id comes without hits and with its status set.
    pub fn read_block(&mut self, max_bytes: usize) -> Result<Vec<RawEvent>> {
        let (events, damage) = self.salvage_block(max_bytes);
        damage.map_or(Ok(events), Err)
    }

    /// The same from a file that may be damaged: just the events that cannot be read are marked,
    /// and the error says why for the first.
    pub fn salvage_block(&mut self, max_bytes: usize) -> (Vec<RawEvent>, Option<Error>) {
        let mut faults = Faults::default();
        let events = self.columns.read(self.next, max_bytes, self.detector.max_event_hits(), &mut faults);
        // Offsets were readable when the file was opened, but its disk may have failed since.
        let events = events.unwrap_or_else(|cause| {
            faults.damage = Some(cause);
            vec![RawEvent { status: status::UNREADABLE, ..RawEvent::default() }]
        });
        self.next += events.len();
        (events, faults.damage.map(|cause| Error::input(&self.path, cause)))
    }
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
        faults: &mut Faults,
    ) -> std::result::Result<Vec<RawEvent>, String> {
        let most = (self.event_ids.rows - first).min((max_bytes / EVENT_BYTES).max(1));
        if most == 0 {
            return Ok(Vec::new());
        }
        let offsets = self.hit_offsets.read_offsets(first..first + most + 1)?;
        let count = lists_that_fit(&offsets, max_hits, |events, hits| {
            hits.saturating_mul(HIT_BYTES).saturating_add(events * EVENT_BYTES) <= max_bytes
        });
        let limit = max_hits.saturating_mul(TRUTH_A_HIT).min(MAX_TRUTH);
        let truth = self
            .truth
            .as_ref()
            .map(|truth| truth.locate(first..first + count, limit, max_bytes))
            .transpose()?;
        let count = truth.as_ref().map_or(count, TruthRows::events);

        let mut events = self.read_names(first..first + count.max(1), faults);
        if count == 0 {
            events[0].status = events[0].status.max(status::TOO_MANY_HITS);
            return Ok(events);
        }
        self.read_hits(&mut events, &offsets[..=count], faults);
        if let Some(truth) = truth {
            truth.read(&mut events, faults);
        }
        Ok(events)
    }

    /// Events that have only their ids and runs so far.
    fn read_names(&self, rows: Range<usize>, faults: &mut Faults) -> Vec<RawEvent> {
        let ids = self.event_ids.ids(rows.clone(), faults);
        let runs =
            self.runs.as_ref().map_or_else(|| vec![0; rows.len()], |runs| runs.ids(rows.clone(), faults));
        let mut events: Vec<RawEvent> =
            ids.into_iter().zip(runs).map(|(id, run)| RawEvent { id, run, ..RawEvent::default() }).collect();
        faults.mark(&mut events, &Vec::from_iter(rows.start as u64..=rows.end as u64));
        events
    }

    fn read_hits(&self, events: &mut [RawEvent], offsets: &[u64], faults: &mut Faults) {
        let rows = span(offsets);
        let (ids, layers) =
            (self.hit_ids.ids(rows.clone(), faults), self.layers.indices(rows.clone(), faults));
        let modules = self
            .modules
            .as_ref()
            .map_or_else(|| vec![0; rows.len()], |column| column.indices(rows.clone(), faults));
        let [x, y, z] = self.positions.each_ref().map(|column| column.salvage::<f64>(rows.clone(), faults));
        let has_errors = self.errors.iter().any(Option::is_some);
        let zeros = || vec![0.0; if has_errors { rows.len() } else { 0 }];
        let [u, v] = self.errors.each_ref().map(|column| {
            column.as_ref().map_or_else(zeros, |column| column.salvage::<f32>(rows.clone(), faults))
        });

        for (number, event) in sound(events) {
            let hits = within(offsets, number);
            let with_errors = if has_errors { hits.clone() } else { 0..0 };
            event.hit_ids = ids[hits.clone()].to_vec();
            event.layers = layers[hits.clone()].to_vec();
            event.modules = modules[hits.clone()].to_vec();
            event.positions = hits.map(|hit| [x[hit], y[hit], z[hit]]).collect::<Vec<_>>().into_flattened();
            event.errors = with_errors.map(|hit| [u[hit], v[hit]]).collect::<Vec<_>>().into_flattened();
        }
        faults.mark(events, offsets);
    }
}

/// Where the true hit lists of some consecutive events lie.
struct TruthRows<'a> {
    hits: &'a SourceColumn,
    /// Each event's rows of `particles/`, and each of those particles' rows of `particle_hits/`.
    particle_offsets: Vec<u64>,
    hit_offsets: Vec<u64>,
    /// Each event's rows of `particle_hits/`.
    event_offsets: Vec<u64>,
}

impl TruthColumns {
    /// Leaves out the events from the first that has more than `limit` particles or true hits, or finds no room.
    fn locate(
        &self,
        events: Range<usize>,
        limit: usize,
        max_bytes: usize,
    ) -> std::result::Result<TruthRows<'_>, String> {
        let has_room = |_, rows| rows <= max_bytes / size_of::<u32>();
        let mut particle_offsets = self.particle_offsets.read_offsets(events.start..events.end + 1)?;
        particle_offsets.truncate(1 + lists_that_fit(&particle_offsets, limit, has_room));
        let particles = span(&particle_offsets);
        let hit_offsets = self.hit_offsets.read_offsets(particles.start..particles.end + 1)?;
        let mut event_offsets: Vec<u64> = particle_offsets
            .iter()
            .map(|&particle| hit_offsets[particle as usize - particles.start])
            .collect();
        event_offsets.truncate(1 + lists_that_fit(&event_offsets, limit, has_room));
        Ok(TruthRows { hits: &self.hits, particle_offsets, hit_offsets, event_offsets })
    }
}

impl TruthRows<'_> {
    fn events(&self) -> usize {
        self.event_offsets.len() - 1
    }

    fn read(&self, events: &mut [RawEvent], faults: &mut Faults) {
        let hits = self.hits.indices(span(&self.event_offsets), faults);
        for (number, event) in sound(events) {
            let particles = within(&self.particle_offsets, number);
            event.true_hits = hits[within(&self.event_offsets, number)].to_vec();
            event.true_hit_counts =
                particles.map(|particle| within(&self.hit_offsets, particle).len() as u32).collect();
        }
        faults.mark(events, &self.event_offsets);
    }
}

/// How many lists from the first on have at most `limit` rows each. `has_room` is asked about
/// so many lists of so many rows in all, but never about the first alone.
fn lists_that_fit(offsets: &[u64], limit: usize, has_room: impl Fn(usize, usize) -> bool) -> usize {
    let fits = |&list: &usize| {
        let rows = within(offsets, list);
        rows.len() <= limit && (list == 0 || has_room(list + 1, rows.end))
    };
    (0..offsets.len() - 1).take_while(fits).count()
}

/// The events that are not marked, with their numbers.
fn sound(events: &mut [RawEvent]) -> impl Iterator<Item = (usize, &mut RawEvent)> {
    events.iter_mut().enumerate().filter(|(_, event)| event.status == status::OK)
}

/// The rows of all the lists.
fn span(offsets: &[u64]) -> Range<usize> {
    offsets[0] as usize..offsets[offsets.len() - 1] as usize
}

/// The rows of one list, counted from the start of the first.
fn within(offsets: &[u64], list: usize) -> Range<usize> {
    (offsets[list] - offsets[0]) as usize..(offsets[list + 1] - offsets[0]) as usize
}
