//! The tables for C, and through it for C++ and Fortran. `include/spidercube.h` is generated from here.
//!
//! # Safety
//! Every function trusts a pointer that is not null to be valid for what its description says, and
//! keeps none past its return, except a role's code and context.
#![expect(unsafe_code, reason = "one rule, above, holds for all")]

mod collectives;
mod find;
mod job;
mod read;
mod status;
mod types;
mod world;
mod write;
