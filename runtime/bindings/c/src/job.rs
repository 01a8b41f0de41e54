//! Roles, and running a job.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int, c_void};

use spidercube::Failure;
use spidercube_c_boundary::{self as boundary, BadArgument};
use spidercube_foreign::{self as foreign, Program, world};

use crate::status::{Result, SPC_OK, as_role, check_errors_were_read, guarded, guarded_value, remember};

/// The code of a role. It runs on a thread of its own, and its end closes its tables.
#[expect(non_camel_case_types, reason = "it is a C name")]
pub type spc_code = Option<unsafe extern "C" fn(context: *mut c_void)>;

thread_local! {
    static PROGRAMS: RefCell<Vec<Program>> = RefCell::default();
    static SUMMARY: RefCell<CString> = RefCell::default();
}

unsafe fn declare(
    role: *const c_char,
    code: spc_code,
    context: *mut c_void,
    is_thread_safe: bool,
) -> Result<c_int> {
    let role = String::from_utf8_lossy(unsafe { boundary::bytes(role, "role") }?).into_owned();
    let code = code.ok_or_else(|| BadArgument("`code` is a null pointer".into()))?;
    let context = context.expose_provenance();
    let code = Box::new(move || {
        unsafe { code(std::ptr::with_exposed_provenance_mut(context)) };
        check_errors_were_read()
    });
    PROGRAMS.with_borrow_mut(|programs| programs.push(Program { role, is_thread_safe, code }));
    Ok(SPC_OK)
}

/// Gives a role of this thread's next job its code, which one thread runs on each of the role's ranks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_role(role: *const c_char, code: spc_code, context: *mut c_void) -> c_int {
    guarded("spc_role", || unsafe { declare(role, code, context, false) })
}

/// Like `spc_role`, for thread-safe code, which runs on as many threads as the layout says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_threaded_role(
    role: *const c_char,
    code: spc_code,
    context: *mut c_void,
) -> c_int {
    guarded("spc_threaded_role", || unsafe { declare(role, code, context, true) })
}

/// Runs the job in this layout file until every role has ended, and gives an exit status for `main`.
/// If that is not 0, the first rank has printed why, and `spc_last_error` has the text.
/// Without an earlier `spc_start` or `spc_adopt`, it starts and finishes by itself. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_run(layout: *const c_char) -> c_int {
    let status = guarded("spc_run", || {
        let (layout, programs) = (unsafe { boundary::path(layout, "layout") }?, PROGRAMS.take());
        let starts = world::place().is_err();
        if starts {
            world::start()?;
        }
        let outcome = foreign::run(layout, programs);
        if starts {
            world::finish()?;
        }
        SUMMARY.set(boundary::c_string(&outcome.as_ref().map(ToString::to_string).unwrap_or_default()));
        Ok(outcome.map_or_else(exit_status, |_| SPC_OK))
    });
    match check_errors_were_read() {
        Ok(()) => status,
        Err(failure) => {
            crate::status::spc_status();
            foreign::report(&failure);
            exit_status(failure)
        }
    }
}

fn exit_status(failure: Failure) -> c_int {
    remember(&failure.message);
    failure.status.into()
}

/// The counters of this thread's latest job, as one line a table.
#[unsafe(no_mangle)]
pub extern "C" fn spc_summary() -> *const c_char {
    guarded_value("spc_summary", c"".as_ptr(), || Ok(SUMMARY.with_borrow(|summary| summary.as_ptr())))
}

/// This thread's number among those that run its role on this rank, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_thread() -> c_int {
    guarded_value("spc_thread", -1, || as_role(|role| Ok(role.handle().thread() as c_int)))
}

/// This rank's position among the ranks of its role, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_role_rank() -> c_int {
    guarded_value("spc_role_rank", -1, || as_role(|role| Ok(role.handle().place_in_role().0 as c_int)))
}

/// How many ranks this role has, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_role_ranks() -> c_int {
    guarded_value("spc_role_ranks", -1, || as_role(|role| Ok(role.handle().place_in_role().1 as c_int)))
}
