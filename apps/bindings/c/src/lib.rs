//! The tracker for C and C++. `include/spidercube_tracker.h` is generated from here.
//!
//! # Safety
//! Every function trusts a pointer that is not null to be valid for what its description says, and
//! keeps none past its return.
#![expect(unsafe_code, clippy::missing_safety_doc, reason = "one rule, above, holds for all")]

mod arguments;
mod results;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use spidercube_c_boundary::{self as boundary, BadArgument};
use spidercube_tracker_arrays::{Tracker, with_default_floats};
use spidercube_tracking::status;

use crate::arguments::{spc_hit_lists, spc_hits};
use crate::results::{keep_event, keep_lists, spc_event};

/// Finds and fits the tracks of one detector.
#[expect(non_camel_case_types, reason = "it is a C name")]
pub struct spc_tracker;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// A tracker's pointer is its key here and points nowhere, so a stale one is recognised.
fn trackers() -> MutexGuard<'static, BTreeMap<usize, Arc<Tracker>>> {
    static TRACKERS: Mutex<BTreeMap<usize, Arc<Tracker>>> = Mutex::new(BTreeMap::new());
    TRACKERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn look_up(tracker: *const spc_tracker) -> Result<Arc<Tracker>, BadArgument> {
    boundary::present(tracker, "tracker")?;
    trackers().get(&tracker.addr()).cloned().ok_or_else(|| BadArgument("the tracker has been freed".into()))
}

fn replace(tracker: *const spc_tracker, changed: Tracker) {
    trackers().entry(tracker.addr()).and_modify(|own| *own = Arc::new(changed));
}

fn guarded(function: &str, body: impl FnOnce() -> Result<(), BadArgument>) -> c_int {
    let outcome = with_default_floats(|| boundary::without_panic(body));
    let (Ok(Err(BadArgument(message))) | Err(message)) = outcome else { return 0 };
    let _ = MESSAGE.try_with(|latest| latest.replace(boundary::c_string(&format!("{function}: {message}"))));
    -1
}

fn bad_event(why: u32) -> BadArgument {
    BadArgument(format!("the event is one of those {}", status::describe(why)))
}

/// The text of this thread's latest error, valid until its next.
#[unsafe(no_mangle)]
pub extern "C" fn spc_tracker_last_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// A tracker for a built-in detector or a detector file, or null after an error. `mass` names the
/// particle to assume, or several as in "pion,proton", or is null for "pion". `tesla`, unless null,
/// replaces the detector's field.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_tracker_new(
    detector: *const c_char,
    mass: *const c_char,
    tesla: *const f64,
) -> *mut spc_tracker {
    static NEXT_KEY: AtomicUsize = AtomicUsize::new(1);
    let mut key = 0;
    guarded("spc_tracker_new", || unsafe {
        let detector = spidercube_tracker_arrays::detector(
            boundary::path(detector, "detector")?,
            tesla.as_ref().copied(),
        );
        let mass = if mass.is_null() { "pion" } else { boundary::text_or_empty(mass, "mass")? };
        let tracker = detector.and_then(|detector| Tracker::new(&detector, mass)).map_err(BadArgument)?;
        key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        trackers().insert(key, Arc::new(tracker));
        Ok(())
    });
    std::ptr::without_provenance_mut(key)
}

/// Frees a tracker. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn spc_tracker_free(tracker: *mut spc_tracker) {
    trackers().remove(&tracker.addr());
}

/// Gives the centre of the beam: x, y and z in mm.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_tracker_set_beam(tracker: *mut spc_tracker, centre: *const f64) -> c_int {
    guarded("spc_tracker_set_beam", || unsafe {
        let centre = boundary::slice(centre, 3, "centre")?;
        replace(
            tracker,
            look_up(tracker)?.with_beam([centre[0], centre[1], centre[2]]).map_err(BadArgument)?,
        );
        Ok(())
    })
}

/// Measures the beam for all later calls from an array of events, as the command does from its first 500,
/// unless the centre is given. Without this, each event is on its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_tracker_measure_beam(
    tracker: *mut spc_tracker,
    events: *const spc_hits,
    count: usize,
) -> c_int {
    guarded("spc_tracker_measure_beam", || unsafe {
        let before = look_up(tracker)?;
        let events = boundary::slice(events, count, "events")?.iter();
        let events = events.map(|hits| arguments::event(hits, before.detector()));
        replace(tracker, before.with_beam_of(&events.collect::<Result<Vec<_>, _>>()?));
        Ok(())
    })
}

/// Finds the hits of each track of one event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_tracker_find(
    tracker: *const spc_tracker,
    hits: *const spc_hits,
    lists: *mut spc_hit_lists,
) -> c_int {
    guarded("spc_tracker_find", || unsafe {
        let (target, tracker) = (boundary::present(lists, "lists")?, look_up(tracker)?);
        let found = tracker.find(&[arguments::event(hits, tracker.detector())?]).remove(0);
        target.write(keep_lists(&found.map_err(bad_event)?));
        Ok(())
    })
}

/// Fits lists of hits, which may be the program's own, and finds the vertices of their tracks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_tracker_fit(
    tracker: *const spc_tracker,
    hits: *const spc_hits,
    lists: *const spc_hit_lists,
    event: *mut spc_event,
) -> c_int {
    guarded("spc_tracker_fit", || unsafe {
        let (target, tracker) = (boundary::present(event, "event")?, look_up(tracker)?);
        let mut raw = arguments::event(hits, tracker.detector())?;
        arguments::add_lists(&mut raw, lists)?;
        let (result, sources) = tracker.fit(&[raw]).remove(0);
        target.write(keep_event(result, sources).map_err(bad_event)?);
        Ok(())
    })
}

/// Finds and fits in one call, which is faster. The result is that of `spidercube reconstruct`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spc_tracker_reconstruct(
    tracker: *const spc_tracker,
    hits: *const spc_hits,
    event: *mut spc_event,
) -> c_int {
    guarded("spc_tracker_reconstruct", || unsafe {
        let (target, tracker) = (boundary::present(event, "event")?, look_up(tracker)?);
        let result = tracker.reconstruct(&[arguments::event(hits, tracker.detector())?]).remove(0);
        target.write(keep_event(result, 0..).map_err(bad_event)?);
        Ok(())
    })
}
