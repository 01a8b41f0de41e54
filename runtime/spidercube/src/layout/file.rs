//! Layouts as TOML, and errors that point at a line of it.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use toml::de::{DeTable, DeValue};

use super::{FORMAT_VERSION, Layout, LayoutError};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The text that a layout came from. One that was built in code has none.
#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    file: Option<String>,
    text: String,
}

impl Source {
    fn error_at(&self, offset: Option<usize>, problem: impl fmt::Display) -> LayoutError {
        let name = self.file.as_deref().unwrap_or("layout");
        LayoutError(match offset {
            Some(offset) => {
                let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
                format!("{name}, line {line}: {problem}")
            }
            None => format!("{name}: {problem}"),
        })
    }

    /// Where the deepest key of `path` that is written down stands.
    fn offset_of(&self, path: &[&str]) -> Option<usize> {
        let document = DeTable::parse(&self.text).ok()?;
        let (mut table, mut offset) = (Some(document.get_ref()), None);
        for name in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*name)) else { break };
            (table, offset) = (value.get_ref().as_table(), Some(key.span().start));
        }
        offset
    }

    /// A later format may have keys that this one lacks, so the version is looked at first.
    fn check_version(&self) -> Result<(), LayoutError> {
        let Ok(document) = DeTable::parse(&self.text) else { return Ok(()) };
        // Each version has only added keys.
        let is_known =
            |version: &str| version.parse().is_ok_and(|version| (1..=FORMAT_VERSION).contains(&version));
        match document.get_ref().get("format_version").map(|value| (value.get_ref(), value.span())) {
            Some((DeValue::Integer(version), span)) if !is_known(version.as_str()) => {
                let problem = format!(
                    "this spidercube reads format_version 1 to {FORMAT_VERSION}, not {version}; use a newer one"
                );
                Err(self.error_at(Some(span.start), problem))
            }
            _ => Ok(()),
        }
    }

    /// A space that looks like the plain one, which TOML does not take for it.
    fn odd_space_on_line_of(&self, offset: usize) -> Option<char> {
        let line = self.text.get(..offset)?.matches('\n').count();
        self.text.lines().nth(line)?.chars().find(|space| space.is_whitespace() && !space.is_ascii())
    }

    fn parse(self) -> Result<Layout, LayoutError> {
        self.check_version()?;
        let layout: Layout = toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map(|span| span.start);
            let hint = offset.and_then(|offset| self.odd_space_on_line_of(offset)).map(|space| {
                format!(
                    "; this line has the character U+{:04X} where a plain space may be meant",
                    u32::from(space)
                )
            });
            self.error_at(offset, format!("{}{}", error.message().trim_end(), hint.unwrap_or_default()))
        })?;
        let layout = Layout { source: self, format_version: FORMAT_VERSION, ..layout };
        layout.validate()?;
        Ok(layout)
    }
}

impl Layout {
    /// Reads and checks a layout file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, LayoutError> {
        let mut source = Source { file: Some(path.as_ref().display().to_string()), text: String::new() };
        match std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut source.text))
        {
            Err(error) => Err(source.error_at(None, format!("cannot read this layout: {error}"))),
            Ok(size) if size as u64 > MAX_FILE_BYTES => {
                Err(source.error_at(None, "a layout has at most 1 MiB"))
            }
            Ok(_) => source.parse(),
        }
    }

    /// The file that it was read from.
    pub fn file(&self) -> Option<&Path> {
        self.source.file.as_deref().map(Path::new)
    }

    /// An error about the key at `path`.
    pub(crate) fn error(&self, path: &[&str], problem: impl fmt::Display) -> LayoutError {
        self.source.error_at(self.source.offset_of(path), problem)
    }
}

impl FromStr for Layout {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        Source { file: None, text: text.to_owned() }.parse()
    }
}

/// The layout as TOML, in one form for all that mean the same.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&toml::to_string(self).map_err(|_| fmt::Error)?)
    }
}
