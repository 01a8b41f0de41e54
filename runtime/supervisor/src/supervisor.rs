//! One worker's tasks, from the table to their results or their last failure.

use std::collections::VecDeque;

use spidercube_engine::Time;

use crate::hand::{Hand, Task};
use crate::pace::Pace;

/// A batch system signals a job's processes one after another. So a task may see its child die, and
/// end, before its rank hears of the stop. What such a task gives is kept back for this long.
const QUARANTINE: Time = 100_000_000;
/// Once a task has run for this long, those sent ahead of it go back to the table for other workers.
const RECALL_AFTER: Time = 10_000_000;
/// A worker that is killed this often in a row, with no task to blame, is not replaced.
const MOST_IDLE_DEATHS: u32 = 3;

/// What the layout and the job say about a role's tasks.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// How often a task may fail.
    pub attempts: u32,
    /// How long it may compute.
    pub row_time_limit: Option<Time>,
    /// After how many a worker is replaced.
    pub tasks_per_process: Option<u64>,
    /// Whether the role's output has keys, by which tasks are seen to be answered.
    pub awaits_answers: bool,
    /// Whether short tasks may be sent ahead.
    pub sends_ahead: bool,
    /// Whether no later run can make the tasks again, so that a stop must not drop any.
    pub is_live: bool,
}

/// What a worker gets that asks for tasks.
#[derive(Debug)]
pub enum Answer<R> {
    /// A task that an earlier worker had.
    Again(Task<R>),
    /// Up to `rows` from the table, and up to `ahead` more that are at hand.
    Fetch {
        /// For this call.
        rows: usize,
        /// For its next calls.
        ahead: usize,
    },
    /// The end of the table, though that has not come. Another worker goes on.
    Dismiss,
}

/// Why a worker has gone before its role's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    /// It crashed, exited, returned an error or overran a limit.
    Fault,
    /// Something killed it, as the kernel does when memory runs out.
    Killed,
}

/// What no death can take back.
#[derive(Debug)]
pub struct Settled<R, O, C> {
    /// Rows to insert.
    pub outputs: Vec<O>,
    /// Tasks that will not run again.
    pub finished: Vec<Task<R>>,
    /// Tasks that have failed for the last time, each with the cause `C`.
    pub set_aside: Vec<(Task<R>, C)>,
}

impl<R, O, C> Default for Settled<R, O, C> {
    fn default() -> Self {
        Self { outputs: Vec::new(), finished: Vec::new(), set_aside: Vec::new() }
    }
}

/// The tasks `R` of one worker after another, their outputs `O`, and the causes `C` of their failures.
pub struct Supervisor<R, O, C> {
    rules: Rules,
    pace: Pace,
    /// Tasks to send before any from the table, the failed ones first.
    waiting: VecDeque<Task<R>>,
    /// Those that the worker has been sent, and has not taken.
    sent: VecDeque<Task<R>>,
    hand: Hand<R>,
    withheld: Vec<O>,
    quarantined: VecDeque<(Time, Settled<R, O, C>)>,
    settled: Settled<R, O, C>,
    /// The time that the latest tasks have computed, and the tasks and time since the last trip.
    spent: Time,
    trip: (usize, Time),
    /// Of this worker.
    tasks_taken: u64,
    is_exposed: bool,
    is_dismissed: bool,
    idle_deaths: u32,
}

