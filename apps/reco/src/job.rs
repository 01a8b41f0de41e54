//! Puts the roles and tables together, and runs them as durable work.

use std::sync::OnceLock;

use spidercube::{Failure, Job, Record, StatusListener, StopSignals, Table, World};
use spidercube_durable::{Attribute, Durable, Inspection, Parts, Start};
use spidercube_events::{RECO_FORMAT, RECO_VERSION, read_text};
use spidercube_tracking::{Detector, RawEvent, Reconstructor};
use xxhash_rust::xxh3::xxh3_64;

use crate::calibration::{self, Calibrator, OFFERS, Offers, SETS};
use crate::generator::Generator;
use crate::input::Input;
use crate::outputs::{COPIES, Outputs};
use crate::raw_row::Origin;
use crate::result_row::{Format, ResultRows};
use crate::spread::Spread;
use crate::worker::Worker;
use crate::{Outcome, Pace, RawRow, Request, Source, Work, beam, fitter};

/// The events that a plain loop reconstructs together have about this many hits, as a worker's do.
const SEQUENTIAL_BATCH_HITS: usize = 6000;

/// What every rank knows before the roles start.
struct Setup<'a> {
    request: &'a Request,
    input: Input,
    rows: ResultRows,
    detector: Detector,
    reconstructor: Reconstructor,
    calibrator: Option<Calibrator>,
}

/// Runs the job on every rank of `world` that calls this. *Collective.*
pub fn reconstruct(
    world: &World,
    request: &Request,
    on_status: Option<StatusListener>,
) -> Result<Outcome, Failure> {
    let _signals = StopSignals::catch();
    let setup = Setup::new(world, request)?;
    // The job's roles borrow these, so they are declared before it and dropped after it.
    let (work, worker);
    let own_schedule_end = OnceLock::new();
    let has_guests = world.peers()?.len() < world.ranks() as usize;
    let (mut job, raw, results) = world.agree(setup.job(has_guests))?;
    work = setup.open(world, &job, raw, results)?;
    world.agree(setup.check_copies(&work))?;
    worker = world.agree(setup.worker(world, &mut job, &work, results))?;
    if let Source::Files { rate, .. } = request.source {
        let generator = Generator { input: &setup.input, work: &work, true_hits: request.settings.true_hits };
        let own_schedule_end = &own_schedule_end;
        job.role("generator", move |handle| {
            if let Some(end) = generator.generate(handle, raw, rate)? {
                own_schedule_end.get_or_init(|| end);
            }
            Ok(())
        });
    }
    job.threaded_role("worker", |handle| worker.work(handle));
    if let Some(spread) = &worker.spread {
        job.threaded_role("fitter", |handle| {
            fitter::fit(handle, spread, worker.threads, worker.calibrated())
        });
    }
    if let Some((calibrator, sets)) = setup.calibrator.clone().zip(worker.sets) {
        let offers = job.layout().tables().contains_key(OFFERS).then(|| Offers::declare(&mut job));
        let (offers, work) = (world.agree(offers.transpose())?, &work);
        job.role("calibrator", move |handle| calibrator.publish(handle, work, sets, offers));
    }
    job.watch().on_status = on_status;
    let outcome = work.run(world, job)?;
    let schedule_ends = world.all(&own_schedule_end.get().copied())?.into_iter().flatten();
    let latest_end = schedule_ends.max_by(|one, other| one.last_due.total_cmp(&other.last_due));
    let pace = outcome.summary.as_ref().and_then(|summary| Pace::of(summary.record.as_ref()?, latest_end));
    Ok(Outcome { pace, ..setup.outcome(outcome) })
}

/// Reads, reconstructs and stores in a plain loop on one rank, against which the job can be timed.
///
/// A live source, a rate and calibration need roles, and are refused.
pub fn reconstruct_sequentially(world: &World, request: &Request) -> Result<Outcome, Failure> {
    refuse_what_needs_roles(request)?;
    let setup = Setup::new(world, request)?;
    let (job, raw, results) = setup.job(false)?;
    let (work, input) = (setup.open(world, &job, raw, results)?, &setup.input);
    let generator = Generator { input, work: &work, true_hits: request.settings.true_hits };
    let outcome = work.run_alone(world, |store| {
        generator.read(&work.pending(0..input.events()), |block| {
            let origin = |(position, event)| (Origin { position, due_ns: 0 }, event);
            let (origins, events): (Vec<Origin>, Vec<RawEvent>) = block.into_iter().map(origin).unzip();
            let hits: usize = events.iter().map(RawEvent::hit_count).sum();
            let batch = (events.len() * SEQUENTIAL_BATCH_HITS / hits.max(1)).max(1);
            origins.chunks(batch).zip(events.chunks(batch)).try_for_each(|(origins, events)| {
                store.add(&setup.rows.encode(origins, events, &setup.reconstructor.reconstruct(events)))
            })
        })
    })?;
    Ok(setup.outcome(outcome))
}

