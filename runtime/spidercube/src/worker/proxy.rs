//! A worker's side of its calls on the tables.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use spidercube_engine::{Bytes, Fetch, Outcome, Packed, Rows, TableId, Time, Wait};
use spidercube_supervisor::{Stage, Use};

use super::channel::WorkersEnd;
use super::protocol::{Message, Reply};
use super::{family, process};
use crate::handle::Call;
use crate::monitor::Note;

/// No shorter task has started a child, or met a signal with a handler of its own.
const LOOKS_FOR_EXPOSURE_AFTER: Time = 200_000;

pub(crate) struct Proxy<'a> {
    end: WorkersEnd<'a>,
    stage: &'a Stage,
    pub predecessors: u64,
    pub is_live: bool,
    /// The tasks that were sent ahead, and their table.
    ahead: RefCell<(TableId, Rows)>,
    /// When it took its latest tasks, if its latest call for some gave any.
    began: Cell<Option<Instant>>,
    /// By table: whether an insert must hear what became of it.
    awaits_outcome: RefCell<Vec<bool>>,
}

impl<'a> Proxy<'a> {
    pub(super) fn new(end: WorkersEnd<'a>, stage: &'a Stage, predecessors: u64, is_live: bool) -> Self {
        let awaits_outcome = Vec::from_iter(stage.uses.iter().map(|&used| used == Use::Request)).into();
        Self {
            end,
            stage,
            predecessors,
            is_live,
            ahead: RefCell::default(),
            began: None.into(),
            awaits_outcome,
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.end.channel.header().is_stopping.load(Relaxed)
    }

    #[inline]
    pub fn has_tasks_in(&self, table: TableId) -> bool {
        self.stage.inputs.contains(&table)
    }

    pub fn note(&self, note: Note) {
        self.tell(&Message::Note(note));
    }

    pub fn leave_evidence(&self, evidence: Bytes) {
        self.tell(&Message::Evidence(evidence.into()));
    }

    fn tell(&self, message: &Message) {
        if !process::is_forked_child() {
            self.end.write_message(message);
        }
    }

    pub fn perform(&self, call: Call) -> Outcome {
        if let Call::Close(table) = call {
            self.awaits_outcome.borrow_mut()[table] = true;
        }
        match self.ask(call).0 {
            Reply::Outcome(outcome) => outcome,
            _ => unreachable!("only a call for tasks is sent some"),
        }
    }

    /// Empties `packed`. While a task runs, its rows wait with the supervisor, so they always find room.
    #[inline]
    pub fn insert(&self, table: TableId, packed: &mut Packed, wait: Wait) -> Outcome {
        if self.began.get().is_none() || self.awaits_outcome.borrow()[table] {
            return self.perform(Call::Insert(table, std::mem::take(packed).into(), wait));
        }
        self.end.write_insert(table, packed.as_bytes());
        packed.clear();
        Outcome::Done
    }

    /// Gives `None` if it has filled the empty `rows` with tasks.
    #[inline]
    pub fn take_tasks(
        &self,
        table: TableId,
        fetch: Fetch,
        timeout: Option<Duration>,
        rows: &mut Rows,
    ) -> Option<Outcome> {
        let (sent_from, ahead) = &mut *self.ahead.borrow_mut();
        if *sent_from == table && fetch.filter.is_all() && fetch.limit.bytes == usize::MAX {
            let (unclaimed, wanted) = (&self.end.channel.header().unclaimed, fetch.limit.rows.max(1));
            let claim = |left: usize| (left > 0).then(|| left.saturating_sub(wanted));
            if let Ok(left) = unclaimed.fetch_update(SeqCst, Relaxed, claim) {
                ahead.move_front(left.min(wanted), rows);
                let now = Instant::now();
                self.end.write_take(self.spent(now), rows.len());
                self.began.set(Some(now));
                return None;
            }
        }
        *ahead = Rows::default();
        match self.ask(Call::Fetch(table, fetch, timeout)) {
            (Reply::Tasks { firm, refused }, tasks) => {
                refused.into_iter().for_each(|table| self.awaits_outcome.borrow_mut()[table] = true);
                (*sent_from, *ahead) = (table, Rows::in_buffer(tasks).expect("the rank sends whole rows"));
                ahead.move_front(firm, rows);
                self.end.write_take(0, firm);
                self.began.set(Some(Instant::now()));
                None
            }
            (Reply::Outcome(outcome), _) => {
                self.began.set(None);
                Some(outcome)
            }
            (Reply::Leave, _) => unreachable!("it has left"),
        }
    }

    /// Before its role's end.
    pub fn finish(&self) {
        if !process::is_forked_child() {
            self.end.write_take(self.spent(Instant::now()), 0);
        }
    }

    /// The time of the latest tasks.
    #[inline]
    fn spent(&self, now: Instant) -> Time {
        let spent = self.began.get().map_or(0, |began| (now - began).as_nanos() as Time);
        if spent >= LOOKS_FOR_EXPOSURE_AFTER {
            family::note_exposure(self.end.channel.header());
        }
        spent
    }

    fn ask(&self, call: Call) -> (Reply, Bytes) {
        self.end.write_message(&Message::Call(call, self.spent(Instant::now())));
        let answer = Bytes::from(self.end.read_answer());
        match postcard::take_from_bytes(&answer).expect("the rank encodes as its worker does") {
            (Reply::Leave, _) => process::end(Ok(())),
            (reply, rest) => (reply, answer.slice_ref(rest)),
        }
    }
}