impl<R, O, C> Supervisor<R, O, C> {
    /// With no task yet.
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            pace: Pace::new(rules.row_time_limit),
            waiting: VecDeque::new(),
            sent: VecDeque::new(),
            hand: Hand::default(),
            withheld: Vec::new(),
            quarantined: VecDeque::new(),
            settled: Settled::default(),
            spent: 0,
            trip: (0, 0),
            tasks_taken: 0,
            is_exposed: false,
            is_dismissed: false,
            idle_deaths: 0,
        }
    }

    /// The tasks of the worker's latest call.
    pub fn latest(&self) -> &[Task<R>] {
        &self.hand.latest
    }

    /// Whether it has taken any that it has not finished.
    pub fn has_tasks_in_hand(&self) -> bool {
        !self.hand.latest.is_empty() || self.hand.unanswered().next().is_some()
    }

    /// Whether it has been told of an end that has not come.
    pub fn is_dismissed(&self) -> bool {
        self.is_dismissed
    }

    /// The worker has had children or handles signals, so a stop signal can spoil its results unseen.
    pub fn expose(&mut self) {
        self.is_exposed = true;
    }

    /// The worker asks for up to `wanted` of the tasks for which `suits` holds. It has none left of
    /// those sent, and has [finished](Self::finish) its latest.
    pub fn answer(&mut self, wanted: usize, suits: impl Fn(&R) -> bool) -> Answer<R> {
        if let (rows @ 1.., spent) = std::mem::take(&mut self.trip) {
            self.pace.learn(rows, spent);
        }
        let left =
            self.rules.tasks_per_process.map_or(u64::MAX, |most| most.saturating_sub(self.tasks_taken));
        let must_be_alone = |task: &Task<R>| task.is_first_hand && task.failures.is_some();
        // A later stage that collects rows would give a partial result for them.
        let is_worn = left == 0 && self.hand.unanswered().all(|task| task.is_first_hand);
        // The failed ones come first, so a worker that has one has no other.
        self.is_dismissed |= is_worn || self.hand.unanswered().next().is_some_and(must_be_alone);
        if self.is_dismissed {
            return Answer::Dismiss;
        }
        let at = self.waiting.iter().position(|task| suits(&task.row));
        if let Some(task) = at.and_then(|at| self.waiting.remove(at)) {
            return Answer::Again(task);
        }
        let left = usize::try_from(left.max(1)).unwrap_or(usize::MAX);
        let rows = wanted.clamp(1, self.pace.batch.min(left));
        let ahead = if self.rules.sends_ahead { self.pace.ahead.min(left).saturating_sub(rows) } else { 0 };
        Answer::Fetch { rows, ahead }
    }

    /// These tasks are on their way to the worker.
    pub fn send(&mut self, tasks: impl IntoIterator<Item = Task<R>>) {
        self.sent.extend(tasks);
    }

    /// The last `count` that were sent will never be taken.
    pub fn recall(&mut self, count: usize) -> impl Iterator<Item = Task<R>> {
        self.sent.drain(self.sent.len().saturating_sub(count)..)
    }

    /// The worker has taken the next `count`, unless it was not sent so many.
    #[inline]
    pub fn take(&mut self, count: usize) -> bool {
        let were_sent = count <= self.sent.len();
        if were_sent {
            self.hand.latest.extend(self.sent.drain(..count));
            (self.tasks_taken, self.spent, self.idle_deaths) = (self.tasks_taken + count as u64, 0, 0);
        }
        were_sent
    }

    /// The worker has inserted `output`.
    #[inline]
    pub fn withhold(&mut self, output: O) {
        self.withheld.push(output);
    }

    /// One of the rows that it has inserted answers the tasks with this key.
    #[inline]
    pub fn note_answer(&mut self, key: u64) {
        self.hand.answers.push(key);
    }

    /// Gives up those outputs that the worker needs to be seen before its task ends.
    pub fn release(&mut self, is_needed: impl Fn(&O) -> bool) -> Vec<O> {
        self.withheld.extract_if(.., |output| is_needed(output)).collect()
    }

    /// The worker has come for more, or has made another call that no task contains. Its latest
    /// tasks took `spent`.
    #[inline]
    pub fn finish(&mut self, now: Time, spent: Time) {
        if !self.hand.latest.is_empty() {
            self.trip = (self.trip.0 + self.hand.latest.len(), self.trip.1.saturating_add(spent));
        }
        let settled = Self::destination(&mut self.settled, &mut self.quarantined, self.is_exposed, now);
        settled.outputs.append(&mut self.withheld);
        self.hand.finish(self.rules.awaits_answers, &mut settled.finished);
    }

    #[inline]
    fn destination<'s>(
        settled: &'s mut Settled<R, O, C>,
        quarantined: &'s mut VecDeque<(Time, Settled<R, O, C>)>,
        is_exposed: bool,
        now: Time,
    ) -> &'s mut Settled<R, O, C> {
        // Rows of one key stay in their order.
        if !is_exposed && quarantined.is_empty() {
            return settled;
        }
        if quarantined.back().is_none_or(|(due, _)| *due < now + QUARANTINE) {
            quarantined.push_back((now + QUARANTINE + QUARANTINE / 8, Settled::default()));
        }
        &mut quarantined.back_mut().expect("it has just got one").1
    }

    /// The worker has computed for this much longer. Says whether it has overrun its limit.
    pub fn computes(&mut self, time: Time) -> bool {
        self.spent += time;
        let shares = self.hand.latest.len().min(2) as u64;
        self.rules.row_time_limit.is_some_and(|limit| shares > 0 && self.spent > limit.saturating_mul(shares))
    }

    /// How long its latest tasks have computed.
    pub fn spent(&self) -> Time {
        self.spent
    }

    /// Whether the tasks that were sent ahead have waited too long.
    pub fn is_held_up(&self) -> bool {
        self.spent >= RECALL_AFTER
    }

    /// The worker's role has returned. Says whether another worker is to go on.
    pub fn worker_ends(&mut self, now: Time) -> bool {
        self.finish(now, 0);
        let goes_on = self.is_dismissed;
        // Whoever counts results finds that these have none.
        self.settled.finished.extend(self.hand.take_unanswered());
        self.waiting.extend(self.sent.drain(..));
        if !goes_on {
            self.settled.finished.extend(self.waiting.drain(..));
        }
        self.start_afresh();
        goes_on
    }

    /// The worker has died. Says whether another can go on, which it cannot if no task is to blame.
    pub fn worker_dies(&mut self, now: Time, death: Death, cause: C) -> bool {
        let (mut suspects, collected): (Vec<_>, Vec<_>) =
            self.hand.take_unanswered().partition(|task| task.is_first_hand);
        suspects.append(&mut self.hand.latest);
        self.idle_deaths += u32::from(suspects.is_empty());
        let can_go_on = !suspects.is_empty() || death == Death::Killed && self.idle_deaths < MOST_IDLE_DEATHS;
        let can_go_on = can_go_on && !self.hand.has_lost_rows;
        let is_alone = suspects.len() == 1;
        suspects.iter_mut().for_each(|task| *task.failures.get_or_insert(0) += u32::from(is_alone));
        let is_last = matches!(&suspects[..], [only] if only.failures >= Some(self.rules.attempts));
        let given_up = suspects.pop_if(|_| is_last);
        let key = given_up.as_ref().and_then(|task| task.key);
        let later = std::mem::take(&mut self.waiting);
        let again = collected.into_iter().chain(suspects).chain(self.sent.drain(..)).chain(later);
        self.waiting = again.filter(|task| task.is_first_hand || key.is_none() || task.key != key).collect();
        let is_exposed = self.is_exposed || death == Death::Killed;
        Self::destination(&mut self.settled, &mut self.quarantined, is_exposed, now)
            .set_aside
            .extend(given_up.map(|task| (task, cause)));
        self.start_afresh();
        can_go_on
    }

    /// A stop signal has reached the worker's processes, or the time to drain is over. Nothing that
    /// is not settled counts, and no task is blamed. The worker has been killed.
    pub fn give_up(&mut self) {
        let quarantined = self.quarantined.drain(..).flat_map(|(_, held)| {
            held.finished.into_iter().chain(held.set_aside.into_iter().map(|(task, _)| task))
        });
        let in_hand = self.hand.take_unanswered().chain(self.hand.latest.drain(..));
        self.waiting.extend(quarantined.chain(in_hand).chain(self.sent.drain(..)));
        if !self.rules.is_live {
            self.waiting.clear();
        }
        self.start_afresh();
    }

    fn start_afresh(&mut self) {
        self.withheld.clear();
        self.hand = Hand::default();
        (self.tasks_taken, self.trip, self.is_dismissed, self.is_exposed) = (0, (0, 0), false, false);
    }

    /// When [`settled`](Self::settled) will next have more by itself.
    pub fn alarm(&self) -> Option<Time> {
        self.quarantined.front().map(|(due, _)| *due)
    }

    /// What is settled by `now`, for the caller to drain.
    pub fn settled(&mut self, now: Time) -> &mut Settled<R, O, C> {
        while self.alarm().is_some_and(|due| due <= now) {
            let (_, mut held) = self.quarantined.pop_front().expect("it has an alarm");
            self.settled.outputs.append(&mut held.outputs);
            self.settled.finished.append(&mut held.finished);
            self.settled.set_aside.append(&mut held.set_aside);
        }
        &mut self.settled
    }
}
