//! Callers that wait. One of them listens for frames and drives the engine, and the others take turns.

use std::time::Duration;

use spidercube_engine::{HandleId, Time};

use super::{Core, Driver, FRAMES_A_TURN, Guard, MOST_UNSENT};
use crate::transport::{Looker, NAP};

impl Driver {
    pub(super) fn wait_until<'a, T>(
        &'a self,
        mut core: Guard<'a>,
        handle: HandleId,
        began: Time,
        ready: impl Fn(&mut Core, Time) -> Option<T>,
    ) -> T {
        let mut now = began;
        self.carry_out(&mut core, now, Some(handle));
        let result = loop {
            if let Some(result) = ready(&mut core, now) {
                break result;
            }
            if core.listening.is_none() {
                (core.listening, core.caller_due) = (Some(handle), 0);
                self.listener.doorbell().caller_arrives();
            }
            if core.listening != Some(handle) {
                self.remind_listener(&mut core, now);
                core.queued.push(handle);
                core = self.wait_for_turn(core, handle);
                core.queued.retain(|&other| other != handle);
            } else if !self.work(&mut core, now, Some(handle)) {
                let has_slept;
                (core, has_slept) = self.listen(core, handle, began, now);
                // After a short spin the clock can wait until the frame has been answered.
                if !has_slept
                    && self.work(&mut core, now, Some(handle))
                    && let Some(result) = ready(&mut core, now)
                {
                    break result;
                }
            }
            now = self.now();
            core.engine.advance(now);
            self.carry_out(&mut core, now, Some(handle));
        };
        if core.listening == Some(handle) {
            self.stop_listening(&mut core, now, handle);
        }
        if let (None, Some(&next)) = (core.listening, core.queued.first()) {
            self.turns[next].notify_one();
        }
        self.remind_listener(&mut core, now);
        result
    }

    fn wait_for_turn<'a>(&'a self, core: Guard<'a>, handle: HandleId) -> Guard<'a> {
        // Nobody signals that the backlog has gone.
        let longest =
            if core.transport.unsent_bytes() > MOST_UNSENT / 2 { NAP } else { self.patience(handle) };
        self.turns[handle].wait_timeout(core, Duration::from_nanos(longest)).map_or_else(
            |poisoned| {
                drop(poisoned);
                self.lock()
            },
            |(core, _)| core,
        )
    }

    /// Spins or sleeps until there may be something to do, and says whether it slept.
    fn listen<'a>(
        &'a self,
        mut core: Guard<'a>,
        handle: HandleId,
        began: Time,
        now: Time,
    ) -> (Guard<'a>, bool) {
        let doorbell = self.listener.doorbell();
        let sleeps = now.saturating_sub(core.last_traffic.max(began)) >= self.spin;
        if !sleeps {
            let spins = if core.transport.needs_polling() { 1 } else { 200 };
            drop(core);
            for _ in (0..spins).take_while(|_| !self.listener.has_mail() && !doorbell.caller_is_nudged()) {
                std::hint::spin_loop();
            }
        } else {
            let due = core.next_look(Looker::Caller, now).min(now.saturating_add(self.patience(handle)));
            core.caller_due = due;
            doorbell.caller_will_sleep();
            drop(core);
            if !self.listener.has_mail() {
                doorbell.caller_sleeps(self.longest_sleep(due, now));
            }
        }
        let mut core = self.lock();
        core.caller_due = 0;
        doorbell.caller_is_awake();
        (core, sleeps)
    }

    fn stop_listening(&self, core: &mut Core, now: Time, handle: HandleId) {
        core.listening = None;
        self.listener.doorbell().caller_leaves();
        // Their senders saw a caller listening, so they woke nobody.
        for _ in 0..FRAMES_A_TURN {
            if !(core.transport.has_urgent_frame() && self.receive_mail(core, now, handle)) {
                break;
            }
        }
        if self.listener.doorbell().expects_frames() {
            self.listener.doorbell().wake_thread();
        }
    }
}
