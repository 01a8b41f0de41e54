//! When a rank next looks at the network, which rings no doorbell by itself.

use spidercube_engine::Time;

/// How long a caller with a core to itself spins before it sleeps.
pub(crate) const SPIN: Time = 100_000;
/// The same where there is a network, so that it outlasts a watcher's pause.
pub(crate) const NETWORK_SPIN: Time = 400_000;
/// After traffic, the progress thread looks again after this long, so streams need not wake it.
pub(crate) const NAP: Time = 1_000_000;
/// While something is under way. Linux lets each of these sleeps last 50 µs longer.
pub(crate) const SHORTEST_POLL: Time = 50_000;
/// A caller that waits, and a watcher, look after this fraction of the time since any traffic.
const POLL_FRACTION: Time = 8;
/// A watcher's pause, with traffic and without. A look takes about 15 µs of a core.
const BUSY_WATCH: Time = 60_000;
const QUIET_WATCH: Time = 100_000;
/// This many watchers on one machine still keep the busy pace.
const BUSY_WATCHERS: Time = 4;
/// Other ranks are sent bells, and look this often only in case the watcher is held up.
const LONGEST_POLL: Time = 250_000_000;

/// Who would look.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Looker {
    Caller,
    Thread,
}

/// The pause after `quiet` without traffic. A watcher gives the number of watchers on its machine.
pub(super) fn pause(looker: Looker, quiet: Time, watchers: Option<u32>) -> Time {
    match (looker, watchers.map(Time::from)) {
        (Looker::Caller, _) => (quiet / POLL_FRACTION).clamp(SHORTEST_POLL, LONGEST_POLL),
        (Looker::Thread, None) => quiet.clamp(NAP, LONGEST_POLL),
        (Looker::Thread, Some(watchers)) => (quiet / POLL_FRACTION)
            .clamp(BUSY_WATCH * watchers.div_ceil(BUSY_WATCHERS), QUIET_WATCH * watchers),
    }
}

/// The pause while a transfer waits for the other end, which has not moved it on for `stalled`.
pub(super) fn while_under_way(stalled: Time) -> Time {
    (stalled / POLL_FRACTION).clamp(SHORTEST_POLL, 10 * NAP)
}
