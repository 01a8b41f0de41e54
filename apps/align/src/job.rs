//! Farms the passes of an alignment: workers read and add up blocks of events, and the first rank solves.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;

use rayon::ThreadPoolBuilder;
use spidercube::{
    ALL, Failure, Handle, Job, Layout, Ranks, RoleLayout, Row, Table, TableLayout, Threads, World,
};
use spidercube_events::RawReader;
use spidercube_reco::{CalibrationFile, CalibrationSet, Input};
use spidercube_tracking::RawEvent;

use crate::{Aligner, Alignment, Collector, Options, Sums};

/// A task has about this many hits, or one event. A small sample is still cut into this many tasks.
const HITS_A_TASK: u64 = 8000;
const FEWEST_TASKS: u64 = 16;
/// The first events, which the leading rank looks at alone, have about this many hits.
const FIRST_HITS: usize = 100_000;
/// Runs and ids are read for this many events at a time.
const NAMES_A_READ: u64 = 1 << 14;
/// About what a hit and an event take in memory.
const HIT_BYTES: usize = 52;
const EVENT_BYTES: usize = size_of::<RawEvent>();
/// A worker hands its sums in once they have this many blocks, which take 150 MB, in rows of this many.
const MOST_BLOCKS: usize = 1 << 19;
const BLOCKS_A_ROW: usize = 1 << 12;

/// What to align, and how.
#[derive(Clone, Debug)]
pub struct Request {
    /// Raw files of one detector.
    pub paths: Vec<PathBuf>,
    /// Leave out what cannot be read, instead of failing.
    pub skip_unreadable: bool,
    /// A calibration file with one set, which replaces [`Options::start`]. Only the events that it covers are used.
    pub calibration: Option<PathBuf>,
    /// The centre of the beam in mm, in place of the detector's or that set's.
    pub beam: Option<[f64; 3]>,
    /// The threads of each rank, or `None` for the cores that it has to itself.
    pub threads: Option<usize>,
    /// The most events to use, which are spread evenly over the input.
    pub events: Option<u64>,
    /// The rest.
    pub options: Options,
}

/// The events from one position among all to before another.
#[derive(Row)]
struct Task {
    start: u64,
    end: u64,
}

#[derive(Row)]
struct SomeSums {
    keys: Vec<u64>,
    blocks: Vec<i64>,
}

/// The input, as the threads of a rank share it.
struct Events {
    input: Input,
    set: CalibrationSet,
    true_hits: bool,
    /// The file that was read last, and its number. HDF5 lets only one thread read at a time anyway.
    reader: Mutex<Option<(usize, RawReader)>>,
}

/// Aligns on every rank of `world`. The first gets the alignment, and the set for the events that it holds for.
/// *Collective.*
pub fn align(world: &World, request: &Request) -> Result<Option<(CalibrationSet, Alignment)>, Failure> {
    let (mut options, leads) = (request.options.clone(), world.rank() == 0);
    let input =
        Input { files: request.paths.clone(), skips_unreadable: request.skip_unreadable, ..Input::default() };
    let (input, detector) = input.survey(world, options.settings.true_hits)?;
    input.unreadable.iter().filter(|_| leads).for_each(|why| log::warn!("left out {why}"));
    let mut set = CalibrationSet::default();
    if let Some(path) = &request.calibration {
        (set, options.start) = world.agree(CalibrationFile::read_single(path, &detector))?;
    }
    options.start.beam = request.beam.or(options.start.beam);
    let events = Events { input, set, true_hits: options.settings.true_hits, reader: Mutex::new(None) };
    let threads = request.threads.unwrap_or(world.cores());

    let mut leader = None;
    let (period, hits_an_event) = world.once(leads, || {
        let period = events.period()?;
        let (first, hits_an_event) = events.first(period.clone())?;
        let aligner = Aligner::new(&detector, &options, &first).map_err(Failure::bad_input)?;
        leader = Some((aligner, ThreadPoolBuilder::new().num_threads(threads).build()?));
        Ok((period, hits_an_event))
    })?;
    let mut outcome = None;
    while let Some(pass) =
        world.first(leader.as_ref().filter(|_| outcome.is_none()).map(|(aligner, _)| aligner.pass()))?
    {
        let collector =
            world.agree(Collector::new(&detector, &options, &pass).map_err(Failure::bad_input))?;
        let wanted = pass.hits.div_ceil(hits_an_event).min(request.events.unwrap_or(u64::MAX));
        let size = (HITS_A_TASK / hits_an_event).min(wanted / FEWEST_TASKS).max(1);
        let tasks = sample(period.clone(), wanted, size);
        let sums = farm(world, request.threads, tasks, |task, sums| {
            collector.add(events.read(task, hits_an_event)?, sums);
            Ok(())
        })?;
        let solved = leader.as_mut().map(|(aligner, pool)| pool.install(|| aligner.solve(&sums)));
        outcome = world.agree(solved.transpose().map_err(Failure::bad_input))?.flatten();
    }
    Ok(outcome.map(|alignment| (events.set, alignment)))
}

/// Tasks of `size` events that are spread evenly over a period, and together have those that are wanted.
fn sample(period: Range<u64>, wanted: u64, size: u64) -> impl Iterator<Item = Task> + Send {
    let all = period.end - period.start;
    let wanted = wanted.min(all);
    (0..wanted).step_by(size as usize).map(move |done| {
        let start = period.start + (u128::from(done) * u128::from(all) / u128::from(wanted)) as u64;
        Task { start, end: start + size.min(wanted - done) }
    })
}

