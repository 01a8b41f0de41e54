//! One rank's state machine: calls, packets and the time go in; packets and outcomes come out.

mod calls;
mod standstill;

use std::collections::BTreeMap;
use std::sync::Arc;

use spidercube_topology::Rank;

use crate::call::{Counters, HandleId, Limit, Outcome, Time, Wait};
use crate::census::{Census, Scope};
use crate::collective::Group;
use crate::message::Message;
use crate::milestone::{Milestone, Milestones};
use crate::packet::Packet;
use crate::plan::{Plan, RoleId, RoleSet, TableId};
use crate::post::Post;
use crate::table::AnyTable;
use crate::tree::Tree;

/// Between two looks for a deadlock, and for the end of a self-feeding table.
const DEADLOCK_PAUSE: Time = 100_000_000;
const SELF_FEEDING_PAUSE: Time = 1_000_000;

/// What a call in progress waits for.
#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    Room(TableId),
    Rows(TableId, Wait),
    Members(RoleSet),
    /// Other ranks' answers, which always come.
    Answers(TableId),
}

struct Call {
    awaited: Awaited,
    /// Whether the last census of the job counted it as waiting.
    counted: bool,
}

struct Handle {
    role: RoleId,
    call: Option<Call>,
    outcome: Option<Outcome>,
    /// By table: whether it may still insert.
    open: Vec<bool>,
    ended: bool,
}

/// The table protocol of one rank.
///
/// After any call that changes it, send what [`next_packet`](Self::next_packet) gives, in order.
/// Call [`advance`](Self::advance) no later than [`alarm`](Self::alarm), and before a call that
/// may wait.
pub struct Engine {
    plan: Arc<Plan>,
    tree: Tree,
    post: Post,
    tables: Vec<AnyTable>,
    handles: Vec<Handle>,
    groups: BTreeMap<RoleSet, Group>,
    milestones: Milestones,
    job_census: Census,
    /// For each self-feeding table that has not ended.
    table_censuses: BTreeMap<TableId, Census>,
    /// The counterpart of `Post::sent`.
    received: u64,
    /// Handles whose outcome has come since [`next_completed`](Self::next_completed) last looked.
    completed: Vec<HandleId>,
    fatal: Option<Vec<u8>>,
    finished: bool,
}

impl Engine {
    /// The engine of `rank`, with one handle for each entry of `roles`.
    pub fn new(plan: Arc<Plan>, rank: Rank, roles: &[RoleId]) -> Self {
        let tree = Tree::new(plan.everyone(), rank as usize);
        let host = plan.everyone().host_of(rank as usize);
        let mut post = Post::new(rank, host.start as Rank..host.end as Rank);
        let tables = || plan.tables.iter().enumerate();
        let handle = |&role: &RoleId| Handle {
            role,
            call: None,
            outcome: None,
            open: plan.tables.iter().map(|table| table.producers.contains(role)).collect(),
            ended: false,
        };
        let mut engine = Self {
            tables: tables().map(|(id, table)| AnyTable::new(id, table.clone(), rank, &plan.hosts)).collect(),
            handles: roles.iter().map(handle).collect(),
            groups: BTreeMap::new(),
            milestones: Milestones::default(),
            job_census: Census::new(Scope::Job, DEADLOCK_PAUSE, &tree, &mut post),
            table_censuses: tables()
                .filter(|(_, table)| table.self_feeding)
                .map(|(id, _)| (id, Census::new(Scope::Table(id), SELF_FEEDING_PAUSE, &tree, &mut post)))
                .collect(),
            received: 0,
            completed: Vec::new(),
            fatal: None,
            finished: false,
            plan,
            tree,
            post,
        };
        for table in 0..engine.tables.len() {
            engine.seal_if_all_closed(table);
            engine.abandon_if_all_ended(table);
        }
        engine.end_if_all_ended();
        engine.settle();
        engine
    }

    /// Handles a packet from another rank.
    pub fn receive(&mut self, from: Rank, packet: Packet) {
        self.received += u64::from(!packet.message.is_about_the_end());
        self.dispatch(from, packet);
        self.settle();
    }

    /// Tells it the time, and runs the timers that are due.
    #[inline]
    pub fn advance(&mut self, now: Time) {
        self.post.now = now;
        if now >= self.post.alarm {
            self.run_timers();
        }
    }

    fn run_timers(&mut self) {
        self.post.alarm = Time::MAX;
        for table in &mut self.tables {
            table.advance(&mut self.post);
        }
        for census in self.table_censuses.values_mut().chain([&mut self.job_census]) {
            census.advance(&self.tree, &mut self.post);
        }
        self.settle();
    }

    /// When it next needs [`advance`](Self::advance), or `Time::MAX`.
    #[inline]
    pub fn alarm(&self) -> Time {
        self.post.alarm
    }

    /// The next packet to send, and to whom.
    #[inline]
    pub fn next_packet(&mut self) -> Option<(Rank, Packet)> {
        self.post.outgoing.pop_front()
    }

    /// Hands back a frame that has been sent, so that an answer to a lookup need not allocate.
    #[inline]
    pub fn recycle(&mut self, mut frame: Vec<u8>) {
        const LARGEST_KEPT: usize = 16 << 10;
        if (self.post.spare.capacity()..=LARGEST_KEPT).contains(&frame.capacity()) {
            frame.clear();
            self.post.spare = frame;
        }
    }

