//! Makes one member's trouble with a file the failure of all, so that none waits for it.

use spidercube::{Failure, Group, Handle, Row};
use spidercube_files::Error;

/// Gives every member the failure of the first that has one. *Collective.*
pub(crate) fn agree<T>(handle: &Handle<'_>, group: Group, result: Result<T, Failure>) -> Result<T, Failure> {
    let have_failed = handle.gather(group, result.is_err().into())?;
    let Some(first) = have_failed.iter().position(|&has_failed| has_failed == 1) else { return result };
    let is_first = handle.place_in_group(group)?.0 == first;
    Err(handle.broadcast(group, result.err().filter(|_| is_first).as_ref())?)
}

/// Runs `work` on the first member, and gives its result to all. *Collective.*
pub(crate) fn on_first<R: Row>(
    handle: &Handle<'_>,
    group: Group,
    work: impl FnOnce() -> Result<R, Error>,
) -> Result<R, Failure> {
    let is_first = handle.place_in_group(group)?.0 == 0;
    let result = agree(handle, group, is_first.then(work).transpose().map_err(Failure::from))?;
    Ok(handle.broadcast(group, result.as_ref())?)
}
