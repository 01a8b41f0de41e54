//! The reconstruction job: generators read raw events into one table, workers reconstruct them
//! into another, and durable work makes the result file of that.
#![forbid(unsafe_code)]

mod calibration;
mod fitter;
mod generator;
mod input;
mod job;
mod outputs;
mod pace;
mod raw_row;
mod request;
mod result_row;
pub mod spread;
mod threads;
mod worker;

pub use calibration::CalibrationSet;
pub use job::{reconstruct, reconstruct_sequentially};
pub use pace::{Pace, Rate};
pub use raw_row::RawRow;
pub use request::{Outcome, Request, Source};
pub use result_row::result_columns;
pub use spidercube_durable::{Start, TimeLimit, file_failure};

/// The built-in layouts by name, as TOML.
pub const LAYOUTS: [(&str, &str); 3] = [
    ("farm", FARM_LAYOUT),
    ("tracks", include_str!("../layouts/tracks.toml")),
    ("live", include_str!("../layouts/live.toml")),
];

/// The default one.
pub const FARM_LAYOUT: &str = include_str!("../layouts/farm.toml");

type Work = spidercube_durable::Work<RawRow, spidercube::Record>;
