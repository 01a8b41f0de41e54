//! Reading the rows that a call has found.

use std::ffi::{c_char, c_int, c_void};

use spidercube::Scalar;
use spidercube_c_boundary as boundary;
use spidercube_foreign::{Element, Kind, ValuesMut};

use crate::status::{Result, SPC_OK, guarded, guarded_value, on_column, on_table};
use crate::types::room;

/// Copies a column to the start of `target`, or to all of it if `must_fill`, and counts its values.
#[inline]
unsafe fn get(
    table: *const c_char,
    column: *const c_char,
    target: ValuesMut<'_>,
    must_fill: bool,
) -> Result<usize> {
    let ValuesMut(element, target) = target;
    unsafe {
        on_column(table, column, |table, column| {
            let values = table.get(column)?;
            let (count, size) = (values.count(), values.count() * element.width());
            let copied = if size > target.len() || must_fill && size < target.len() {
                let room = target.len() / element.width();
                let remedy = if count < room {
                    "to fill only the start of an array, give spc_get a `count`"
                } else {
                    "spc_length tells how much room the row needs"
                };
                Err(Kind::Type.because(format!(
                    "the row has {count} of {}, and the variable {room} of {element}; {remedy}",
                    values.0
                )))
            } else {
                values.copy_to(ValuesMut(element, &mut target[..size]))
            };
            Ok(copied.map(|()| count).map_err(|fault| table.in_column(column, fault))?)
        })
    }
}

#[inline]
unsafe fn get_number(table: *const c_char, column: *const c_char, scalar: Scalar) -> Result<[u8; 8]> {
    let mut bytes = [0; 8];
    unsafe { get(table, column, ValuesMut(Element::Number(scalar), &mut bytes), true) }?;
    Ok(bytes)
}

/// Copies a column of the current row into room for `capacity` values, such as `SPC_F64`s.
/// `count` gets their number. If it is null, they must fill the room exactly.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_get(
    table: *const c_char,
    column: *const c_char,
    kind: c_int,
    values: *mut c_void,
    capacity: usize,
    count: *mut usize,
) -> c_int {
    guarded("spc_get", || unsafe {
        let copied = get(table, column, room(kind, values, capacity)?, count.is_null())?;
        if let Some(count) = count.as_mut() {
            *count = copied;
        }
        Ok(SPC_OK)
    })
}

/// An integer of the current row, or 0 after an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_get_int(table: *const c_char, column: *const c_char) -> i64 {
    guarded_value("spc_get_int", 0, || {
        unsafe { get_number(table, column, Scalar::I64) }.map(i64::from_le_bytes)
    })
}

/// A number of the current row, or NaN after an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_get_double(table: *const c_char, column: *const c_char) -> f64 {
    guarded_value("spc_get_double", f64::NAN, || {
        unsafe { get_number(table, column, Scalar::F64) }.map(f64::from_le_bytes)
    })
}

/// Copies text of the current row, and a NUL behind it, into `capacity` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_get_text(
    table: *const c_char,
    column: *const c_char,
    text: *mut c_char,
    capacity: usize,
) -> c_int {
    guarded("spc_get_text", || unsafe {
        let text: &mut [u8] = boundary::slice_mut(text.cast(), capacity, "text")?;
        *text.first_mut().ok_or_else(|| Kind::Argument.because("`capacity` is 0"))? = 0;
        let length = get(table, column, ValuesMut(Element::Text, &mut text[..capacity - 1]), false)?;
        text[length] = 0;
        Ok(SPC_OK)
    })
}

/// How many values or bytes a column of the current row has, or 0 after an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_length(table: *const c_char, column: *const c_char) -> usize {
    guarded_value("spc_length", 0, || unsafe {
        on_column(table, column, |table, column| Ok(table.get(column)?.count()))
    })
}

/// Makes this row of the latest batch, counted from 0, the current row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_seek(table: *const c_char, row: usize) -> c_int {
    guarded("spc_seek", || unsafe { on_table(table, |table| Ok(table.seek(row).map(|()| SPC_OK)?)) })
}

/// How many values a column has in all the rows of the latest batch, or 0 after an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_column_length(table: *const c_char, column: *const c_char) -> usize {
    guarded_value("spc_column_length", 0, || unsafe {
        on_column(table, column, |table, column| Ok(table.column_length(column)))
    })
}

/// Copies a column of all the rows of the latest batch into room for `capacity` values. `offsets`,
/// unless null, has room for one more than the rows, and gets where each starts and the last ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_get_column(
    table: *const c_char,
    column: *const c_char,
    kind: c_int,
    values: *mut c_void,
    capacity: usize,
    offsets: *mut i64,
) -> c_int {
    guarded("spc_get_column", || unsafe {
        on_column(table, column, |table, column| {
            let wanted = if offsets.is_null() { 0 } else { table.rows_at_hand() + 1 };
            let mut offsets = boundary::slice_mut(offsets, wanted, "offsets")?.iter_mut();
            let mut note = |offset: usize| offsets.next().into_iter().for_each(|next| *next = offset as i64);
            note(0);
            table.copy_column(column, room(kind, values, capacity)?, note)?;
            Ok(SPC_OK)
        })
    })
}

/// Bytes in the library's memory. They are not aligned.
#[repr(C)]
pub struct spc_bytes {
    /// The first.
    data: *const u8,
    /// How many there are.
    size: usize,
}

/// Points one of `capacity` views at a column of each row found, without copying it.
/// They are valid until this thread next looks for rows in this table, or its role ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_view_column(
    table: *const c_char,
    column: *const c_char,
    views: *mut spc_bytes,
    capacity: usize,
) -> c_int {
    guarded("spc_view_column", || unsafe {
        on_column(table, column, |table, column| {
            let (views, rows) = (boundary::slice_mut(views, capacity, "views")?, table.each(column));
            if rows.len() > capacity {
                return Err(Kind::Argument
                    .because(format!("there are {} rows, and {capacity} views", rows.len()))
                    .into());
            }
            for (view, values) in views.iter_mut().zip(rows) {
                *view = spc_bytes { data: values.1.as_ptr(), size: values.1.len() };
            }
            Ok(SPC_OK)
        })
    })
}
