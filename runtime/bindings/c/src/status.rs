//! Status codes, and each thread's latest error.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};

use spidercube::Failure;
use spidercube_c_boundary::{self as boundary, BadArgument};
use spidercube_foreign::{Fault, Kind, OpenTable, fail, with_role};

/// The call succeeded.
pub const SPC_OK: c_int = 0;
/// Every producer has closed and no match remains, or a select has no further row.
pub const SPC_ENDED: c_int = 1;
/// The time ran out before there was a match, or room.
pub const SPC_NOT_YET: c_int = 2;
/// Durable work winds down, so this task was not inserted. The next run makes it again.
pub const SPC_STOPPING: c_int = 3;
/// A null pointer, a bad size or predicate, or a row that lacks a column.
pub const SPC_ERROR_ARGUMENT: c_int = -1;
/// There is no such table, column or role.
pub const SPC_ERROR_NAME: c_int = -2;
/// A value does not suit its column or its variable.
pub const SPC_ERROR_TYPE: c_int = -3;
/// The call is not possible on this thread, in this role or at this time.
pub const SPC_ERROR_STATE: c_int = -4;
/// The table is closed, or is full with nobody left to take from it.
pub const SPC_ERROR_CLOSED: c_int = -5;
/// Every thread of the job waits for another.
pub const SPC_ERROR_DEADLOCK: c_int = -6;
/// A file could not be read or written.
pub const SPC_ERROR_FILE: c_int = -7;
/// The library has a bug.
pub const SPC_ERROR_INTERNAL: c_int = -8;

thread_local! {
    /// The status of an error that the caller has not yet asked about.
    static UNREAD: Cell<c_int> = const { Cell::new(SPC_OK) };
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// A status. Its message waits in [`MESSAGE`], which keeps every result as small as two integers.
pub(crate) struct Error(c_int);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl From<Fault> for Error {
    #[cold]
    fn from(fault: Fault) -> Self {
        let (kind, message) = fault.into_parts();
        remember(&message);
        Self(status_of(kind))
    }
}

impl From<BadArgument> for Error {
    #[cold]
    fn from(BadArgument(problem): BadArgument) -> Self {
        Kind::Argument.because(problem).into()
    }
}

/// Runs the body of a function that returns a status.
#[inline(always)]
pub(crate) fn guarded(function: &str, body: impl FnOnce() -> Result<c_int>) -> c_int {
    if UNREAD.get() != SPC_OK {
        fail(&unread_error());
    }
    let mut status = SPC_OK;
    let ended =
        boundary::without_panic(|| status = body().unwrap_or_else(|Error(status)| raise(status, function)));
    ended.map_or_else(|panic| raise_panic(function, &panic), |()| status)
}

/// Runs the body of a function that returns a value, which is `otherwise` after an error.
#[inline]
pub(crate) fn guarded_value<T>(function: &str, otherwise: T, body: impl FnOnce() -> Result<T>) -> T {
    let mut value = otherwise;
    guarded(function, || {
        value = body()?;
        Ok(SPC_OK)
    });
    value
}

#[inline(always)]
pub(crate) unsafe fn on_table<T>(
    table: *const c_char,
    call: impl FnOnce(&mut OpenTable<'_>) -> Result<T>,
) -> Result<T> {
    let name = unsafe { boundary::bytes(table, "table") }?;
    with_role(|role| call(role.table(name)?))
}

#[inline]
pub(crate) unsafe fn on_column<T>(
    table: *const c_char,
    column: *const c_char,
    call: impl FnOnce(&mut OpenTable<'_>, usize) -> Result<T>,
) -> Result<T> {
    unsafe {
        on_table(table, |table| {
            let column = table.column(boundary::bytes(column, "column")?)?;
            call(table, column)
        })
    }
}

/// An error that goes unnoticed would lose or spoil rows, so it fails its task or its job.
#[inline]
pub(crate) fn check_errors_were_read() -> std::result::Result<(), Failure> {
    if UNREAD.get() == SPC_OK { Ok(()) } else { Err(unread_error()) }
}

#[cold]
fn unread_error() -> Failure {
    Failure::new(take_message())
}

fn take_message() -> String {
    MESSAGE.try_with(|message| message.take()).unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn remember(message: &str) {
    // A call from an exit handler may come after the thread's variables have gone.
    let _ = MESSAGE.try_with(|latest| latest.replace(boundary::c_string(message)));
}

#[cold]
fn raise_panic(function: &str, panic: &str) -> c_int {
    remember(panic);
    raise(SPC_ERROR_INTERNAL, function)
}

#[cold]
fn raise(status: c_int, function: &str) -> c_int {
    remember(&format!("{function}: {}", take_message()));
    UNREAD.set(status.min(SPC_OK));
    status
}

fn status_of(kind: Kind) -> c_int {
    match kind {
        Kind::Argument => SPC_ERROR_ARGUMENT,
        Kind::Name => SPC_ERROR_NAME,
        Kind::Type => SPC_ERROR_TYPE,
        Kind::State => SPC_ERROR_STATE,
        Kind::Closed => SPC_ERROR_CLOSED,
        Kind::Deadlock => SPC_ERROR_DEADLOCK,
        Kind::Stopping => SPC_STOPPING,
        Kind::File => SPC_ERROR_FILE,
    }
}

/// The status of this thread's unread error, or `SPC_OK`. The error then counts as read.
#[unsafe(no_mangle)]
pub extern "C" fn spc_status() -> c_int {
    UNREAD.replace(SPC_OK)
}

/// The text of this thread's latest error, valid until its next. The error then counts as read.
#[unsafe(no_mangle)]
pub extern "C" fn spc_last_error() -> *const c_char {
    UNREAD.set(SPC_OK);
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Fails the durable task in hand with this message, or else ends the whole job at once with
/// status 1. It does not return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_fail(message: *const c_char) {
    let message = unsafe { boundary::bytes(message, "message") }.unwrap_or(b"the program gave up");
    fail(&Failure::new(String::from_utf8_lossy(message)))
}
