//! What a program says about its durable work before it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use spidercube::{Failure, Predicate, Record, TaskFailure};
use spidercube_files::{Array, Attribute, Dataset, Header};

use crate::{LabelledSums, Parts, TimeLimit};

/// Set to 1, it turns a resume into a retry. Unlike a line of the program, it holds for one run.
pub(crate) const RETRY_VARIABLE: &str = "SPIDERCUBE_RETRY";

/// What to do about the work and results of earlier runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// Go on from them. Start afresh if there are none, and grow a finished result by any new tasks.
    #[default]
    Resume,
    /// The same, and try the rows that are set aside again. The program may be another build.
    Retry,
    /// Refuse to start if there are any.
    Fresh,
    /// Discard the work, and replace the results.
    Force,
}

type OfInputs = Box<dyn Fn(usize) -> String + Send + Sync>;
/// The name of the datasets or of their group, and what makes them.
pub(crate) type Derived =
    (String, Arc<dyn Fn(Vec<Record>, &LabelledSums) -> Result<Arrays, Failure> + Send + Sync>);
/// Datasets, each with its name and shape.
pub type Arrays = Vec<(String, Vec<usize>, Array)>;
pub(crate) type StandIn = Box<dyn Fn(&Record, &TaskFailure) -> Record + Send + Sync>;

/// The settings of durable work. [`open`](Self::open) starts it.
pub struct Durable {
    pub(crate) output: PathBuf,
    pub(crate) start: Start,
    pub(crate) has_flags: bool,
    pub(crate) parts: Parts,
    pub(crate) inputs: Vec<PathBuf>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) input_settings: Vec<(String, OfInputs)>,
    pub(crate) ignored: Vec<String>,
    pub(crate) accumulates: bool,
    pub(crate) added_up: Vec<String>,
    pub(crate) build: Option<String>,
    pub(crate) script: Option<(String, Vec<OsString>)>,
    pub(crate) time_limit: TimeLimit,
    pub(crate) datasets: Option<Vec<Dataset>>,
    pub(crate) header: Header,
    pub(crate) derived: Option<Derived>,
    pub(crate) keep: Predicate,
    pub(crate) count_by: Option<String>,
    pub(crate) due: Option<String>,
    pub(crate) stand_in: Option<StandIn>,
}

impl Durable {
    /// Work whose results go to this HDF5 file. Until then they are kept in `OUTPUT.work/`.
    pub fn new(output: impl Into<PathBuf>) -> Self {
        Self {
            output: output.into(),
            start: Start::default(),
            has_flags: false,
            parts: Parts::default(),
            inputs: Vec::new(),
            settings: BTreeMap::new(),
            input_settings: Vec::new(),
            ignored: Vec::new(),
            accumulates: false,
            added_up: Vec::new(),
            build: None,
            script: None,
            time_limit: TimeLimit::default(),
            datasets: None,
            header: Header::default(),
            derived: None,
            keep: Predicate::All,
            count_by: None,
            due: None,
            stand_in: None,
        }
    }

    /// Says what to do about earlier runs. The default is to resume.
    #[must_use]
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Has messages advise `--resume`, `--retry` and `--force`, for a program whose `start` comes from those.
    #[must_use]
    pub fn with_flags(self) -> Self {
        Self { has_flags: true, ..self }
    }

