//! `spidercube reconstruct`

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use spidercube::{Failure, World};
use spidercube_events::check_output;
use spidercube_reco::{Outcome, Request, file_failure, reconstruct};
use spidercube_tracking::{Settings, Species, status};

use crate::check::load_layout;
use crate::detector::print;
use crate::progress::Display;

#[derive(clap::Args)]
pub struct Arguments {
    /// Raw files, all of one detector
    #[arg(value_name = "RAW.h5", required = true)]
    inputs: Vec<PathBuf>,
    /// The result file
    #[arg(short, long, value_name = "RECO.h5")]
    output: PathBuf,
    /// Where roles and tables live: `farm`, or a file
    #[arg(long, default_value = "farm", value_name = "farm|FILE.toml")]
    layout: PathBuf,
    /// Threads for each worker [default: the cores that its rank has to itself]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// The particle whose mass the fit assumes: electron, muon, pion, kaon or proton
    #[arg(long, default_value = "pion")]
    mass: Species,
    /// Fit the true hit lists instead of finding tracks
    #[arg(long)]
    true_hits: bool,
    /// Also write each hit's unbiased residuals, for alignment
    #[arg(long)]
    residuals: bool,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
    /// Also write the summary as JSON
    #[arg(long, value_name = "FILE.json")]
    summary: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    spidercube::launch(|world| {
        let request = world.agree(arguments.request(world))?;
        let start = Instant::now();
        let outcome = reconstruct(world, &request, &Display::default())?;
        if world.rank() == 0 {
            arguments.summarise(world, &outcome, start.elapsed().as_secs_f64())
        } else {
            Ok(())
        }
    })
}

impl Arguments {
    fn request(&self, world: &World) -> Result<Request, Failure> {
        if let Some(summary) = self.summary.as_ref().filter(|_| world.rank() == 0) {
            let others = [&self.inputs[..], &[self.output.clone(), self.layout.clone()]].concat();
            check_output(summary, true, &others).map_err(file_failure)?;
            if std::path::absolute(summary)? == std::path::absolute(&self.output)? {
                return Err(Failure::bad_input("--summary and --output name the same file"));
            }
        }
        Ok(Request {
            inputs: self.inputs.clone(),
            output: self.output.clone(),
            force: self.force,
            layout: load_layout(&self.layout)?,
            threads: self.threads.map(usize::from),
            settings: Settings { mass: self.mass, true_hits: self.true_hits, residuals: self.residuals },
        })
    }

    fn summarise(&self, world: &World, outcome: &Outcome, seconds: f64) -> Result<(), Failure> {
        let Outcome { events, tracks, failed, tables } = outcome;
        let (ranks, hosts) = (world.ranks(), BTreeSet::from_iter(world.hosts()).len());
        let rate = *events as f64 / seconds;
        let failures: String = failed
            .iter()
            .map(|(&why, count)| format!("{count} events {}\n", status::describe(why)))
            .collect();
        let count =
            |number: usize, thing: &str| format!("{number} {thing}{}", if number == 1 { "" } else { "s" });
        print(&format!(
            "{}: {events} events, {tracks} tracks\n{failures}{seconds:.2} s, {rate:.0} events a second, on {} of {}\n{tables}",
            self.output.display(),
            count(ranks as usize, "rank"),
            count(hosts, "host"),
        ))?;
        let Some(path) = &self.summary else { return Ok(()) };
        let json = serde_json::json!({
            "format_version": 1,
            "events": events,
            "tracks": tracks,
            "failed_events": failed.values().sum::<u64>(),
            "resumed_events": 0,
            "ranks": ranks,
            "hosts": hosts,
            "seconds": seconds,
            "events_per_s": rate,
            "tables": serde_json::Map::from_iter(tables.tables.iter().map(|table| (table.name.clone(), serde_json::json!(table.ranks)))),
        });
        std::fs::write(path, format!("{json}\n"))
            .map_err(|error| Failure::new(format!("cannot write {}: {error}", path.display())))
    }
}
