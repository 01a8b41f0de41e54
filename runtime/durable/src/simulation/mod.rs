//! Runs the real commit, compaction, merge, growth and takeover on a simulated disk, from a seed.
//!
//! A seed is a job and a series of runs of it, some two at once, with mishaps. Whatever has an output's
//! name must be a whole and right result, no key whose commit was reported may be lost, and a last
//! run with no mishaps must finish the job.

mod model;
mod run;
mod team;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rand::prelude::*;
use spidercube::Failure;
use spidercube_disk_sim::{Job, Mishaps, Simulation, for_each_seed};

use crate::Start;
use crate::folder::{BOOKMARK, MERGING, SEGMENT, SUMS};
use model::{Kind, Model, Request};
use run::{Ending, History, Run};

/// About as many calls as a run makes.
const CALLS: u32 = 400;

struct Story<'a> {
    random: SmallRng,
    model: Model,
    simulation: Simulation,
    history: Mutex<History>,
    /// How many inputs there are by now, and the latest version of the program.
    inputs: u64,
    version: u64,
    /// How often each ending has come, in all seeds.
    endings: &'a mut BTreeMap<&'static str, u64>,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

impl Story<'_> {
    fn request(&mut self) -> Request {
        let random = &mut self.random;
        let start = [Start::Force, Start::Retry, Start::Retry]
            .get(random.random_range(0..12))
            .copied()
            .unwrap_or(Start::Resume);
        self.version += u64::from(start == Start::Force);
        let mut keys = self.model.keys(self.inputs);
        keys.retain(|_| self.model.kind != Kind::Hashes || random.random_bool(0.7));
        Request {
            version: self.version,
            start,
            inputs: self.inputs,
            keys,
            ranks: random.random_range(1..5),
            has_bad_tasks: random.random_bool(0.3),
            stops: [0.0, 0.0, 0.1, 0.3][random.random_range(0..4)],
        }
    }

    fn run(&mut self, mishaps: Mishaps, requests: &[Request]) -> Vec<Result<Ending, Failure>> {
        let is_merging = self.simulation.files().iter().any(|path| has_extension(path, MERGING));
        let history = self.history.get_mut().unwrap();
        history.may_spoil_merge = history.may_spoil_merge && is_merging || mishaps.error > 0.0;
        let mut endings = Vec::from_iter(requests.iter().map(|_| Err(Failure::new("it has not run"))));
        let jobs = requests.iter().zip(&mut endings).map(|(request, ending)| {
            let random = SmallRng::from_rng(&mut self.random).into();
            let run = Run {
                model: &self.model,
                request,
                simulation: &self.simulation,
                history: &self.history,
                random,
            };
            Box::new(move |disk| *ending = run.run(disk)) as Job<'_>
        });
        self.simulation.run(mishaps, jobs.collect());
        for ending in &endings {
            let causes = ["taken over", "another job", "killed", "simulated error"];
            let cause = |failure: &Failure| {
                causes.into_iter().find(|cause| failure.message.contains(cause)).unwrap_or("refused")
            };
            let kind = match ending {
                Ok(Ending::Stopped) => "stopped",
                Ok(Ending::Finished(set_aside)) if set_aside.is_empty() => "finished",
                Ok(Ending::Finished(_)) => "set aside",
                Err(failure) => cause(failure),
            };
            *self.endings.entry(kind).or_default() += 1;
        }
        if self.random.random_bool(0.3) {
            self.simulation.cut_power();
        }
        let finished = requests.iter().zip(&endings).filter_map(|(request, ending)| match ending {
            Ok(Ending::Finished(set_aside)) => Some((request, set_aside)),
            _ => None,
        });
        // Another job may have replaced a result since.
        let is_last_word =
            requests.iter().all(|request| request.start != Start::Force) || requests.len() == 1;
        let finished = Vec::from_iter(finished.filter(|_| is_last_word));
        for (path, keys) in self.model.files(self.inputs) {
            let (version, found) = self.model.check(&*self.simulation.observer(), &path).unwrap_or_default();
            assert!(found.is_subset(&keys), "{} has keys that nobody asked for", path.display());
            for &(request, set_aside) in &finished {
                let expected: BTreeSet<u64> = &(&keys & &request.keys) - set_aside;
                assert!(
                    version == request.version && expected.is_subset(&found),
                    "a finished job's {} lacks results",
                    path.display()
                );
            }
        }
        endings
    }

    fn damage(&mut self) {
        let files = self.simulation.files();
        let is_checked =
            |path: &&PathBuf| [SEGMENT, SUMS, MERGING, BOOKMARK].iter().any(|kind| has_extension(path, kind));
        let files = Vec::from_iter(files.iter().filter(is_checked));
        let kind = [MERGING, MERGING, BOOKMARK][self.random.random_range(0..3)];
        let merging = files.iter().find(|path| has_extension(path, kind));
        let Some(path) = merging.or(files.choose(&mut self.random)) else { return };
        self.simulation.damage(path);
        let history = self.history.get_mut().unwrap();
        history.committed.retain(|_, _| merging.is_some());
        history.may_spoil_merge |= has_extension(path, MERGING);
    }

    fn tell(&mut self) {
        for _ in 0..self.random.random_range(2..9) {
            self.inputs += u64::from(self.random.random_bool(0.35));
            let requests =
                Vec::from_iter((0..1 + usize::from(self.random.random_bool(0.3))).map(|_| self.request()));
            let mishaps = Mishaps::random(&mut self.random, CALLS);
            self.run(mishaps, &requests);
            if self.random.random_bool(0.1) {
                self.damage();
            }
        }
        let keys = self.model.keys(self.inputs);
        let mut last =
            Request { start: Start::Retry, keys, has_bad_tasks: false, stops: 0.0, ..self.request_again() };
        // A retry that an earlier one began ends first, and a forced run may have died before it took effect.
        for _ in 0..3 {
            match self.run(Mishaps::default(), std::slice::from_ref(&last)).remove(0) {
                Ok(Ending::Finished(set_aside)) if set_aside.is_empty() => return,
                Ok(_) => last.start = Start::Retry,
                Err(failure) if failure.message.contains("the setting `version`") => {
                    last.start = Start::Force
                }
                Err(failure) => panic!("a run with no mishaps fails: {failure}"),
            }
        }
        panic!("the job does not end");
    }

    fn request_again(&mut self) -> Request {
        let version = self.version;
        let request = Request { version, ..self.request() };
        self.version = version;
        request
    }
}

#[test]
fn every_seed_ends_with_the_right_result_and_loses_no_commit() {
    let (mut endings, mut mishaps, mut seeds, mut shared_steps) = (BTreeMap::new(), 0, 0, 0);
    for_each_seed(150, |seed| {
        let mut random = SmallRng::seed_from_u64(seed);
        let (model, simulation) = (Model::new(&mut random), Simulation::new(seed));
        let mut story = Story {
            random,
            model,
            simulation,
            history: Mutex::default(),
            inputs: 2,
            version: 1,
            endings: &mut endings,
        };
        story.tell();
        shared_steps += story.history.get_mut().unwrap().shared_steps;
        (mishaps, seeds) = (mishaps + story.simulation.mishaps(), seeds + 1);
    });
    println!(
        "{seeds} seeds had {mishaps} mishaps and {shared_steps} shared steps, and their runs ended so: {endings:?}"
    );
    assert!(seeds < 100 || endings.len() == 8, "some ending never came: {endings:?}");
    assert!(seeds < 100 || shared_steps > seeds, "merges were hardly shared");
}
