//! The seam between a merge and the writers that share it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use spidercube::Failure;

/// Writers that take the steps of a merge together. Every rank makes the same calls, and gets the same answers.
pub(crate) trait Team {
    fn writers(&self) -> usize;

    /// Has `count` of the writers work side by side, each told its number. Once all have ended, gives
    /// their answers in that order, or a failure. Number 0 is always the same writer.
    fn each<T: Serialize + DeserializeOwned>(
        &self,
        count: usize,
        work: impl Fn(usize) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure>;

    /// The same for number 0 alone.
    fn lead<T: Serialize + DeserializeOwned>(
        &self,
        work: impl Fn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        Ok(self.each(1, |_| work())?.remove(0))
    }

    /// Says that a file has not read back as it was written.
    fn report_damage(&self, file: &std::path::Path) {
        crate::warn(format_args!("{} is damaged, so it is merged again", file.display()));
    }
}

/// A writer that has a file to itself.
pub(crate) struct Alone;

impl Team for Alone {
    fn writers(&self) -> usize {
        1
    }

    fn each<T>(&self, count: usize, work: impl Fn(usize) -> Result<T, Failure>) -> Result<Vec<T>, Failure> {
        (0..count).map(work).collect()
    }
}