fn refuse_what_needs_roles(request: &Request) -> Result<(), Failure> {
    let feature = match request.source {
        Source::Live { .. } => "a live source",
        Source::Files { rate: Some(_), .. } => "a rate",
        _ if request.calibration.is_some() || request.layout.tables().contains_key(OFFERS) => "calibration",
        _ => return Ok(()),
    };
    Err(Failure::bad_input(format!("a plain loop cannot reconstruct with {feature}; run the whole job")))
}

/// That of the earlier work which the run goes on from, or else the newest. *Collective.*
fn format_version(world: &World, request: &Request) -> Result<i64, Failure> {
    if !matches!(request.start, Start::Resume | Start::Retry) {
        return Ok(RECO_VERSION);
    }
    world.once(world.peers()?[0] == world.rank(), || {
        // What is wrong with the work is said when it is opened.
        let earlier = Inspection::of(&request.output).ok().flatten().unwrap_or_default().settings;
        let is_first = earlier.contains_key("true-hits") && !earlier.contains_key("format");
        Ok(if is_first { 1 } else { RECO_VERSION })
    })
}

impl<'a> Setup<'a> {
    fn new(world: &World, request: &'a Request) -> Result<Self, Failure> {
        let (input, detector) = match request.source.clone() {
            Source::Files { paths: files, per_input, skip_unreadable: skips_unreadable, .. } => {
                Input { files, per_input, skips_unreadable, ..Input::default() }
                    .survey(world, request.settings.true_hits)?
            }
            Source::Live { detector, .. } => (Input::default(), detector),
        };
        let nominal = world.agree(request.reconstructor(&detector))?;
        let calibrator = match &request.calibration {
            Some(path) => read_text(path).map_err(Failure::from).and_then(|text| {
                Calibrator::new(&detector)
                    .with_file(&text)
                    .map(Some)
                    .map_err(|problem| Failure::bad_input(format!("{}: {problem}", path.display())))
            }),
            None if request.layout.tables().contains_key(OFFERS) => Ok(Some(Calibrator::new(&detector))),
            None if request.layout.tables().contains_key(SETS) => Err(Failure::bad_input(format!(
                "nothing feeds the layout's table `{SETS}`; give --calibration, or add table `{OFFERS}`"
            ))),
            None => Ok(None),
        };
        let calibrator = world.agree(calibrator)?;
        let measured = beam::measure(world, &input, &nominal, calibrator.as_ref())?;
        let reconstructor = if measured.is_some() { nominal.with_beam(measured) } else { nominal };
        let format = Format::new(format_version(world, request)?, request.settings, &detector);
        Ok(Self {
            request,
            rows: ResultRows { format, input: input.clone() },
            input,
            detector,
            reconstructor,
            calibrator,
        })
    }

    /// Whoever takes the copies would mistake the rest of the events for all of them.
    fn check_copies(&self, work: &Work) -> Result<(), Failure> {
        let events = self.input.events();
        let done = events - work.pending(0..events).iter().map(|run| run.end - run.start).sum::<u64>();
        if done > 0 && self.request.layout.tables().contains_key(COPIES) {
            return Err(Failure::bad_input(format!(
                "table `{COPIES}` would lack the {done} events of earlier runs; resume with a layout that has \
                 no such table and analyse the result, or give --force to start again"
            )));
        }
        Ok(())
    }

