//! The ranks that write, as the team that merges a result file.

use serde::Serialize;
use serde::de::DeserializeOwned;
use spidercube::{Failure, World};

use crate::store::Team;

/// Each of its calls is *collective*.
pub(super) struct Writers<'a> {
    pub world: &'a World,
    pub ranks: &'a [u32],
}

impl Team for Writers<'_> {
    fn writers(&self) -> usize {
        self.ranks.len()
    }

    fn each<T: Serialize + DeserializeOwned>(
        &self,
        count: usize,
        work: impl Fn(usize) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure> {
        let Self { world, ranks } = self;
        // A few of many are taken from far apart, so that they are on different hosts.
        let own = (0..count).find(|number| ranks[number * ranks.len() / count] == world.rank());
        let answer =
            world.agree(own.map(|number| work(number).map(|answer| (number, answer))).transpose())?;
        let mut answers = Vec::from_iter(world.all(&answer)?.into_iter().flatten());
        if answers.len() != count {
            return Err(Failure::new("a writer has left the job before its results were merged"));
        }
        answers.sort_unstable_by_key(|(number, _)| *number);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    fn lead<T: Serialize + DeserializeOwned>(
        &self,
        work: impl Fn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.world.once(self.world.rank() == self.ranks[0], work)
    }
}
