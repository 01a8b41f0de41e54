//! Inserting.

use std::ffi::{c_char, c_int, c_void};

use spidercube::Scalar;
use spidercube_c_boundary as boundary;
use spidercube_foreign::{self as foreign, BatchColumn, Element, Values};

use crate::status::{Result, SPC_NOT_YET, SPC_OK, guarded, on_column, on_table};
use crate::types::given;

#[inline]
unsafe fn set(table: *const c_char, column: *const c_char, values: Values<'_>) -> Result<c_int> {
    unsafe { on_column(table, column, |table, column| Ok(table.set(column, values).map(|()| SPC_OK)?)) }
}

/// Sets a column of this thread's next row for a table to a copy of `count` values, such as `SPC_F64`s.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_set(
    table: *const c_char,
    column: *const c_char,
    kind: c_int,
    values: *const c_void,
    count: usize,
) -> c_int {
    guarded("spc_set", || unsafe { set(table, column, given(kind, values, count)?) })
}

/// Sets a column of the next row to an integer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_set_int(table: *const c_char, column: *const c_char, value: i64) -> c_int {
    guarded("spc_set_int", || unsafe {
        set(table, column, Values(Element::Number(Scalar::I64), &value.to_le_bytes()))
    })
}

/// Sets a column of the next row to a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_set_double(table: *const c_char, column: *const c_char, value: f64) -> c_int {
    guarded("spc_set_double", || unsafe {
        set(table, column, Values(Element::Number(Scalar::F64), &value.to_le_bytes()))
    })
}

/// Sets a column of the next row to a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_set_text(
    table: *const c_char,
    column: *const c_char,
    text: *const c_char,
) -> c_int {
    guarded("spc_set_text", || unsafe {
        set(table, column, Values(Element::Text, boundary::bytes(text, "text")?))
    })
}

#[inline]
unsafe fn insert(table: *const c_char, timeout: f64) -> Result<c_int> {
    let is_in = unsafe { on_table(table, |table| Ok(table.insert(foreign::timeout(timeout)?)?)) }?;
    Ok(if is_in { SPC_OK } else { SPC_NOT_YET })
}

/// Inserts the row whose every column has been set, waiting while the table is full.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_insert(table: *const c_char) -> c_int {
    guarded("spc_insert", || unsafe { insert(table, f64::INFINITY) })
}

/// The same, but after `timeout` seconds it gives `SPC_NOT_YET`, and the columns stay set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_try_insert(table: *const c_char, timeout: f64) -> c_int {
    guarded("spc_try_insert", || unsafe { insert(table, timeout) })
}

/// One column of a batch of rows.
#[repr(C)]
pub struct spc_column {
    /// Its name in the table.
    name: *const c_char,
    /// The type of the values, such as `SPC_F64`.
    kind: c_int,
    /// The values of all rows, one row after another.
    values: *const c_void,
    /// How many those are.
    count: usize,
    /// For text and arrays: where each row starts among them, and where the last ends.
    /// If it is null, all rows are equally long.
    offsets: *const i64,
}

/// Inserts `rows` rows from `count` columns. It gives `SPC_NOT_YET` if the table stays full for
/// `timeout` seconds. `inserted`, unless null, gets the number of rows that went in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_insert_batch(
    table: *const c_char,
    rows: usize,
    columns: *const spc_column,
    count: usize,
    timeout: f64,
    inserted: *mut usize,
) -> c_int {
    guarded("spc_insert_batch", || unsafe {
        let columns = boundary::slice(columns, count, "columns")?.iter().map(|column| {
            let offsets = (!column.offsets.is_null())
                .then(|| boundary::slice(column.offsets, rows.saturating_add(1), "offsets"));
            Ok(BatchColumn {
                name: boundary::bytes(column.name, "name")?,
                values: given(column.kind, column.values, column.count)?,
                offsets: offsets.transpose()?,
            })
        });
        let columns: Vec<BatchColumn<'_>> = columns.collect::<Result<_>>()?;
        inserted.as_mut().into_iter().for_each(|inserted| *inserted = 0);
        let accepted =
            on_table(table, |table| Ok(table.insert_batch(rows, &columns, foreign::timeout(timeout)?)?))?;
        if let Some(inserted) = inserted.as_mut() {
            *inserted = accepted;
        }
        Ok(if accepted == rows { SPC_OK } else { SPC_NOT_YET })
    })
}

/// Returns once this thread's inserts are visible to all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_flush(table: *const c_char) -> c_int {
    guarded("spc_flush", || unsafe { on_table(table, |table| Ok(table.flush().map(|()| SPC_OK)?)) })
}

/// Declares that this thread will insert no more. The end of a role does the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_close(table: *const c_char) -> c_int {
    guarded("spc_close", || unsafe { on_table(table, |table| Ok(table.close().map(|()| SPC_OK)?)) })
}
