//! Moving frames between the transport and the engine, and the thread that does it while callers compute.

use spidercube_engine::{HandleId, Packet, Time};

use super::{Core, Driver, FRAMES_A_TURN, RELIEF};
use crate::error::Failure;
use crate::fatal::abort;
use crate::transport::{Arrival, Looker, NAP};

impl Driver {
    /// Answers other ranks while no caller waits, and may watch the network, until the job is over.
    pub fn run_progress_thread(&self) {
        let doorbell = self.listener.doorbell();
        loop {
            let mut core = self.lock();
            let now = self.now();
            core.engine.advance(now);
            self.carry_out(&mut core, now, None);
            let is_needed = core.listening.is_none() || core.transport.watches();
            if is_needed {
                (0..FRAMES_A_TURN).take_while(|_| self.work(&mut core, now, None)).count();
            }
            if core.engine.is_finished() && core.transport.unsent_bytes() == 0 || self.is_cancelled() {
                return;
            }
            let naps = now - core.last_traffic.min(now) < NAP;
            let is_relieved = now < core.callers_look + RELIEF && now > core.relieved_since + NAP;
            let due = match core.next_look(Looker::Thread, now) {
                _ if !is_needed => Time::MAX,
                due if is_relieved => core.engine.alarm().min(due.max(now + NAP / 2)),
                due => due,
            };
            core.thread_due = if naps { due.min(now + NAP) } else { due };
            let due = core.thread_due;
            doorbell.thread_will_sleep(naps);
            drop(core);
            if !(is_needed && self.listener.has_mail()) {
                doorbell.thread_sleeps(naps, self.longest_sleep(due, now));
            }
        }
    }

    /// Does one piece of whatever the transport has, and says whether there was any.
    #[inline]
    pub(super) fn work(&self, core: &mut Core, now: Time, caller: Option<HandleId>) -> bool {
        if caller.is_some() && now > std::mem::replace(&mut core.callers_look, now) + 2 * RELIEF {
            core.relieved_since = now;
        }
        let arrival = core.transport.receive();
        let moved = self.handle(arrival, core, now, caller) || core.transport.continue_sends();
        if moved {
            core.last_traffic = now;
        }
        moved
    }

    #[inline]
    pub(super) fn receive_mail(&self, core: &mut Core, now: Time, caller: HandleId) -> bool {
        self.handle(core.transport.receive_from_host(), core, now, Some(caller))
    }

    #[inline]
    fn handle(&self, arrival: Option<Arrival>, core: &mut Core, now: Time, caller: Option<HandleId>) -> bool {
        match arrival {
            None => return false,
            Some(Arrival::Other) => {}
            Some(Arrival::Frame(from, frame)) => match Packet::from_frame(frame) {
                Ok(packet) => {
                    core.engine.receive(from, packet);
                    self.carry_out(core, now, caller);
                }
                Err(damaged) => abort(&Failure::new(format!("{damaged} from rank {from}"))),
            },
        }
        core.last_traffic = now;
        true
    }

    /// Sends the engine's packets, and wakes the callers other than `caller` whose calls have ended.
    #[inline]
    pub(super) fn carry_out(&self, core: &mut Core, now: Time, caller: Option<HandleId>) {
        while let Some((to, packet)) = core.engine.next_packet() {
            let (urgency, spins) =
                (packet.urgency(), self.spin > 0 && caller.is_some() && caller == core.listening);
            if let Some(frame) = core.transport.send(to, packet.into_frame(), urgency, spins) {
                core.engine.recycle(frame);
            }
            core.last_traffic = now;
        }
        while let Some(handle) = core.engine.next_completed() {
            match Some(handle) {
                completed if completed == caller => {}
                completed if completed == core.listening => self.listener.doorbell().nudge_caller(),
                _ => self.turns[handle].notify_one(),
            }
        }
        if let Some(failure) = core.engine.fatal() {
            abort(&postcard::from_bytes(failure).expect("every rank encodes alike"));
        }
    }
}
