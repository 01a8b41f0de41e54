//! `spidercube reconstruct`

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use spidercube::{Failure, Predicate, StopSignals};
use spidercube_events::{check_output, load_detector, read_input_list, spare_raw_file};
use spidercube_files::write_atomically;
use spidercube_reco::{Rate, Request, Source, Start, TimeLimit, load_layout, reconstruct};
use spidercube_tracking::{Hypotheses, Settings};

use crate::detector::parse_point;
use crate::durations::parse_time_limit;
use crate::progress::Display;
use crate::summary::Summary;
use crate::terminal::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// The raw files, which must all be of the same detector
    #[arg(value_name = "RAW.h5", required_unless_present_any = ["input_list", "live"])]
    inputs: Vec<PathBuf>,
    /// The result file
    #[arg(short, long, value_name = "RECO.h5")]
    output: PathBuf,
    /// Which ranks read, reconstruct and write. `spidercube check farm --toml` prints a layout to edit [default: farm, or live with --live]
    #[arg(long, value_name = "farm|tracks|live|FILE.toml")]
    layout: Option<PathBuf>,
    /// Threads for each worker [default: the cores that its rank has to itself]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Also write the summary as JSON
    #[arg(long, value_name = "FILE.json")]
    summary: Option<PathBuf>,

    /// The particle whose mass the fit assumes: electron, muon, pion, kaon or proton.
    /// With several, such as pion,proton, tracks are found with the first and fitted with each
    #[arg(long, value_name = "NAME[,NAME...]", default_value = "pion", help_heading = "Physics")]
    mass: Hypotheses,
    /// The centre of the beam, in mm [default: the detector's, or else it is measured]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_point, allow_hyphen_values = true, help_heading = "Physics")]
    beam: Option<[f64; 3]>,
    /// Skip the track finding, and fit each true particle's hits
    #[arg(long, help_heading = "Physics")]
    true_hits: bool,
    /// Also write each hit's unbiased residuals, to check an alignment
    #[arg(long, help_heading = "Physics")]
    residuals: bool,
    /// Apply this calibration file, such as `spidercube align` writes
    #[arg(long, value_name = "FILE.toml", help_heading = "Physics")]
    calibration: Option<PathBuf>,
    /// Write only the events that match, such as 'pt > 0.5 and ntracks == 4', and count the rest.
    /// Columns: ntracks, nvertices, nv0s, nhits, pt (the highest), sum_pt, charge (the sum),
    /// mass (of the V0 with the most significant flight, or 0), status, flags, hits_on_tracks, dropped_hits,
    /// beam_x, beam_y, beam_z, run, id, file and position
    #[arg(long, value_name = "PREDICATE", help_heading = "Physics")]
    keep: Option<Predicate>,

    /// Go on from the work of an earlier run, if there is any
    #[arg(long, help_heading = "Batch jobs")]
    resume: bool,
    /// Resume, and try the failed events again. This also accepts work that another build has saved
    #[arg(long, help_heading = "Batch jobs")]
    retry: bool,
    /// Replace the output, and discard the work of earlier runs. If you give --resume too, the later one counts
    #[arg(long, overrides_with = "resume", conflicts_with = "retry", help_heading = "Batch jobs")]
    force: bool,
    /// Save the work and stop after this long, such as 90s, 2h or none [default: shortly before the Slurm job's end]
    #[arg(long, value_name = "DURATION", value_parser = parse_time_limit, help_heading = "Batch jobs")]
    time_limit: Option<TimeLimit>,
    /// Also read the raw files that this file lists, one on each line
    #[arg(long, value_name = "FILE", help_heading = "Batch jobs")]
    input_list: Option<PathBuf>,
    /// Make the output a folder, with a result of the same name for each input
    #[arg(long, help_heading = "Batch jobs")]
    per_input: bool,
    /// List the inputs that cannot be read, and go on without them
    #[arg(long, help_heading = "Batch jobs")]
    skip_unreadable: bool,

    /// Replay the input at this many events a second, and measure their latency
    #[arg(long, value_name = "HZ", value_parser = parse_rate, help_heading = "On line")]
    rate: Option<f64>,
    /// With --rate, let the events arrive at random times instead of evenly
    #[arg(long, requires = "rate", help_heading = "On line")]
    poisson: bool,
    /// Take events from another program of the same MPI job, for this built-in detector or detector file
    #[arg(long, value_name = "DETECTOR", help_heading = "On line")]
    #[arg(conflicts_with_all = ["inputs", "input_list", "per_input", "skip_unreadable", "rate"])]
    live: Option<PathBuf>,
    /// With --live, start a new result file after this many events
    #[arg(long, value_name = "N", default_value = "1000000", requires = "live", help_heading = "On line")]
    events_per_file: NonZeroU64,
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (1e-3..=1e12).contains(rate))
        .ok_or("expected events a second, from 0.001 up")
}

