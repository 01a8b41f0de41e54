//! Puts the ranks' beats together into a status and a run record.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Instant, SystemTime};

use spidercube_engine::Plan;
use spidercube_topology::Rank;

use super::Watch;
use super::beat::Beat;
use super::status::{
    Latencies, MOST_NAMED, RankStatus, RunRecord, STATUS_VERSION, Sample, Status, TableStatus, TableTotals,
    TimedTask,
};
use super::traffic::Traffic;

/// Rates and latencies are those of this many statuses.
const RECENT: usize = 5;
const MOST_SAMPLES: usize = 600;
const MOST_RANKS_RECORDED: usize = 256;
/// A job whose tasks all fail is given up after this many, and no sooner than these seconds.
const HOPELESS_FAILURES: u64 = 250;
const HOPELESS_AFTER: f64 = 10.0;

pub(super) struct Collector {
    start: Instant,
    /// Each rank's last beat, and when it came.
    beats: Vec<(Beat, Instant)>,
    done: u64,
    done_before: u64,
    failed_before: u64,
    /// By role.
    task_times: BTreeMap<String, Latencies>,
    longest_failure: f64,
    /// For how many statuses in a row no task has outlasted the failed ones.
    hopeless_for: u32,
    /// The table whose rows count as backlog.
    queue: Option<usize>,
    recent: VecDeque<(Sample, Latencies)>,
    /// The record keeps one sample in this many.
    stride: u64,
    taken: u64,
    traffic: Traffic,
    record: RunRecord,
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
            failed: watch.failed_before,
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
            failed_before: watch.failed_before,
            task_times: BTreeMap::new(),
            longest_failure: 0.0,
            hopeless_for: 0,
            queue: plan.tables.iter().position(|table| Some(&table.name) == watch.stops_at.as_ref()),
            recent: [(origin.clone(), Latencies::default())].into(),
            stride: 1,
            taken: 0,
            traffic: Traffic::default(),
            record: RunRecord {
                format_version: STATUS_VERSION,
                layout,
                last,
                samples: vec![origin],
                ..RunRecord::default()
            },
        }
    }

    pub fn receive(&mut self, from: Rank, mut beat: Beat) {
        // The rank's next beat may replace this one before any status has seen it.
        let largest = beat.notes.iter().map(|notes| notes.largest_backlog).sum();
        self.record.largest_backlog = self.record.largest_backlog.max(largest);
        for (notes, thread) in beat.notes.iter_mut().zip(&beat.status.threads) {
            self.done += notes.done;
            self.record.latencies.add(&notes.latencies);
            self.recent.back_mut().expect("it is never empty").1.add(&notes.latencies);
            self.task_times.entry(thread.role.clone()).or_default().add(&notes.task_times);
            self.longest_failure = self.longest_failure.max(notes.longest_failure as f64 * 1e-9);
            let status = &mut self.record.last;
            TimedTask::keep_slowest(&mut status.slowest, notes.slowest.drain(..));
            status.failed += notes.failed;
            status.failures.append(&mut notes.failures);
            status.failures.truncate(MOST_NAMED);
        }
        self.traffic.add(self.beats.len() as u32, beat.farewell.iter_mut().flat_map(std::mem::take));
        self.beats[from as usize] = (beat, Instant::now());
    }

    /// Every result file gets the record, so its size must not follow that of the job.
    pub fn into_record(mut self) -> RunRecord {
        let ranks = &mut self.record.last.ranks;
        if ranks.len() > MOST_RANKS_RECORDED {
            *ranks = ranks.chunk_by(|one, next| one.host == next.host).map(RankStatus::of_host).collect();
        }
        RunRecord { traffic: self.traffic.pairs(), ..self.record }
    }

    pub fn has_every_farewell(&self) -> bool {
        self.beats.iter().all(|(beat, _)| beat.farewell.is_some())
    }

    pub fn status(&mut self, stopping: Option<String>, makes_all_tasks: impl Fn() -> bool) -> &Status {
        let (sample, has_ended) = (self.sample(), self.has_every_farewell());
        let (oldest, mut latencies) = (&self.recent[0].0, Latencies::default());
        self.recent.iter().for_each(|(_, since)| latencies.add(since));
        let rate = |now: u64, then: u64| (now - then) as f64 / (sample.elapsed - oldest.elapsed).max(1e-6);
        let beats = || self.beats.iter().map(|(beat, _)| beat);
        let notes = || beats().flat_map(|beat| &beat.notes);
        let queued = self.queue.map_or(0, |table| sample.tables[table].held);
        let largest = queued + notes().map(|notes| notes.largest_backlog).sum::<u64>();
        self.record.largest_backlog = self.record.largest_backlog.max(largest);

        let status = &mut self.record.last;
        status.written_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        (status.elapsed, status.has_ended, status.stopping) = (sample.elapsed, has_ended, stopping);
        (status.done, status.rate) = (self.done_before + sample.done, rate(sample.done, oldest.done));
        if let Some(queue) =
            self.queue.filter(|_| status.stopping.is_none() && beats().all(|beat| beat.has_all_tasks))
        {
            let earlier = self.done_before + self.failed_before;
            let new =
                sample.tables[queue].inserted.saturating_sub(if makes_all_tasks() { earlier } else { 0 });
            status.total.get_or_insert(earlier + new);
        }
        // Few long tasks give no recent rate.
        let finished = (sample.done + status.failed - self.failed_before) as f64;
        let pace = if status.rate * RECENT as f64 >= 100.0 { status.rate } else { finished / sample.elapsed };
        let left = status.total.map(|total| total.saturating_sub(status.done + status.failed) as f64);
        status.time_left = left.filter(|_| pace > 0.0 && !has_ended).map(|left| left / pace);
        let usual =
            self.task_times.iter().filter_map(|(role, times)| Some((role.clone(), times.quantile(0.9)?)));
        status.usual_task_time = usual.collect();
        status.backlog = queued + notes().map(|notes| notes.backlog).sum::<u64>();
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

    /// Call it after each status. Quick failures come before slow successes, so a task that has
    /// outlasted them gives hope.
    pub fn is_hopeless(&mut self) -> bool {
        let status = &self.record.last;
        let mut threads = status.ranks.iter().flat_map(|rank| &rank.threads);
        let is_outlasted =
            threads.any(|thread| thread.rows > 0 && thread.in_state_for > 0.5 + 2.0 * self.longest_failure);
        let all_fail = status.done == 0 && status.failed - self.failed_before >= HOPELESS_FAILURES;
        self.hopeless_for = if all_fail && !is_outlasted { self.hopeless_for + 1 } else { 0 };
        self.hopeless_for > 2 && status.elapsed >= HOPELESS_AFTER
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
