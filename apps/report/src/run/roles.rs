//! How busy each role and rank was, and what that says about the layout.

use std::collections::BTreeMap;

use maud::{Markup, html};
use plotters::style::Color;
use spidercube::Status;

use crate::chart::{self, Mark, WIDE, colour};
use crate::page::{Section, counted, figure, figures, number, percent, table};

/// A role that computes for this share of the time holds the job up.
const SATURATED: f64 = 0.7;
/// A shorter run, in seconds, is mostly its start and its end.
const SHORTEST_JUDGED: f64 = 1.0;
const MOST_BARS: usize = 128;

#[derive(Clone, Copy, Default)]
struct Time {
    ranks: usize,
    threads: usize,
    busy: f64,
    waited: f64,
}

impl Time {
    fn plus(self, other: Self) -> Self {
        Self {
            ranks: self.ranks + other.ranks,
            threads: self.threads + other.threads,
            busy: self.busy + other.busy,
            waited: self.waited + other.waited,
        }
    }

    fn share(self) -> f64 {
        self.busy / (self.busy + self.waited).max(f64::MIN_POSITIVE)
    }
}

/// A role's time on each of its ranks, or on each host under its first rank.
type Role = BTreeMap<usize, Time>;

fn total<'a>(times: impl IntoIterator<Item = &'a Time>) -> Time {
    times.into_iter().copied().fold(Time::default(), Time::plus)
}

pub fn section(status: &Status) -> Section {
    let mut roles = BTreeMap::<&str, Role>::new();
    let mut rank = 0;
    for own in &status.ranks {
        for thread in &own.threads {
            let time = roles.entry(&thread.role).or_default().entry(rank).or_default();
            let threads = 1 + thread.more_threads as usize;
            *time = time.plus(Time { ranks: 0, threads, busy: thread.busy, waited: thread.waited });
            time.ranks = 1 + thread.more_ranks as usize;
        }
        rank += 1 + own.more_ranks as usize;
    }
    let rows = roles.iter().map(|(name, role)| {
        let all = total(role.values());
        let seconds = |time: f64| format!("{} s", number(time, 3));
        [
            name.to_string(),
            all.ranks.to_string(),
            all.threads.to_string(),
            seconds(all.busy),
            seconds(all.waited),
            percent(all.share(), 1.0),
        ]
    });
    let body = html! {
        p.advice { (crowding(status).unwrap_or_else(|| advice(&roles, status))) }
        (table(["Role", "Ranks", "Threads", "Busy", "Waiting", "Share busy"], rows))
        (figures(roles.iter().enumerate().map(|(at, (name, role))| by_rank(name, role, at, status))))
    };
    Section { title: "Roles", body }
}

/// Where ranks outnumber cores, a role that waits for a core seems busy, and more ranks would only slow it.
fn crowding(status: &Status) -> Option<String> {
    let host = &status.ranks.iter().find(|rank| rank.cores < 1.0)?.host;
    let there = || status.ranks.iter().filter(|rank| rank.host == *host && rank.cores < 1.0);
    let cores =
        there().map(|rank| rank.cores * (1.0 + f64::from(rank.more_ranks))).sum::<f64>().round().max(1.0)
            as u64;
    Some(format!(
        "The ranks outnumber the cores: on “{host}”, {} share {}. Busy time then includes waiting for a core, \
         and shows no bottleneck. To judge the layout, run with at most one rank a core.",
        counted(there().map(|rank| 1 + u64::from(rank.more_ranks)).sum(), "rank", "ranks"),
        counted(cores, "core", "cores")
    ))
}

fn advice(roles: &BTreeMap<&str, Role>, status: &Status) -> String {
    let shares =
        roles.iter().map(|(name, role)| (name, total(role.values()).ranks, total(role.values()).share()));
    let busiest =
        shares.max_by(|one, other| one.2.total_cmp(&other.2)).filter(|_| status.elapsed >= SHORTEST_JUDGED);
    let Some((name, own, share)) = busiest else {
        return "The run was too short to show a bottleneck.".into();
    };
    let (busy, ranks) = (format!("{:.0}%", 100.0 * share), status.rank_count());
    if share < SATURATED {
        format!(
            "No role is the bottleneck: the busiest, “{name}”, computes for {busy} of its time. The input comes slowly, \
             or rows are too small: take them in batches, or raise a full table's capacity."
        )
    } else if 2 * own > ranks {
        format!(
            "Role “{name}” sets the pace: it computes for {busy} of its time, on {own} of {ranks} ranks. The layout is sound, and more cores would make the job faster."
        )
    } else {
        format!(
            "Role “{name}” is the bottleneck: it computes for {busy} of its time, on only {own} of {ranks} ranks. \
             Give it more `ranks` in the layout, such as \"first of each host\", or ranks that it need not share."
        )
    }
}

fn by_rank(name: &str, role: &Role, series: usize, status: &Status) -> Markup {
    let (ranks, entry) =
        (status.rank_count(), status.ranks.first().map_or(1, |own| 1 + own.more_ranks as usize));
    let width = ranks.div_ceil(MOST_BARS).next_multiple_of(entry);
    let bars = (0..ranks).step_by(width).flat_map(|first| {
        let time = total(role.range(first..first + width).map(|(_, time)| time));
        let (left, right, share) = (first as f64 - 0.45, (first + width) as f64 - 0.55, 100.0 * time.share());
        let parts = [
            Mark::Box([(left, 0.0), (right, share)], colour(series).mix(0.8)),
            Mark::Box([(left, share), (right, 100.0)], colour(series).mix(0.15)),
        ];
        parts.into_iter().filter(move |_| time.threads > 0)
    });
    figure(
        name,
        "Busy time is dark, and waiting light.",
        chart::draw(WIDE, ("rank", -0.5..ranks as f64 - 0.5), ("share of the time (%)", 0.0..100.0), bars),
    )
}
