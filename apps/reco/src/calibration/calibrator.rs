//! The role that checks calibration sets and saves them, before any event can depend on one.

use std::collections::BTreeMap;
use std::time::Duration;

use spidercube::{Failure, Handle, Table};
use spidercube_tracking::{Calibration, Detector};

use super::Offers;
use super::file::{CalibrationFile, Entry, MotionErrors};
use super::set::{CalibrationSet, Moment};
use crate::Work;

/// The dataset of a result that holds its sets.
const ATTACHMENT: &str = "calibration";
/// If the offers have ended because the job is stopping, workers must know that before the sets end.
const STOP_SPREADS_WITHIN: Duration = Duration::from_millis(500);
const MOST_SETS: usize = 100_000;

/// Sets that suit a detector and do not overlap.
#[derive(Clone)]
pub(crate) struct Calibrator {
    detector: Detector,
    /// Each with its text, since all are saved again for every new one.
    sets: BTreeMap<Moment, (CalibrationSet, Entry)>,
    /// A file that `align` wrote, while it has all the sets. It is saved whole, for the report.
    aligned: Option<String>,
}

impl Calibrator {
    pub fn new(detector: &Detector) -> Self {
        Self { detector: detector.clone(), sets: BTreeMap::new(), aligned: None }
    }

    pub fn with_file(mut self, text: &str) -> Result<Self, String> {
        let file = CalibrationFile::parse(text)?;
        file.sets.iter().try_for_each(|(set, _)| self.admit(set).map(drop))?;
        self.aligned = file.alignment.map(|_| text.to_owned());
        if self.sets.is_empty() { Err("it has no [[set]]".to_owned()) } else { Ok(self) }
    }

    /// The same text for the same sets.
    pub fn to_toml(&self) -> String {
        self.aligned.clone().unwrap_or_else(|| Entry::join(self.sets.values().map(|(_, entry)| entry)))
    }

    /// The set that covers an event, if it is here already.
    pub fn set_for(&self, moment: Moment) -> Option<&CalibrationSet> {
        self.sets.range(..=moment).next_back().map(|(_, (set, _))| set).filter(|set| set.covers(moment))
    }

    pub fn constants(&self, set: &CalibrationSet) -> Result<Calibration, String> {
        set.constants(&self.detector)
    }

    /// Says whether the set is new. A resumed job is offered its sets again.
    fn admit(&mut self, set: &CalibrationSet) -> Result<bool, String> {
        let own = self.constants(set)?;
        let before = self.sets.range(..=set.last()).next_back().map(|(_, (other, _))| other);
        match before.filter(|other| other.last() >= set.first()) {
            Some(other)
                if (other.first(), other.last()) == (set.first(), set.last())
                    && self.constants(other)? == own =>
            {
                Ok(false)
            }
            Some(other) => Err(format!("{set} overlaps {other}; each event needs exactly one")),
            None if self.sets.len() == MOST_SETS => {
                Err(format!("a job has at most {MOST_SETS} calibration sets"))
            }
            None => {
                let entry = Entry::new(set, &MotionErrors::new())
                    .map_err(|error| format!("{set} cannot be saved: {error}"))?;
                self.aligned = None;
                Ok(self.sets.insert(set.first(), (set.clone(), entry)).is_none())
            }
        }
    }

    pub fn publish(
        mut self,
        handle: &Handle<'_>,
        work: &Work,
        sets: Table<CalibrationSet>,
        offers: Option<Offers>,
    ) -> Result<(), Failure> {
        if handle.place_in_role().1 > 1 {
            return Err(Failure::bad_input("role `calibrator` must see every set; give it a single rank"));
        }
        let saved = work.attached(ATTACHMENT)?.unwrap_or_default();
        let saved = CalibrationFile::parse(&String::from_utf8_lossy(&saved)).map_err(Failure::new)?.sets;
        saved.iter().try_for_each(|(set, _)| self.admit(set).map(drop)).map_err(Failure::bad_input)?;
        let mut new: Vec<CalibrationSet> = self.sets.values().map(|(set, _)| set.clone()).collect();
        loop {
            work.attach(ATTACHMENT, self.to_toml().as_bytes())?;
            handle.insert_batch(sets, new)?;
            let Some(offers) = offers else { return Ok(()) };
            new = self.wait_for_new(handle, offers)?;
            if new.is_empty() {
                handle.pause(STOP_SPREADS_WITHIN);
                return Ok(());
            }
        }
    }

    /// Admits offers until some are new, and gives those. Gives none once the offers have ended.
    fn wait_for_new(&mut self, handle: &Handle<'_>, offers: Offers) -> Result<Vec<CalibrationSet>, Failure> {
        let mut new = Vec::new();
        while new.is_empty() {
            let offered = offers.take(handle, MOST_SETS)?;
            if offered.is_empty() {
                break;
            }
            for set in offered {
                if self.admit(&set).map_err(Failure::bad_input)? {
                    new.push(set);
                }
            }
        }
        Ok(new)
    }
}
