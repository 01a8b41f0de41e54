//! Runs a rank's engine: on its callers' threads while one waits, and on a progress thread otherwise.

mod progress;
mod waiting;

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use spidercube_engine::{Engine, HandleId, Limit, Outcome, Rank, TableId, Time};

use crate::error::Failure;
use crate::fatal::abort;
use crate::interpreter::Interpreter;
use crate::monitor::{Activity, Doing, Stopping};
use crate::transport::{Listener, Looker, NAP, SHORTEST_POLL, Transport};
use crate::world::World;

/// A watcher's thread rests while its callers look at the network this often anyway.
const RELIEF: Time = 2 * SHORTEST_POLL;
/// How often a thread that waits lets its interpreter handle signals.
pub(crate) const SIGNAL_CHECKS: Time = 50_000_000;
/// Frames handled in one hold of the lock.
const FRAMES_A_TURN: usize = 64;
/// An insert waits while this much is not yet on the wire.
const MOST_UNSENT: usize = 4 << 20;

pub(crate) struct Core {
    pub engine: Engine,
    transport: Transport,
    /// The waiting caller that listens for frames, and the others, which wait for their turn.
    listening: Option<HandleId>,
    queued: Vec<HandleId>,
    /// When a frame last came or went.
    last_traffic: Time,
    /// When the listening caller, and the progress thread, will next look by themselves.
    caller_due: Time,
    thread_due: Time,
    /// When a caller last looked for frames, and since when callers have done so at the pace of [`RELIEF`].
    callers_look: Time,
    relieved_since: Time,
}

pub(crate) struct Driver {
    core: Mutex<Core>,
    turns: Vec<Condvar>,
    listener: Listener,
    epoch: Instant,
    spin: Time,
    pub activities: Vec<Activity>,
    pub stopping: Stopping,
    /// The interpreter, and the handle of its main thread.
    pub interpreter: Option<(&'static dyn Interpreter, HandleId)>,
    /// Whether a failure cancels the job and leaves the process, which only a job of one rank can do.
    pub outlives_failure: bool,
    pub cancelled: OnceLock<Failure>,
}

pub(crate) type Guard<'a> = MutexGuard<'a, Core>;

impl Driver {
    pub fn new(
        engine: Engine,
        link: (Transport, Listener),
        handles: usize,
        may_spin: bool,
        stopping: Stopping,
        epoch: Instant,
    ) -> Self {
        let spin = if may_spin { link.0.spin() } else { 0 };
        let core = Core {
            engine,
            transport: link.0,
            listening: None,
            queued: Vec::new(),
            last_traffic: 0,
            caller_due: 0,
            thread_due: 0,
            callers_look: 0,
            relieved_since: 0,
        };
        Self {
            core: Mutex::new(core),
            turns: (0..handles).map(|_| Condvar::new()).collect(),
            listener: link.1,
            epoch,
            spin,
            activities: (0..handles).map(|_| Activity::default()).collect(),
            stopping,
            interpreter: None,
            outlives_failure: false,
            cancelled: OnceLock::new(),
        }
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.epoch.elapsed().as_nanos() as Time
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_> {
        // The thread that panicked with the lock is ending the job.
        self.core.lock().unwrap_or_else(|poisoned| {
            drop(poisoned);
            loop {
                std::thread::park();
            }
        })
    }

    pub fn rank(&self) -> Rank {
        self.lock().engine.rank()
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.get().is_some()
    }

    /// The bytes sent so far to each rank that has been sent any.
    pub fn traffic(&self) -> Vec<(Rank, u64)> {
        self.lock().transport.sent_bytes.iter().map(|(&rank, &bytes)| (rank, bytes)).collect()
    }

    /// After the job's end. *Collective.*
    pub fn close(self, world: &World) -> Result<(), Failure> {
        self.lock().transport.close(world)
    }

    /// Carries out what a call that did not wait has set in motion.
    #[inline]
    pub fn release(&self, core: Guard<'_>, handle: HandleId) {
        if core.engine.has_news() || core.looks_too_late_for(core.engine.alarm()) {
            self.release_with_news(core, handle);
        }
    }

    fn release_with_news(&self, mut core: Guard<'_>, handle: HandleId) {
        let now = self.now();
        core.engine.advance(now);
        self.carry_out(&mut core, now, Some(handle));
        if core.transport.watches() && now >= core.callers_look + RELIEF / 2 {
            self.work(&mut core, now, Some(handle));
        }
        if core.transport.unsent_bytes() > MOST_UNSENT / 4 {
            core.transport.continue_sends();
        }
        if core.transport.unsent_bytes() > MOST_UNSENT {
            self.wait_until(core, handle, now, |core, _| {
                (core.transport.unsent_bytes() <= MOST_UNSENT / 2).then_some(())
            });
        } else {
            self.remind_listener(&mut core, now);
        }
    }

    /// Handles one frame if a rank of this host has sent any, and says whether it did.
    #[inline]
    pub fn read_mail(&self, core: &mut Core, handle: HandleId) -> bool {
        self.listener.has_mail() && self.receive_mail(core, self.now(), handle)
    }

    /// Handles the frames that have come, until this rank's part of `table` can fill a batch.
    #[inline]
    pub fn read_mail_for(&self, core: &mut Core, handle: HandleId, table: TableId, limit: Limit) {
        for _ in 0..FRAMES_A_TURN {
            if core.engine.holds(table, limit) || !self.read_mail(core, handle) {
                return;
            }
        }
    }

    /// Makes a call on the engine and waits for its outcome.
    #[inline]
    pub fn call(
        &self,
        mut core: Guard<'_>,
        handle: HandleId,
        table: Option<TableId>,
        start: impl FnOnce(&mut Engine, Time),
    ) -> Outcome {
        let began = self.now();
        core.engine.advance(began);
        start(&mut core.engine, began);
        self.await_outcome(core, handle, table, began)
    }

    /// The same for a call that sets no timer. Its request leaves before the clock is read.
    #[inline]
    pub fn call_at_once(
        &self,
        mut core: Guard<'_>,
        handle: HandleId,
        table: TableId,
        start: impl FnOnce(&mut Engine),
    ) -> Outcome {
        start(&mut core.engine);
        let earlier = core.last_traffic;
        self.carry_out(&mut core, earlier, Some(handle));
        let began = self.now();
        core.engine.advance(began);
        self.await_outcome(core, handle, Some(table), began)
    }

    #[inline]
    fn await_outcome<'a>(
        &'a self,
        mut core: Guard<'a>,
        handle: HandleId,
        table: Option<TableId>,
        began: Time,
    ) -> Outcome {
        self.activities[handle].begin(table.map_or(Doing::InCollective, Doing::OnTable), began);
        let (interpreter, mut since) = (self.interpreter_on(handle), began);
        loop {
            let outcome = self.wait_until(core, handle, since, |core, now| {
                let cancelled = || self.is_cancelled().then(|| Outcome::Deadlock(String::new()));
                let Some(outcome) = core.engine.take_outcome(handle).or_else(cancelled) else {
                    return (interpreter.is_some() && now - since >= SIGNAL_CHECKS).then_some(None);
                };
                table.inspect(|&table| core.engine.add_waiting(table, now - began));
                self.activities[handle].end_wait(now - began);
                Some(Some(outcome))
            });
            if let Some(outcome) = outcome {
                return outcome;
            }
            interpreter
                .map_or(Ok(()), Interpreter::handle_signals)
                .unwrap_or_else(|failure| self.give_up(failure));
            (core, since) = (self.lock(), self.now());
        }
    }

