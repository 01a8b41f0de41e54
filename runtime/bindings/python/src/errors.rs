//! Faults as exceptions.

use pyo3::create_exception;
use pyo3::exceptions::{
    PyBaseException, PyLookupError, PyOSError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use spidercube_foreign::{Fault, Kind};

create_exception!(
    spidercube,
    ClosedError,
    PyRuntimeError,
    "The table is closed, or nobody is left to take from it."
);
create_exception!(spidercube, DeadlockError, PyRuntimeError, "Every thread of the job waits for another.");

create_exception!(
    spidercube,
    Stopping,
    PyBaseException,
    "Durable work winds down. A role that lets this out ends quietly."
);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Stopping", module.py().get_type::<Stopping>())?;
    module.add("ClosedError", module.py().get_type::<ClosedError>())?;
    module.add("DeadlockError", module.py().get_type::<DeadlockError>())
}

pub fn raise(fault: Fault) -> PyErr {
    let (kind, message) = fault.into_parts();
    match kind {
        Kind::Argument => PyValueError::new_err(message),
        Kind::Name => PyLookupError::new_err(message),
        Kind::Type => PyTypeError::new_err(message),
        Kind::State => PyRuntimeError::new_err(message),
        Kind::Stopping => Stopping::new_err(message),
        Kind::File => PyOSError::new_err(message),
        Kind::Closed => ClosedError::new_err(message),
        Kind::Deadlock => DeadlockError::new_err(message),
    }
}
