//! The farm under `map`, `map_sum` and `Pool`. The package's `one_line/farming.py` has its other half.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use pyo3::exceptions::{PyException, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyIterator, PyTuple};
use spidercube::{Bytes, Column, Failure, Field, Record, Row, Schema, TaskFailure};
use spidercube_durable::{Array, Arrays, LabelledSums, Term, parse_duration};
use spidercube_foreign::{self as foreign, Element, Recipe, Values, world};
use spidercube_map::{Answer, Farm, Feeder, Needs, Output, Worker};

use crate::arrays::{Numbers, filled};
use crate::errors::raise;
use crate::interpreter::{CPython, failure_of, take_exception};

#[derive(Row)]
struct Item {
    /// For people, if it is saved.
    label: String,
    pickle: Bytes,
}

/// A value, or an exception if it has a traceback.
#[derive(Row)]
struct Outcome {
    item: String,
    traceback: String,
    pickle: Bytes,
}

#[derive(FromPyObject)]
struct Order<'py> {
    processes: Option<usize>,
    needs: Bound<'py, PyDict>,
    is_sum: bool,
    output: Option<PathBuf>,
    script: Option<(String, Vec<OsString>)>,
    options: Vec<(String, String)>,
}

/// The label and the total of each sum.
type Totals<'py> = Vec<(Bound<'py, PyBytes>, Bound<'py, PyAny>)>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(farm, module)?)?;
    module.add_function(wrap_pyfunction!(check_needs, module)?)?;
    module.add_function(wrap_pyfunction!(cores, module)?)?;
    module.add_function(wrap_pyfunction!(from_first, module)?)
}

#[pyfunction]
fn cores() -> PyResult<usize> {
    world::with(spidercube::World::cores).map_err(raise)
}

/// What the lowest rank that has any bytes gives. *Collective.*
#[pyfunction]
fn from_first<'py>(py: Python<'py>, own: Option<&[u8]>) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let told = py.detach(|| world::with(|world| world.first(own.map(<[u8]>::to_vec)))).map_err(raise)?;
    Ok(told.ok().flatten().map(|bytes| PyBytes::new(py, &bytes)))
}

#[pyfunction]
fn check_needs(processes: Option<usize>, needs: &Bound<'_, PyDict>) -> PyResult<()> {
    read_needs(processes, needs).map(drop)
}

fn read_needs(processes: Option<usize>, given: &Bound<'_, PyDict>) -> PyResult<Needs> {
    let refuse = |name: &str, expected: &str| PyValueError::new_err(format!("`{name}` is {expected}"));
    let processes =
        processes.map(|count| NonZeroUsize::new(count).ok_or_else(|| refuse("processes", "at least 1")));
    let mut needs = Needs { processes: processes.transpose()?, ..Needs::default() };
    for (name, value) in given.iter().filter(|(_, value)| !value.is_none()) {
        let (name, text) = (name.to_string(), value.to_string());
        let count = || text.parse::<NonZeroUsize>().map_err(|_| refuse(&name, "a whole number from 1 up"));
        match &*name {
            "cores" => needs.cores = Some(count()?),
            "gpus" => needs.gpus = (text != "0").then(count).transpose()?,
            "attempts" => needs.attempts = Some(count()?.get().try_into()?),
            "tasks_per_process" => needs.tasks_per_process = Some(count()?.get() as u64),
            "timeout" => {
                needs.timeout = Some(
                    parse_duration(&text)
                        .ok_or_else(|| refuse(&name, "some seconds, or a time such as \"10 min\""))?,
                );
            }
            "memory" => {
                let limit = text.parse::<ByteSize>().ok().filter(|limit| *limit >= ByteSize::mib(1));
                needs.memory =
                    Some(limit.ok_or_else(|| refuse(&name, "at least 1 MiB, such as \"2 GiB\""))?.as_u64());
            }
            _ => return Err(PyTypeError::new_err(format!("there is no option `{name}`"))),
        }
    }
    Ok(needs)
}

