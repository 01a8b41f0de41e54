//! `spidercube._native`: the runtime's tables, with the tracker and raw files added.
#![forbid(unsafe_code)]

mod columns;
mod events;
mod results;
mod tracker;
mod truth;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<tracker::Tracker>()?;
    module.add_function(wrap_pyfunction!(events::write_raw, module)?)?;
    module.add_function(wrap_pyfunction!(results::describe_status, module)?)?;
    module.add_function(wrap_pyfunction!(results::event_flag_meanings, module)?)?;
    spidercube_python::register(module)
}
