//! What the checks of a detector file's entries share.

pub fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

pub fn is_positive(x: f64) -> bool {
    x > 0.0 && x.is_finite()
}