/// Gives an exit status, what went wrong, and the sums. A single rank raises a callback's exception.
#[pyfunction]
fn farm<'py>(
    py: Python<'py>,
    order: Order<'py>,
    worker: Py<PyAny>,
    items: Py<PyIterator>,
    deliver: Py<PyAny>,
    derive: Py<PyAny>,
) -> PyResult<(u8, String, Totals<'py>)> {
    let Order { processes, needs, is_sum, output, script, options } = order;
    let terms = is_sum.then(|| Column::new("terms", Bytes::TYPE));
    let columns = Schema(Outcome::schema().0.into_iter().chain(terms).collect());
    let mut farm = Farm::new(columns, move |item, failure| stand_in(item, failure, is_sum));
    (farm.needs, farm.is_sum) = (read_needs(processes, &needs)?, is_sum);
    farm.interpreter = Some(&CPython);
    let code = Code { worker, is_sum, answers_errors: output.is_none() && farm.needs.attempts.is_none() };
    if let Some(path) = output {
        let mut recipe = Recipe::default();
        recipe.durable(path.clone(), Default::default()).map_err(raise)?;
        script.map_or(Ok(()), |(code, arguments)| recipe.script(code, arguments)).map_err(raise)?;
        options.iter().try_for_each(|(name, value)| recipe.option(name, value)).map_err(raise)?;
        let make = move |rows: Vec<Record>, sums: &LabelledSums| {
            attached(|py| datasets(derive.bind(py), rows, sums))
        };
        farm.output = recipe.into_durable().map(|work| Output { path, work: work.derive("value", make) });
    }
    let outcome = py.detach(|| {
        world::with(|world| {
            farm.run(
                world,
                |feeder| attached(|py| feed(feeder, items.bind(py).clone())),
                |worker| attached(|py| code.serve(py, worker)),
                |answers| attached(|py| Ok(collect(deliver.bind(py), answers)?)),
            )
        })
    });
    let outcome = outcome.map_err(raise)?.and_then(|sums| totals(py, &sums).map_err(|halt| halt.failure(py)));
    match (outcome, take_exception()) {
        (Ok(totals), _) => Ok((0, String::new(), totals)),
        (Err(_), Some(exception)) => Err(exception),
        (Err(failure), None) => {
            foreign::report_once(&failure);
            Ok((failure.status, failure.message, Vec::new()))
        }
    }
}

/// Why code that is partly Python's has ended.
enum Halt {
    Raised(PyErr),
    Failed(Failure),
}

impl Halt {
    fn failure(self, py: Python<'_>) -> Failure {
        match self {
            Self::Raised(error) => failure_of(py, error),
            Self::Failed(failure) => failure,
        }
    }
}

