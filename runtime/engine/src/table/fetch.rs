//! Calls that want matching rows from wherever there are some.
//!
//! A call looks in its own part, then steals from cube neighbours, and then stands and waits for
//! an offer. It takes from another rank only when it is bound to wait for the answer, so no row
//! is ever on its way to a call that has returned.

use spidercube_topology::Rank;

use super::Table;
use super::kind::{Kind, Place};
use super::offer::PLENTY;
use super::probe::Looker;
use super::sync::Then;
use crate::call::{Fetch, HandleId, Limit, Outcome, Wait};
use crate::message::TableMessage;
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::{Packed, Rows};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// Its part is asking neighbours for a share.
    Hunting,
    /// Its request stands at other parts.
    Standing,
    /// It waits for the answer to a `Take`, a sync or a sweep. A miss at the only place where a
    /// row can be is `conclusive`.
    Bound { conclusive: bool, was_sealed: bool },
}

pub(super) struct Fetching {
    pub handle: HandleId,
    pub fetch: Fetch,
    pub wait: Wait,
    pub stage: Stage,
}

impl Fetching {
    pub fn is_idle_for(&self, filter: &Filter) -> bool {
        matches!(self.stage, Stage::Hunting | Stage::Standing) && self.fetch.filter == *filter
    }
}

impl<K: Kind> Table<K> {
    /// Serves `fetch` from this rank's part, and says whether that found a row.
    #[inline]
    pub fn fetch_local(&mut self, fetch: &Fetch, found: &mut Rows, post: &mut Post) -> bool {
        if self.store.rows == 0 || !K::may_hold(self, &fetch.filter) {
            return false;
        }
        if fetch.remove {
            let stolen = self.store.take(&self.plan, &fetch.filter, fetch.limit, found);
            self.count_takes(found, stolen);
            post.has_backlog = self.store.rows >= PLENTY;
            self.after_removal(post);
        } else {
            self.store.read(&self.plan, &fetch.filter, fetch.limit, |row| found.push(row));
            self.counters.selected_rows += found.len() as u64;
        }
        !found.is_empty()
    }

    #[inline]
    pub(super) fn count_takes(&mut self, rows: &Rows, stolen: usize) {
        self.counters.local_takes += (rows.len() - stolen) as u64;
        self.counters.stolen_takes += stolen as u64;
        self.counters.taken_bytes += rows.byte_len() as u64;
    }

    pub fn fetch(&mut self, handle: HandleId, fetch: Fetch, wait: Wait, post: &mut Post) {
        post.wake_at(wait.deadline().filter(|&deadline| deadline > post.now));
        let (call, is_last_look) =
            (Fetching { handle, fetch, wait, stage: Stage::Standing }, wait.is_over(post.now));
        if (!is_last_look || self.is_synced()) && K::seek(self, handle, &call.fetch, post) {
            self.bind(call, is_last_look || self.sealed);
        } else {
            self.pursue(call, true, post);
        }
    }

    /// Keeps a call until the answer that it has asked for comes.
    fn bind(&mut self, mut call: Fetching, conclusive: bool) {
        call.stage = Stage::Bound { conclusive, was_sealed: self.sealed };
        self.fetches.push(call);
    }

    /// Moves a call on, when it is new or after a miss.
    fn pursue(&mut self, call: Fetching, is_new: bool, post: &mut Post) {
        let Some(mut call) = self.try_to_complete(call, post) else { return };
        let place = self.place(&call.fetch.filter);
        let first_stop = match place {
            Place::One(rank) => rank,
            Place::Everywhere => self.home,
        };
        if call.wait.is_over(post.now) {
            return self.look_once(call, place, post);
        }
        if is_new && first_stop != self.rank {
            return self.take_from(first_stop, call, false, post);
        }
        let filter = call.fetch.filter.clone();
        let hunts = is_new && call.fetch.remove && K::hunt(self, &filter, post);
        call.stage = if hunts { Stage::Hunting } else { Stage::Standing };
        self.fetches.push(call);
        if !hunts {
            self.reconcile(&filter, post);
        }
    }

    fn try_to_complete(&mut self, call: Fetching, post: &mut Post) -> Option<Fetching> {
        let mut rows = Rows::default();
        if self.fetch_local(&call.fetch, &mut rows, post) {
            self.serve(call.handle, rows, post);
        } else if self.is_exhausted(&call.fetch.filter) {
            post.complete(call.handle, Outcome::Ended);
        } else {
            return Some(call);
        }
        None
    }

    /// A caller sees its own inserts. Those to a single part are ahead of the request anyway.
    fn look_once(&mut self, call: Fetching, place: Place, post: &mut Post) {
        match place {
            Place::One(rank) if !K::IS_COPIED => self.take_from(rank, call, true, post),
            _ => {
                let handle = call.handle;
                self.bind(call, true);
                self.sync(Then::LookOnce(handle), post);
            }
        }
    }

    pub(super) fn look_everywhere(&mut self, handle: HandleId, post: &mut Post) {
        let call = self.remove_fetch(handle);
        if K::seek(self, handle, &call.fetch, post) {
            return self.bind(call, true);
        }
        match self.place(&call.fetch.filter) {
            Place::One(rank) => self.take_from(rank, call, true, post),
            Place::Everywhere => {
                self.look(Looker::Call(handle), call.fetch.filter.clone(), post);
                self.fetches.push(call);
            }
        }
    }

