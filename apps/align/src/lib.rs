//! Aligns a detector with its tracks. docs/alignment-method.md has the method and its formulas.
//!
//! An [`Aligner`] asks for passes over the events. In each, a [`Collector`] adds every track to the [`Sums`] of
//! a least-squares fit from which the track's own parameters are eliminated, as in V. Blobel's Millepede,
//! Nucl. Instrum. Meth. A 566 (2006) 5. [`align`] farms the passes.
#![forbid(unsafe_code)]

mod aligner;
mod beam_core;
mod collector;
mod correlation;
mod elimination;
mod equations;
mod geometry;
mod job;
mod mode_names;
mod modes;
mod pass;
mod record;
mod residuals;
mod solver;
mod sums;
#[cfg(test)]
mod tests;

pub use aligner::Aligner;
pub use collector::Collector;
pub use job::{Request, align};
pub use pass::{Options, Pass};
pub use record::{Alignment, Distribution, LayerRecord, Record, Residuals};
pub use sums::Sums;
