//! Small collectives for the start and end of a job, which fail rather than hang when a rank has gone.

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::traits::{CommunicatorCollectives, Root};
use serde::Serialize;
use serde::de::DeserializeOwned;
use spidercube_topology::Rank;

use super::World;
use crate::error::Failure;

/// The lowest rank that has failed, that has left, that stays, and that has a value.
struct Roll([Option<Rank>; 4]);

impl World {
    /// Gives every rank the lowest rank's failure, if any has one. *Collective.*
    pub fn agree<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        self.call_roll(result.as_ref().err(), false)?;
        result
    }

    /// Gives every rank the value of the lowest rank that has one. *Collective.*
    pub fn first<T: Serialize + DeserializeOwned>(&self, value: Option<T>) -> Result<Option<T>, Failure> {
        Ok(self.call_roll(None, value.is_some())?.map(|root| self.broadcast(root, value.as_ref())))
    }

    /// Gives every rank the values of all, by rank. *Collective.*
    pub fn all<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>, Failure> {
        self.call_roll(None, false)?;
        let own = encode(value);
        let mut sizes = vec![0; self.hosts.len()];
        self.sequence.all_gather_into(&(own.len() as i32), &mut sizes[..]);
        let starts: Vec<i32> =
            sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size))).collect();
        let mut bytes = vec![0; sizes.iter().sum::<i32>() as usize];
        self.sequence.all_gather_varcount_into(
            &own[..],
            &mut PartitionMut::new(&mut bytes[..], &sizes[..], &starts[..]),
        );
        Ok(starts.iter().map(|&start| decode(&bytes[start as usize..])).collect())
    }

    /// Answers the others' collectives until they have all left too. Gives the first failure.
    pub(super) fn leave(&self, mut failure: Option<Failure>) -> Result<(), Failure> {
        while !self.has_left.get() {
            let Roll([failed, _, stays, _]) = self.roll([failure.is_some(), true, false, false]);
            failure = failed.map(|root| self.broadcast(root, failure.as_ref()));
            self.has_left.set(stays.is_none());
        }
        failure.map_or(Ok(()), Err)
    }

    /// Every collective begins with this, as does leaving. Gives the lowest rank that has a value.
    fn call_roll(&self, failure: Option<&Failure>, has_value: bool) -> Result<Option<Rank>, Failure> {
        match self.roll([failure.is_some(), false, true, has_value]) {
            Roll([Some(root), ..]) => Err(self.broadcast(root, failure)),
            Roll([_, Some(gone), ..]) => {
                Err(Failure::new(format!("rank {gone} ended while the others still needed it")))
            }
            Roll([.., with_value]) => Ok(with_value),
        }
    }

    fn roll(&self, answers: [bool; 4]) -> Roll {
        let mut lowest = [0; 4];
        let own = answers.map(|yes| if yes { self.rank as i32 } else { i32::MAX });
        self.sequence.all_reduce_into(&own, &mut lowest, SystemOperation::min());
        Roll(lowest.map(|rank| (rank != i32::MAX).then_some(rank as Rank)))
    }

    fn broadcast<T: Serialize + DeserializeOwned>(&self, root: Rank, value: Option<&T>) -> T {
        let mut bytes = value.filter(|_| root == self.rank).map(encode).unwrap_or_default();
        let mut size = bytes.len() as u64;
        let root = mpi::traits::Communicator::process_at_rank(&self.sequence, root as i32);
        root.broadcast_into(&mut size);
        bytes.resize(size as usize, 0);
        root.broadcast_into(&mut bytes[..]);
        decode(&bytes)
    }
}

fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the value has a fixed structure")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("every rank makes the same collective call with the same type")
}
