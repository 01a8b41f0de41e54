//! Roles, and running a job.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int, c_void};

use spidercube::{Failure, StopSignals};
use spidercube_c_boundary::{self as boundary, BadArgument};
use spidercube_foreign::{self as foreign, Program, Recipe, with_role, world};

use crate::status::{Result, SPC_OK, check_errors_were_read, guarded, guarded_value, remember};

/// The code of a role. Its end closes its tables.
#[expect(non_camel_case_types, reason = "it is a C name")]
pub type spc_code = Option<unsafe extern "C" fn(context: *mut c_void)>;

thread_local! {
    static RECIPE: RefCell<Recipe> = RefCell::default();
    static SUMMARY: RefCell<CString> = RefCell::default();
}

unsafe fn declare(
    role: *const c_char,
    code: spc_code,
    context: *mut c_void,
    is_thread_safe: bool,
) -> Result<c_int> {
    let role = unsafe { text(role, "role") }?;
    let code = code.ok_or_else(|| BadArgument("`code` is a null pointer".into()))?;
    let context = context.expose_provenance();
    let code = Box::new(move || {
        unsafe { code(std::ptr::with_exposed_provenance_mut(context)) };
        check_errors_were_read()
    });
    RECIPE.with_borrow_mut(|recipe| recipe.programs.push(Program { role, is_thread_safe, code }));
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

/// Makes the next job durable: a row of table `tasks` is done once a row of table `results` with the
/// same integer in column `key` is on disk. A rerun skips what is done, and the last writes the HDF5
/// file `output`. The library is the consumer of `results`. Workers insert one result for each task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_durable(
    output: *const c_char,
    tasks: *const c_char,
    results: *const c_char,
    key: *const c_char,
) -> c_int {
    guarded("spc_durable", || unsafe {
        let (output, names) = (
            boundary::path(output, "output")?,
            [text(tasks, "tasks")?, text(results, "results")?, text(key, "key")?],
        );
        Ok(RECIPE.with_borrow_mut(|recipe| recipe.durable(output.to_owned(), names)).map(|()| SPC_OK)?)
    })
}

/// Sets an option of the next job: "status_file" or "record_file", and after `spc_durable` also
/// "start", "input", "setting", "build", "ignore", "keep" or "time_limit".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_option(name: *const c_char, value: *const c_char) -> c_int {
    guarded("spc_option", || unsafe {
        let (name, value) = (text(name, "name")?, text(value, "value")?);
        Ok(RECIPE.with_borrow_mut(|recipe| recipe.option(&name, &value)).map(|()| SPC_OK)?)
    })
}

unsafe fn text(text: *const c_char, name: &str) -> Result<String> {
    Ok(unsafe { boundary::text_or_empty(boundary::present(text, name)?.as_ptr(), name) }?.to_owned())
}

/// Whether an earlier run has done this key. Workers skip such tasks, so a generator need not ask.
#[unsafe(no_mangle)]
pub extern "C" fn spc_is_done(key: u64) -> bool {
    guarded_value("spc_is_done", false, || with_role(|role| Ok(role.is_done(key))))
}

/// Whether durable work winds down, so that a generator may return.
#[unsafe(no_mangle)]
pub extern "C" fn spc_is_stopping() -> bool {
    guarded_value("spc_is_stopping", false, || with_role(|role| Ok(role.handle().is_stopping())))
}

/// Runs the job in this layout file until every role has ended, and gives an exit status for `main`.
/// If that is not 0, the first rank has printed why, and `spc_last_error` has the text.
/// Without an earlier `spc_start` or `spc_adopt`, it starts and finishes by itself. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_run(layout: *const c_char) -> c_int {
    let status = guarded("spc_run", || {
        let (layout, recipe) = (unsafe { boundary::path(layout, "layout") }?, RECIPE.take());
        let starts = world::place().is_err();
        if starts {
            world::start()?;
        }
        let outcome = foreign::run(layout, recipe).inspect_err(foreign::report_once);
        // Launchers repeat their signals, and finishing takes a while.
        let _signals = StopSignals::caught().map(|_| StopSignals::catch());
        if starts {
            world::finish()?;
        }
        SUMMARY.set(boundary::c_string(outcome.as_deref().unwrap_or_default()));
        Ok(outcome.map_or_else(exit_status, |_| SPC_OK))
    });
    match check_errors_were_read() {
        Ok(()) => status,
        Err(failure) => {
            crate::status::spc_status();
            spidercube::report(&failure);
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

/// This thread's number among the threads or workers of its role on this rank, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_thread() -> c_int {
    guarded_value("spc_thread", -1, || with_role(|role| Ok(role.handle().thread() as c_int)))
}

/// This rank's position among the ranks of its role, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_role_rank() -> c_int {
    guarded_value("spc_role_rank", -1, || with_role(|role| Ok(role.handle().place_in_role().0 as c_int)))
}

/// How many ranks this role has, or -1 after an error.
#[unsafe(no_mangle)]
pub extern "C" fn spc_role_ranks() -> c_int {
    guarded_value("spc_role_ranks", -1, || with_role(|role| Ok(role.handle().place_in_role().1 as c_int)))
}
