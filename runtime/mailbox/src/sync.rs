//! The atomics and the futex, which the tests replace with loom's.

pub use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, fence};
use std::time::Duration;

use rustix::thread::futex;

/// A word that threads of any process can sleep on.
pub type Futex = AtomicU32;

/// Sleeps while `word` is `state`.
pub fn sleep(word: &Futex, state: u32, longest: Duration) {
    let timeout = longest.try_into().ok();
    // Every way of returning, a signal included, means "look again".
    let _ = futex::wait(word, futex::Flags::empty(), state, timeout.as_ref());
}

pub fn wake(word: &Futex) {
    futex::wake(word, futex::Flags::empty(), 1).expect("the futex is mapped");
}

/// Stands for a cell's plain memory, so that loom can see two threads race on it.
pub struct Claim(());

impl Claim {
    #[inline(always)]
    pub fn touch(&self) {}
}
