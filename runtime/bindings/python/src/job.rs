//! Starting MPI, running Python functions as roles, and collectives.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::prelude::*;
use spidercube::Failure;
use spidercube_foreign::{self as foreign, Program, Recipe, Terms, ValuesMut, with_role, world};

use crate::arrays::{Numbers, filled};
use crate::errors::raise;
use crate::interpreter::{CPython, failure_of, take_exception};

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

/// Gives an exit status, and the summary or what went wrong. A job that a person attends raises a role's exception.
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
    recipe.interpreter = Some(&CPython);
    let outcome = py.detach(|| foreign::run(&layout, recipe));
    match (outcome, take_exception()) {
        (Ok(summary), _) => Ok((0, summary)),
        (Err(_), Some(exception)) => Err(exception),
        (Err(failure), None) => {
            foreign::report_once(&failure);
            Ok((failure.status, failure.message))
        }
    }
}

fn run_role(function: &Py<PyAny>) -> Result<(), Failure> {
    RUNNING_ROLES.fetch_add(1, Ordering::Relaxed);
    let outcome = Python::attach(|py| function.call0(py).map(drop).map_err(|error| failure_of(py, error)));
    RUNNING_ROLES.fetch_sub(1, Ordering::Relaxed);
    outcome
}

/// Ends the other ranks, if there are any, because of an exception that nobody caught.
#[pyfunction]
fn end_parallel_job(error: Bound<'_, PyAny>) {
    if world::has_peers() {
        foreign::fail(&failure_of(error.py(), PyErr::from_value(error)));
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
