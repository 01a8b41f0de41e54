//! A raw event as a row of table `raw`.

use spidercube::Row;
use spidercube_tracking::RawEvent;

/// What a result needs to know of its event beside the hits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Origin {
    pub position: u64,
    pub due_ns: u64,
}

macro_rules! raw_row {
    ($($field:ident: $kind:ty),*) => {
        /// A row of table `raw`: the fields of a [`RawEvent`], behind its place in the input.
        #[derive(Row)]
        pub struct RawRow {
            /// Counts the events of all inputs from 0, file after file.
            position: u64,
            /// When it was due, in nanoseconds since 1970, or 0.
            due_ns: u64,
            $($field: $kind),*
        }

        impl RawRow {
            /// The row of the event at `position`, whose latency counts from `due_ns` unless that is 0.
            pub fn new(position: u64, due_ns: u64, RawEvent { $($field),* }: RawEvent) -> Self {
                Self { position, due_ns, $($field),* }
            }

            pub(crate) fn split(self) -> (Origin, RawEvent) {
                let Self { position, due_ns, $($field),* } = self;
                (Origin { position, due_ns }, RawEvent { $($field),* })
            }
        }
    };
}

raw_row! {
    run: u64,
    id: u64,
    status: u32,
    hit_ids: Vec<u64>,
    layers: Vec<u32>,
    modules: Vec<u32>,
    positions: Vec<f64>,
    errors: Vec<f32>,
    true_hit_counts: Vec<u32>,
    true_hits: Vec<u32>
}