    /// Names files or folders that the results depend on. A resume is refused if one has changed,
    /// gone or appeared. More may be added at the end, with the tasks that they bring.
    #[must_use]
    pub fn inputs(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.inputs.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Names a value that the results depend on. A resume is refused if it has changed.
    ///
    /// A program that names none is taken to depend on its command-line arguments.
    #[must_use]
    pub fn setting(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.settings.insert(name.to_owned(), value.to_string());
        self
    }

    /// A [`setting`](Self::setting) that changes as inputs are added. `value` gives it for the first so many.
    #[must_use]
    pub fn setting_of_inputs(
        mut self,
        name: &str,
        value: impl Fn(usize) -> String + Send + Sync + 'static,
    ) -> Self {
        self.input_settings.push((name.to_owned(), Box::new(value)));
        self
    }

    /// Lets this column of the tasks differ between runs, as a time stamp does. Any other must not.
    #[must_use]
    pub fn ignore(mut self, column: &str) -> Self {
        self.ignored.push(column.to_owned());
        self
    }

    /// Lets a run make only some of the tasks that are saved. The results of the others stay, in the sums too.
    #[must_use]
    pub fn accumulate(self) -> Self {
        Self { accumulates: true, ..self }
    }

    /// Names the code that the results depend on, in place of the executable, its libraries and its arguments.
    #[must_use]
    pub fn build(self, build: impl Into<String>) -> Self {
        Self { build: Some(build.into()), ..self }
    }

    /// For an interpreter: has the default build take a script's code and arguments for those of the process.
    #[must_use]
    pub fn script(self, code: String, arguments: Vec<OsString>) -> Self {
        Self { script: Some((code, arguments)), ..self }
    }

    /// Says when to stop without a signal.
    #[must_use]
    pub fn time_limit(self, time_limit: TimeLimit) -> Self {
        Self { time_limit, ..self }
    }

    /// Shares the results out among several files, or says which keys there are.
    #[must_use]
    pub fn parts(self, parts: Parts) -> Self {
        Self { parts, ..self }
    }

    /// Writes these datasets, in place of [one for each column](Dataset::for_each_column).
    #[must_use]
    pub fn datasets(self, datasets: Vec<Dataset>) -> Self {
        Self { datasets: Some(datasets), ..self }
    }

    /// Adds the dataset `name`, or a group of that name, which `make` computes anew at each merge. It is
    /// given all rows at once, and the sums of any summed column of bytes, which holds [terms](crate::Term).
    #[must_use]
    pub fn derive(
        self,
        name: &str,
        make: impl Fn(Vec<Record>, &LabelledSums) -> Result<Arrays, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self { derived: Some((name.to_owned(), Arc::new(make))), ..self }
    }

    /// Gives each result file this attribute.
    #[must_use]
    pub fn attribute(mut self, name: &str, value: Attribute) -> Self {
        self.header.attributes.push((name.to_owned(), value));
        self
    }

    /// Gives each result file this dataset of bytes.
    #[must_use]
    pub fn attachment(mut self, name: &str, bytes: Vec<u8>) -> Self {
        self.header.attachments.push((name.to_owned(), bytes));
        self
    }

    /// Writes only the results that match. The others are counted, and their keys are done.
    #[must_use]
    pub fn keep(self, keep: Predicate) -> Self {
        Self { keep, ..self }
    }

    /// Counts the results by the value of this integer column, such as a status.
    #[must_use]
    pub fn count_by(self, column: &str) -> Self {
        Self { count_by: Some(column.to_owned()), ..self }
    }

    /// Gives the [outcome](crate::Totals::sums) the total of this integer column over all results.
    #[must_use]
    pub fn add_up(mut self, column: &str) -> Self {
        self.added_up.push(column.to_owned());
        self
    }

    /// Measures each result's latency from this integer column: nanoseconds since 1970, or 0 for none.
    #[must_use]
    pub fn latency_from(self, column: &str) -> Self {
        Self { due: Some(column.to_owned()), ..self }
    }

    /// Makes the result of a task that is set aside. Without this, it has none.
    #[must_use]
    pub fn stand_in(self, make: impl Fn(&Record) -> Record + Send + Sync + 'static) -> Self {
        self.stand_in_with_cause(move |task, _| make(task))
    }

    /// The same, for a result that says why the task has failed.
    #[must_use]
    pub fn stand_in_with_cause(
        self,
        make: impl Fn(&Record, &TaskFailure) -> Record + Send + Sync + 'static,
    ) -> Self {
        Self { stand_in: Some(Box::new(make)), ..self }
    }
}
