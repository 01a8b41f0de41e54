//! `spidercube log`

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;

use bytesize::ByteSize;
use spidercube::Failure;
use spidercube_commands::{Entry, read_log};
use spidercube_durable::Inspection;

use crate::terminal::{harmless, print, write_if_read};

#[derive(clap::Args)]
pub struct Arguments {
    /// A result of `spidercube run`
    #[arg(value_name = "FILE.h5")]
    path: PathBuf,
    /// Show the commands of these items, with their output
    #[arg(value_name = "ITEM", allow_negative_numbers = true)]
    items: Vec<String>,
    /// Show the failed commands, with their output
    #[arg(long)]
    failed: bool,
    /// List the N slowest commands [default: 10]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "10")]
    slowest: Option<usize>,
    /// Print only what the commands printed, one after another
    #[arg(long, conflicts_with = "slowest")]
    stdout: bool,
}

pub fn run(Arguments { path, items, failed, slowest, stdout }: &Arguments) -> Result<(), Failure> {
    if !path.exists() && Inspection::of(path)?.is_some() {
        let path = path.display();
        return Err(Failure::bad_input(format!(
            "{path} is not finished; `spidercube status {path}` shows how far it is"
        )));
    }
    let (wanted, mut met, mut ranked) = (BTreeSet::from_iter(items), BTreeSet::new(), Vec::new());
    let is_in_full = slowest.is_none() && (*failed || !items.is_empty());
    if !is_in_full && !stdout {
        print(&format!(
            "{:>8} {:>6} {:>10} {:>10}  {:16} item\n",
            "row", "status", "seconds", "memory", "host"
        ))?;
    }
    read_log(path, |row, failure, entry| {
        met.extend(wanted.get(&entry.item).copied());
        if *failed && failure.is_none() || !wanted.is_empty() && !wanted.contains(&entry.item) {
            return Ok(());
        }
        match slowest {
            Some(_) => ranked.push((entry.seconds, line(row, &entry))),
            None if *stdout && !std::io::stdout().is_terminal() => drop(write_if_read(&entry.stdout)?),
            None if *stdout => print(&harmless(&String::from_utf8_lossy(&entry.stdout)))?,
            None => print(&if is_in_full { in_full(row, failure, &entry) } else { line(row, &entry) })?,
        }
        Ok(())
    })?;
    ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
    ranked.iter().take(slowest.unwrap_or(0)).try_for_each(|(_, line)| print(line))?;
    let missing = wanted.difference(&met).next();
    missing.map_or(Ok(()), |item| Err(Failure::bad_input(format!("{} has no item `{item}`", path.display()))))
}

fn line(row: u64, Entry { item, status, seconds, peak_memory, host, .. }: &Entry) -> String {
    let memory = ByteSize(*peak_memory).to_string();
    harmless(&format!(
        "{row:8} {status:6} {seconds:10.3} {memory:>10}  {host:16} {}\n",
        item.replace('\n', " ")
    ))
}

fn in_full(row: u64, failure: Option<&str>, entry: &Entry) -> String {
    let Entry { command, status, seconds, peak_memory, host, .. } = entry;
    let mut text = format!("row {row}: {command}\n");
    text.extend(failure.map(|cause| format!("  {cause}\n")));
    text += &format!("  status {status} after {seconds:.3} s on {host}, with {}\n", ByteSize(*peak_memory));
    for (name, bytes) in [("stdout", &entry.stdout), ("stderr", &entry.stderr)] {
        text.extend(String::from_utf8_lossy(bytes).lines().map(|line| format!("  {name}| {line}\n")));
    }
    harmless(&text)
}
