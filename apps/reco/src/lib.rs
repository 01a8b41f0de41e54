//! The reconstruction job: generators read raw events into one table, workers reconstruct them
//! into another, and durable work makes the result file of that.
#![forbid(unsafe_code)]

mod beam;
mod calibration;
mod fitter;
mod generator;
mod input;
mod job;
mod layouts;
mod outputs;
mod pace;
mod raw_row;
mod request;
mod result_row;
pub mod spread;
mod threads;
mod worker;

pub use calibration::{CalibrationFile, CalibrationSet, MotionErrors};
pub use input::Input;
pub use job::{reconstruct, reconstruct_sequentially};
pub use layouts::load_layout;
pub use pace::{Pace, Rate};
pub use raw_row::RawRow;
pub use request::{HitCounts, Outcome, Request, Source};
pub use result_row::result_columns;
pub use spidercube_durable::{Start, TimeLimit};

type Work = spidercube_durable::Work<RawRow, spidercube::Record>;
