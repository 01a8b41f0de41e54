//! The threads that share the computing of one worker.

use rayon::{ThreadPool, ThreadPoolBuilder};
use spidercube::{Failure, Handle};

/// A single thread is the role's own, and needs no pool.
pub(crate) struct Threads(Option<ThreadPool>);

impl Threads {
    /// As many as are `wanted`, or one for each of its cores. A pool from before the job would not survive the fork.
    pub fn new(handle: &Handle<'_>, wanted: Option<usize>) -> Result<Self, Failure> {
        let count = wanted.unwrap_or(handle.cores());
        Ok(Self((count > 1).then(|| ThreadPoolBuilder::new().num_threads(count).build()).transpose()?))
    }

    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, ThreadPool::current_num_threads)
    }

    pub fn run<T: Send>(&self, compute: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(pool) => pool.install(compute),
            None => compute(),
        }
    }
}
