//! The thread of a rank that serves one worker after another, and carries out what their
//! [`Supervisor`] decides.

mod calls;
mod settling;

use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use spidercube_engine::{Bytes, CursorId, Loan, Outcome, TableId, Time};
use spidercube_supervisor::{Death, Rules, Stage, Supervisor, Use};

use super::channel::{Channel, Worker};
use super::child::{Child, End, NoTemplate};
use super::journal::Journal;
use super::protocol::{Frame, Garbled, Message};
use super::{Crew, family};
use crate::error::Failure;
use crate::handle::{Call, Caller, Handle};
use crate::layout::RoleLayout;
use crate::monitor::{Note, Stop};
use crate::tasks::{Supervision, TaskFailure};

/// Between two looks at a worker that computes: usually, and while it has a limit or tasks sent ahead.
const TICK: Time = 100_000_000;
const SHORT_TICK: Time = 10_000_000;

/// Rows that a worker has inserted.
struct Output {
    table: TableId,
    rows: Bytes,
}

/// A task's last failure, and the keys that its worker had named.
struct Cause {
    failure: TaskFailure,
    named: Vec<u64>,
}

/// What follows a worker.
enum Next {
    Successor,
    RoleEnds,
    /// The job stops, and has no time for another.
    Abandon,
}

pub(crate) struct Overseer<'a> {
    /// The rank's own handle for the role, and its calls.
    handle: &'a Handle<'a>,
    caller: Caller<'a>,
    crew: &'a Crew,
    supervision: &'a Supervision,
    stage: &'a Stage,
    limits: &'a RoleLayout,
    supervisor: Supervisor<(TableId, spidercube_engine::OwnedRow), Output, Cause>,
    journal: Journal,
    /// The tables that take no more rows, and why.
    refused: Vec<(TableId, Outcome)>,
    loan: Option<Loan>,
    /// Of the worker: its selects, the keys that it has named, and the bytes of its tasks' other output.
    cursors: Vec<(TableId, CursorId)>,
    named: Vec<u64>,
    bytes_aside: usize,
    evidence: Option<Bytes>,
    /// Whether it has seen its tasks end, and whether it has changed anything since.
    is_past_tasks: bool,
    has_acted_since: bool,
    timings: settling::Timings,
    /// How often its workers have come for tasks.
    calls: std::cell::Cell<u64>,
}

impl<'a> Overseer<'a> {
    pub(super) fn new(
        handle: &'a Handle<'a>,
        caller: Caller<'a>,
        crew: &'a Crew,
        supervision: &'a Supervision,
        limits: &'a RoleLayout,
    ) -> Self {
        let stage = supervision.stages[caller.role].as_ref().expect("only a stage has workers");
        let rules = Rules {
            attempts: limits.attempts(),
            row_time_limit: limits.row_time_limit.map(|limit| limit.as_nanos() as Time),
            tasks_per_process: limits.tasks_per_process,
            awaits_answers: caller
                .outputs()
                .any(|table| stage.uses[table] == Use::Onward && supervision.keys[table].is_some()),
            sends_ahead: !stage.is_awaited,
            is_live: supervision.tasks.is_live,
        };
        Self {
            handle,
            caller,
            crew,
            supervision,
            stage,
            limits,
            supervisor: Supervisor::new(rules),
            journal: Journal::default(),
            refused: Vec::new(),
            loan: None,
            cursors: Vec::new(),
            named: Vec::new(),
            bytes_aside: 0,
            evidence: None,
            is_past_tasks: false,
            has_acted_since: false,
            calls: 0.into(),
            timings: settling::Timings::default(),
        }
    }

