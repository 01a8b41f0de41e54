//! Finds out that every rank is passive and nothing is in flight.
//!
//! This is Mattern's four-counter method (Distributed Computing 2, 1987) on the job's tree. A rank
//! holds a wave back until it is passive, so a busy job pays next to nothing. If one wave counts
//! as many messages received as the next counts sent, everything stood still in between.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

use crate::call::Time;
use crate::message::Message;
use crate::plan::TableId;
use crate::post::Post;
use crate::tree::{Term, Tree, Wave};

const KINDS_NAMED: usize = 12;
const RANKS_NAMED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Scope {
    /// Standstill means a deadlock, or the end if nobody waits.
    Job,
    /// Standstill means that this self-feeding table has ended.
    Table(TableId),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Count {
    pub sent: u64,
    pub received: u64,
    /// By role and what it waits for: how many threads, and the first of their ranks.
    pub waiting: BTreeMap<(String, String), (u64, Vec<Rank>)>,
}

impl Term for Count {
    fn add(&mut self, other: Self) {
        self.sent += other.sent;
        self.received += other.received;
        for (who_and_what, (threads, ranks)) in other.waiting {
            self.add_waiters(who_and_what, threads, ranks);
        }
    }
}

impl Count {
    pub fn add_waiters(&mut self, who_and_what: (String, String), threads: u64, ranks: Vec<Rank>) {
        let entry = self.waiting.entry(who_and_what).or_default();
        entry.0 += threads;
        entry.1.extend(ranks);
        entry.1.sort_unstable();
        entry.1.dedup();
        entry.1.truncate(RANKS_NAMED + 1);
        if self.waiting.len() > KINDS_NAMED + 1 {
            self.waiting.pop_last();
        }
    }

    pub fn who_waits_for_what(&self) -> String {
        let mut lines = Vec::new();
        for ((role, what), (threads, ranks)) in self.waiting.iter().take(KINDS_NAMED) {
            let named: Vec<String> = ranks.iter().take(RANKS_NAMED).map(Rank::to_string).collect();
            let more =
                if ranks.len() > RANKS_NAMED { format!(", … ({threads} threads)") } else { String::new() };
            let plural = if ranks.len() > 1 { "s" } else { "" };
            lines.push(format!("  `{role}` on rank{plural} {}{more} waits for {what}", named.join(", ")));
        }
        if self.waiting.len() > KINDS_NAMED {
            lines.push("  and others".to_owned());
        }
        lines.join("\n")
    }
}

pub(crate) struct Census {
    scope: Scope,
    is_polled: bool,
    wave: Wave<Count>,
    /// At the root: what the previous wave received, and when the next begins.
    received_before: Option<u64>,
    pub next_wave: Option<Time>,
    pause: Time,
}

impl Census {
    pub fn new(scope: Scope, pause: Time, tree: &Tree, post: &mut Post) -> Self {
        let next_wave = if tree.parent.is_none() { post.timer(pause) } else { None };
        Self { scope, is_polled: false, wave: Wave::default(), received_before: None, next_wave, pause }
    }

    pub fn advance(&mut self, tree: &Tree, post: &mut Post) {
        if post.fires(&mut self.next_wave) {
            self.poll(tree, post);
        }
    }

    /// The end is near, so waves follow each other without a pause.
    pub fn hurry(&mut self, post: &mut Post) {
        self.pause = 0;
        self.next_wave = self.next_wave.and_then(|_| post.timer(0));
    }

    pub fn poll(&mut self, tree: &Tree, post: &mut Post) {
        tree.pass_down(&Message::Poll(self.scope), post);
        self.is_polled = true;
    }

    /// This rank answers last, so a child never completes the wave.
    pub fn child_counted(&mut self, child: Rank, count: Count, tree: &Tree) {
        self.wave.add(child, count, tree);
    }

    #[inline]
    pub fn awaits_this_rank(&self, tree: &Tree) -> bool {
        self.is_polled && self.wave.lacks_one_term(tree)
    }

    /// Adds this rank's count. At the root, returns the total if it proves a standstill.
    pub fn answer(&mut self, own: Count, tree: &Tree, post: &mut Post) -> Option<Count> {
        self.is_polled = false;
        let sum = self.wave.climb((post.rank, own), tree, |sum| Message::Counted(self.scope, sum), post)?;
        self.next_wave = post.timer(self.pause);
        let stood_still = self.received_before == Some(sum.sent);
        self.received_before = (!stood_still).then_some(sum.received);
        stood_still.then_some(sum)
    }
}