/// Runs `work` on each task, and gives the first rank the total of the sums.
fn farm(
    world: &World,
    threads: Option<usize>,
    mut all_tasks: impl Iterator<Item = Task> + Send,
    work: impl Fn(&Task, &mut Sums) -> Result<(), Failure> + Send + Sync,
) -> Result<Sums, Failure> {
    let workers = RoleLayout { threads: threads.map_or(Threads::Cores, Threads::Count), ..Ranks::All.into() };
    let layout =
        (Layout::new().role("generator", Ranks::First).role("worker", workers).role("solver", Ranks::First))
            .table("tasks", TableLayout::new(["generator"], ["worker"]).capacity(64 << 10))
            .table("sums", TableLayout::new(["worker"], ["solver"]));
    let mut total = Sums::default();
    let mut job = Job::new(layout);
    let (tasks, results) = (job.table("tasks")?, job.table::<SomeSums>("sums")?);
    job.role("generator", move |handle| Ok(all_tasks.try_for_each(|task| handle.insert(tasks, &task))?));
    job.threaded_role("worker", |handle| {
        let mut sums = Sums::default();
        while let Some(task) = handle.select_and_delete(tasks, ALL)? {
            work(&task, &mut sums)?;
            if sums.packed().0.len() >= MOST_BLOCKS {
                hand_in(handle, results, &std::mem::take(&mut sums))?;
            }
        }
        hand_in(handle, results, &sums)
    });
    job.role("solver", |handle| {
        while let Some(SomeSums { keys, blocks }) = handle.select_and_delete(results, ALL)? {
            total.add_packed(&keys, blocks.as_chunks().0);
        }
        Ok(())
    });
    job.run(world)?;
    Ok(total)
}

fn hand_in(handle: &Handle<'_>, results: Table<SomeSums>, sums: &Sums) -> Result<(), Failure> {
    let (keys, blocks) = sums.packed();
    for (keys, blocks) in keys.chunks(BLOCKS_A_ROW).zip(blocks.chunks(BLOCKS_A_ROW)) {
        handle.insert(results, &SomeSums { keys: keys.to_vec(), blocks: blocks.as_flattened().to_vec() })?;
    }
    Ok(())
}

impl Events {
    /// The positions from the first event that the set covers to the last. A sample of all could miss them.
    fn period(&self) -> Result<Range<u64>, Failure> {
        if self.set.covers((0, 0)) && self.set.covers((u64::MAX, u64::MAX)) {
            return Ok(0..self.input.events());
        }
        let (mut period, mut start) = (None::<Range<u64>>, 0);
        while start < self.input.events() {
            let names = self.in_file(start, |reader, row| {
                Ok(reader.names(row..reader.event_count().min(row + NAMES_A_READ)))
            })?;
            for name in names {
                if self.set.covers(name) {
                    period.get_or_insert(start..start).end = start + 1;
                }
                start += 1;
            }
        }
        Ok(period.unwrap_or_default())
    }

    /// The first events that the set covers, and the hits of an average event of the period up to there.
    fn first(&self, period: Range<u64>) -> Result<(Vec<RawEvent>, u64), Failure> {
        let (mut events, mut hits, mut start) = (Vec::new(), 0, period.start);
        while hits < FIRST_HITS && start < period.end {
            let mut block = self.read_from(start, HIT_BYTES * FIRST_HITS / 4)?;
            block.truncate((period.end - start) as usize);
            start += block.len() as u64;
            for event in block.into_iter().filter(|event| self.is_wanted(event) && event.hit_count() > 0) {
                hits += event.hit_count();
                events.push(event);
            }
        }
        match hits {
            0 => Err(Failure::bad_input(format!(
                "none of the {} events has hits and is covered by {}",
                self.input.events(),
                self.set
            ))),
            _ => Ok((events, (hits as u64).div_ceil(start - period.start))),
        }
    }

    fn is_wanted(&self, event: &RawEvent) -> bool {
        self.set.covers((event.run, event.id))
    }

    fn read(&self, &Task { mut start, end }: &Task, hits_an_event: u64) -> Result<Vec<RawEvent>, Failure> {
        let mut events = Vec::new();
        while start < end {
            let (missing, bytes) = ((end - start) as usize, EVENT_BYTES + HIT_BYTES * hits_an_event as usize);
            // A little too much mostly saves a second read.
            let mut block = self.read_from(start, missing * bytes * 9 / 8)?;
            block.truncate(missing);
            start += block.len() as u64;
            events.extend(block.into_iter().filter(|event| self.is_wanted(event)));
        }
        Ok(events)
    }

    /// At least one event, and no more than its file has.
    fn read_from(&self, position: u64, bytes: usize) -> Result<Vec<RawEvent>, Failure> {
        self.in_file(position, |reader, row| {
            reader.seek(row);
            Ok(if self.input.skips_unreadable {
                reader.salvage_block(bytes).0
            } else {
                reader.read_block(bytes)?
            })
        })
    }

    /// Gives `read` the file that has the event at `position`, and that event's row.
    fn in_file<T>(
        &self,
        position: u64,
        read: impl FnOnce(&mut RawReader, u64) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (file, mut last) =
            (self.input.file_of(position), self.reader.lock().expect("a panic ends the job"));
        let path = &self.input.files[file];
        let reader = match last.take().filter(|(number, _)| *number == file) {
            Some((_, reader)) => reader,
            None => RawReader::open(path, self.true_hits)?,
        };
        if reader.event_count() != self.input.starts[file + 1] - self.input.starts[file] {
            return Err(Failure::bad_input(format!("{} has changed during the job", path.display())));
        }
        read(&mut last.insert((file, reader)).1, position - self.input.starts[file])
    }
}
