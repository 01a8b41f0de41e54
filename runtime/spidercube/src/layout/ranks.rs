//! The ranks of a role, in words that fit any rank count.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

/// Which ranks run a role. None of these is ever empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub enum Ranks {
    /// `"all"`
    All,
    /// `"rest"`: those that no role names otherwise than by `all` or `rest`, or all if there are none.
    Rest,
    /// `"first"`
    First,
    /// `"last"`
    Last,
    /// `"first of each 64"`
    FirstOfEach(u32),
    /// `"last of each 64"`, including the last of a shorter final run.
    LastOfEach(u32),
    /// `"first of each host"`
    FirstOfEachHost,
    /// `"last of each host"`
    LastOfEachHost,
    /// `"0-3, 7, 16-"`: those of them that exist, or the last rank if none does.
    Numbers(Vec<RangeInclusive<Rank>>),
}

impl Ranks {
    /// Its ranks, given each rank's host. `Rest` is all of them until other roles take theirs.
    pub(super) fn select(&self, hosts: &[u32]) -> Vec<Rank> {
        let last = hosts.len() as Rank - 1;
        let host = |rank: Rank| hosts[rank as usize];
        let includes = |&rank: &Rank| match self {
            Self::All | Self::Rest => true,
            Self::First => rank == 0,
            Self::Last => rank == last,
            Self::FirstOfEach(run) => rank % run.max(&1) == 0,
            Self::LastOfEach(run) => rank == last || (rank + 1) % run.max(&1) == 0,
            Self::FirstOfEachHost => rank == 0 || host(rank - 1) != host(rank),
            Self::LastOfEachHost => rank == last || host(rank + 1) != host(rank),
            Self::Numbers(ranges) => ranges.iter().any(|range| range.contains(&rank)),
        };
        let ranks: Vec<Rank> = (0..=last).filter(includes).collect();
        if ranks.is_empty() { vec![last] } else { ranks }
    }
}

impl FromStr for Ranks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let run = |length: &str| length.parse().ok().filter(|&length| length > 0);
        match lower.split_whitespace().collect::<Vec<_>>()[..] {
            ["all"] => Some(Self::All),
            ["rest"] => Some(Self::Rest),
            ["first"] => Some(Self::First),
            ["last"] => Some(Self::Last),
            ["first", "of", "each", "host"] => Some(Self::FirstOfEachHost),
            ["last", "of", "each", "host"] => Some(Self::LastOfEachHost),
            ["first", "of", "each", length] => run(length).map(Self::FirstOfEach),
            ["last", "of", "each", length] => run(length).map(Self::LastOfEach),
            _ => text.split(',').map(parse_range).collect::<Option<_>>().map(Self::Numbers),
        }
        .ok_or_else(|| {
            format!(
                "`{text}` names no ranks; use \"all\", \"rest\", \"first\", \"last\", \"first of each 64\", \
                 \"last of each host\" or numbers such as \"0-3, 7\""
            )
        })
    }
}

fn parse_range(text: &str) -> Option<RangeInclusive<Rank>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { Rank::MAX } else { last.trim().parse().ok()? };
    Some(first.trim().parse().ok()?..=last).filter(|range| !range.is_empty())
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |range: &RangeInclusive<Rank>| match (*range.start(), *range.end()) {
            (first, Rank::MAX) => format!("{first}-"),
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        match self {
            Self::All => f.write_str("all"),
            Self::Rest => f.write_str("rest"),
            Self::First => f.write_str("first"),
            Self::Last => f.write_str("last"),
            Self::FirstOfEach(run) => write!(f, "first of each {run}"),
            Self::LastOfEach(run) => write!(f, "last of each {run}"),
            Self::FirstOfEachHost => f.write_str("first of each host"),
            Self::LastOfEachHost => f.write_str("last of each host"),
            Self::Numbers(ranges) => f.write_str(&ranges.iter().map(range).collect::<Vec<_>>().join(", ")),
        }
    }
}

impl FromIterator<Rank> for Ranks {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        let ranks: Vec<Rank> = ranks.into_iter().collect();
        Self::Numbers(ranks.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]).collect())
    }
}

impl TryFrom<toml::Value> for Ranks {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        super::values::as_text(&value).parse()
    }
}

impl From<Ranks> for String {
    fn from(ranks: Ranks) -> Self {
        ranks.to_string()
    }
}
