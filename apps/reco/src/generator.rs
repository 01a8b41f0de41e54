//! The role that reads raw events into table `raw`.

use std::ops::Range;
use std::time::Duration;

use spidercube::{Error, Failure, Handle, Table};
use spidercube_events::RawReader;
use spidercube_tracking::RawEvent;

use crate::input::Input;
use crate::pace::{Schedule, ScheduleEnd, now};
use crate::{Rate, RawRow, Work};

/// A size for reads at which HDF5's cost a call no longer shows.
const BLOCK_BYTES: usize = 2 << 20;
/// A generator that waits for an event's time looks this often whether the job is stopping.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Block = Vec<(u64, RawEvent)>;

pub(crate) struct Generator<'a> {
    pub input: &'a Input,
    pub work: &'a Work,
    pub true_hits: bool,
}

impl Generator<'_> {
    /// Inserts this rank's share of the events that are not yet done. Gives the end of its schedule.
    pub fn generate(
        &self,
        handle: &Handle<'_>,
        raw: Table<RawRow>,
        rate: Option<Rate>,
    ) -> Result<Option<ScheduleEnd>, Failure> {
        let pending = share(&self.work.pending(0..self.input.events()), handle.place_in_role());
        let (mut schedule, mut left) = (None, pending.iter().map(|run| run.end - run.start).sum());
        self.read(&pending, |block| {
            Ok(match rate {
                None => handle.insert_batch(
                    raw,
                    block.into_iter().map(|(position, event)| RawRow::new(position, 0, event)),
                ),
                Some(rate) => {
                    let schedule =
                        schedule.get_or_insert_with(|| Schedule::new(rate, handle.place_in_role()));
                    insert_when_due(handle, raw, block, schedule, &mut left)
                }
            }?)
        })?;
        handle.note_backlog(0);
        Ok(schedule.as_ref().map(Schedule::end))
    }

    /// Hands the events at the `pending` positions to `deliver`.
    pub fn read(
        &self,
        pending: &[Range<u64>],
        mut deliver: impl FnMut(Block) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (Input { files, starts, skips_unreadable, .. }, mut position) = (self.input, 0);
        let (mut open, mut warned_of) = (None::<(usize, RawReader)>, None);
        let run_from = |position: u64| pending.get(pending.partition_point(|run| run.end <= position));
        while let Some(run) = run_from(position) {
            position = position.max(run.start);
            let file = self.input.file_of(position);
            let (_, reader) = match &mut open {
                Some(open) if open.0 == file => open,
                _ => open.insert((file, RawReader::open(&files[file], self.true_hits)?)),
            };
            reader.seek(position - starts[file]);
            let (events, damage) = reader.salvage_block(BLOCK_BYTES);
            match damage {
                Some(error) if !skips_unreadable => return Err(Failure::from(error)),
                Some(error) if warned_of.replace(file) != Some(file) => {
                    log::warn!("{error}; the events in its damaged parts are marked as unreadable");
                }
                _ => {}
            }
            if events.is_empty() || position + events.len() as u64 > starts[file + 1] {
                return Err(Failure::bad_input(format!(
                    "{} changed while it was read",
                    files[file].display()
                )));
            }
            let positions = position..position + events.len() as u64;
            position = positions.end;
            let is_pending = |(position, _): &(u64, RawEvent)| {
                run.contains(position) || run_from(*position).is_some_and(|run| run.contains(position))
            };
            deliver(positions.zip(events).filter(is_pending).collect())?;
        }
        Ok(())
    }
}

/// One of `parts` equal, consecutive shares of the runs.
fn share(runs: &[Range<u64>], (place, parts): (usize, usize)) -> Vec<Range<u64>> {
    let total: u128 = runs.iter().map(|run| u128::from(run.end - run.start)).sum();
    let [first, end] = [place, place + 1].map(|place| (total * place as u128 / parts as u128) as u64);
    let mut before = 0;
    let cut = runs.iter().map(|run| {
        let [from, to] = [first, end].map(|bound| run.end.min(run.start + bound.saturating_sub(before)));
        before += run.end - run.start;
        from..to
    });
    cut.filter(|run| !run.is_empty()).collect()
}

/// No event waits for another: each insert has just those that are due.
fn insert_when_due(
    handle: &Handle<'_>,
    raw: Table<RawRow>,
    block: Block,
    schedule: &mut Schedule,
    left: &mut u64,
) -> Result<(), Error> {
    let rows: Vec<_> =
        block.into_iter().map(|(position, event)| (schedule.next_due(), position, event)).collect();
    let mut rows = rows.into_iter();
    while let Some(&(next_due, ..)) = rows.as_slice().first() {
        let now = now();
        let count = rows.as_slice().partition_point(|(due, ..)| *due <= now);
        let overdue = schedule.events_in(Duration::from_nanos(now.saturating_sub(next_due)));
        handle.note_backlog(overdue.max(count as u64).min(*left));
        handle.insert_batch(
            raw,
            rows.by_ref().take(count).map(|(due, position, event)| RawRow::new(position, due, event)),
        )?;
        *left -= count as u64;
        if count == 0 {
            handle.pause(Duration::from_nanos(next_due - now).min(LONGEST_PAUSE));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_hold_each_position_once_and_are_even() {
        let runs = [0..1, 5..12, 20..23];
        for parts in 1..14 {
            let shares: Vec<Vec<u64>> = (0..parts)
                .map(|place| share(&runs, (place, parts)).into_iter().flatten().collect())
                .collect();
            assert_eq!(shares.concat(), Vec::from_iter(runs.iter().cloned().flatten()));
            assert!(shares.iter().all(|share| share.len() <= 11_usize.div_ceil(parts)));
        }
    }
}
