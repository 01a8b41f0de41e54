//! Copies the arrays that the package passes by name.

use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// It is empty if the package has left it out.
pub fn column<T: Element>(columns: &Bound<'_, PyDict>, name: &str) -> PyResult<Vec<T>> {
    match columns.get_item(name)? {
        Some(array) if !array.is_empty()? => PyBuffer::get(&array)?.to_vec(columns.py()),
        _ => Ok(Vec::new()),
    }
}