    fn job<'j>(&self, has_guests: bool) -> Result<(Job<'j>, Table<RawRow>, Table<Record>), Failure> {
        let mut layout = self.request.layout.clone();
        if self.calibrator.is_some() {
            layout = calibration::complete(layout, has_guests)?;
        }
        let mut job = Job::new(layout);
        let (raw, results) = (job.table("raw")?, job.records("results", Some(&self.rows.format.columns()))?);
        Ok((job, raw, results))
    }

    fn open(
        &self,
        world: &World,
        job: &Job<'_>,
        raw: Table<RawRow>,
        results: Table<Record>,
    ) -> Result<Work, Failure> {
        let Request { source, output, start, time_limit, settings, keep, .. } = self.request;
        let (hits, detector) = (if settings.true_hits { "true" } else { "found" }, self.detector.to_bytes());
        let digest = |bytes: &[u8]| format!("{:016x}", xxh3_64(bytes));
        let calibration = self.calibrator.as_ref().map(Calibrator::to_toml);
        let (rows, format, text) =
            (self.rows.clone(), &self.rows.format, |text: &str| Attribute::Text(text.to_owned()));
        let parts = match source {
            Source::Files { .. } => self.input.parts()?,
            Source::Live { events_per_file, .. } => Parts::Live(*events_per_file),
        };
        // Positions shift if a rank could not open a file in one run, although the file is unchanged.
        let starts = if self.input.per_input { Vec::new() } else { self.input.starts.clone() };
        let later_settings = [
            (format.version > 1).then(|| ("format", format.version.to_string())),
            self.request.beam.map(|centre| ("beam", format!("{centre:?}"))),
        ];
        let durable =
            format.added_up().iter().fold(Durable::new(output), |durable, column| durable.add_up(column));
        (later_settings.into_iter().flatten())
            .fold(durable, |durable, (name, value)| durable.setting(name, value))
            .setting_of_inputs("readable events of each input", move |inputs| {
                digest(bytemuck::cast_slice(starts.get(..=inputs).unwrap_or_default()))
            })
            .ignore("due_ns")
            .start(*start)
            .with_flags()
            .time_limit(*time_limit)
            .inputs(&self.input.files)
            .setting("mass", settings.mass)
            .setting("true-hits", settings.true_hits)
            .setting("residuals", settings.residuals)
            .setting("detector", digest(&detector))
            .setting("calibration", calibration.map_or("none".to_owned(), |sets| digest(sets.as_bytes())))
            .parts(parts)
            .keep(keep.clone())
            .count_by(format.counted())
            .latency_from("due_ns")
            .stand_in(move |row| rows.stand_in(row))
            .datasets(format.datasets())
            .attribute("format", text(RECO_FORMAT))
            .attribute("format_version", Attribute::Integer(format.version))
            .attribute("mass", text(&settings.mass.to_string()))
            .attribute("hits", text(hits))
            .attribute("keep", text(&keep.to_string()))
            .attachment("detector", detector)
            .open(world, job, raw, results, "position")
    }

    fn worker<'w>(
        &'w self,
        world: &World,
        job: &mut Job<'_>,
        work: &'w Work,
        results: Table<Record>,
    ) -> Result<Worker<'w>, Failure> {
        let has_fitters = job.layout().roles().contains_key("fitter");
        Ok(Worker {
            reconstructor: &self.reconstructor,
            rows: &self.rows,
            work,
            threads: self.request.threads,
            is_live: matches!(self.request.source, Source::Live { .. }),
            outputs: Outputs::declare(job, results, &self.rows.format.columns())?,
            sets: self.calibrator.as_ref().map(|_| job.table(SETS)).transpose()?,
            spread: has_fitters.then(|| Spread::declare(job, world)).transpose()?,
        })
    }

    fn outcome(&self, work: spidercube_durable::Outcome) -> Outcome {
        let tracks =
            work.totals.kept.numbers(self.rows.format.columns().find("track_chi2").expect("the row has it"));
        let beam = self.reconstructor.measured_beam();
        Outcome { work, tracks, beam, skipped: self.input.unreadable.clone(), pace: None }
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU64;

    use super::*;
    use crate::{Rate, TimeLimit};

    #[test]
    fn a_plain_loop_refuses_what_it_would_ignore() {
        let files =
            |rate| Source::Files { paths: Vec::new(), per_input: false, skip_unreadable: false, rate };
        let refusal = |source, calibration: Option<&str>| {
            let request = Request {
                source,
                output: "reco.h5".into(),
                start: Start::Fresh,
                time_limit: TimeLimit::Never,
                layout: spidercube::Layout::new(),
                threads: None,
                settings: Default::default(),
                beam: None,
                keep: spidercube::Predicate::All,
                calibration: calibration.map(Into::into),
            };
            refuse_what_needs_roles(&request).err().map(|failure| failure.message)
        };
        let live = Source::Live {
            detector: Detector::built_in("cplear").unwrap(),
            events_per_file: NonZeroU64::MIN,
        };
        assert_eq!(refusal(files(None), None), None);
        assert!(refusal(files(None), Some("sets.toml")).unwrap().contains("calibration"));
        assert!(refusal(files(Some(Rate { hertz: 1.0, poisson: false })), None).unwrap().contains("a rate"));
        assert!(refusal(live, None).unwrap().contains("live"));
    }
}
