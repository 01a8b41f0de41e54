use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use hdf5::types::TypeDescriptor;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use spidercube_tests::{Ended, Run, built, on_ranks};

/// A folder in which commands run. Their arguments are split at spaces.
pub struct Place(tempfile::TempDir);

pub type Datasets = BTreeMap<String, Vec<u64>>;

impl Place {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With CPLEAR-like events in `raw.h5`.
    pub fn with_events(events: u64) -> Self {
        let place = Self::new();
        place.run(0, &format!("simulate --detector cplear --events {events} -o raw.h5")).ok();
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap_or_default()
    }

    pub fn list(&self, folder: &str, ending: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.retain(|name| name.ends_with(ending));
        names.sort();
        names
    }

    /// `spidercube`, or one of the test programs if the line begins with its name.
    pub fn command(&self, ranks: u32, line: &str) -> Command {
        let is_program = line.starts_with("farm") || line.starts_with("guest");
        let mut command = on_ranks(ranks, built(if is_program { "programs" } else { "spidercube" }));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// A guest on the first rank, and `spidercube` on the others.
    pub fn mixed(&self, guest: &str, ranks: u32, line: &str) -> Command {
        let mut command = self.command(1, guest);
        command.args([":", "-n", &ranks.to_string()]).arg(built("spidercube")).args(line.split_whitespace());
        command
    }

    pub fn run(&self, ranks: u32, line: &str) -> Ended {
        self.command(ranks, line).run()
    }

    pub fn start(&self, mut command: Command) -> Running<'_> {
        // An earlier run's would name processes that have gone.
        for folder in self.list("", ".work") {
            let _ = std::fs::remove_file(self.path(&folder).join("status.json"));
        }
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(self.path(name)).unwrap());
        Running { place: self, child: command.stdout(stdout).stderr(stderr).spawn().unwrap() }
    }

    /// The bits of every dataset.
    pub fn datasets(&self, name: &str) -> Datasets {
        let mut datasets = Datasets::new();
        collect(&open(&self.path(name)), &mut datasets);
        assert!(!datasets.is_empty());
        datasets
    }

    pub fn floats(&self, name: &str, dataset: &str) -> Vec<f64> {
        open(&self.path(name)).dataset(dataset).unwrap().read_raw().unwrap()
    }

    /// Reconstructs `raw.h5` undisturbed.
    pub fn reference(&self, options: &str) -> Datasets {
        self.run(0, &format!("reconstruct raw.h5 -o reference.h5 --force {options}")).ok();
        self.datasets("reference.h5")
    }

    #[track_caller]
    pub fn assert_holds(&self, name: &str, expected: &Datasets) {
        let found = self.datasets(name);
        assert!(found.keys().eq(expected.keys()), "{name} has the datasets {:?}", found.keys());
        found
            .iter()
            .for_each(|(dataset, bits)| assert!(*bits == expected[dataset], "{dataset} of {name} differs"));
    }

    /// Asserts that the farm of squares has left exactly these keys.
    #[track_caller]
    pub fn assert_squares(&self, name: &str, keys: impl Iterator<Item = u64>) {
        let (found, keys) = (self.datasets(name), Vec::from_iter(keys));
        assert_eq!(found["/key"], keys);
        assert!(found["/square"].iter().copied().eq(keys.iter().map(|key| key * key)));
    }
}

/// A value of `PATH` with the programs of this build.
pub fn path() -> String {
    format!("{}:{}", built("spidercube").with_file_name("").display(), std::env::var("PATH").unwrap())
}

/// Without a lock, which a process that another test is just starting could inherit.
pub fn open(path: &Path) -> hdf5::File {
    spidercube_files::without_locks().open(path).unwrap()
}

pub fn edit(path: &Path) -> hdf5::File {
    spidercube_files::without_locks().open_rw(path).unwrap()
}

fn collect(group: &hdf5::Group, datasets: &mut Datasets) {
    for dataset in group.datasets().unwrap() {
        let bits = match dataset.dtype().unwrap().to_descriptor().unwrap() {
            TypeDescriptor::Float(_) => dataset.read_raw().unwrap().into_iter().map(f64::to_bits).collect(),
            TypeDescriptor::Integer(_) => {
                dataset.read_raw().unwrap().into_iter().map(i64::cast_unsigned).collect()
            }
            _ => dataset.read_raw().unwrap(),
        };
        datasets.insert(dataset.name(), bits);
    }
    group.groups().unwrap().iter().for_each(|group| collect(group, datasets));
}

pub struct Running<'a> {
    place: &'a Place,
    child: Child,
}

impl Running<'_> {
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn until<T>(&mut self, mut found: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            let has_ended = self.has_ended();
            if let Some(found) = found() {
                return found;
            }
            assert!(
                !has_ended && start.elapsed().as_secs() < 100,
                "it did not happen: {}",
                self.place.text("stderr")
            );
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// The process of each rank, once all have reported.
    #[track_caller]
    pub fn pids(&mut self, output: &str) -> Vec<u64> {
        let place = self.place;
        self.until(|| {
            let status = place.json(&format!("{output}.work/status.json"));
            status["ranks"]
                .as_array()?
                .iter()
                .map(|rank| rank["pid"].as_u64().filter(|&pid| pid > 0))
                .collect()
        })
    }

    /// The worker processes, once there are any.
    #[track_caller]
    pub fn workers(&mut self, output: &str) -> Vec<u64> {
        let place = self.place;
        self.until(|| {
            let status = place.json(&format!("{output}.work/status.json"));
            let threads =
                status["ranks"].as_array()?.iter().flat_map(|rank| rank["threads"].as_array()).flatten();
            Some(Vec::from_iter(threads.filter_map(|thread| thread["worker"].as_u64())))
                .filter(|pids| !pids.is_empty())
        })
    }

    #[track_caller]
    pub fn until_there_is(&mut self, folder: &str, ending: &str) {
        let place = self.place;
        self.until(|| place.list(folder, ending).pop());
    }

    pub fn end(mut self) -> Ended {
        let status = self.child.wait().unwrap().code().unwrap_or(-1);
        assert_ne!(status, 124, "it hung: {}", self.place.text("stderr"));
        Ended { status, stdout: self.place.text("stdout"), stderr: self.place.text("stderr") }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if !self.has_ended() {
            signal(self.child.id().into(), Signal::TERM);
            let _ = self.child.wait();
        }
    }
}

/// A process that has already gone needs none.
pub fn signal(pid: u64, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}