    /// Runs the role to its end. A failure ends the job.
    pub(super) fn run(mut self, channel: &Channel, socket: &UnixStream) -> Result<(), Failure> {
        loop {
            self.journal.rewind();
            (self.is_past_tasks, self.has_acted_since, self.bytes_aside) = (false, false, 0);
            let next = Child::start(channel, socket).map_err(Failure::from).and_then(|mut child| {
                let next = self.serve(&mut child);
                self.end_loan(&child);
                next
            });
            self.caller.activity().hold(None, 0);
            self.caller.activity().set_worker(0);
            for (table, cursor) in std::mem::take(&mut self.cursors) {
                self.perform(Call::CloseCursor(table, cursor));
            }
            match next.inspect_err(|_| self.crew.kill_workers())? {
                Next::Successor => self.settle()?,
                Next::RoleEnds => return self.settle_all(channel),
                Next::Abandon => return self.abandon(),
            }
        }
    }

    fn serve(&mut self, child: &mut Child<'_>) -> Result<Next, Failure> {
        let driver = self.caller.driver;
        let (mut call, mut looked, mut counted) = (None, driver.now(), driver.now());
        loop {
            let has_limits = self.limits.row_time_limit.is_some() || self.limits.memory_limit.is_some();
            let tick = if has_limits || self.loan.is_some() { SHORT_TICK } else { TICK };
            let worker = child.end.wait(Duration::from_nanos(tick));
            child.inbox.extend_from_slice(child.end.read());
            if self.must_give_up(child.end.channel) {
                return Ok(self.give_up(child));
            }
            let now = driver.now();
            let has_taken = self.read_frames(child, &mut call, now);
            // A longer gap means that the job was suspended, which does not count.
            let computed = if has_taken { 0 } else { (now - counted).min(2 * tick) };
            if worker == Worker::HasGone {
                return self.bury(child, now);
            }
            let is_due = now - looked >= tick;
            self.enforce_limits(child, computed, is_due || call.is_some());
            if is_due {
                looked = now;
                child.look()?;
                driver.stopping.notice();
                self.caller.activity().set_worker(child.pid());
            }
            child.header().is_stopping.store(self.handle.is_stopping(), Relaxed);
            match (worker, call.take_if(|_| worker == Worker::Waits)) {
                _ if child.is_condemned() => std::thread::sleep(Duration::from_millis(1)),
                (_, Some((call, spent))) => {
                    if !self.answer(child, call, spent)? {
                        return Ok(self.give_up(child));
                    }
                }
                (Worker::Waits, None) => child.end.hand_back(),
                _ if self.loan.is_some() && !self.supervisor.is_held_up() => {}
                _ => {
                    self.end_loan(child);
                    self.settle()?;
                }
            }
            counted = driver.now();
        }
    }

    /// Says whether the worker has taken further tasks.
    fn read_frames(&mut self, child: &mut Child<'_>, call: &mut Option<(Call, Time)>, now: Time) -> bool {
        // What a worker does after its overrun does not count.
        if child.is_condemned() {
            return false;
        }
        // Only a job that can stop has tasks which a stop signal may have cut short.
        if child.header().is_exposed.load(SeqCst) && self.caller.driver.stopping.table.is_some() {
            self.supervisor.expose();
        }
        let mut has_taken = false;
        let mut read = || {
            while let Some(frame) = Frame::read(&mut child.inbox)? {
                match frame {
                    Frame::Take(spent, count) => {
                        self.finish(now, spent);
                        self.supervisor.take(count).then_some(()).ok_or(Garbled)?;
                        has_taken = true;
                    }
                    Frame::Insert(table, rows) => self.withhold(table, rows)?,
                    Frame::Message(Message::Call(made, spent)) => *call = Some((made, spent)),
                    Frame::Message(Message::Evidence(evidence)) => self.evidence = Some(evidence.into()),
                    Frame::Message(Message::Note(note)) => {
                        if let Note::Rows(keys) = &note {
                            self.named.clone_from(keys);
                        }
                        self.caller.activity().note(note);
                    }
                }
            }
            Ok(())
        };
        if let Err(Garbled) = read() {
            child.condemn("wrote over the memory of the library".to_owned(), false);
        }
        if has_taken {
            let latest = self.supervisor.latest();
            let first = latest.first().and_then(|task| task.key).or(self.named.first().copied());
            self.caller.activity().hold(first, latest.len());
        }
        has_taken
    }

