//! The MPI programs that `tests/tables.rs` starts: `cases NAME [ARGUMENTS]`.

mod failures;
mod manual;
mod operations;
mod ordered;
mod ranks;
mod scenarios;
mod volume;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use spidercube::{Failure, Job, Layout, Ranks, Row, Table, TableLayout, World};

type Outcome = Result<(), Failure>;

#[derive(Row, Debug, PartialEq)]
struct Item {
    number: u64,
}

/// A job in which role `producer` on the first rank feeds role `consumer` through table `items`.
fn pipeline<'a, R: Row>(
    consumers: Ranks,
    adjust: impl FnOnce(TableLayout) -> TableLayout,
) -> (Job<'a>, Table<R>) {
    let table = adjust(TableLayout::new(["producer"], ["consumer"]));
    let mut job = Job::new(
        Layout::new().role("producer", Ranks::First).role("consumer", consumers).table("items", table),
    );
    let items = job.table("items").expect("the layout has it");
    (job, items)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    let number = |at: usize| arguments[at].parse::<u64>().expect("a number");
    let case: Box<dyn Fn(&World) -> Outcome> = match arguments[1].as_str() {
        "host-owns-mpi" => return ranks::host_owns_mpi(),
        "host-without-threads" => return ranks::host_without_threads(),
        "scenarios" => Box::new(|world| scenarios::run(world, number(2)..number(3))),
        "communicators" => Box::new(ranks::communicators),
        "phases" => Box::new(ranks::phases),
        "typed-rows" => Box::new(operations::typed_rows),
        "borrowing" => Box::new(operations::borrowing),
        "dealing" => Box::new(operations::dealing),
        "capacity" => Box::new(operations::capacity),
        "computing" => Box::new(operations::computing),
        "collectives" => Box::new(operations::collectives),
        "ranges" => Box::new(ordered::ranges),
        "save" => Box::new(|world| ordered::save_each(world, Path::new(&arguments[2]))),
        "load" => Box::new(|world| ordered::load_each(world, Path::new(&arguments[2]))),
        "save-until-killed" => Box::new(|world| {
            ordered::save_until_killed(world, Path::new(&arguments[3]), Duration::from_micros(number(2)))
        }),
        "manual" => Box::new(|world| manual::tables(world, &arguments[2])),
        "misuse" => Box::new(failures::misuse),
        "panic" => Box::new(failures::panic_on_rank_5),
        "all-fail" => Box::new(failures::all_fail),
        "deadlock" => Box::new(failures::deadlock),
        "abandoned" => Box::new(failures::abandoned),
        "disagree" => Box::new(|world| failures::disagree(world, &arguments[2])),
        "all-to-all" => Box::new(volume::all_to_all),
        "large-rows" => Box::new(volume::large_rows),
        "many-operations" => Box::new(volume::many_operations),
        "flat-memory" => Box::new(volume::flat_memory),
        other => panic!("no case {other}"),
    };
    spidercube::launch(case)
}
