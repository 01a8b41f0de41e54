//! Starting MPI, running Python functions as roles, and collectives.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use spidercube::Failure;
use spidercube_foreign::{self as foreign, Program, Recipe, Terms, ValuesMut, with_role, world};

use crate::arrays::{Numbers, filled};
use crate::errors::{Stopping, raise};

/// How often the main thread lets Python handle signals while a job runs.
const SIGNAL_CHECKS: Duration = Duration::from_millis(50);
const INTERRUPTED: u8 = 130;

static RUNNING_ROLES: AtomicUsize = AtomicUsize::new(0);

/// Getting the GIL back from a busy role takes 5 ms, so a call then first tries without giving it up.
pub fn roles_share_the_interpreter() -> bool {
    RUNNING_ROLES.load(Ordering::Relaxed) > 1
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    macro_rules! add {
        ($($function:ident),*) => { $(module.add_function(wrap_pyfunction!($function, module)?)?;)* };
    }
    add!(start, finish, place, communicator, sub_cube_communicator, communicator_along);
    add!(run, end_parallel_job, place_in_role, is_done, barrier, sum, broadcast);
    Ok(())
}

#[pyfunction]
fn start(py: Python<'_>, communicator: Option<i32>) -> PyResult<()> {
    py.detach(|| communicator.map_or_else(world::start, world::adopt)).map_err(raise)
}

#[pyfunction]
fn finish(py: Python<'_>) -> PyResult<()> {
    py.detach(world::finish).map_err(raise)
}

#[pyfunction]
fn place() -> Option<(u32, u32)> {
    world::place().ok()
}

#[pyfunction]
fn communicator(py: Python<'_>) -> PyResult<i32> {
    py.detach(world::communicator).map_err(raise)
}

#[pyfunction]
fn sub_cube_communicator(py: Python<'_>, level: u32) -> PyResult<i32> {
    py.detach(|| world::sub_cube_communicator(level)).map_err(raise)
}

#[pyfunction]
fn communicator_along(py: Python<'_>, job_order: Vec<u32>, order: Vec<u32>, start: u32) -> PyResult<i32> {
    py.detach(|| world::communicator_along(&job_order, &order, start)).map_err(raise)
}

/// Gives an exit status, and the summary or what went wrong.
#[pyfunction]
fn run(
    py: Python<'_>,
    layout: PathBuf,
    roles: Vec<(String, Py<PyAny>, bool)>,
    durable: Option<(PathBuf, [String; 3])>,
    script: Option<(String, Vec<OsString>)>,
    options: Vec<(String, String)>,
) -> PyResult<(u8, String)> {
    let mut recipe = Recipe::default();
    recipe.programs.extend(roles.into_iter().map(|(role, function, is_thread_safe)| Program {
        role,
        is_thread_safe,
        code: Box::new(move || run_role(&function)),
    }));
    durable.map_or(Ok(()), |(output, names)| recipe.durable(output, names)).map_err(raise)?;
    script.map_or(Ok(()), |(code, arguments)| recipe.script(code, arguments)).map_err(raise)?;
    options.iter().try_for_each(|(name, value)| recipe.option(name, value)).map_err(raise)?;
    Ok(match py.detach(|| while_handling_signals(|| foreign::run(&layout, recipe))) {
        Ok(summary) => (0, summary),
        Err(Failure { status, message }) => (status, message),
    })
}

fn run_role(function: &Py<PyAny>) -> Result<(), Failure> {
    RUNNING_ROLES.fetch_add(1, Ordering::Relaxed);
    let outcome = Python::attach(|py| function.call0(py).map(drop).map_err(|error| failure_of(py, &error)));
    RUNNING_ROLES.fetch_sub(1, Ordering::Relaxed);
    outcome
}

/// Python runs signal handlers on its main thread alone, so the job runs on another.
fn while_handling_signals(job: impl FnOnce() -> Result<String, Failure> + Send) -> Result<String, Failure> {
    let (running, ended) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let job = scope.spawn(move || {
            let _running = running;
            job()
        });
        while ended.recv_timeout(SIGNAL_CHECKS) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            if let Err(failure) =
                Python::attach(|py| py.check_signals().map_err(|error| failure_of(py, &error)))
            {
                foreign::end_job(&failure);
            }
        }
        job.join().unwrap_or_else(|_| foreign::end_job(&Failure::new("spidercube has a bug: it panicked")))
    })
}

/// The job is about to end without Python's own clean-up, so this also flushes what was printed.
fn failure_of(py: Python<'_>, error: &PyErr) -> Failure {
    for stream in ["stdout", "stderr"] {
        let _ = py.import("sys").and_then(|sys| sys.getattr(stream)?.call_method0("flush"));
    }
    if error.is_instance_of::<PyKeyboardInterrupt>(py) {
        return Failure { status: INTERRUPTED, message: "interrupted".into() };
    }
    if error.is_instance_of::<Stopping>(py) {
        return Failure { status: Failure::STOPPED, message: error.value(py).to_string() };
    }
    let traceback = error.traceback(py).and_then(|traceback| traceback.format().ok()).unwrap_or_default();
    Failure::new(format!("{error}\n{traceback}").trim_end())
}

/// Ends the other ranks, if there are any, because of an exception that nobody caught.
#[pyfunction]
fn end_parallel_job(error: Bound<'_, PyAny>) {
    if world::has_peers() {
        foreign::end_job(&failure_of(error.py(), &PyErr::from_value(error)));
    }
}

/// This thread's number, its rank's position in its role, and how many ranks that has.
#[pyfunction]
fn place_in_role() -> PyResult<(usize, (usize, usize))> {
    with_role(|role| Ok((role.handle().thread(), role.handle().place_in_role()))).map_err(raise)
}

#[pyfunction]
fn is_done(key: u64) -> PyResult<bool> {
    with_role(|role| Ok(role.is_done(key))).map_err(raise)
}

#[pyfunction]
fn barrier(py: Python<'_>, roles: &str) -> PyResult<()> {
    py.detach(|| with_role(|role| Ok(role.handle().barrier(role.group(roles)?)?))).map_err(raise)
}

#[pyfunction]
fn sum<'py>(roles: &str, values: &Bound<'py, PyAny>, only_earlier: bool) -> PyResult<Bound<'py, PyAny>> {
    let (py, numbers) = (values.py(), Numbers::of(values).map_err(raise)?);
    let (own, terms) = (numbers.values(), if only_earlier { Terms::Earlier } else { Terms::All });
    filled(py, numbers.scalar(), own.count(), |ValuesMut(element, sums): ValuesMut<'_>| {
        sums.copy_from_slice(own.1);
        py.detach(|| with_role(|role| role.sum(roles, terms, ValuesMut(element, sums))))
    })
}

#[pyfunction]
fn broadcast(py: Python<'_>, roles: &str, content: Option<&[u8]>) -> PyResult<Vec<u8>> {
    Ok(py.detach(|| with_role(|role| role.broadcast(roles, content))).map_err(raise)?.into())
}
