//! Tests of the fit that need its internals.
