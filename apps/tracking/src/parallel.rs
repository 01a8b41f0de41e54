//! Shares work among the threads of the rayon pool that the caller runs in, if any.

use rayon::prelude::*;

/// Whether the caller runs in a pool of several threads. Asking does not start the global pool.
pub fn has_threads() -> bool {
    rayon::current_thread_index().is_some() && rayon::current_num_threads() > 1
}

/// Joins what `work` gives for consecutive pieces of `items`, none much shorter than `least`.
/// The outcome must not depend on where the pieces are cut.
pub fn in_pieces<T: Sync, U: Send>(
    items: &[T],
    least: usize,
    work: impl Fn(&[T]) -> Vec<U> + Sync,
) -> Vec<U> {
    if items.len() < 2 * least || !has_threads() {
        return work(items);
    }
    let size = items.len().div_ceil(16 * rayon::current_num_threads()).max(least);
    let pieces: Vec<Vec<U>> = items.par_chunks(size).with_max_len(1).map(&work).collect();
    let mut whole = Vec::with_capacity(pieces.iter().map(Vec::len).sum());
    pieces.into_iter().for_each(|piece| whole.extend(piece));
    whole
}

/// What `work` gives for each number below `count`. A thread takes at least `least` of them.
#[inline]
pub fn map<T: Send>(count: usize, least: usize, work: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    if count < 2 * least || !has_threads() {
        return (0..count).map(work).collect();
    }
    (0..count).into_par_iter().with_min_len(least).map(work).collect()
}

/// Does two things, side by side if they are `large`.
pub fn both<A: Send, B: Send>(
    large: bool,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if large && has_threads() { rayon::join(a, b) } else { (a(), b()) }
}
