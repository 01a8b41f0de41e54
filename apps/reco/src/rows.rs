//! Events as table rows. Each is its event's fields, behind its position in the input.

use spidercube::Row;
use spidercube_tracking::{RawEvent, RecoEvent};

macro_rules! event_row {
    ($(#[$doc:meta])* $row:ident of $event:ident { $($field:ident: $kind:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Row)]
        pub(crate) struct $row {
            /// Counts the events of all inputs, file after file.
            pub position: u64,
            $($field: $kind),*
        }

        impl From<(u64, $event)> for $row {
            fn from((position, $event { $($field),* }): (u64, $event)) -> Self {
                Self { position, $($field),* }
            }
        }

        impl From<$row> for (u64, $event) {
            fn from($row { position, $($field),* }: $row) -> Self {
                (position, $event { $($field),* })
            }
        }
    };
}

event_row! {
    /// A row of table `raw`.
    RawRow of RawEvent {
        id: u64,
        run: u64,
        status: u32,
        hit_ids: Vec<u64>,
        layers: Vec<u32>,
        modules: Vec<u32>,
        positions: Vec<f64>,
        errors: Vec<f32>,
        true_hit_counts: Vec<u32>,
        true_hits: Vec<u32>,
    }
}

event_row! {
    /// A row of table `results`.
    ResultRow of RecoEvent {
        id: u64,
        status: u32,
        parameters: Vec<f64>,
        covariances: Vec<f64>,
        chi2: Vec<f64>,
        ndf: Vec<i32>,
        flags: Vec<u32>,
        hit_counts: Vec<u32>,
        hit_ids: Vec<u64>,
        residuals: Vec<f32>,
        vertices: Vec<f64>,
        vertex_track_counts: Vec<u32>,
        v0s: Vec<f64>,
        v0_tracks: Vec<u32>,
    }
}
