//! Offers, which use up a standing request and travel back along it to one waiting call.

use spidercube_topology::Rank;

use super::Table;
use super::fetch::Stage;
use super::kind::Kind;
use crate::call::Time;
use crate::message::{Offer, TableMessage};
use crate::plan::Placement;
use crate::post::Post;
use crate::predicate::Filter;

/// Rows are not offered for this long while a caller here is about to come back for them.
const FIRST_REFUSAL: Time = 200_000;
/// A part with fewer rows than this has no plenty.
pub(super) const PLENTY: u64 = 8;
/// A rank that passes on an offer of a last few rows asks that way again only after this long.
/// Otherwise the same rows would be offered over and over, across the root of the tree.
const RENEWAL: Time = 2_000_000;

#[derive(Default)]
pub(super) struct Offers {
    /// When a waiting call here was last served.
    pub last_served: Option<Time>,
    /// The first row that has not been offered yet, and when it will be.
    unoffered: u64,
    due: Option<Time>,
    /// The ranks that have used up this one's request for any row, and when it is renewed there.
    used_up_by: Vec<Rank>,
    renewal: Option<Time>,
}

impl Offers {
    pub fn is_quiet(&self) -> bool {
        self.due.is_none() && self.renewal.is_none()
    }
}

impl<K: Kind> Table<K> {
    pub(super) fn own_offer(&self) -> Offer {
        // Nothing but offers spreads the rows of a local table, so even a few must not wait.
        Offer {
            holder: self.rank,
            plenty: self.store.rows >= PLENTY || self.plan.placement == Placement::Local,
        }
    }

    /// Answers the requests that the rows from position `first` on can serve.
    pub(super) fn offer_new_rows(&mut self, first: u64, post: &mut Post) {
        self.offers.unoffered = self.offers.unoffered.min(first);
        if self.store.rows == 0 || self.offers.due.is_some() || !self.demands.anyone_waits() {
            return;
        }
        // Idle parts would otherwise pass every row around, each too busy fetching to take its own.
        let was_just_served = self.offers.last_served.is_some_and(|served| post.now < served + FIRST_REFUSAL);
        if was_just_served || self.fetches.iter().any(|call| matches!(call.stage, Stage::Bound { .. })) {
            (self.offers.unoffered, self.offers.due) = (first, post.timer(FIRST_REFUSAL));
        } else {
            self.offer_rows(first, post);
        }
    }

    fn offer_rows(&mut self, first: u64, post: &mut Post) {
        let mut served = Vec::new();
        for (filter, demand) in &mut self.demands.standing {
            if !demand.askers.is_empty() && self.store.has_match(&self.plan, filter, first) {
                served.push((filter.clone(), std::mem::take(&mut demand.askers)));
            }
        }
        for (filter, askers) in served {
            for asker in askers {
                self.send(asker, TableMessage::Offer(filter.clone(), self.own_offer()), post);
            }
            self.reconcile(&filter, post);
        }
    }

    pub(super) fn on_offer(&mut self, from: Rank, filter: Filter, offer: Offer, post: &mut Post) {
        let waiting_call = self.fetches.iter().position(|call| call.is_idle_for(&filter));
        let mut next_asker = None;
        if let Some(demand) = self.demands.standing.get_mut(&filter) {
            let at = demand.askers.iter().position(|&asker| asker != from).filter(|_| waiting_call.is_none());
            next_asker = at.map(|at| demand.askers.remove(at));
            if filter.is_all() && !offer.plenty && next_asker.is_some() {
                self.offers.used_up_by.push(from);
                self.offers.renewal = self.offers.renewal.or_else(|| post.timer(RENEWAL));
            } else {
                demand.told.retain(|&told| told != from);
            }
        }
        if let Some(at) = waiting_call {
            let call = self.fetches.remove(at);
            self.follow_lead(offer.holder, call, post);
        } else if let Some(asker) = next_asker {
            self.send(asker, TableMessage::Offer(filter.clone(), offer), post);
        }
        self.reconcile(&filter, post);
        // The offer may have crossed a newer request, which would otherwise stand for ever.
        let is_renewed = self.demands.standing.get(&filter).is_some_and(|demand| demand.told.contains(&from));
        if !is_renewed && !filter.is_all() {
            self.send(from, TableMessage::Unwant(filter), post);
        }
    }

    pub(super) fn advance_offers(&mut self, post: &mut Post) {
        if post.fires(&mut self.offers.due) {
            self.offer_rows(self.offers.unoffered, post);
        }
        if post.fires(&mut self.offers.renewal) {
            let used_up_by = std::mem::take(&mut self.offers.used_up_by);
            if let Some(demand) = self.demands.standing.get_mut(&Filter::ALL) {
                demand.told.retain(|told| !used_up_by.contains(told));
                self.reconcile(&Filter::ALL, post);
            }
        }
    }
}
