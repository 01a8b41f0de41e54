#![expect(unsafe_code, reason = "each test has one reader")]

use std::time::Duration;

use loom::sync::Arc;
use loom::thread::{spawn, yield_now};
use spidercube_engine::Urgency;

use crate::{Label, Mailbox};

/// Loom allows few switches of thread, and a fault of ordering needs two or three.
fn in_every_order(test: impl Fn(Arc<Mailbox>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || test(Arc::new(Mailbox::default())));
}

fn push(mailbox: &Mailbox, known_head: &mut u64, from: u32, fragment: &[u8]) {
    while !mailbox.try_push(known_head, Label { from, last: true, urgent: true }, fragment) {
        yield_now();
    }
}

fn pop(mailbox: &Mailbox) -> (u32, Vec<u8>) {
    loop {
        // SAFETY: only the test's first thread reads.
        match unsafe { mailbox.pop(|label, pieces| (label.from, pieces.concat())) } {
            Some(fragment) => return fragment,
            None => yield_now(),
        }
    }
}

#[test]
fn the_fragments_of_two_senders_arrive_whole() {
    in_every_order(|mailbox| {
        for (from, length) in [(1, 600), (2, 9)] {
            let mailbox = mailbox.clone();
            spawn(move || push(&mailbox, &mut 0, from, &vec![from as u8; length]));
        }
        let mut fragments = [pop(&mailbox), pop(&mailbox)];
        fragments.sort();
        assert_eq!(fragments, [(1, vec![1; 600]), (2, vec![2; 9])]);
    });
}

#[test]
fn a_full_ring_takes_more_only_once_its_cells_are_read() {
    in_every_order(|mailbox| {
        let (sender, fragment) =
            (mailbox.clone(), |length| Vec::from_iter((0..length).map(|at: u32| at as u8)));
        spawn(move || {
            let mut known_head = 0;
            [1500, 900].into_iter().for_each(|length| push(&sender, &mut known_head, 1, &fragment(length)));
        });
        assert_eq!([pop(&mailbox), pop(&mailbox)], [(1, fragment(1500)), (1, fragment(900))]);
    });
}

/// What a sender on this host does, and what the host's watcher does for one elsewhere.
const NEWS: [fn(&Mailbox); 2] = [
    |mailbox| {
        push(mailbox, &mut 0, 1, &[7]);
        mailbox.doorbell.ring(Urgency::Now);
    },
    |mailbox| mailbox.doorbell.announce(),
];

fn has_news(mailbox: &Mailbox) -> bool {
    mailbox.has_fragment() || mailbox.doorbell.expects_frames()
}

fn progress_thread_waits(mailbox: &Mailbox, naps: bool) {
    mailbox.doorbell.thread_will_sleep(naps);
    if !has_news(mailbox) {
        mailbox.doorbell.thread_sleeps(naps, Duration::MAX);
    }
}

#[test]
fn no_caller_sleeps_through_a_frame() {
    for tell in NEWS {
        in_every_order(move |mailbox| {
            let sender = mailbox.clone();
            spawn(move || tell(&sender));
            mailbox.doorbell.caller_arrives();
            mailbox.doorbell.caller_will_sleep();
            if !has_news(&mailbox) {
                mailbox.doorbell.caller_sleeps(Duration::MAX);
            }
        });
    }
}

#[test]
fn no_progress_thread_sleeps_through_an_urgent_frame() {
    for (tell, naps) in NEWS.into_iter().flat_map(|tell| [(tell, false), (tell, true)]) {
        in_every_order(move |mailbox| {
            let sender = mailbox.clone();
            spawn(move || tell(&sender));
            progress_thread_waits(&mailbox, naps);
        });
    }
}

#[test]
fn a_frame_that_comes_as_the_caller_leaves_reaches_the_caller_or_the_thread() {
    for tell in NEWS {
        in_every_order(move |mailbox| {
            mailbox.doorbell.caller_arrives();
            mailbox.doorbell.thread_will_sleep(false);
            let sender = mailbox.clone();
            spawn(move || tell(&sender));
            mailbox.doorbell.caller_leaves();
            if !has_news(&mailbox) {
                mailbox.doorbell.thread_sleeps(false, Duration::MAX);
            }
        });
    }
}
