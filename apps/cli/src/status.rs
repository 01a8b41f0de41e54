//! `spidercube status`

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::{ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use spidercube::{Failure, Ranks, Status, ThreadStatus};
use spidercube_durable::Inspection;
use spidercube_report::read_job_json;

use crate::progress;
use crate::terminal::{print, print_if_read};

/// Ranks report each second. After this many, a file is stale, a rank silent and a computation long.
const OVERDUE: f64 = 2.5;
/// A computation is slow when it has taken this many times as long as its fellows.
const SLOWER: f64 = 3.0;
/// Past this many threads, only those that stand out get a line.
const MOST_LISTED: usize = 64;
/// How long `--watch` waits for a job that is just starting.
const START: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// The output of `run`, `map`, `reconstruct` or another job, even if it does not exist yet; or a status file
    #[arg(value_name = "OUTPUT.h5|STATUS.json")]
    path: PathBuf,
    /// Show it again each second, until the job ends
    #[arg(long)]
    watch: bool,
    /// For scripts: print only one line, which changes whenever a run has made progress
    #[arg(long, conflicts_with = "watch")]
    progress: bool,
}

pub fn run(Arguments { path, watch, progress }: &Arguments) -> Result<(), Failure> {
    if *progress {
        return print(&format!(
            "{}\n",
            Inspection::of(path)?.map_or("none".to_owned(), |work| work.progress)
        ));
    }
    let start = Instant::now();
    while *watch && start.elapsed() < START && !path.exists() && Inspection::of(path)?.is_none() {
        std::thread::sleep(Duration::from_millis(200));
    }
    loop {
        let (text, goes_on) = describe(path)?;
        let clear = if *watch && std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
        // Names come from a file, and must not steer the terminal.
        let is_read =
            print_if_read(&format!("{clear}{}", text.replace(|c: char| c.is_control() && c != '\n', "?")))?;
        if !(*watch && goes_on && is_read) {
            return Ok(());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// Says too whether the job may still be running.
fn describe(path: &Path) -> Result<(String, bool), Failure> {
    let Some(work) = Inspection::of(path)? else {
        let missing = || {
            Failure::bad_input(format!(
                "{}: there is no such file, and no job is at work on it",
                path.display()
            ))
        };
        let status = read(path)?.ok_or_else(missing)?;
        return Ok((live_view(&status), !status.has_ended));
    };
    let status = read(&work.status_file)?.filter(|status| !status.has_ended && !work.is_finished);
    let is_beating = status.as_ref().is_some_and(|status| age(status) <= OVERDUE);
    let (is_running, saved) = (work.is_running.unwrap_or(is_beating), work.saved);
    let state = match work.is_running {
        _ if work.is_finished => format!("finished, with {saved} results"),
        Some(false) => format!("not running; {saved} results are saved, so resume the job"),
        _ if work.is_merging => format!("all {saved} results are saved, and are being merged"),
        _ => format!("{saved} results are saved"),
    };
    let mut text = format!("{}: {state}\n", path.display());
    text.extend(
        work.set_aside
            .iter()
            .filter(|_| !is_running)
            .map(|(key, failure)| format!("set aside: row {key} {failure}\n")),
    );
    // A killed job leaves its last view behind.
    text.extend(status.as_ref().filter(|_| work.is_running != Some(false)).map(live_view));
    Ok((text, !work.is_finished && work.is_running != Some(false)))
}

fn read(path: &Path) -> Result<Option<Status>, Failure> {
    let file = match std::fs::File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.map_err(|error| Failure::bad_input(format!("{}: {error}", path.display())))?,
    };
    read_job_json(file, path, "neither the output of a job nor a status file")
        .map(Some)
        .map_err(Failure::from)
}

fn age(status: &Status) -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() - status.written_at
}

fn live_view(status: &Status) -> String {
    let mut text = String::new();
    write_totals(&mut text, status).and_then(|()| write_threads(&mut text, status)).expect("a string grows");
    text
}

fn write_totals(text: &mut String, status: &Status) -> std::fmt::Result {
    let Status { elapsed, done, backlog, written_by, .. } = status;
    if !status.has_ended && age(status) > OVERDUE {
        let host = status.ranks.get(*written_by as usize).map_or("", |rank| &rank.host);
        writeln!(
            text,
            "STALE: rank {written_by} on {host} last wrote this {:.0} s ago; it is stopped, or the job is gone",
            age(status)
        )?;
    }
    let state = match &status.stopping {
        _ if status.has_ended => "ended after".to_owned(),
        Some(reason) => format!("stopping ({reason}) after"),
        None => "running for".to_owned(),
    };
    write!(text, "{state} {elapsed:.2} s")?;
    // A job that does not count its rows as done has only its tables to show.
    if *done + status.failed > 0 || *backlog > 0 || status.total.is_some() {
        write!(text, ": {}, backlog {backlog}", progress::line(status, "rows done"))?;
    }
    writeln!(text)?;
    if let Some([p50, p99]) = status.latency {
        writeln!(text, "recent latency: p50 {:.3} ms, p99 {:.3} ms", p50 * 1e3, p99 * 1e3)?;
    }
    status
        .failures
        .iter()
        .try_for_each(|task| writeln!(text, "set aside: row {} {}", task.key, task.failure.cause))?;
    writeln!(
        text,
        "\n{:20} {:>12} {:>10} {:>12} {:>12}",
        "table", "inserted", "rows held", "inserted/s", "taken/s"
    )?;
    status.tables.iter().try_for_each(|table| {
        writeln!(
            text,
            "{:20} {:12} {:10} {:12.0} {:12.0}",
            table.name, table.inserted, table.rows, table.insert_rate, table.take_rate
        )
    })
}

fn computing_for(thread: &ThreadStatus) -> f64 {
    if thread.state == "computing" { thread.in_state_for } else { 0.0 }
}

fn write_threads(text: &mut String, status: &Status) -> std::fmt::Result {
    let threads = || {
        (0_u32..)
            .zip(&status.ranks)
            .flat_map(|(number, rank)| rank.threads.iter().map(move |thread| (number, rank, thread)))
    };
    let rows = |thread: &ThreadStatus| match (thread.row, thread.rows) {
        (None, _) => String::new(),
        (Some(row), ..=1) => format!("row {row}"),
        (Some(row), rows) => format!("row {row} and {} more", rows - 1),
    };
    if threads().count() <= MOST_LISTED {
        writeln!(text, "\nrank  {:16} {:12} {:26} {:>8}  holding", "host", "role", "state", "for")?;
        for (number, rank, thread @ ThreadStatus { role, state, in_state_for, .. }) in threads() {
            writeln!(
                text,
                "{number:4}  {:16} {role:12} {state:26} {in_state_for:6.1} s  {}",
                rank.host,
                rows(thread)
            )?;
        }
    } else {
        let mut alike = BTreeMap::<_, std::collections::BTreeSet<u32>>::new();
        for (number, _, thread) in threads() {
            alike.entry((&thread.role, &thread.state)).or_default().insert(number);
        }
        text.push('\n');
        alike.into_iter().try_for_each(|((role, state), ranks)| {
            writeln!(text, "{role} {state}: ranks {}", Ranks::from_iter(ranks))
        })?;
    }
    for (number, rank) in status.ranks.iter().enumerate().filter(|(_, rank)| rank.silent_for > OVERDUE) {
        writeln!(
            text,
            "SILENT: rank {number} (process {} on {}) has not reported for {:.0} s",
            rank.pid, rank.host, rank.silent_for
        )?;
    }
    let mut fellows = BTreeMap::<&str, Vec<f64>>::new();
    threads().for_each(|(.., thread)| fellows.entry(&thread.role).or_default().push(computing_for(thread)));
    fellows.values_mut().for_each(|times| times.sort_by(f64::total_cmp));
    let is_slow = |thread: &ThreadStatus| {
        let (times, usual) = (&fellows[&*thread.role], status.usual_task_time.get(&thread.role));
        let others = if times.len() > 1 { times[(times.len() - 1) / 2] } else { 0.0 };
        // A first task has nothing to be held against.
        let has_fellows = usual.is_some() || thread.rows == 0 || others > 0.0;
        has_fellows
            && computing_for(thread) > OVERDUE.max(SLOWER * usual.map_or(others, |usual| usual.max(others)))
    };
    for (number, rank, thread) in threads().filter(|(.., thread)| is_slow(thread)) {
        let (ThreadStatus { role, in_state_for, .. }, on) =
            (thread, if thread.row.is_some() { " on " } else { "" });
        writeln!(
            text,
            "SLOW: rank {number} ({role} on {}) has computed for {in_state_for:.0} s{on}{}",
            rank.host,
            rows(thread)
        )?;
    }
    Ok(())
}
