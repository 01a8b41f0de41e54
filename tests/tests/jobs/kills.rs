use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use spidercube_durable::Inspection;

use crate::reconstruct::built_in_layout;
use crate::support::{Place, signal};

const EVENTS: u64 = 12_000;
const RATE: u64 = 3000;

fn saved(place: &Place) -> u64 {
    Inspection::of(&place.path("reco.h5")).ok().flatten().map_or(0, |work| work.saved)
}

fn children(pid: u64) -> Vec<u64> {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    children.split_whitespace().map(|child| child.parse().unwrap()).collect()
}

#[test]
fn what_is_done_gets_saved_while_the_job_runs() {
    let place = Place::with_events(3000);
    // Slow enough never to end by itself, or to fill a batch.
    let mut job = place.start(place.command(0, "reconstruct raw.h5 -o reco.h5 --rate 20"));
    let pid = job.pids("reco.h5")[0];
    let first = job.until(|| Some(saved(&place)).filter(|&saved| saved > 0));
    let done =
        job.until(|| place.json("reco.h5.work/status.json")["done"].as_u64().filter(|&done| done > first));
    job.until(|| (saved(&place) >= done).then_some(()));
    signal(pid, Signal::KILL);
    job.end();
    place.run(0, "reconstruct raw.h5 -o reco.h5 --resume --summary s.json").ok();
    assert!((done..3000).contains(&place.json("s.json")["resumed_events"].as_u64().unwrap()));
}

/// `SPIDERCUBE_KILLS` is the number of rounds, or `FIRST..END` to replay some.
#[test]
fn a_killed_job_resumes_to_the_same_datasets() {
    let rounds = std::env::var("SPIDERCUBE_KILLS").unwrap_or("8".into());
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
        let templates = || pids.iter().flat_map(|&rank| children(rank)).collect::<Vec<_>>();
        let workers = || templates().into_iter().flat_map(children).collect::<Vec<_>>();
        let below = match round % 8 {
            6 => job.until(|| Some(workers()).filter(|workers| workers.len() > 1)),
            7 => job.until(|| Some(templates()).filter(|templates| !templates.is_empty())),
            _ => Vec::new(),
        };
        let (victims, in_merge) = match round % 8 {
            6 => (&below[random.random_range(0..below.len())..], false),
            7 => (&below[random.random_range(0..below.len())..][..1], false),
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
        } else if round % 4 != 0 {
            job.until(|| (saved(&place) > 0).then_some(()));
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..if in_merge { 30 } else { 3000 })));
        let on_disk = saved(&place);
        victims.iter().for_each(|&pid| signal(pid, Signal::KILL));
        let ended = job.end();
        println!(
            "round {round}: killed {} processes of {ranks} ranks with {on_disk} events saved",
            victims.len()
        );
        // The job goes on with new workers.
        if round % 8 == 6 {
            ended.ok();
        }
        if place.path("reco.h5").exists() {
            place.assert_holds("reco.h5", &expected);
        }
        place.run((ranks + random.random_range(1..6)) % 7, &resume).ok();
        place.assert_holds("reco.h5", &expected);
        let resumed = place.json("s.json")["resumed_events"].as_u64().unwrap();
        assert!(if in_merge { resumed == EVENTS } else { resumed >= on_disk }, "{resumed} were resumed");
        assert!(!place.path("reco.h5.work").exists());
        std::fs::remove_file(place.path("reco.h5")).unwrap();
    }
}