    pub(super) fn probed_for(&mut self, handle: HandleId, holder: Option<Rank>, post: &mut Post) {
        let call = self.remove_fetch(handle);
        match holder {
            Some(holder) => self.follow_lead(holder, call, post),
            None => self.missed(call, post),
        }
    }

    /// Takes from a rank that had a match, and a share of the rest if it is a neighbour.
    pub(super) fn follow_lead(&mut self, holder: Rank, call: Fetching, post: &mut Post) {
        let share_of = call.fetch.remove.then(|| call.fetch.filter.clone());
        self.take_from(holder, call, false, post);
        if let Some(filter) = share_of {
            K::on_lead(self, holder, filter, post);
        }
    }

    fn take_from(&mut self, holder: Rank, call: Fetching, conclusive: bool, post: &mut Post) {
        self.send_all_batches(post);
        self.send(holder, TableMessage::Take(call.handle, call.fetch.clone()), post);
        self.bind(call, conclusive);
    }

    pub(super) fn on_take(&mut self, from: Rank, handle: HandleId, fetch: &Fetch, post: &mut Post) {
        let rows = self.find_for_another(&fetch.filter, fetch.limit, fetch.remove, post);
        self.send_rows(from, TableMessage::Taken(handle), rows, post);
        self.after_removal(post);
    }

    #[inline]
    pub(super) fn find_for_another(
        &mut self,
        filter: &Filter,
        limit: Limit,
        remove: bool,
        post: &mut Post,
    ) -> Packed {
        if remove {
            let mut taken = Rows::default();
            self.store.take(&self.plan, filter, limit, &mut taken);
            return taken.pack();
        }
        let mut packed = Packed::from_buffer(std::mem::take(&mut post.spare));
        self.store.read(&self.plan, filter, limit, |row| packed.extend(row.with_length()));
        packed
    }

    pub(super) fn on_taken(&mut self, from: Rank, handle: HandleId, rows: Packed, post: &mut Post) {
        let call = self.remove_fetch(handle);
        if rows.is_empty() {
            return self.missed(call, post);
        }
        let rows = Rows::from(rows);
        if call.fetch.remove {
            self.count_takes(&rows, if from == self.rank { 0 } else { rows.len() });
        } else {
            self.counters.selected_rows += rows.len() as u64;
        }
        self.serve(handle, rows, post);
    }

    fn serve(&mut self, handle: HandleId, rows: Rows, post: &mut Post) {
        self.offers.last_served = Some(post.now);
        post.complete(handle, Outcome::Rows(rows));
    }

    fn missed(&mut self, call: Fetching, post: &mut Post) {
        match call.stage {
            Stage::Bound { conclusive: true, was_sealed: true } => post.complete(call.handle, Outcome::Ended),
            Stage::Bound { conclusive: true, .. } => post.complete(call.handle, Outcome::NotYet),
            _ => self.pursue(call, false, post),
        }
    }

    /// Completes the idle calls that this part's rows, or the end of the table, allow.
    pub(super) fn serve_idle_calls(&mut self, post: &mut Post) {
        let mut at = 0;
        while at < self.fetches.len() {
            if matches!(self.fetches[at].stage, Stage::Bound { .. }) {
                at += 1;
                continue;
            }
            let call = self.fetches.remove(at);
            let filter = call.fetch.filter.clone();
            match self.try_to_complete(call, post) {
                Some(call) => {
                    self.fetches.insert(at, call);
                    at += 1;
                }
                None => self.reconcile(&filter, post),
            }
        }
    }

    pub(super) fn advance_fetches(&mut self, post: &mut Post) {
        let now = post.now;
        let is_overdue =
            |call: &Fetching| call.wait.is_over(now) && !matches!(call.stage, Stage::Bound { .. });
        while let Some(at) = self.fetches.iter().position(is_overdue) {
            let call = self.fetches.remove(at);
            let filter = call.fetch.filter.clone();
            self.pursue(call, false, post);
            self.reconcile(&filter, post);
        }
        post.wake_at(
            self.fetches.iter().filter_map(|call| call.wait.deadline()).filter(|&due| due > now).min(),
        );
    }

    /// Withdraws a call, unless a row may already be on its way to it.
    pub fn cancel_fetch(&mut self, handle: HandleId, post: &mut Post) -> bool {
        let is_idle = |call: &Fetching| call.handle == handle && call.stage == Stage::Standing;
        let Some(at) = self.fetches.iter().position(is_idle) else { return false };
        let call = self.fetches.remove(at);
        self.reconcile(&call.fetch.filter, post);
        true
    }

    pub fn filter_of(&self, handle: HandleId) -> Option<&Filter> {
        self.fetches.iter().find(|call| call.handle == handle).map(|call| &call.fetch.filter)
    }

    fn remove_fetch(&mut self, handle: HandleId) -> Fetching {
        let at = self.fetches.iter().position(|call| call.handle == handle);
        self.fetches.remove(at.expect("a bound call waits for its answer"))
    }
}