pub fn run(arguments: &Arguments) -> ExitCode {
    // MPI takes seconds to start, and a signal in that time is a request to stop too.
    let _signals = StopSignals::catch();
    spidercube::launch(|world| {
        let request = world.agree(arguments.request())?;
        let leads = world.peers()?[0] == world.rank();
        world.once(leads, || arguments.check_outputs(&request))?;
        let (start, display) = (Instant::now(), Display::of("events"));
        let outcome = reconstruct(world, &request, Some(Box::new(move |status| display.update(status))))?;
        world.once(leads, || {
            arguments.summarise(&Summary::new(world, &outcome, start.elapsed().as_secs_f64()))
        })?;
        outcome.check()
    })
}

impl Arguments {
    fn request(&self) -> Result<Request, Failure> {
        let listed = self.input_list.as_deref().map(read_input_list).transpose()?;
        let source = match &self.live {
            Some(detector) => {
                Source::Live { detector: load_detector(detector)?, events_per_file: self.events_per_file }
            }
            None => Source::Files {
                paths: self.inputs.iter().cloned().chain(listed.into_iter().flatten()).collect(),
                per_input: self.per_input,
                skip_unreadable: self.skip_unreadable,
                rate: self.rate.map(|hertz| Rate { hertz, poisson: self.poisson }),
            },
        };
        let starts = [(self.force, Start::Force), (self.retry, Start::Retry), (self.resume, Start::Resume)];
        let layout = self.layout.clone().unwrap_or(if self.live.is_some() { "live" } else { "farm" }.into());
        Ok(Request {
            source,
            output: self.output.clone(),
            start: starts
                .into_iter()
                .find(|(is_given, _)| *is_given)
                .map_or(Start::Fresh, |(_, start)| start),
            time_limit: self.time_limit.unwrap_or_default(),
            layout: load_layout(&layout)?,
            threads: self.threads.map(usize::from),
            settings: Settings { mass: self.mass, true_hits: self.true_hits, residuals: self.residuals },
            beam: self.beam,
            keep: self.keep.clone().unwrap_or(Predicate::All),
            calibration: self.calibration.clone(),
        })
    }

    /// No output may replace a file that the job reads, or the other output.
    fn check_outputs(&self, request: &Request) -> Result<(), Failure> {
        let mut others = Vec::from_iter(
            [&self.layout, &self.input_list, &self.calibration, &self.live].into_iter().flatten().cloned(),
        );
        if self.output.is_file() {
            check_output(&self.output, true, &others)?;
        }
        let inputs = if let Source::Files { paths, .. } = &request.source { &paths[..] } else { &[] };
        let per_input = inputs.iter().filter_map(|path| Some(self.output.join(path.file_name()?)));
        let outputs = per_input.filter(|_| self.per_input).chain([self.output.clone()]);
        for path in outputs.chain(self.summary.clone()) {
            if let Err(is_raw) = spare_raw_file(&path) {
                return Err(Failure::from(check_output(&path, true, inputs).err().unwrap_or(is_raw)));
            }
        }
        let Some(summary) = &self.summary else { return Ok(()) };
        others.extend_from_slice(inputs);
        others.push(self.output.clone());
        check_output(summary, true, &others)?;
        let resolved = |path: &PathBuf| {
            Some(PathBuf::from(".").join(path.parent()?).canonicalize().ok()?.join(path.file_name()?))
        };
        if resolved(summary) == resolved(&self.output) {
            return Err(Failure::bad_input("--summary and --output name the same file"));
        }
        Ok(())
    }

    fn summarise(&self, summary: &Summary<'_>) -> Result<(), Failure> {
        print(&summary.text(&self.output))?;
        let Some(path) = &self.summary else { return Ok(()) };
        write_atomically(path, format!("{}\n", summary.json()).as_bytes()).map_err(Failure::from)
    }
}
