//! Small collectives for the start and end of a job, which fail rather than hang when a rank has gone.
//!
//! Programs that share a job make different ones. So every collective is a meeting of all ranks,
//! and a rank that waits for a job to start, or has left, attends the others' with nothing to say.
//! Those that have values then [combine](World::combine) them, on which all other calls are built.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use spidercube_topology::{Members, Rank};

use super::World;
use crate::error::Failure;

/// A rank that waits for the others leaves its core to them after this long, and then looks after
/// an eighth of the time that it has waited.
const SPIN: Duration = Duration::from_micros(400);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// MPI counts in 32 bits, so a value travels in pieces of this size.
const PIECE_BYTES: usize = 1 << 30;

/// Why a rank attends.
#[derive(Clone, Copy, PartialEq)]
enum Business {
    Agree,
    Combine,
    StartJob,
    Leave,
}

#[derive(Default)]
struct Minutes {
    failure: Option<Failure>,
    /// The lowest rank that has left, that is about to start a job, and that has other business.
    gone: Option<Rank>,
    ready: Option<Rank>,
    busy: Option<Rank>,
    /// The ranks that have values to combine.
    peers: Vec<Rank>,
}

impl World {
    /// Gives every rank the lowest rank's failure, if any has one. *Collective.*
    pub fn agree<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        self.meet(Business::Agree, result.as_ref().err()).failure.map_or(result, Err)
    }

    /// The ranks that make this call, ascending. Those of another program in the job do not. *Collective.*
    pub fn peers(&self) -> Result<Vec<Rank>, Failure> {
        let minutes = self.meet(Business::Combine, None);
        minutes.failure.map_or(Ok(minutes.peers), Err)
    }

    /// Adds up the values of all ranks that make this call, and gives each the total. *Collective.*
    ///
    /// They run up and down a tree that enters each host once, so no rank sees more than the sums of
    /// a few others. The order of the terms is not that of the ranks.
    pub fn combine<T: Serialize + DeserializeOwned>(
        &self,
        value: T,
        add: impl Fn(&mut T, T),
    ) -> Result<T, Failure> {
        let peers = Members::new(self.peers()?, &self.hosts);
        let (position, mut sum) = (peers.position(self.rank).expect("it has made the call"), value);
        let children = peers.children(position);
        children.iter().rev().for_each(|&child| add(&mut sum, decode(&self.receive(child))));
        let pass_down = |total: &[u8]| children.iter().for_each(|&child| self.send(child, total));
        let Some(parent) = peers.parent(position) else {
            if !children.is_empty() {
                pass_down(&encode(&sum));
            }
            return Ok(sum);
        };
        self.send(parent, &encode(&sum));
        let total = self.receive(parent);
        pass_down(&total);
        Ok(decode(&total))
    }

    /// Gives every rank the value of the lowest rank that has one. *Collective.*
    pub fn first<T: Serialize + DeserializeOwned>(&self, value: Option<T>) -> Result<Option<T>, Failure> {
        let keep_lowest = |first: &mut Option<(Rank, T)>, other: Option<(Rank, T)>| {
            *first = first.take().into_iter().chain(other).min_by_key(|(rank, _)| *rank);
        };
        Ok(self.combine(value.map(|value| (self.rank, value)), keep_lowest)?.map(|(_, value)| value))
    }

    /// Gives every rank the values of all that make this call, in their order. That takes memory for
    /// the whole job on each, which [`combine`](Self::combine) does not. *Collective.*
    pub fn all<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>, Failure> {
        let values = self.combine(BTreeMap::from([(self.rank, encode(value))]), BTreeMap::extend)?;
        Ok(values.values().map(|value| decode(value)).collect())
    }

    /// Runs `work` on the rank for which `is_mine` holds, and gives every rank its result. *Collective.*
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        is_mine: bool,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let own = self.agree(is_mine.then(work).transpose())?;
        self.first(own)?.ok_or_else(|| Failure::new("no rank did the work that one of them was to do"))
    }

    /// Returns once every rank is about to start a job.
    pub(crate) fn assemble(&self) -> Result<(), Failure> {
        loop {
            match self.meet(Business::StartJob, None) {
                Minutes { failure: Some(failure), .. } => return Err(failure),
                Minutes { gone: Some(gone), .. } => {
                    return Err(Failure::new(format!("rank {gone} ended while the others still needed it")));
                }
                Minutes { busy: None, .. } => return Ok(()),
                _ => {}
            }
        }
    }

    /// Attends the others' collectives until they have all left too. Gives the first failure.
    pub(super) fn leave(&self, mut failure: Option<Failure>) -> Result<(), Failure> {
        while !self.has_left.get() {
            let minutes = self.meet(Business::Leave, failure.as_ref());
            self.has_left.set(minutes.busy.or(minutes.ready).is_none());
            failure = minutes.failure;
        }
        failure.map_or(Ok(()), Err)
    }

    fn meet(&self, business: Business, failure: Option<&Failure>) -> Minutes {
        let [leaves, is_ready, combines] =
            [Business::Leave, Business::StartJob, Business::Combine].map(|one| business == one);
        let answers = [failure.is_some(), leaves, is_ready, !leaves && !is_ready, combines, !combines];
        let [failed, gone, ready, busy, peer, bystander] = self.lowest_ranks(answers);
        let mut minutes = Minutes { gone, ready, busy, ..Minutes::default() };
        match (failed, peer, bystander) {
            (Some(root), ..) => minutes.failure = decode(&self.broadcast(root, encode(&failure))),
            (None, Some(_), None) => minutes.peers = (0..self.ranks()).collect(),
            (None, Some(_), Some(_)) => minutes.peers = self.ranks_that(combines),
            (None, None, _) => {}
        }
        minutes
    }

    fn ranks_that(&self, answer_yes: bool) -> Vec<Rank> {
        let mut answers = vec![0_u8; self.hosts.len()];
        self.sequence.all_gather_into(&u8::from(answer_yes), &mut answers[..]);
        (0..self.ranks()).filter(|&rank| answers[rank as usize] == 1).collect()
    }

    /// For each question, the lowest rank that answers yes.
    fn lowest_ranks<const N: usize>(&self, answers: [bool; N]) -> [Option<Rank>; N] {
        let own = answers.map(|yes| if yes { self.rank as i32 } else { i32::MAX });
        let (mut lowest, start) = ([0; N], Instant::now());
        mpi::request::scope(|scope| {
            let mut pending = self.sequence.immediate_all_reduce_into(
                scope,
                &own[..],
                &mut lowest[..],
                SystemOperation::min(),
            );
            // Each test moves the reduction on by one step only.
            for test in 1_u64.. {
                let Err(unfinished) = pending.test() else { break };
                pending = unfinished;
                if test.is_multiple_of(4) && start.elapsed() > SPIN {
                    std::thread::sleep((start.elapsed() / 8).min(LONGEST_SLEEP));
                }
            }
        });
        lowest.map(|rank| (rank != i32::MAX).then_some(rank as Rank))
    }

    fn broadcast(&self, root: Rank, mut bytes: Vec<u8>) -> Vec<u8> {
        let (root, mut size) = (self.sequence.process_at_rank(root as i32), bytes.len() as u64);
        root.broadcast_into(&mut size);
        bytes.resize(size as usize, 0);
        root.broadcast_into(&mut bytes[..]);
        bytes
    }

    /// A piece that is not full is the last.
    fn send(&self, to: Rank, bytes: &[u8]) {
        for start in (0..=bytes.len()).step_by(PIECE_BYTES) {
            self.sequence
                .process_at_rank(to as i32)
                .send(&bytes[start..bytes.len().min(start + PIECE_BYTES)]);
        }
    }

    fn receive(&self, from: Rank) -> Vec<u8> {
        let piece = || self.sequence.process_at_rank(from as i32).receive_vec::<u8>().0;
        let (mut bytes, mut pieces) = (piece(), 1);
        while bytes.len() == pieces * PIECE_BYTES {
            bytes.append(&mut piece());
            pieces += 1;
        }
        bytes
    }
}

fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the value has a fixed structure")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("every rank makes the same collective call with the same type")
}
