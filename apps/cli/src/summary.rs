//! What `reconstruct` says at its end, as text and as JSON.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};
use spidercube::World;
use spidercube_reco::{HitCounts, Outcome, Pace};
use spidercube_tracking::{event_flags, status};

pub struct Summary<'a> {
    outcome: &'a Outcome,
    ranks: usize,
    hosts: usize,
    seconds: f64,
}

impl<'a> Summary<'a> {
    pub fn new(world: &World, outcome: &'a Outcome, seconds: f64) -> Self {
        Self { outcome, ranks: world.hosts().len(), hosts: BTreeSet::from_iter(world.hosts()).len(), seconds }
    }

    /// Of the events that this run has done.
    fn rate(&self) -> f64 {
        self.outcome.work.totals.keys.saturating_sub(self.outcome.work.resumed) as f64 / self.seconds
    }

    pub fn text(&self, output: &Path) -> String {
        let Outcome { work, tracks, beam, skipped, pace } = self.outcome;
        let count =
            |number: u64, thing: &str| format!("{number} {thing}{}", if number == 1 { "" } else { "s" });
        let (events, kept) = (work.totals.keys, work.totals.kept.rows);
        let state = if work.stopped.is_some() { " so far" } else { "" };
        let mut lines = vec![format!(
            "{}: {}, {}{state}",
            output.display(),
            count(kept, "event"),
            count(*tracks, "track")
        )];
        lines.extend((kept < events).then(|| format!("{} not kept", count(events - kept, "event"))));
        lines.extend(
            (work.resumed > 0).then(|| format!("{} from earlier runs", count(work.resumed, "event"))),
        );
        lines.extend(
            (self.outcome.failures().into_iter())
                .map(|(why, events)| format!("{} {}", count(events, "event"), status::describe(why))),
        );
        let flagged = event_flags::ALL.map(|(flag, _, words)| (self.outcome.flagged(flag), words));
        let flagged = flagged.into_iter().filter(|&(events, _)| events > 0);
        lines.extend(flagged.map(|(events, words)| format!("{} {words}", count(events, "event"))));
        if let Some(HitCounts { all: all @ 1.., on_tracks, dropped }) = self.outcome.hits() {
            let dropped = if dropped > 0 { format!(", {dropped} dropped") } else { String::new() };
            let share = 100.0 * on_tracks as f64 / all as f64;
            lines.push(format!("{}, {share:.1}% on tracks{dropped}", count(all, "hit")));
        }
        lines.extend(beam.map(|beam| {
            let [x, y, z] = beam.centre;
            format!("the beam was measured at x = {x:.3}, y = {y:.3}, z = {z:.1} mm")
        }));
        lines.extend(skipped.iter().map(|cause| format!("skipped {cause}")));
        let (ranks, hosts) = (count(self.ranks as u64, "rank"), count(self.hosts as u64, "host"));
        lines.push(format!(
            "{:.2} s, {:.0} events a second, on {ranks} of {hosts}",
            self.seconds,
            self.rate()
        ));
        lines.extend(pace.map(|Pace { kept_up, latency_p50, latency_p99, largest_backlog }| {
            let verdict =
                kept_up.map_or("", |kept_up| if kept_up { "kept up; " } else { "did not keep up; " });
            format!(
                "{verdict}latency p50 {:.3} ms, p99 {:.3} ms; largest backlog {}",
                latency_p50 * 1e3,
                latency_p99 * 1e3,
                count(largest_backlog, "event")
            )
        }));
        format!(
            "{}\n{}",
            lines.join("\n"),
            work.summary.as_ref().map(ToString::to_string).unwrap_or_default()
        )
    }

    pub fn json(&self) -> Value {
        let Outcome { work, tracks, beam, skipped, pace } = self.outcome;
        let flagged =
            event_flags::ALL.map(|(flag, name, _)| (name.to_owned(), json!(self.outcome.flagged(flag))));
        let tables = work.summary.iter().flat_map(|summary| &summary.tables);
        let mut json = json!({
            "format_version": 1,
            "finished": work.stopped.is_none(),
            "events": work.totals.keys,
            "kept_events": work.totals.kept.rows,
            "tracks": tracks,
            "failed_events": self.outcome.failures().values().sum::<u64>(),
            "flagged_events": Map::from_iter(flagged),
            "measured_beam": beam.map(|beam| beam.centre),
            "resumed_events": work.resumed,
            "set_aside": Vec::from_iter(work.set_aside.keys()),
            "skipped_inputs": skipped,
            "ranks": self.ranks,
            "hosts": self.hosts,
            "seconds": self.seconds,
            "events_per_s": self.rate(),
            "tables": Map::from_iter(tables.map(|table| (table.name.clone(), json!(table.ranks)))),
        });
        if let Some(HitCounts { all, on_tracks, dropped }) = self.outcome.hits() {
            json["hits"] = json!(all);
            json["hits_on_tracks"] = json!(on_tracks);
            json["dropped_hits"] = json!(dropped);
        }
        if let Some(pace) = pace {
            json["kept_up"] = json!(pace.kept_up);
            json["latency_p50_s"] = json!(pace.latency_p50);
            json["latency_p99_s"] = json!(pace.latency_p99);
            json["largest_backlog"] = json!(pace.largest_backlog);
        }
        json
    }
}
