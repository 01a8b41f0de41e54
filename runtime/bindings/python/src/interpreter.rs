//! CPython as the interpreter of a job's roles. The package's `workers.py` has its other half.
#![expect(unsafe_code, reason = "the interpreter's hooks for a fork")]

use std::sync::{Mutex, PoisonError};

use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::ffi;
use pyo3::prelude::*;
use spidercube::{Failure, Interpreter, Variable};

use crate::errors::Stopping;

const INTERRUPTED: u8 = 130;

/// The first exception that has left a role of this process.
static EXCEPTION: Mutex<Option<PyErr>> = Mutex::new(None);

pub fn take_exception() -> Option<PyErr> {
    EXCEPTION.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// The job may be about to end without Python's own clean-up, so this also flushes what was printed.
pub fn failure_of(py: Python<'_>, error: PyErr) -> Failure {
    if error.is_instance_of::<Stopping>(py) {
        return Failure { status: Failure::STOPPED, message: error.value(py).to_string() };
    }
    let described =
        call(py, "describe", (error.clone_ref(py).into_value(py),)).and_then(|text| text.extract().ok());
    let failure = match error.is_instance_of::<PyKeyboardInterrupt>(py) {
        true => Failure { status: INTERRUPTED, message: "interrupted".into() },
        false => Failure::new(described.unwrap_or_else(|| error.to_string())),
    };
    EXCEPTION.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
    failure
}

/// Calls a function of `workers.py`, and prints an exception of that.
fn call<'py>(py: Python<'py>, function: &str, arguments: impl PyCallArgs<'py>) -> Option<Bound<'py, PyAny>> {
    let outcome = py.import("spidercube.workers").and_then(|module| module.call_method1(function, arguments));
    outcome.map_err(|error| error.write_unraisable(py, None)).ok()
}

pub struct CPython;

impl Interpreter for CPython {
    fn handle_signals(&self) -> Result<(), Failure> {
        Python::attach(|py| py.check_signals().map_err(|error| failure_of(py, error)))
    }

    fn is_interactive(&self) -> bool {
        Python::attach(|py| {
            call(py, "is_interactive", ()).is_some_and(|answer| answer.is_truthy().unwrap_or(false))
        })
    }

    fn prepare_for_workers(&self) {
        Python::attach(|py| drop(call(py, "prepare", ())));
    }

    fn fork(&self, fork: &mut dyn FnMut() -> i32) -> i32 {
        // SAFETY: this thread holds the GIL, and makes the calls that `os.fork` makes.
        Python::attach(|_| unsafe {
            ffi::PyOS_BeforeFork();
            let pid = fork();
            if pid == 0 {
                ffi::PyOS_AfterFork_Child()
            } else {
                ffi::PyOS_AfterFork_Parent()
            }
            pid
        })
    }

    fn worker_starts(&self, is_first: bool, variables: &[Variable]) {
        // Without that, the worker could repeat the numbers of another.
        if Python::attach(|py| call(py, "start", (is_first, variables.to_vec())).is_none()) {
            spidercube::abort(&Failure::new("a worker could not be prepared"));
        }
    }

    fn worker_ends(&self) {
        Python::attach(|py| drop(call(py, "end", ())));
    }
}
