//! The layouts that are built in.

use std::path::Path;

use spidercube::{Layout, LayoutError};

/// The built-in layout `farm`, `tracks` or `live`, or else the one in this file.
pub fn load_layout(name_or_path: impl AsRef<Path>) -> Result<Layout, LayoutError> {
    match name_or_path.as_ref().to_str() {
        Some("farm") => include_str!("../layouts/farm.toml").parse(),
        Some("tracks") => include_str!("../layouts/tracks.toml").parse(),
        Some("live") => include_str!("../layouts/live.toml").parse(),
        _ => Layout::from_file(name_or_path),
    }
}
