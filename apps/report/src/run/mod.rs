//! The sections on how a job ran, which know no physics.

mod progress;
mod roles;
mod tasks;
mod traffic;

use std::path::Path;

use maud::html;
use spidercube::RunRecord;
use spidercube_events::ColumnReader;
use spidercube_files::{Error, Result};

use crate::page::{Section, facts, number};
use crate::read_job_json;

/// The record in a result's attribute, or else in the JSON file at `path`.
pub fn read_record(path: &Path, result: Option<&ColumnReader>) -> Result<Option<RunRecord>> {
    let unlike = "neither a job's result nor the record of a run";
    let Some(result) = result else {
        let file = std::fs::File::open(path).map_err(|error| Error::input(path, error))?;
        return read_job_json(file, path, unlike).map(Some);
    };
    result.text("run_record").map(|text| read_job_json(text.as_bytes(), path, unlike)).transpose()
}

pub fn sections(record: &RunRecord) -> [Section; 3] {
    let (last, done) = (&record.last, record.samples.last().map_or(0, |sample| sample.done));
    let mut hosts: Vec<&str> = last.ranks.iter().map(|rank| rank.host.as_str()).collect();
    hosts.sort_unstable();
    hosts.dedup();
    let mut shown = vec![
        ("Ranks", last.rank_count().to_string()),
        ("Hosts", hosts.len().to_string()),
        ("Time in the roles", format!("{} s", number(last.elapsed, 3))),
    ];
    if done > 0 {
        shown.extend([
            ("Rows done in this run", done.to_string()),
            ("Rows a second of that time", number(done as f64 / last.elapsed, 3)),
        ]);
    }
    let latencies = [("Median latency", 0.5), ("99th percentile", 0.99)].into_iter();
    shown.extend(latencies.filter_map(|(name, share)| {
        Some((name, format!("{} s", number(record.latencies.quantile(share)?, 2))))
    }));
    shown.extend(last.stopping.clone().map(|reason| ("Stopped by", reason)));
    let body = html! {
        (facts(shown))
        p { "This time leaves out the job's start and the merge of its results, so the whole command takes longer, at a lower rate." }
        (progress::figures_of(record))
        (tasks::lists(last))
        details { summary { "Layout" } pre { (record.layout) } }
    };
    [Section { title: "Run", body }, roles::section(last), traffic::section(record)]
}
