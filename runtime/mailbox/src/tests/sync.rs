//! The same as the real module, on loom. Nothing times out, so a lost wake-up shows as a deadlock.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use loom::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, fence};
use loom::sync::{Condvar, Mutex};

#[derive(Default)]
pub struct Futex(AtomicU32, Mutex<()>, Condvar);

impl std::ops::Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.0
    }
}

pub fn sleep(word: &Futex, state: u32, _: Duration) {
    let kernel = word.1.lock().unwrap();
    // The kernel reads the latest value, as only a write does in loom.
    if word.fetch_add(0, Relaxed) == state {
        drop(word.2.wait(kernel));
    }
}

pub fn wake(word: &Futex) {
    let _kernel = word.1.lock().unwrap();
    word.2.notify_one();
}

#[derive(Default)]
pub struct Claim(loom::cell::UnsafeCell<()>);

impl Claim {
    pub fn touch(&self) {
        self.0.with_mut(|_| ());
    }
}
