//! Bookkeeping as JSON, with the version of its format.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

/// The version of every file in a work folder, and of the attribute `durable` of a result.
pub const WORK_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format_version: u32,
    content: T,
}

/// Writes it in the current version.
pub fn to_json(content: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { format_version: WORK_VERSION, content })
        .expect("it has a fixed structure")
}

/// Reads the current version or an earlier one, whose missing fields `T` must have defaults for.
/// The error says what is wrong with the file, as in "it is damaged".
pub fn from_json<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    let damaged = |_| "is damaged".to_owned();
    match serde_json::from_slice::<Versioned<IgnoredAny>>(text).map_err(damaged)?.format_version {
        ..=WORK_VERSION => Ok(serde_json::from_slice::<Versioned<T>>(text).map_err(damaged)?.content),
        later => Err(format!("has format_version {later}, which needs a newer spidercube")),
    }
}
