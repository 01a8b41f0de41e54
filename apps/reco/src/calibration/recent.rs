//! What was built for the last few calibration sets.

use super::set::{CalibrationSet, Moment};

/// Enough for the interleaved events of a few generators, at some megabytes for each tracker.
const KEPT: usize = 4;

/// The one in use comes first, and the one unused for longest last.
pub(super) struct Recent<T>(Vec<(CalibrationSet, T)>);

impl<T> Recent<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn in_use(&self) -> Option<&(CalibrationSet, T)> {
        self.0.first()
    }

    /// Turns to the set that covers `moment`, and says whether it is still here.
    pub fn recall(&mut self, moment: Moment) -> bool {
        let place = self.0.iter().position(|(set, _)| set.covers(moment));
        place.inspect(|&place| self.0[..=place].rotate_right(1)).is_some()
    }

    /// Turns to a new set.
    pub fn add(&mut self, set: CalibrationSet, built: T) {
        self.0.truncate(KEPT - 1);
        self.0.insert(0, (set, built));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_set_unused_for_longest_is_built_again() {
        let (mut recent, mut built) = (Recent::new(), Vec::new());
        for run in [0, 1, 0, 1, 2, 3, 0, 4, 0, 2, 1] {
            if !recent.recall((run, 5)) {
                let set =
                    CalibrationSet { first_run: run, last_run: run, last_event: 9, ..Default::default() };
                recent.add(set, run);
                built.push(run);
            }
            assert_eq!(recent.in_use().unwrap().1, run);
        }
        assert_eq!(built, [0, 1, 2, 3, 4, 1]);
    }
}
