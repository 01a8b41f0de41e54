//! The end of a step: each branch goes on to its next surface, turns round, or becomes a candidate.

use super::Ckf;
use super::branch::{End, Visit};
use super::start::Start;
use super::track::TrackState;
use crate::event_flags;
use crate::find::odds::{self, Origin};
use crate::kalman::MAX_STEPS;
use crate::kalman::propagation::HelixArc;
use crate::kalman::state::{D, Z};
use crate::simd::math::atan2;
use crate::simd::{Real, Single};
use crate::vector::Vector;

impl Ckf<'_> {
    /// Leaves in the wave the branches that go on.
    pub(super) fn leave_surfaces(&mut self) {
        std::mem::swap(&mut self.wave, &mut self.slots);
        self.wave.clear();
        for place in 0..self.slots.len() {
            let slot = self.slots[place];
            if self.leave_surface(slot as usize) {
                self.branches[slot as usize].visit = Visit::Passed;
                self.wave.push(slot);
            } else {
                self.free_slots.push(slot);
            }
        }
    }

    /// Counts what a branch has found on its surface, and says whether it goes on.
    #[inline(always)]
    fn leave_surface(&mut self, slot: usize) -> bool {
        let (finder, pass, branch) = (self.finder, self.pass, &mut self.branches[slot]);
        if branch.visit == Visit::Hit {
            if branch.is_mostly_shared() {
                return self.end(slot);
            }
            if branch.keep_hits(pass) {
                self.turning_tracks[slot] = self.tracks[slot];
            }
        } else if branch.visit == Visit::Hole || (branch.visit == Visit::Bound && branch.inwards) {
            branch.miss(finder.hole_costs[branch.surface as usize]);
        } else if branch.visit == Visit::UnderWay {
            branch.map_steps += 1;
            let goes_on = (branch.map_steps as usize) < MAX_STEPS;
            if !goes_on {
                self.index.events[branch.event as usize].meet_limit(event_flags::FOLLOWING_LIMIT);
            }
            return goes_on;
        } else if branch.visit != Visit::Passed {
            return branch.visit == Visit::Hopeless && self.end(slot);
        }
        if self.without_z && !branch.inwards {
            branch.route.rising = self.tracks[slot].unpacked().state.slope.0 > 0.0;
        }
        match finder.navigator.next(&self.routes, branch.route, branch.surface, branch.inwards) {
            Some(surface) if branch.may_go_on(pass) => {
                branch.surface = surface;
                true
            }
            _ => self.end(slot),
        }
    }

    /// Turns a branch round at its outer end, or hands it in. Says whether it goes on.
    #[inline(never)]
    fn end(&mut self, slot: usize) -> bool {
        let (finder, pass, branch) = (self.finder, self.pass, &mut self.branches[slot]);
        match if branch.inwards { End::Done } else { branch.end_outside(pass) } {
            End::TurnedRound => {
                let start = Start::turned(&self.turning_tracks[slot].unpacked());
                let tracks = odds::expected_tracks(self.index.events[branch.event as usize].free_hits);
                branch.add_evidence(start.evidence(finder, Single(tracks)).0);
                self.tracks[slot] = start.track().into();
                return true;
            }
            End::Done if branch.is_complete(pass) => {
                if branch.inwards {
                    let origin = origin(&self.tracks[slot].unpacked(), finder.beam.centre);
                    branch.add_evidence(origin.ln_density(&finder.beam, branch.open_cost.into()).0);
                }
                branch.hand_in(pass, &self.trail, &mut self.found);
            }
            End::Done | End::Dropped => {}
        }
        false
    }
}

/// Where a track that is on its way in passes the beam.
fn origin(
    &TrackState { mut state, covariance, bending, .. }: &TrackState<Single>,
    beam: Vector,
) -> Origin<Single> {
    state.position = [0, 1, 2].map(|i| state.position[i] - beam[i]);
    let (curvature, position) = (bending * state.kappa, &state.position);
    let turn = atan2(curvature * state.ahead(position), curvature * state.left(position) + 1.0);
    let path = if curvature.abs().above(1e-9) { -turn / curvature } else { -state.ahead(position) };
    let arc = HelixArc::new(&state, bending, path);
    let (end, c) = (arc.end(&state), covariance.transformed(&arc));
    Origin {
        d0: end.left(&end.position),
        d0_variance: c[(D, D)].abs(),
        z0: end.position[2],
        z0_variance: c[(Z, Z)].abs(),
        slope: end.slope,
    }
}
