//! Taking, selecting and deleting.

use std::ffi::{c_char, c_int, c_void};

use spidercube::Found;
use spidercube_c_boundary as boundary;
use spidercube_foreign::{self as foreign, OpenTable, Search};

use crate::status::{Result, SPC_ENDED, SPC_NOT_YET, SPC_OK, guarded, on_column, on_table};
use crate::types::given;

/// A thread has one selection on each table.
const SELECTION: u64 = 0;

#[inline]
unsafe fn matching<T>(
    table: *const c_char,
    predicate: *const c_char,
    call: impl FnOnce(&mut OpenTable<'_>, &str) -> foreign::Result<T>,
) -> Result<T> {
    unsafe { on_table(table, |table| Ok(call(table, boundary::text_or_empty(predicate, "predicate")?)?)) }
}

#[inline]
unsafe fn search(
    table: *const c_char,
    predicate: *const c_char,
    search: Search,
    timeout: f64,
) -> Result<Found<usize>> {
    unsafe {
        matching(table, predicate, |table, predicate| {
            table.search(search, predicate, foreign::timeout(timeout)?)
        })
    }
}

#[inline]
fn status_of(found: Found<usize>) -> c_int {
    match found {
        Found::Some(_) => SPC_OK,
        Found::NotYet => SPC_NOT_YET,
        Found::Ended => SPC_ENDED,
    }
}

/// Adds a condition to this thread's next call with a predicate on this table: the column must
/// compare so with one number, or with `count` bytes. `comparison` is "==", "<" or the like.
/// Values given in this way need no formatting or quoting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_where(
    table: *const c_char,
    column: *const c_char,
    comparison: *const c_char,
    kind: c_int,
    values: *const c_void,
    count: usize,
) -> c_int {
    guarded("spc_where", || unsafe {
        let comparison = String::from_utf8_lossy(boundary::bytes(comparison, "comparison")?);
        let value = given(kind, values, count)?;
        on_column(table, column, |table, column| {
            Ok(table.require(column, &comparison, value).map(|()| SPC_OK)?)
        })
    })
}

/// Takes a row that matches a predicate such as "pt > 0.5", or any row if that is null. No other
/// caller gets it. It waits while one may still come, and then gives `SPC_ENDED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_select_and_delete(table: *const c_char, predicate: *const c_char) -> c_int {
    guarded("spc_select_and_delete", || {
        unsafe { search(table, predicate, Search::Take(1), f64::INFINITY) }.map(status_of)
    })
}

/// The same, but after `timeout` seconds it gives `SPC_NOT_YET`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_try_select_and_delete(
    table: *const c_char,
    predicate: *const c_char,
    timeout: f64,
) -> c_int {
    guarded("spc_try_select_and_delete", || {
        unsafe { search(table, predicate, Search::Take(1), timeout) }.map(status_of)
    })
}

/// The same for up to `most` rows, of which it waits only for the first. `taken` gets their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_select_and_delete_batch(
    table: *const c_char,
    predicate: *const c_char,
    most: usize,
    timeout: f64,
    taken: *mut usize,
) -> c_int {
    guarded("spc_select_and_delete_batch", || unsafe {
        let taken = boundary::present(taken, "taken")?;
        taken.write(0);
        let found = search(table, predicate, Search::Take(most), timeout)?;
        taken.write(found.clone().into_option().unwrap_or(0));
        Ok(status_of(found))
    })
}

/// Reads one matching row and leaves it in the table. It waits up to `timeout` seconds for one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_select_one(
    table: *const c_char,
    predicate: *const c_char,
    timeout: f64,
) -> c_int {
    guarded("spc_select_one", || unsafe { search(table, predicate, Search::Read, timeout) }.map(status_of))
}

/// Reads the match with the highest key in an ordered table, or gives `SPC_ENDED` if there is none now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_select_last(table: *const c_char, predicate: *const c_char) -> c_int {
    guarded("spc_select_last", || unsafe { search(table, predicate, Search::Last, 0.0) }.map(status_of))
}

/// Starts to read every matching row, in place of this thread's earlier select on this table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_select(table: *const c_char, predicate: *const c_char) -> c_int {
    guarded("spc_select", || unsafe {
        matching(table, predicate, |table, predicate| table.select(SELECTION, predicate).map(|()| SPC_OK))
    })
}

/// Steps to the select's first or next row, or gives `SPC_ENDED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_next(table: *const c_char) -> c_int {
    guarded("spc_next", || unsafe {
        on_table(table, |table| Ok(if table.advance(SELECTION, 1)? == 0 { SPC_ENDED } else { SPC_OK }))
    })
}

/// Ends a select before its last row. The end of a role does the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_end_select(table: *const c_char) -> c_int {
    guarded("spc_end_select", || unsafe {
        on_table(table, |table| {
            table.end_selection(SELECTION);
            Ok(SPC_OK)
        })
    })
}

/// Removes the matching rows. `deleted`, unless null, gets their number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_delete(
    table: *const c_char,
    predicate: *const c_char,
    deleted: *mut u64,
) -> c_int {
    guarded("spc_delete", || unsafe {
        let count = matching(table, predicate, |table, predicate| table.delete(predicate))?;
        if let Some(deleted) = deleted.as_mut() {
            *deleted = count;
        }
        Ok(SPC_OK)
    })
}