    fn enforce_limits(&mut self, child: &mut Child<'_>, computed: Time, weighs: bool) {
        let (is_late, pid) = (self.supervisor.computes(computed), child.pid());
        if child.is_leaving() {
            return;
        }
        if let Some(limit) = self.limits.row_time_limit.filter(|_| is_late) {
            child.condemn(format!("overran its time limit of {}", humantime::format_duration(limit)), true);
        } else if let Some(limit) = self.limits.memory_limit.filter(|_| weighs && pid > 0)
            && family::exceeds(pid, self.crew.inherited_memory(), limit)
        {
            child.condemn(format!("overran its memory limit of {}", ByteSize(limit)), false);
        }
    }

    /// Whether a stop signal has touched the worker, or the job has no more time for it.
    fn must_give_up(&self, channel: &Channel) -> bool {
        let driver = self.caller.driver;
        let touched_by = channel.header().touched_by.load(SeqCst);
        if touched_by != 0 {
            driver.stopping.begin(Stop::Signal(touched_by));
        }
        let is_late = driver.stopping.gives_up_at().is_some_and(|due| Instant::now() >= due);
        touched_by != 0 || is_late && !self.supervision.tasks.is_live || driver.is_cancelled()
    }

    fn give_up(&mut self, child: &mut Child<'_>) -> Next {
        let has_gone = child.kill();
        self.end_loan(child);
        child.header().touched_by.store(0, SeqCst);
        self.forget(has_gone)
    }

    /// Drops what a worker had in hand, unless no later run could make it again.
    fn forget(&mut self, has_gone: bool) -> Next {
        self.supervisor.give_up();
        let goes_on = has_gone && self.supervision.tasks.is_live && !self.caller.driver.is_cancelled();
        if goes_on && !self.has_acted_since { Next::Successor } else { Next::Abandon }
    }

    fn bury(&mut self, child: &mut Child<'_>, now: Time) -> Result<Next, Failure> {
        self.end_loan(child);
        let (death, failure, error) = match child.bury()? {
            End::Returned if self.supervisor.worker_ends(now) => return Ok(Next::Successor),
            End::Returned => return Ok(Next::RoleEnds),
            End::Unfit(failure) => return Err(failure),
            End::Warned => {
                self.caller.driver.stopping.begin(Stop::Signal(libc::SIGUSR1));
                return Ok(self.forget(true));
            }
            End::Killed(failure) if !self.has_acted_since => (Death::Killed, failure, None),
            End::Killed(failure) => (Death::Fault, failure, None),
            End::Faulted(failure, error) => (Death::Fault, failure, error),
        };
        self.caller.driver.stopping.notice();
        // Whatever else stops with the job may be the cause.
        if self.handle.is_stopping() && !self.supervision.tasks.is_live {
            return Ok(self.forget(true));
        }
        let outside_tasks =
            error.unwrap_or_else(|| Failure::new(format!("its worker, with no task to blame, {failure}")));
        self.timings.fail(self.supervisor.spent());
        let (spent, evidence) = (Duration::from_nanos(self.supervisor.spent()), self.evidence.take());
        let cause = Cause {
            failure: TaskFailure { spent, evidence, ..failure },
            named: std::mem::take(&mut self.named),
        };
        if self.supervisor.worker_dies(now, death, cause) { Ok(Next::Successor) } else { Err(outside_tasks) }
    }

    /// The producers may have yet to hear of the stop, and must not find their table without consumers.
    fn abandon(mut self) -> Result<(), Failure> {
        self.settle()?;
        self.caller.outputs().for_each(|table| _ = self.perform(Call::Close(table)));
        for &table in &self.stage.inputs {
            while matches!(self.perform(calls::take_any(table)), Outcome::Rows(_)) {}
        }
        Ok(())
    }
}

impl From<NoTemplate> for Failure {
    fn from(_: NoTemplate) -> Self {
        Self::new("the process that starts this rank's workers was killed; run the job again to go on")
    }
}