    #[inline]
    fn interpreter_on(&self, handle: HandleId) -> Option<&'static dyn Interpreter> {
        self.interpreter.filter(|(_, own)| *own == handle).map(|(interpreter, _)| interpreter)
    }

    /// The longest that a caller may sleep.
    fn patience(&self, handle: HandleId) -> Time {
        if self.interpreter_on(handle).is_some() { SIGNAL_CHECKS } else { Time::MAX }
    }

    /// Ask after announcing the sleep. A bell can come before its frame, which then rings nothing.
    fn longest_sleep(&self, due: Time, now: Time) -> Duration {
        let longest = if self.listener.doorbell().expects_frames() { SHORTEST_POLL } else { Time::MAX };
        Duration::from_nanos(due.saturating_sub(now).min(longest))
    }

    /// Wakes the listening caller, or else the progress thread, if it would look too late.
    fn remind_listener(&self, core: &mut Core, now: Time) {
        let looker = if core.listening.is_some() { Looker::Caller } else { Looker::Thread };
        let due = if self.listener.has_mail() { now } else { core.next_look(looker, now).max(now) };
        if !core.looks_too_late_for(due) {
            return;
        }
        if core.listening.is_some() {
            core.caller_due = 0;
            self.listener.doorbell().nudge_caller();
        } else {
            core.thread_due = 0;
            self.listener.doorbell().wake_thread();
        }
    }

    /// After its last call. The progress thread may now have to see the job end.
    pub fn end(&self, handle: HandleId) {
        self.activities[handle].begin(Doing::Ended, self.now());
        if self.is_cancelled() {
            return;
        }
        let mut core = self.lock();
        core.engine.end(handle);
        self.release_with_news(core, handle);
        self.listener.doorbell().wake_thread();
    }

    /// Ends the whole job, or cancels it so that every call fails from now on.
    pub fn give_up(&self, failure: Failure) {
        if !self.outlives_failure {
            self.fail(&failure);
        }
        let _no_wait_begins_meanwhile = self.lock();
        self.cancelled.get_or_init(|| failure);
        self.turns.iter().for_each(Condvar::notify_one);
        self.listener.doorbell().nudge_caller();
        self.listener.doorbell().wake_thread();
    }

    /// Ends the whole job. Rank 0 prints the first failure; if it does not, this rank prints its own.
    pub fn fail(&self, failure: &Failure) -> ! {
        const RANK_0_ANSWERS_WITHIN: Duration = Duration::from_secs(3);
        if let Ok(mut core) = self.core.lock() {
            core.engine.report_fatal(postcard::to_stdvec(failure).expect("it has a fixed structure"));
            self.carry_out(&mut core, self.now(), None);
            drop(core);
            self.listener.doorbell().wake_thread();
            std::thread::sleep(RANK_0_ANSWERS_WITHIN);
        }
        abort(failure)
    }
}

impl Core {
    /// The progress thread may be a nap late, which spares most calls from waking it.
    #[inline]
    fn looks_too_late_for(&self, due: Time) -> bool {
        if self.listening.is_some() {
            due < self.caller_due
        } else {
            due.saturating_add(NAP) < self.thread_due
        }
    }

    /// When to look again if no doorbell rings.
    #[inline]
    fn next_look(&self, looker: Looker, now: Time) -> Time {
        self.engine.alarm().min(self.transport.next_look(looker, now, now.saturating_sub(self.last_traffic)))
    }
}
