//! The calls on one table.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use spidercube::Found;
use spidercube_foreign::{self as foreign, BatchColumn, Element, Kind, OpenTable, Search, Values, with_role};

use crate::arrays::{Numbers, describe};
use crate::errors::raise;
use crate::job::roles_share_the_interpreter;
use crate::rows::{to_batch, to_row, with_values};

/// A column's name, its values, its offsets if it has any, and whether the values are text.
type GivenColumn<'py> = (String, Bound<'py, PyAny>, Option<PyBuffer<i64>>, bool);

/// A table's name. What a thread has of that table is kept by its role.
#[pyclass(frozen, module = "spidercube._native")]
pub struct Table(String);

#[pymethods]
impl Table {
    #[new]
    fn new(name: String) -> Self {
        Self(name)
    }

    fn columns(&self) -> PyResult<Vec<(String, String)>> {
        self.with(|table| {
            Ok(table.schema().0.iter().map(|column| (column.name.clone(), column.kind.to_string())).collect())
        })
    }

    fn insert(&self, row: &Bound<'_, PyDict>, timeout: f64) -> PyResult<bool> {
        let timeout = foreign::timeout(timeout).map_err(raise)?;
        let is_in = self.with(|table| {
            for_each_value(table, row, OpenTable::set)?;
            Ok(roles_share_the_interpreter() && table.insert(Some(Duration::ZERO))?)
        })?;
        Ok(is_in || self.waiting(row.py(), |table| table.insert(timeout))?)
    }

    fn insert_batch(
        &self,
        py: Python<'_>,
        rows: usize,
        columns: Vec<GivenColumn<'_>>,
        timeout: f64,
    ) -> PyResult<usize> {
        let mut held = Vec::new();
        for (name, values, offsets, is_text) in columns {
            let numbers = self.with(|table| {
                let column = table.column(name.as_bytes())?;
                Numbers::of(&values)
                    .and_then(|numbers| numbers.with_shape(&table.schema().0[column].shape, 1))
                    .map_err(|fault| table.in_column(column, fault))
            })?;
            held.push((name, numbers, offsets.map(|offsets| offsets.to_vec(py)).transpose()?, is_text));
        }
        let columns = held.iter().map(|(name, numbers, offsets, is_text)| BatchColumn {
            name: name.as_bytes(),
            values: if *is_text { Values(Element::Text, numbers.values().1) } else { numbers.values() },
            offsets: offsets.as_deref(),
        });
        let columns: Vec<BatchColumn<'_>> = columns.collect();
        self.waiting(py, |table| table.insert_batch(rows, &columns, foreign::timeout(timeout)?))
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.waiting(py, |table| table.flush())
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.waiting(py, |table| table.close())
    }