impl From<PyErr> for Halt {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

fn attached<T>(code: impl FnOnce(Python<'_>) -> Result<T, Halt>) -> Result<T, Failure> {
    Python::attach(|py| code(py).map_err(|halt| halt.failure(py)))
}

/// Lets other threads run Python during a call on a [`Feeder`] or a [`Worker`], which stay on their own.
#[expect(unsafe_code, reason = "`detach` asks for `Send` only to keep Python's objects out")]
fn detached<R, T: Send>(py: Python<'_>, role: &mut R, call: impl FnOnce(&mut R) -> T + Send) -> T {
    struct OnThisThread<'a, R>(&'a mut R);
    // SAFETY: `detach` runs its closure on the calling thread, and a role holds no object of Python's.
    unsafe impl<R> Send for OnThisThread<'_, R> {}
    let role = OnThisThread(role);
    py.detach(move || call({ role }.0))
}

fn bytes_of(value: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    Ok(Bytes::copy_from_slice(value.cast::<PyBytes>()?.as_bytes()))
}

fn feed(feeder: &mut Feeder<'_>, entries: Bound<'_, PyIterator>) -> Result<(), Halt> {
    let py = entries.py();
    for entry in entries {
        let entry = entry?;
        let (label, pickle, content) = match entry.cast::<PyTuple>().map(|parts| parts.len()) {
            Ok(3) => {
                let (pickle, label, content): (Bound<'_, PyAny>, _, Bound<'_, PyAny>) = entry.extract()?;
                (label, bytes_of(&pickle)?, Some(bytes_of(&content)?))
            }
            Err(_) if entry.is_instance_of::<PyBytes>() => (String::new(), bytes_of(&entry)?, None),
            Ok(_) => {
                let (id, code): (u64, Option<Bound<'_, PyBytes>>) = entry.extract()?;
                let code = code.as_ref().map(|code| code.as_bytes());
                detached(py, feeder, |feeder| feeder.use_code(id, code))?;
                continue;
            }
            Err(_) => {
                let unused: Option<u64> = entry.extract()?;
                detached(py, feeder, |feeder| match unused {
                    Some(id) => feeder.drop_code(id),
                    None => feeder.flush(),
                })?;
                continue;
            }
        };
        detached(py, feeder, |feeder| {
            feeder.push(&Record::of(&Item { label, pickle }).0, content.as_deref())
        })?;
    }
    Ok(())
}

/// What each worker runs.
struct Code {
    worker: Py<PyAny>,
    is_sum: bool,
    /// Whether an exception is its task's last word, and so needs no new worker.
    answers_errors: bool,
}

impl Code {
    fn serve(&self, py: Python<'_>, tasks: &mut Worker<'_>) -> Result<(), Halt> {
        let worker = self.worker.bind(py);
        let (mut call, mut code_id) = (worker.call_method0("start")?, 0);
        while let Some(item) = detached(py, tasks, Worker::take)? {
            let Item { label, pickle } = Record(item).to();
            let mut compute = || -> Result<_, Halt> {
                if tasks.code_id() != code_id {
                    code_id = 0;
                    let is_loaded = worker.call_method1("has_code", (tasks.code_id(),))?.is_truthy()?;
                    let parcel = (!is_loaded).then(|| tasks.code()).transpose()?;
                    call = worker.call_method1("switch", (tasks.code_id(), parcel.as_deref()))?;
                    code_id = tasks.code_id();
                }
                let value = call.call1((&pickle[..],))?;
                Ok(if self.is_sum {
                    (Bytes::new(), encode_terms(&value)?)
                } else {
                    (bytes_of(&value)?, Vec::new())
                })
            };
            let (traceback, pickle, terms) = match compute() {
                Ok((pickle, terms)) => (String::new(), pickle, terms),
                Err(Halt::Raised(error)) => {
                    let pickle = bytes_of(
                        &worker.call_method1("dump_exception", (error.clone_ref(py).into_value(py),))?,
                    )?;
                    if !(self.answers_errors && error.is_instance_of::<PyException>(py)) {
                        tasks.handle.leave_evidence(pickle);
                        return Err(error.into());
                    }
                    (format!("failed: {}", failure_of(py, error)), pickle, Vec::new())
                }
                Err(other) => return Err(other),
            };
            tasks.answer(&row(Outcome { item: label, traceback, pickle }, self.is_sum.then_some(terms)))?;
        }
        Ok(())
    }
}

fn row(outcome: Outcome, terms: Option<Vec<u8>>) -> Record {
    let mut bytes = Vec::with_capacity(outcome.encoded_len());
    outcome.encode(&mut bytes);
    terms.inspect(|terms| Bytes::TYPE.append(terms, &mut bytes));
    Record(bytes.into())
}

fn stand_in(item: &[u8], failure: &TaskFailure, is_sum: bool) -> Record {
    let Item { label, .. } = Record(Bytes::copy_from_slice(item)).to();
    let pickle = failure.evidence.clone().unwrap_or_default();
    row(Outcome { item: label, traceback: failure.to_string(), pickle }, is_sum.then(Vec::new))
}

fn encode_terms(terms: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    let mut content = Vec::new();
    for (label, array) in terms.extract::<Vec<(Bound<'_, PyBytes>, Bound<'_, PyAny>)>>()? {
        let numbers = Numbers::of(&array).map_err(raise)?;
        Term { label: label.as_bytes(), scalar: numbers.scalar(), numbers: numbers.values().1 }
            .append_to(&mut content);
    }
    Ok(content)
}

fn collect(deliver: &Bound<'_, PyAny>, answers: &[Answer]) -> PyResult<()> {
    let (py, mut positions, mut values, mut failed) = (deliver.py(), Vec::new(), Vec::new(), Vec::new());
    for answer in answers {
        let Outcome { traceback, pickle, .. } = answer.row.to();
        match traceback.lines().next() {
            Some(cause) => {
                failed.push((answer.position, cause.to_owned(), traceback.clone(), PyBytes::new(py, &pickle)))
            }
            None => {
                positions.push(answer.position);
                values.push(PyBytes::new(py, &pickle));
            }
        }
    }
    deliver.call1((positions, values, failed)).map(drop)
}

fn totals<'py>(py: Python<'py>, sums: &LabelledSums) -> Result<Totals<'py>, Halt> {
    let convert = |(label, Array(scalar, bytes))| {
        let values = Values(Element::Number(scalar), &bytes);
        Ok((PyBytes::new(py, label), filled(py, scalar, values.count(), |room| values.copy_to(room))?))
    };
    sums.totals()?.into_iter().map(convert).collect()
}

fn datasets(derive: &Bound<'_, PyAny>, rows: Vec<Record>, sums: &LabelledSums) -> Result<Arrays, Halt> {
    let py = derive.py();
    // Each row is freed once Python has its value, and the arrays are not copied.
    let outcomes = rows.into_iter().map(|row| Answer::of(&row).row.to::<Outcome>());
    let values =
        Vec::from_iter(outcomes.map(|own| own.traceback.is_empty().then(|| PyBytes::new(py, &own.pickle))));
    let convert = |dataset: PyResult<Bound<'_, PyAny>>| {
        let (name, array): (String, Bound<'_, PyAny>) = dataset?.extract()?;
        let numbers = Numbers::of(&array).map_err(raise)?;
        Ok((name, array.getattr("shape")?.extract()?, Array(numbers.scalar(), Bytes::from_owner(numbers))))
    };
    Ok(derive.call1((values, totals(py, sums)?))?.try_iter()?.map(convert).collect::<PyResult<_>>()?)
}
