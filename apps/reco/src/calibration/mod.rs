//! Calibration in flight: each event is reconstructed with the set of a replicated table that covers it.

mod calibrator;
mod file;
mod offers;
mod recent;
mod set;

use spidercube::{Failure, Handle, Layout, Placement, Predicate, Ranks, Table, TableLayout, column};
use spidercube_tracking::Reconstructor;

pub(crate) use calibrator::Calibrator;
pub use file::{CalibrationFile, MotionErrors};
pub(crate) use offers::Offers;
use recent::Recent;
pub use set::CalibrationSet;
pub(crate) use set::Moment;

pub(crate) const SETS: &str = "calibration";
pub(crate) const OFFERS: &str = "calibration_offers";
const CAPACITY: u64 = 1 << 30;

/// Adds the calibrator and its table to a layout that has none, unless other programs read it too.
pub(crate) fn complete(layout: Layout, has_guests: bool) -> Result<Layout, Failure> {
    if layout.tables().contains_key(SETS) {
        return Ok(layout);
    }
    if has_guests {
        return Err(Failure::bad_input(format!(
            "other programs share the layout, so for --calibration add this to it:\n  \
             roles.calibrator.ranks = \"last\"\n  \
             tables.{SETS} = {{ producers = \"calibrator\", consumers = \"worker\", placement = \"replicated\" }}"
        )));
    }
    let readers = ["worker", "fitter"].into_iter().filter(|role| layout.roles().contains_key(*role));
    let table = TableLayout::new(["calibrator"], readers).placement(Placement::Replicated).capacity(CAPACITY);
    Ok(layout.role("calibrator", Ranks::First).table(SETS, table))
}

/// One thread's reconstructor, for the set that it last needed.
pub(crate) struct Calibrated<'a> {
    nominal: &'a Reconstructor,
    sets: Option<Table<CalibrationSet>>,
    recent: Recent<Reconstructor>,
}

impl<'a> Calibrated<'a> {
    pub fn new(nominal: &'a Reconstructor, sets: Option<Table<CalibrationSet>>) -> Self {
        Self { nominal, sets, recent: Recent::new() }
    }

    /// Waits for the set that covers `moment`, and says whether there is one.
    pub fn turn_to(&mut self, handle: &Handle<'_>, moment: Moment) -> Result<bool, Failure> {
        let Some(sets) = self.sets.filter(|_| !self.recent.recall(moment)) else { return Ok(true) };
        let Some(set) = handle.wait_for(sets, &covering(moment))? else { return Ok(false) };
        let reconstructor =
            self.nominal.calibrated(&set.constants(self.nominal.detector()).map_err(Failure::bad_input)?)?;
        self.recent.add(set, reconstructor);
        Ok(true)
    }

    pub fn covers(&self, moment: Moment) -> bool {
        self.sets.is_none() || self.recent.in_use().is_some_and(|(set, _)| set.covers(moment))
    }

    pub fn reconstructor(&self) -> &Reconstructor {
        self.recent.in_use().map_or(self.nominal, |(_, reconstructor)| reconstructor)
    }
}

fn covering((run, event): Moment) -> Predicate {
    let has_begun =
        column("first_run").lt(run).or(column("first_run").eq(run).and(column("first_event").le(event)));
    has_begun
        .and(column("last_run").gt(run).or(column("last_run").eq(run).and(column("last_event").ge(event))))
}
