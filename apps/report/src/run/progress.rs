//! Throughput and the depths of the tables, over time.

use maud::Markup;
use spidercube::{RunRecord, Sample, TableTotals};

use crate::chart::{self, Point};
use crate::page::{figure, figures};

/// The busiest tables are drawn, since there are only so many colours.
const MOST_TABLES: usize = 7;

pub fn figures_of(record: &RunRecord) -> Markup {
    let totals = |sample: &Sample, table: usize| sample.tables.get(table).copied().unwrap_or_default();
    let mut tables: Vec<(usize, &str)> =
        record.last.tables.iter().map(|table| table.name.as_str()).enumerate().collect();
    tables.sort_by_key(|&(table, _)| {
        std::cmp::Reverse(record.samples.last().map(|last| totals(last, table).inserted))
    });
    tables.truncate(MOST_TABLES);
    let rates_of = |count: fn(TableTotals) -> u64| {
        tables
            .iter()
            .map(|&(table, name)| (name, rates(&record.samples, |sample| count(totals(sample, table)))))
            .collect()
    };
    let depths = |table| {
        record.samples.iter().map(|sample| (sample.elapsed, totals(sample, table).held as f64)).collect()
    };
    figures([
        figure("Rows inserted", "", chart::series("rows a second", rates_of(|totals| totals.inserted))),
        figure("Rows taken", "", chart::series("rows a second", rates_of(|totals| totals.taken))),
        figure(
            "Table depths",
            "A table that stays full waits for its consumers, and an empty one for its producers.",
            chart::series("rows held", tables.iter().map(|&(table, name)| (name, depths(table))).collect()),
        ),
    ])
}

/// The growth of a count from each sample to the next.
fn rates(samples: &[Sample], count: impl Fn(&Sample) -> u64) -> Vec<Point> {
    let (mut then, mut before) = (0.0, 0);
    let rate = |sample: &Sample| {
        let rate = count(sample).saturating_sub(before) as f64 / (sample.elapsed - then);
        (then, before) = (sample.elapsed, count(sample));
        Some((sample.elapsed, rate)).filter(|_| rate.is_finite())
    };
    samples.iter().filter_map(rate).collect()
}
