//! How durable work tells `spidercube launch` where it is, and hears that it has been started again.
//!
//! The launch makes a file and names it in a variable. Each job that opens work adds a line to it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{Disk, RealDisk};

use crate::{Inspection, cannot};

#[derive(Serialize, Deserialize)]
struct Note {
    run: String,
    output: OsString,
    /// As it was before and after the work was opened.
    progress: [Option<String>; 2],
}

/// The file of one launch, which outlasts its requeues.
pub struct LaunchNotes {
    path: PathBuf,
    run: String,
}

impl LaunchNotes {
    /// The name of the variable.
    pub const VARIABLE: &str = "SPIDERCUBE_LAUNCH";

    /// Makes it in the current folder, or else at home. An earlier one is kept if the launch `goes_on`.
    pub fn open(name: &str, goes_on: bool) -> Result<Self, Failure> {
        let make = |folder: PathBuf| {
            let path = folder.join(format!(".spidercube-launch-{name}"));
            let made = File::options().create(true).write(true).truncate(!goes_on).open(&path);
            made.map_err(|error| cannot("write", &path, error)).map(|_| Self { path, run: String::new() })
        };
        make(std::env::current_dir()?).or_else(|failure| std::env::home_dir().map_or(Err(failure), make))
    }

    /// Before each run of the program.
    pub fn begin_run(&mut self) {
        self.run = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string();
    }

    /// What the program's environment needs.
    pub fn variable(&self) -> (&'static str, OsString) {
        (Self::VARIABLE, [self.run.as_ref(), self.path.as_os_str()].join(OsStr::new(":")))
    }

    /// Whether this run has opened any durable work.
    pub fn has_work(&self) -> bool {
        self.notes().iter().any(|note| note.run == self.run)
    }

    /// Whether any of that is known to be unfinished.
    pub fn has_unfinished_work(&self) -> bool {
        let outputs = self.notes().into_iter().filter(|note| note.run == self.run).map(|note| note.output);
        outputs.filter_map(|output| Inspection::of(output.as_ref()).ok()?).any(|work| !work.is_finished)
    }

    /// Whether it has brought any of that nearer to its end, or `None` if it has opened none.
    pub fn has_progressed(&self) -> Result<Option<bool>, Failure> {
        let mut answer = None;
        for note in self.notes().into_iter().filter(|note| note.run == self.run) {
            answer = answer.max(Some(!note.progress.contains(&progress_of(note.output.as_ref())?)));
        }
        Ok(answer)
    }

    /// When the launch is over.
    pub fn remove(self) {
        let _it_does_no_harm = std::fs::remove_file(self.path);
    }

    /// Those of the launch that has started this process.
    pub(crate) fn inherited() -> Option<Self> {
        let value = std::env::var_os(Self::VARIABLE)?;
        let (run, path) = value.as_bytes().split_at(value.as_bytes().iter().position(|&byte| byte == b':')?);
        Some(Self { path: OsStr::from_bytes(&path[1..]).into(), run: str::from_utf8(run).ok()?.to_owned() })
    }

    /// Whether an earlier run of the launch has opened this work, which has then been discarded or retried once.
    pub(crate) fn was_opened(&self, output: &Path) -> bool {
        let output = std::path::absolute(output).unwrap_or_default();
        self.notes().iter().any(|note| note.run != self.run && note.output == output.as_os_str())
    }

    /// Notes the work that `open` opens. A job is worth more than its note.
    pub(crate) fn around<T>(
        &self,
        output: &Path,
        open: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let before = progress_of(output).unwrap_or_default();
        open().inspect(|_| self.add(output, before).unwrap_or_else(spidercube::warn))
    }

    fn add(&self, output: &Path, before: Option<String>) -> Result<(), Failure> {
        let note = Note {
            run: self.run.clone(),
            output: std::path::absolute(output)?.into(),
            progress: [before, progress_of(output)?],
        };
        let line = serde_json::to_string(&note)? + "\n";
        let added = File::options()
            .append(true)
            .open(&self.path)
            .and_then(|mut file| file.write_all(line.as_bytes()));
        added.map_err(|error| cannot("write", &self.path, error))
    }

    fn notes(&self) -> Vec<Note> {
        let bytes = <dyn Disk>::read(&RealDisk, &self.path).ok().flatten().unwrap_or_default();
        bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}

fn progress_of(output: &Path) -> Result<Option<String>, Failure> {
    Ok(Inspection::of(output)?.map(|work| work.progress))
}
