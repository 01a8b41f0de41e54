//! The tracker against plain helices, and against the truth of simulated events.

mod bad_input;
mod beam;
mod duplicates;
mod finding;
mod fitting;
mod helices;
mod planes;
mod sameness;
mod support;
mod vertices;
