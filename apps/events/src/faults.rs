//! Rows of a raw file that are damaged or hold a bad value, and the events that fail for them.

use std::ops::Range;

use spidercube_tracking::{RawEvent, status};

/// What is wrong with the rows that were read of one group, such as `hits/`.
#[derive(Default)]
pub struct Faults {
    /// Each with the status that it gives an event.
    rows: Vec<(Range<usize>, u32)>,
    /// Why the first damaged rows of any group could not be read.
    pub damage: Option<String>,
}

impl Faults {
    pub fn bad_value(&mut self, row: usize) {
        self.rows.push((row..row + 1, status::BAD_NUMBER));
    }

    pub fn damaged(&mut self, rows: Range<usize>, cause: String) {
        self.rows.push((rows, status::UNREADABLE));
        self.damage.get_or_insert(cause);
    }

    /// Marks and empties each event that has a faulty row by `offsets`, and is then ready for another group.
    pub fn mark(&mut self, events: &mut [RawEvent], offsets: &[u64]) {
        for (rows, why) in self.rows.drain(..) {
            let first = offsets[1..].partition_point(|&end| end as usize <= rows.start);
            let lists = events.iter_mut().zip(offsets.windows(2)).skip(first);
            let touched = lists.take_while(|(_, ends)| (ends[0] as usize) < rows.end);
            for (event, _) in touched.filter(|(_, ends)| ends[0] < ends[1]) {
                let (id, run, status) = (event.id, event.run, event.status.max(why));
                *event = RawEvent { id, run, status, ..RawEvent::default() };
            }
        }
    }
}
