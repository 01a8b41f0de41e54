//! Rows as dicts, and batches as dicts of columns.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use spidercube::{Column, ColumnType, Scalar, Value};
use spidercube_foreign::{Element, Fault, Kind, OpenTable, Values};

use crate::arrays::{Numbers, check_unmasked, describe, filled, to_array};

/// Gives `call` a Python value as values for this column.
pub fn with_values<T>(
    value: &Bound<'_, PyAny>,
    Column { kind: column, shape, .. }: &Column,
    call: impl FnOnce(Values<'_>) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let refuse = |problem: String| Err(Kind::Type.because(problem));
    if let Ok(text) = value.cast::<PyString>() {
        return call(Values(
            Element::Text,
            text.to_str().map_err(|error| Kind::Type.because(error))?.as_bytes(),
        ));
    }
    let (scalar, bytes) = match *column {
        ColumnType::Array(element) if element != Scalar::U8 && value.is_instance_of::<PyBytes>() => {
            return refuse(format!("numbers belong, not {}", describe(value)));
        }
        ColumnType::Array(_) => return call(Numbers::of(value)?.with_shape(shape, 0)?.values()),
        ColumnType::Text => return refuse(format!("text belongs, not {}", describe(value))),
        ColumnType::Scalar(_) => match check_unmasked(value).map(|()| number(value))? {
            Some(number) => number,
            None if value.is_instance_of::<PyInt>() => {
                return refuse(format!("{value} does not fit into 64 bits"));
            }
            None => return refuse(format!("one {column} belongs, not {}", describe(value))),
        },
    };
    call(Values(Element::Number(scalar), &bytes))
}

fn number(value: &Bound<'_, PyAny>) -> Option<(Scalar, [u8; 8])> {
    let signed = |integer: i64| (Scalar::I64, integer.to_le_bytes());
    let float = || value.extract().ok().filter(|_| !value.is_instance_of::<PyInt>());
    (value.cast::<PyFloat>().ok().map(|float| (Scalar::F64, float.value().to_le_bytes())))
        .or_else(|| value.extract().ok().map(signed))
        .or_else(|| value.extract().ok().map(|integer: u64| (Scalar::U64, integer.to_le_bytes())))
        .or_else(|| value.extract().ok().map(|truth: bool| signed(truth.into())))
        .or_else(|| float().map(|float: f64| (Scalar::F64, float.to_le_bytes())))
}

fn to_python<'py>(py: Python<'py>, column: ColumnType, values: Values<'_>) -> PyResult<Bound<'py, PyAny>> {
    match column {
        ColumnType::Scalar(Scalar::Bool) => (values.1[0] != 0).into_bound_py_any(py),
        ColumnType::Scalar(scalar) => match scalar.read(values.1) {
            Value::Int(integer @ ..0) => (integer as i64).into_bound_py_any(py),
            Value::Int(integer) => (integer as u64).into_bound_py_any(py),
            Value::Float(float) => float.into_bound_py_any(py),
            Value::Bytes(bytes) => bytes.into_bound_py_any(py),
        },
        ColumnType::Text => String::from_utf8_lossy(values.1).into_bound_py_any(py),
        ColumnType::Array(Scalar::U8) => Ok(PyBytes::new(py, values.1).into_any()),
        ColumnType::Array(scalar) => filled(py, scalar, values.count(), |room| values.copy_to(room)),
    }
}

/// The current row.
pub fn to_row<'py>(py: Python<'py>, table: &OpenTable<'_>) -> PyResult<Bound<'py, PyDict>> {
    let row = PyDict::new(py);
    for (at, column) in table.schema().0.iter().enumerate() {
        let values = table.get(at).map_err(crate::errors::raise)?;
        let value = match &column.shape[..] {
            [] => to_python(py, column.kind, values)?,
            shape => filled(py, column.kind.element(), values.count(), |room| values.copy_to(room))?
                .call_method1("reshape", (shape,))?,
        };
        row.set_item(&column.name, value)?;
    }
    Ok(row)
}

/// The rows at hand. Numbers are an array, text is a list, and arrays are a pair of values and offsets.
pub fn to_batch<'py>(py: Python<'py>, table: &OpenTable<'_>) -> PyResult<Bound<'py, PyDict>> {
    let batch = PyDict::new(py);
    for (at, column) in table.schema().0.iter().enumerate() {
        let converted = match column.kind {
            ColumnType::Scalar(scalar) => {
                filled(py, scalar, table.rows_at_hand(), |room| table.copy_column(at, room, drop))?
            }
            ColumnType::Text => {
                PyList::new(py, table.each(at).map(|text| String::from_utf8_lossy(text.1)))?.into_any()
            }
            ColumnType::Array(scalar) if !column.shape.is_empty() => {
                filled(py, scalar, table.column_length(at), |room| table.copy_column(at, room, drop))?
                    .call_method1("reshape", ([&[table.rows_at_hand()], &column.shape[..]].concat(),))?
            }
            ColumnType::Array(scalar) => {
                let mut offsets = vec![0];
                let values = filled(py, scalar, table.column_length(at), |room| {
                    table.copy_column(at, room, |end| offsets.push(end as i64))
                })?;
                (values, to_array(py, &offsets)?).into_bound_py_any(py)?
            }
        };
        batch.set_item(&column.name, converted)?;
    }
    Ok(batch)
}
