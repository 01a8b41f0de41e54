//! Track and vertex reconstruction for any detector of cylinders and discs, or of planes, and its simulation.
//!
//! Lengths are in mm, momenta and masses in GeV, angles in rad and fields in tesla.
//!
//! ```
//! use spidercube_tracking::{Detector, Reconstructor, Settings, Simulator};
//!
//! let detector = Detector::built_in("cplear").unwrap();
//! let (event, particles) = Simulator::new(&detector, 1).event(0);
//! let results = Reconstructor::new(&detector, Settings::default())?.reconstruct(&[event]);
//! assert!((1..=particles.len()).contains(&results[0].tracks.len()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod beam;
mod calibration;
mod circle;
mod detector;
mod duplicates;
mod event;
mod find;
mod fit;
mod hit;
mod kalman;
mod navigator;
mod order;
mod parallel;
mod planes;
mod reconstruct;
mod result;
mod simd;
mod simulate;
mod species;
mod summary;
mod track;
mod trajectory;
pub mod truth;
pub mod vector;
mod vertex;

pub use beam::{BeamPosition, BeamSurvey};
pub use calibration::{Calibration, Motion, Part};
pub use detector::{
    BUILT_IN as BUILT_IN_DETECTORS, Detector, DetectorError, Locator, Place, Simulation, Source,
};
pub use event::{Particle, RawEvent, status};
pub use reconstruct::{Reconstructor, Settings};
pub use result::{
    DutCrossing, Perigee, PlaneState, RecoEvent, Remarks, TrackFit, V0, Vertex, event_flags, flags,
};
pub use simd::{InstructionSet, InstructionSetError};
pub use simulate::{Launch, Simulator};
pub use species::{Hypotheses, Species, UnknownSpecies};
pub use track::{FittedTrack, RawTrack};
pub use trajectory::{Coordinate, Frame, LayerFrames, Tracer, Trajectory};
