use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;

use crate::reconstruct::built_in_layout;
use crate::support::{Place, signal};

const EVENTS: u64 = 12_000;
const RATE: u64 = 3000;
const MOST_SECONDS_REDONE: u64 = 3;

/// `SPIDERCUBE_KILLS` is the number of rounds, or `FIRST..END` to replay some.
#[test]
fn a_killed_job_resumes_to_the_same_datasets() {
    let rounds = std::env::var("SPIDERCUBE_KILLS").unwrap_or("6".into());
    let (first, end) = rounds.split_once("..").unwrap_or(("0", &rounds));
    let place = Place::with_events(EVENTS);
    let expected = place.reference("");
    place.write("writers.toml", built_in_layout("farm").replace("\"last\"", "\"last of each 2\""));
    for round in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut random = SmallRng::seed_from_u64(round);
        let ranks = random.random_range(3..=6);
        let layouts = ["farm", "tracks", "writers.toml"];
        let mut line = |options: &str| {
            format!(
                "reconstruct raw.h5 -o reco.h5 --resume --layout {} {options}",
                layouts[random.random_range(0..3)]
            )
        };
        let (paced, resume) = (line(&format!("--rate {RATE}")), line("--summary s.json"));
        let mut job = place.start(place.command(ranks, &paced));
        let pids = job.pids("reco.h5");
        let (victims, in_merge) = match round % 6 {
            0 => (&pids[1..2], false),
            1 => (&pids[pids.len() - 1..], false),
            2 => (&pids[..1], false),
            3 => (&pids[..], false),
            4 => (&pids[..], true),
            _ => (&pids[random.random_range(0..pids.len())..][..1], true),
        };
        if in_merge {
            job.until(|| {
                (place.path("reco.h5.work/0.merging").exists() || place.path("reco.h5").exists())
                    .then_some(())
            });
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..if in_merge { 30 } else { 3500 })));
        let done = place.json("reco.h5.work/status.json")["done"].as_u64().unwrap_or(0);
        victims.iter().for_each(|&pid| signal(pid, Signal::KILL));
        job.end();
        println!("round {round}: killed {} of {ranks} ranks after {done} events", victims.len());
        if place.path("reco.h5").exists() {
            place.assert_holds("reco.h5", &expected);
        }
        place.run((ranks + random.random_range(1..6)) % 7, &resume).ok();
        place.assert_holds("reco.h5", &expected);
        let resumed = place.json("s.json")["resumed_events"].as_u64().unwrap();
        assert!(
            if in_merge { resumed == EVENTS } else { resumed + MOST_SECONDS_REDONE * RATE >= done },
            "{resumed} were saved"
        );
        assert!(!place.path("reco.h5.work").exists());
        std::fs::remove_file(place.path("reco.h5")).unwrap();
    }
}
