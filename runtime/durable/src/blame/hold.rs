//! The rows in a thread's hands, and the watchdog on their time.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spidercube::{Activity, Failure, Handle};

use super::slots::{Fault, MOST_HELD, SlotFile};
use super::witness::{IN_HAND, InHand, SpareStack};
use crate::work::Shared;

const WATCH_TICK: Duration = Duration::from_millis(20);

/// Records which rows a thread computes on, so that they are blamed if it crashes or overruns.
pub struct Hold<'a> {
    handle: &'a Handle<'a>,
    slots: Option<(Arc<SlotFile>, u64)>,
    buffer: Vec<u8>,
    is_holding: bool,
    has_done_a_row: bool,
    _stack: SpareStack,
    /// The rows and the time spent on them, as the watchdog counts it, which ends with the sender.
    watched: Option<(Arc<Mutex<Watched>>, Sender<()>)>,
}

type Watched = Option<(InHand, Duration)>;

impl<'a> Hold<'a> {
    pub(crate) fn new(shared: &Shared, handle: &'a Handle<'a>) -> Result<Self, Failure> {
        let slots = shared
            .slots
            .clone()
            .map(|slots| slots.add_slot(handle.role()).map(|slot| (slots, slot)))
            .transpose()?;
        let watched =
            shared.row_time_limits.get(handle.role()).zip(slots.clone()).map(|(&limit, (slots, _))| {
                let (watched, (alive, dropped)) = (Arc::<Mutex<Watched>>::default(), channel());
                let (rows, activity, rank) = (watched.clone(), handle.activity().clone(), handle.rank());
                std::thread::spawn(move || {
                    while dropped.recv_timeout(WATCH_TICK) == Err(RecvTimeoutError::Timeout) {
                        // The thread cannot go on to other rows while these are blamed.
                        let mut watched = rows.lock().expect("watching does not panic");
                        if let Some(rows) = overrun(&mut watched, &activity, limit) {
                            slots.write_fault(rows.slot, Fault::Overrun);
                            spidercube::abort(&Failure::new(format!(
                                "on rank {rank}, {rows} {} of {limit:?}",
                                Fault::Overrun
                            )));
                        }
                    }
                });
                (watched, alive)
            });
        Ok(Self {
            handle,
            slots,
            buffer: Vec::new(),
            is_holding: false,
            has_done_a_row: false,
            _stack: SpareStack::install(),
            watched,
        })
    }

    /// From now on this thread works on the tasks with these keys, of which the first 2,015 count.
    pub fn rows(&mut self, keys: &[u64]) -> Result<(), Failure> {
        let Some((slots, slot)) = self.slots.as_ref().filter(|_| self.is_holding || !keys.is_empty()) else {
            return Ok(());
        };
        let keys = &keys[..keys.len().min(MOST_HELD)];
        let in_hand = keys.first().map(|&first| InHand { slot: *slot, first, count: keys.len() });
        if let Some((watched, _)) = &self.watched {
            *watched.lock().expect("watching does not panic") = in_hand.map(|rows| (rows, Duration::ZERO));
        }
        slots.write_keys(*slot, keys, &mut self.buffer)?;
        if keys.is_empty() && !std::mem::replace(&mut self.has_done_a_row, true) {
            slots.write_done_a_row(*slot)?;
        }
        IN_HAND.set(in_hand);
        self.is_holding = in_hand.is_some();
        self.handle.note_rows(keys);
        Ok(())
    }

    /// Counts a failure against the rows in hand, as a panic would, and gives it with their names.
    /// A role that merely returns an error blames none.
    pub fn blame(&mut self, failure: Failure) -> Failure {
        let Some(((slots, slot), rows)) = self.slots.take().zip(IN_HAND.take()) else { return failure };
        // Ending the job takes a while, which is no overrun.
        self.watched = None;
        slots.write_error(slot, &failure.message);
        let message =
            format!("{failure}\n(on {rows}; run the job again, and a row that fails twice is set aside)");
        Failure { message, ..failure }
    }
}

/// Counting ticks leaves out the time for which a job is suspended.
fn overrun(watched: &mut Watched, activity: &Activity, limit: Duration) -> Option<InHand> {
    let (rows, spent) = watched.as_mut().filter(|_| activity.is_computing())?;
    *spent += WATCH_TICK;
    (*spent > limit.saturating_mul(rows.count.min(2) as u32) + WATCH_TICK).then_some(*rows)
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            if let Some(((slots, slot), rows)) = self.slots.take().zip(IN_HAND.take()) {
                eprintln!("on rank {}, {rows} {}", self.handle.rank(), Fault::Panic);
                slots.write_fault(slot, Fault::Panic);
            }
        } else {
            // A slot that cannot be cleared costs its rows a run alone, at worst.
            let _ = self.rows(&[]);
        }
    }
}
