//! Small collectives for the start and end of a job, which fail rather than hang when a rank has gone.
//!
//! Programs that share a job make different ones. So every collective is a meeting of all ranks,
//! and a rank that waits for a job to start, or has left, attends the others' with nothing to say.

use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use serde::Serialize;
use serde::de::DeserializeOwned;
use spidercube_topology::Rank;

use super::World;
use crate::error::Failure;

/// A rank that waits for the others leaves its core to them after this long, and then looks after
/// an eighth of the time that it has waited.
const SPIN: Duration = Duration::from_micros(400);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// `None`, encoded.
const NOTHING: &[u8] = &[0];

/// Why a rank attends.
#[derive(Clone, Copy)]
enum Business<'a> {
    Agree,
    Tell(&'a [u8]),
    Gather(&'a [u8]),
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
    told: Option<Vec<u8>>,
    gathered: Vec<Vec<u8>>,
}

impl World {
    /// Gives every rank the lowest rank's failure, if any has one. *Collective.*
    pub fn agree<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        self.meet(Business::Agree, result.as_ref().err()).failure.map_or(result, Err)
    }

    /// Gives every rank the value of the lowest rank that has one. *Collective.*
    pub fn first<T: Serialize + DeserializeOwned>(&self, value: Option<T>) -> Result<Option<T>, Failure> {
        let own = value.as_ref().map(|value| encode(Some(value)));
        let minutes = self.meet(own.as_deref().map_or(Business::Agree, Business::Tell), None);
        minutes.failure.map_or_else(|| Ok(minutes.told.as_deref().and_then(decode)), Err)
    }

    /// Gives every rank the values of all that make this call, in their order. *Collective.*
    pub fn all<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>, Failure> {
        let minutes = self.meet(Business::Gather(&encode(Some(value))), None);
        minutes
            .failure
            .map_or_else(|| Ok(minutes.gathered.iter().filter_map(|bytes| decode(bytes)).collect()), Err)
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

    fn meet(&self, business: Business<'_>, failure: Option<&Failure>) -> Minutes {
        let (tells, gathers) = match business {
            Business::Tell(bytes) => (Some(bytes), None),
            Business::Gather(bytes) => (None, Some(bytes)),
            _ => (None, None),
        };
        let (leaves, is_ready) =
            (matches!(business, Business::Leave), matches!(business, Business::StartJob));
        let answers =
            [failure.is_some(), leaves, is_ready, !leaves && !is_ready, tells.is_some(), gathers.is_some()];
        let [failed, gone, ready, busy, teller, gatherer] = self.lowest_ranks(answers);
        let mut minutes = Minutes { gone, ready, busy, ..Minutes::default() };
        if let Some(root) = failed {
            minutes.failure = decode(&self.broadcast(root, &encode(failure)));
            return minutes;
        }
        minutes.told = teller.map(|root| self.broadcast(root, tells.unwrap_or(NOTHING)));
        if gatherer.is_some() {
            minutes.gathered = self.gather(gathers.unwrap_or(NOTHING));
        }
        minutes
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

    fn broadcast(&self, root: Rank, own: &[u8]) -> Vec<u8> {
        let (mut bytes, mut size) = (own.to_vec(), own.len() as u64);
        let root = self.sequence.process_at_rank(root as i32);
        root.broadcast_into(&mut size);
        bytes.resize(size as usize, 0);
        root.broadcast_into(&mut bytes[..]);
        bytes
    }

    fn gather(&self, own: &[u8]) -> Vec<Vec<u8>> {
        let mut sizes = vec![0; self.hosts.len()];
        self.sequence.all_gather_into(&(own.len() as i32), &mut sizes[..]);
        let starts: Vec<i32> =
            sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
        let mut bytes = vec![0; sizes.iter().sum::<i32>() as usize];
        self.sequence
            .all_gather_varcount_into(own, &mut PartitionMut::new(&mut bytes[..], &sizes[..], &starts[..]));
        starts
            .iter()
            .zip(sizes)
            .map(|(&start, size)| bytes[start as usize..][..size as usize].to_vec())
            .collect()
    }
}

/// Never empty, because Open MPI takes the address of an empty slice for `MPI_IN_PLACE`.
fn encode<T: Serialize>(value: Option<&T>) -> Vec<u8> {
    postcard::to_stdvec(&value).expect("the value has a fixed structure")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).expect("every rank makes the same collective call with the same type")
}
