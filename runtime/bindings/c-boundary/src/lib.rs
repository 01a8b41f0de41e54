//! What the project's C libraries do at their edge: they check pointers, and let no panic out.
#![expect(unsafe_code, reason = "C passes pointers")]

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr::NonNull;

/// What is wrong with an argument.
#[derive(Debug)]
pub struct BadArgument(pub String);

type Checked<T> = Result<T, BadArgument>;

/// Refuses a null pointer as the argument called `name`.
#[inline]
pub fn present<T>(pointer: *const T, name: &str) -> Checked<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| BadArgument(format!("`{name}` is a null pointer")))
}

/// The bytes of a C string.
///
/// # Safety
/// Here and below, a pointer is null, or valid for what it is said to hold for as long as the result is used.
#[inline]
pub unsafe fn bytes<'a>(text: *const c_char, name: &str) -> Checked<&'a [u8]> {
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(present(text, name)?.as_ptr()) }.to_bytes())
}

/// A C string as text, where null means none.
///
/// # Safety
/// See [`bytes`].
#[inline]
pub unsafe fn text_or_empty<'a>(text: *const c_char, name: &str) -> Checked<&'a str> {
    if text.is_null() {
        return Ok("");
    }
    // SAFETY: the caller's promise.
    std::str::from_utf8(unsafe { bytes(text, name) }?)
        .map_err(|_| BadArgument(format!("`{name}` is not UTF-8")))
}

/// A C string as a path.
///
/// # Safety
/// See [`bytes`].
pub unsafe fn path<'a>(text: *const c_char, name: &str) -> Checked<&'a Path> {
    // SAFETY: the caller's promise.
    Ok(Path::new(OsStr::from_bytes(unsafe { bytes(text, name) }?)))
}

/// The start of `count` values, which may be null only if there are none.
#[inline]
fn start<T>(values: *const T, count: usize, name: &str) -> Checked<*mut T> {
    if count == 0 {
        return Ok(NonNull::dangling().as_ptr());
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(BadArgument(format!("the size of `{name}` is negative or far too large")));
    }
    if !values.is_aligned() {
        return Err(BadArgument(format!("`{name}` is not aligned")));
    }
    Ok(present(values, name)?.as_ptr())
}

/// An array.
///
/// # Safety
/// See [`bytes`].
#[inline]
pub unsafe fn slice<'a, T>(values: *const T, count: usize, name: &str) -> Checked<&'a [T]> {
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(start(values, count, name)?, count) })
}

/// An array to fill.
///
/// # Safety
/// See [`bytes`].
#[inline]
pub unsafe fn slice_mut<'a, T>(values: *mut T, count: usize, name: &str) -> Checked<&'a mut [T]> {
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(start(values, count, name)?, count) })
}

/// Text for C, in which a NUL has become a space.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Runs `call`, and gives the message of a panic in it.
#[inline]
pub fn without_panic<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        format!("spidercube has a bug: {cause}")
    })
}
