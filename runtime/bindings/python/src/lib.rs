//! The tables for Python. The package's own source wraps these in what users call.

mod arrays;
mod errors;
mod farm;
mod interpreter;
mod job;
mod rows;
mod table;

use pyo3::prelude::*;

pub use arrays::to_array;

/// Adds the tables to the package's compiled module.
pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(arrays::as_array, module)?)?;
    errors::register(module)?;
    farm::register(module)?;
    job::register(module)
}
