//! Calls that every thread of a group makes together.

use std::ffi::{c_char, c_int, c_void};

use spidercube_c_boundary as boundary;
use spidercube_foreign::{Fault, Kind, Terms, ValuesMut, with_role};

use crate::status::{Result, SPC_OK, guarded};
use crate::types::room;

/// Returns once every thread of some roles has called it, with all their earlier inserts visible.
/// `roles` is a list such as "generator, worker", or null for the caller's role.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_barrier(roles: *const c_char) -> c_int {
    guarded("spc_barrier", || {
        let roles = unsafe { boundary::text_or_empty(roles, "roles") }?;
        with_role(|role| {
            Ok(role.handle().barrier(role.group(roles)?).map(|()| SPC_OK).map_err(Fault::from)?)
        })
    })
}

unsafe fn sum(roles: *const c_char, terms: Terms, values: ValuesMut<'_>) -> Result<c_int> {
    let roles = unsafe { boundary::text_or_empty(roles, "roles") }?;
    with_role(|role| Ok(role.sum(roles, terms, values).map(|()| SPC_OK)?))
}

/// Replaces each of `count` values with its sum over the threads of `roles`. All get the same bits.
/// It fails on a thread that has taken durable tasks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_sum(
    roles: *const c_char,
    kind: c_int,
    values: *mut c_void,
    count: usize,
) -> c_int {
    guarded("spc_sum", || unsafe { sum(roles, Terms::All, room(kind, values, count)?) })
}

/// The same over the threads before this one along the sequence. The first gets zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_prefix_sum(
    roles: *const c_char,
    kind: c_int,
    values: *mut c_void,
    count: usize,
) -> c_int {
    guarded("spc_prefix_sum", || unsafe { sum(roles, Terms::Earlier, room(kind, values, count)?) })
}

/// Gives every thread of `roles` the `count` values of the one that `sends`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_broadcast(
    roles: *const c_char,
    sends: bool,
    kind: c_int,
    values: *mut c_void,
    count: usize,
) -> c_int {
    guarded("spc_broadcast", || {
        let roles = unsafe { boundary::text_or_empty(roles, "roles") }?;
        let ValuesMut(_, own) = unsafe { room(kind, values, count) }?;
        let sent = with_role(|role| role.broadcast(roles, sends.then_some(own)))?;
        if sent.len() != own.len() {
            let problem = format!("{} bytes were broadcast, and {} expected", sent.len(), own.len());
            return Err(Kind::Argument.because(problem).into());
        }
        own.copy_from_slice(&sent);
        Ok(SPC_OK)
    })
}

/// Saves a table as HDF5 files in a folder. One that is saved there already is an error, unless this `replaces` it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_save(
    table: *const c_char,
    folder: *const c_char,
    roles: *const c_char,
    replaces: bool,
) -> c_int {
    guarded("spc_save", || unsafe {
        let (table, folder) = (boundary::bytes(table, "table")?, boundary::path(folder, "folder")?);
        with_role(|role| {
            Ok(role
                .save(table, folder, boundary::text_or_empty(roles, "roles")?, replaces)
                .map(|_| SPC_OK)?)
        })
    })
}

/// Inserts the rows saved in a folder. Each thread of `roles`, which are producers, inserts a share.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_load(
    table: *const c_char,
    folder: *const c_char,
    roles: *const c_char,
) -> c_int {
    guarded("spc_load", || unsafe {
        let (table, folder) = (boundary::bytes(table, "table")?, boundary::path(folder, "folder")?);
        with_role(|role| {
            Ok(role.load(table, folder, boundary::text_or_empty(roles, "roles")?).map(|_| SPC_OK)?)
        })
    })
}
