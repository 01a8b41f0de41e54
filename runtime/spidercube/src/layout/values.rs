//! The values of a layout file that have more than one spelling.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::Value;

const MAX_THREADS: usize = 4096;
pub(super) const MAX_PROCESSES: usize = 1024;

/// How many threads or workers run a role on each of its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// This many.
    Count(usize),
    /// One for each core that the rank has to itself.
    Cores,
}

impl Default for Threads {
    fn default() -> Self {
        Self::Count(1)
    }
}

impl Threads {
    pub(super) fn check(self) -> Result<Self, String> {
        match self {
            Self::Count(count) if !(1..=MAX_THREADS).contains(&count) => Err(threads_expected()),
            _ => Ok(self),
        }
    }
}

fn threads_expected() -> String {
    format!("`threads` is a number from 1 to {MAX_THREADS}, or \"cores\"")
}

impl Serialize for Threads {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => count.serialize(serializer),
            Self::Cores => "cores".serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Threads {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match as_text(&Value::deserialize(deserializer)?).trim() {
            "cores" => Ok(Self::Cores),
            count => count.parse().map(Self::Count).map_err(|_| D::Error::custom(threads_expected())),
        }
    }
}

/// A value as it would be written between quotes, with commas between the items of a list.
pub(super) fn as_text(value: &Value) -> String {
    match value {
        // Text copied from a page has no-break spaces.
        Value::String(text) => text.replace(char::is_whitespace, " "),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// A list of names, or one without the brackets.
pub(super) fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(name) => Ok(vec![name]),
        list => {
            list.try_into().map_err(|_| D::Error::custom("expected names in quotes, such as [\"a\", \"b\"]"))
        }
    }
}

pub(super) fn bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let text = as_text(&Value::deserialize(deserializer)?);
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64()).map_err(|_| {
        D::Error::custom(format!("`{text}` is no size; write bytes, or a size such as \"16 MiB\""))
    })
}

pub(super) fn some_bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    bytes(deserializer).map(Some)
}

pub(super) fn processes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Threads>, D::Error> {
    Threads::deserialize(deserializer).map(Some).map_err(|_| D::Error::custom(processes_expected()))
}

pub(super) fn processes_expected() -> String {
    format!("`processes` is a number from 0 to {MAX_PROCESSES}, or \"cores\"")
}

pub(super) mod duration {
    use std::time::Duration;

    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        duration.map(|duration| humantime::format_duration(duration).to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        let text = super::as_text(&toml::Value::deserialize(deserializer)?);
        match humantime::parse_duration(&text) {
            Ok(duration) if !duration.is_zero() => Ok(Some(duration)),
            _ => Err(D::Error::custom(format!(
                "`{text}` is no time limit; write it with a unit, such as \"30 s\" or \"5 min\""
            ))),
        }
    }
}

pub(super) mod columns {
    use serde::de::Error as _;
    use serde::{Deserializer, Serializer};
    use spidercube_engine::{Column, Schema};

    pub fn serialize<S: Serializer>(schema: &Option<Schema>, serializer: S) -> Result<S::Ok, S::Error> {
        let columns = schema.iter().flat_map(|schema| &schema.0);
        serializer.collect_seq(columns.map(Column::to_string))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Schema>, D::Error> {
        let mut schema = Schema::default();
        for text in super::names(deserializer)? {
            let column: Column = text.parse().map_err(D::Error::custom)?;
            if schema.0.iter().any(|earlier| earlier.name == column.name) {
                return Err(D::Error::custom(format!(
                    "two columns are called `{}`; rename one",
                    column.name
                )));
            }
            schema.0.push(column);
        }
        Ok(Some(schema))
    }
}
