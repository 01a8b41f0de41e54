//! The farm of commands.

use std::path::PathBuf;

use spidercube::{Failure, Record, Row, StatusListener, World, host_name};
use spidercube_durable::{Attribute, Durable, Start, TimeLimit};
use spidercube_map::{Farm, Needs, Output, Worker};

use crate::build::build_of;
use crate::entry::{Entry, FORMAT};
use crate::execution::{execute, prepare};
use crate::scratch::{Scratch, anchored};
use crate::template::{Command, Template};

/// A tally names this many failures.
const MOST_NAMED: usize = 20;

/// How to run the commands.
pub struct Request {
    /// The result file.
    pub output: PathBuf,
    /// What to do about earlier runs.
    pub start: Start,
    /// When to stop.
    pub time_limit: TimeLimit,
    /// What each command needs.
    pub needs: Needs,
    /// Whether each runs in an empty folder of its own.
    pub has_scratch: bool,
    /// The bytes that are kept of each of its two streams.
    pub output_limit: usize,
}

/// What became of the commands of this list, in any run.
#[derive(Default)]
pub struct Tally {
    /// How many there are.
    pub commands: u64,
    /// How many of them have failed.
    pub failed: u64,
    /// The row, item and cause of the first of those.
    pub failures: Vec<(u64, String, String)>,
}

/// Runs the commands of the first rank, which alone has the `template` and gets the tally. *Collective.*
pub fn run(
    world: &World,
    template: Option<&Template>,
    request: &Request,
    on_status: StatusListener,
) -> Result<Tally, Failure> {
    let describe = |template: &Template| Ok((build_of(template)?, template.count() as u64));
    let (build, total) =
        world.once(template.is_some(), || template.map_or(Ok(Default::default()), describe))?;
    let scratch = world.agree(request.has_scratch.then(Scratch::new).transpose())?;
    let work = Durable::new(&request.output).start(request.start).with_flags().time_limit(request.time_limit);
    let work = work.build(build).attribute("format", Attribute::Text(FORMAT.to_owned()));
    let stand_in =
        |item: &[u8], failure: &_| Record::of(&Entry::after(&Record(item.to_vec().into()).to(), failure));
    let mut farm = Farm::new(Entry::schema(), stand_in);
    (farm.needs, farm.on_status, farm.total) = (request.needs, Some(on_status), Some(total));
    farm.output = Some(Output { path: request.output.clone(), work });
    let mut tally = Tally::default();
    farm.run(
        world,
        |feeder| {
            template
                .iter()
                .flat_map(|template| template.commands())
                .try_for_each(|command| feeder.push(&Record::of(&command).0, None))
        },
        |worker| serve(worker, request, scratch.as_ref()),
        |answers| {
            for answer in answers {
                (tally.commands, tally.failed) =
                    (tally.commands + 1, tally.failed + u64::from(answer.failure.is_some()));
                if let Some(cause) = answer.failure.clone().filter(|_| tally.failures.len() < MOST_NAMED) {
                    tally.failures.push((answer.key, answer.row.to::<Entry>().item, cause));
                }
            }
            Ok(())
        },
    )?;
    Ok(tally)
}

fn serve(worker: &mut Worker<'_>, request: &Request, scratch: Option<&Scratch>) -> Result<(), Failure> {
    prepare();
    let host = host_name();
    while let Some(item) = worker.take()? {
        let command: Command = Record(item).to();
        let place = |(at, word)| if scratch.is_some() { anchored(word, at == 0) } else { word };
        let mut words = command.words().enumerate().map(place);
        let mut process = std::process::Command::new(words.next().unwrap_or_default());
        process.args(words);
        if let Some(scratch) = scratch {
            process.current_dir(scratch.renew(worker.handle.thread())?);
        }
        let entry = execute(worker.handle, process, Entry::before(&command, &host), request.output_limit)?;
        worker.answer(&Record::of(&entry))?;
    }
    Ok(())
}
