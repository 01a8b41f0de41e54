//! What made a file.

/// The attribute `creator` of a file.
pub const CREATOR: &str = concat!("spidercube ", env!("CARGO_PKG_VERSION"));

/// The attribute `command` of a file that this process makes.
pub fn command_line() -> String {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    words.join(" ")
}