    /// Whether there are packets to send or callers to wake.
    #[inline]
    pub fn has_news(&self) -> bool {
        !self.post.outgoing.is_empty() || !self.completed.is_empty()
    }

    /// Whether this rank's part of `table` holds enough for a call with this limit, if all rows match.
    #[inline]
    pub fn holds(&self, table: TableId, limit: Limit) -> bool {
        self.tables[table].holds(limit)
    }

    /// Whether no request with a predicate has left a trace, which holds at the end of a job.
    pub fn has_forgotten_predicates(&self) -> bool {
        self.tables.iter().all(AnyTable::has_forgotten_predicates)
    }

    /// The next handle whose call has ended.
    #[inline]
    pub fn next_completed(&mut self) -> Option<HandleId> {
        self.completed.pop()
    }

    /// Collects the end of `handle`'s call, if it has come.
    #[inline]
    pub fn take_outcome(&mut self, handle: HandleId) -> Option<Outcome> {
        self.handles[handle].outcome.take()
    }

    /// Whether the job is over: every handle has ended, and no packet is on its way here.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Sends the reason to rank 0, so that the job prints one message however many ranks fail.
    pub fn report_fatal(&mut self, fatal: Vec<u8>) {
        self.post.send(0, Message::Fatal(fatal));
        self.settle();
    }

    /// At rank 0: the first failure reported.
    #[inline]
    pub fn fatal(&self) -> Option<&[u8]> {
        self.fatal.as_deref()
    }

    /// The rank that it is of.
    pub fn rank(&self) -> Rank {
        self.post.rank
    }

    /// Counts time that a caller spent waiting for `table`.
    #[inline]
    pub fn add_waiting(&mut self, table: TableId, waited: Time) {
        self.tables[table].add_waiting(waited);
    }

    /// Whether every producer of `table` has closed it.
    pub fn is_sealed(&self, table: TableId) -> bool {
        self.tables[table].is_sealed()
    }

    /// What this rank has done with `table`.
    pub fn counters(&self, table: TableId) -> Counters {
        self.tables[table].counters()
    }

    /// About the most memory that it has taken, for rows and for what it knows of other ranks.
    /// The plan is not counted.
    pub fn peak_bytes(&self) -> u64 {
        let own = size_of::<Self>() + size_of_val(&self.tree.children[..]) + size_of_val(&self.tables[..]);
        own as u64 + self.tables.iter().map(AnyTable::peak_bytes).sum::<u64>()
    }

    fn dispatch(&mut self, from: Rank, Packet { message, rows }: Packet) {
        let Self { tree, post, .. } = self;
        match message {
            Message::Table(table, message) => self.tables[table].receive(from, message, rows, post),
            Message::Passed(milestone) => self.milestones.pass(from, milestone, tree, post),
            Message::Reached(milestone) => {
                tree.pass_down(&message, post);
                self.reach(milestone);
            }
            Message::Poll(Scope::Job) => self.job_census.poll(tree, post),
            Message::Counted(Scope::Job, count) => self.job_census.child_counted(from, count, tree),
            Message::Poll(Scope::Table(table)) => {
                self.table_censuses.entry(table).and_modify(|census| census.poll(tree, post));
            }
            Message::Counted(Scope::Table(table), count) => {
                self.table_censuses.entry(table).and_modify(|census| census.child_counted(from, count, tree));
            }
            Message::Deadlock(ref report) => {
                tree.pass_down(&message, post);
                self.fail_counted_calls(report);
            }
            Message::Finish => {
                tree.pass_down(&message, post);
                self.finished = true;
            }
            Message::Collective((roles, round), step, contribution) => {
                let (group, post) = self.group(roles);
                group.hear(from, round, step, contribution, post);
            }
            Message::Fatal(fatal) => drop(self.fatal.get_or_insert(fatal)),
        }
    }

    fn reach(&mut self, milestone: Milestone) {
        match milestone {
            Milestone::Sealed(table) => {
                self.table_censuses.remove(&table);
                self.tables[table].seal(&mut self.post);
            }
            Milestone::Drained(table) => {
                self.table_censuses.remove(&table);
                self.tables[table].drain(&mut self.post);
            }
            Milestone::Abandoned(table) => self.tables[table].abandon(&mut self.post),
            Milestone::Ended => self.job_census.hurry(&mut self.post),
        }
    }

    fn group(&mut self, roles: RoleSet) -> (&mut Group, &mut Post) {
        let group = self.groups.entry(roles).or_insert_with(|| {
            let threads = self.handles.iter().filter(|handle| roles.contains(handle.role)).count();
            Group::new(roles, self.plan.ranks_of(roles), self.post.rank, threads)
        });
        (group, &mut self.post)
    }

    /// Follows up everything that this rank has told itself.
    fn settle(&mut self) {
        loop {
            while let Some(packet) = self.post.loopback.pop_front() {
                self.dispatch(self.post.rank, packet);
            }
            while let Some((handle, outcome)) = self.post.completed.pop_front() {
                self.complete(handle, outcome);
            }
            self.answer_censuses();
            if self.post.loopback.is_empty() {
                return;
            }
        }
    }

    fn complete(&mut self, id: HandleId, outcome: Outcome) {
        let handle = &mut self.handles[id];
        handle.call.take().expect("a call ends once");
        handle.outcome = Some(outcome);
        self.completed.push(id);
    }
}