    /// Takes or reads one row. None is the end.
    fn find<'py>(
        &self,
        takes: bool,
        predicate: &str,
        equal: &Bound<'py, PyDict>,
        timeout: f64,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let is_found =
            self.search(if takes { Search::Take(1) } else { Search::Read }, predicate, equal, timeout)?;
        is_found.then(|| self.with(|table| Ok(to_row(equal.py(), table)))?).transpose()
    }

    fn last<'py>(&self, predicate: &str, equal: &Bound<'py, PyDict>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let is_found = self.search(Search::Last, predicate, equal, 0.0)?;
        is_found.then(|| self.with(|table| Ok(to_row(equal.py(), table)))?).transpose()
    }

    fn take_batch<'py>(
        &self,
        most: usize,
        predicate: &str,
        equal: &Bound<'py, PyDict>,
        timeout: f64,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let is_found = self.search(Search::Take(most), predicate, equal, timeout)?;
        is_found.then(|| self.with(|table| Ok(to_batch(equal.py(), table)))?).transpose()
    }

    fn delete(&self, predicate: &str, equal: &Bound<'_, PyDict>) -> PyResult<u64> {
        self.require(equal)?;
        self.waiting(equal.py(), |table| table.delete(predicate))
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, roles: &str, replaces: bool) -> PyResult<u64> {
        py.detach(|| with_role(|role| role.save(self.0.as_bytes(), &folder, roles, replaces))).map_err(raise)
    }

    fn load(&self, py: Python<'_>, folder: PathBuf, roles: &str) -> PyResult<u64> {
        py.detach(|| with_role(|role| role.load(self.0.as_bytes(), &folder, roles))).map_err(raise)
    }

    /// Starts a selection, and gives its number.
    fn select(&self, predicate: &str, equal: &Bound<'_, PyDict>) -> PyResult<u64> {
        static SELECTIONS: AtomicU64 = AtomicU64::new(0);
        let id = SELECTIONS.fetch_add(1, Ordering::Relaxed);
        self.require(equal)?;
        self.waiting(equal.py(), |table| table.select(id, predicate).map(|()| id))
    }

    fn next_rows<'py>(
        &self,
        py: Python<'py>,
        selection: u64,
        most: usize,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let count = self.waiting(py, |table| table.advance(selection, most))?;
        (0..count).map(|row| self.with(|table| table.seek(row).map(|()| to_row(py, table)))?).collect()
    }

    fn next_batch<'py>(
        &self,
        py: Python<'py>,
        selection: u64,
        most: usize,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let count = self.waiting(py, |table| table.advance(selection, most))?;
        (count > 0).then(|| self.with(|table| Ok(to_batch(py, table)))?).transpose()
    }

    /// The garbage collector may call this on any thread. The end of the role ends the selection anyway.
    fn end_selection(&self, selection: u64) {
        let _ = with_role(|role| role.table(self.0.as_bytes()).map(|table| table.end_selection(selection)));
    }
}

impl Table {
    fn with<T>(&self, call: impl FnOnce(&mut OpenTable<'_>) -> foreign::Result<T>) -> PyResult<T> {
        with_role(|role| call(role.table(self.0.as_bytes())?)).map_err(raise)
    }

    /// Makes a call without the GIL.
    fn waiting<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut OpenTable<'_>) -> foreign::Result<T> + Send,
    ) -> PyResult<T> {
        py.detach(|| self.with(call))
    }

    fn require(&self, equal: &Bound<'_, PyDict>) -> PyResult<()> {
        self.with(|table| {
            for_each_value(table, equal, |table, column, value| table.require(column, "==", value))
        })
    }

    /// Says whether rows are at hand, or the table has ended.
    fn search(
        &self,
        search: Search,
        predicate: &str,
        equal: &Bound<'_, PyDict>,
        seconds: f64,
    ) -> PyResult<bool> {
        let timeout = foreign::timeout(seconds).map_err(raise)?;
        let mut found = Found::NotYet;
        if roles_share_the_interpreter() && timeout != Some(Duration::ZERO) {
            self.require(equal)?;
            found = self.with(|table| table.search(search, predicate, Some(Duration::ZERO)))?;
        }
        if found == Found::NotYet {
            self.require(equal)?;
            found = self.waiting(equal.py(), |table| table.search(search, predicate, timeout))?;
        }
        match found {
            Found::NotYet => {
                Err(PyTimeoutError::new_err(format!("table `{}` had no match within {seconds} s", self.0)))
            }
            found => Ok(found != Found::Ended),
        }
    }
}

/// Starts a call afresh, with a value for each column that `values` names.
fn for_each_value<'t>(
    table: &mut OpenTable<'t>,
    values: &Bound<'_, PyDict>,
    mut give: impl FnMut(&mut OpenTable<'t>, usize, Values<'_>) -> foreign::Result<()>,
) -> foreign::Result<()> {
    table.reset();
    for (name, value) in values {
        let text = name.cast::<PyString>().ok().and_then(|name| name.to_str().ok());
        let text = text
            .ok_or_else(|| Kind::Type.because(format!("a column's name is text, not {}", describe(&name))))?;
        let column = table.column(text.as_bytes())?;
        let given = with_values(&value, &table.schema().0[column], |values| Ok(give(table, column, values)));
        given.map_err(|fault| table.in_column(column, fault))??;
    }
    Ok(())
}
