//! Puts the ranks' beats together into a status and a run record.

use std::collections::VecDeque;
use std::time::{Instant, SystemTime};

use spidercube_engine::Plan;
use spidercube_topology::Rank;

use super::Watch;
use super::beat::Beat;
use super::status::{Latencies, RunRecord, STATUS_VERSION, Sample, Status, TableStatus, TableTotals};

/// Rates and latencies are those of this many statuses.
const RECENT: usize = 5;
const MOST_SAMPLES: usize = 600;

pub(super) struct Collector {
    start: Instant,
    /// Each rank's last beat, and when it came.
    beats: Vec<(Beat, Instant)>,
    done: u64,
    done_before: u64,
    /// The table whose rows count as backlog.
    queue: Option<usize>,
    recent: VecDeque<(Sample, Latencies)>,
    /// The record keeps one sample in this many.
    stride: u64,
    taken: u64,
    pub record: RunRecord,
}

impl Collector {
    pub fn new(plan: &Plan, layout: String, rank: Rank, watch: &Watch) -> Self {
        let tables = plan
            .tables
            .iter()
            .map(|table| TableStatus { name: table.name.clone(), ..TableStatus::default() });
        let last = Status {
            format_version: STATUS_VERSION,
            written_by: rank,
            total: watch.total,
            tables: tables.collect(),
            ..Status::default()
        };
        let (start, tables) = (Instant::now(), vec![TableTotals::default(); plan.tables.len()]);
        let origin = Sample { tables, ..Sample::default() };
        Self {
            start,
            beats: plan.hosts.iter().map(|_| (Beat::default(), start)).collect(),
            done: 0,
            done_before: watch.done_before,
            queue: plan.tables.iter().position(|table| Some(&table.name) == watch.stops_at.as_ref()),
            recent: [(origin.clone(), Latencies::default())].into(),
            stride: 1,
            taken: 0,
            record: RunRecord {
                format_version: STATUS_VERSION,
                layout,
                last,
                samples: vec![origin],
                ..RunRecord::default()
            },
        }
    }

    pub fn receive(&mut self, from: Rank, beat: Beat) {
        self.done += beat.done;
        self.record.latencies.add(&beat.latencies);
        self.recent.back_mut().expect("it is never empty").1.add(&beat.latencies);
        self.record.traffic.extend(beat.farewell.iter().flatten().map(|&(to, bytes)| (from, to, bytes)));
        self.beats[from as usize] = (beat, Instant::now());
    }

    pub fn has_every_farewell(&self) -> bool {
        self.beats.iter().all(|(beat, _)| beat.farewell.is_some())
    }

    pub fn status(&mut self, stopping: Option<String>) -> &Status {
        let (sample, has_ended) = (self.sample(), self.has_every_farewell());
        let (oldest, mut latencies) = (&self.recent[0].0, Latencies::default());
        self.recent.iter().for_each(|(_, since)| latencies.add(since));
        let rate = |now: u64, then: u64| (now - then) as f64 / (sample.elapsed - oldest.elapsed).max(1e-6);
        let beats = || self.beats.iter().map(|(beat, _)| beat);
        let queued = self.queue.map_or(0, |table| sample.tables[table].held);
        let largest = queued + beats().map(|beat| beat.largest_backlog).sum::<u64>();
        self.record.largest_backlog = self.record.largest_backlog.max(largest);

        let status = &mut self.record.last;
        status.written_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        (status.elapsed, status.has_ended, status.stopping) = (sample.elapsed, has_ended, stopping);
        (status.done, status.rate) = (self.done_before + sample.done, rate(sample.done, oldest.done));
        status.backlog = queued + beats().map(|beat| beat.backlog).sum::<u64>();
        status.latency = latencies.quantile(0.5).zip(latencies.quantile(0.99)).map(Into::into);
        for ((table, now), then) in status.tables.iter_mut().zip(&sample.tables).zip(&oldest.tables) {
            (table.insert_rate, table.take_rate) =
                (rate(now.inserted, then.inserted), rate(now.taken, then.taken));
            (table.rows, table.inserted) = (now.held, now.inserted);
        }
        status.ranks = beats().map(|beat| beat.status.clone()).collect();
        for (rank, (_, heard)) in
            status.ranks.iter_mut().zip(&self.beats).filter(|(_, (beat, _))| beat.farewell.is_none())
        {
            rank.silent_for = heard.elapsed().as_secs_f64();
        }
        self.remember(sample, has_ended);
        &self.record.last
    }

    fn sample(&self) -> Sample {
        let mut tables = vec![TableTotals::default(); self.record.last.tables.len()];
        for (beat, _) in &self.beats {
            for (sum, own) in tables.iter_mut().zip(&beat.tables) {
                sum.inserted += own.inserted;
                sum.taken += own.taken;
                sum.held += own.held;
            }
        }
        Sample { elapsed: self.start.elapsed().as_secs_f64(), done: self.done, tables }
    }

    fn remember(&mut self, sample: Sample, is_last: bool) {
        self.taken += 1;
        let samples = &mut self.record.samples;
        if samples.len() == MOST_SAMPLES {
            *samples = std::mem::take(samples).into_iter().step_by(2).collect();
            self.stride *= 2;
        }
        if is_last || self.taken.is_multiple_of(self.stride) {
            samples.push(sample.clone());
        }
        self.recent.push_back((sample, Latencies::default()));
        if self.recent.len() > RECENT {
            self.recent.pop_front();
        }
    }
}
