//! The headings of a table's columns, and the units that they name.

const UNITS: [(&str, f64); 6] =
    [("um", 1e-3), ("µm", 1e-3), ("μm", 1e-3), ("mm", 1.0), ("cm", 10.0), ("m", 1e3)];

/// The length in mm of a unit: um, mm, cm or m.
pub fn length_unit(name: &str) -> Option<f64> {
    UNITS.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(name)).map(|&(_, mm)| mm)
}

/// The momentum in GeV of a unit: GeV or MeV, with or without "/c".
pub fn momentum_unit(name: &str) -> Option<f64> {
    let name = name.strip_suffix("/c").unwrap_or(name);
    [("GeV", 1.0), ("MeV", 1e-3)]
        .iter()
        .find(|(unit, _)| unit.eq_ignore_ascii_case(name))
        .map(|&(_, gev)| gev)
}

/// A column's heading.
#[derive(Clone, Debug, PartialEq)]
pub struct Heading {
    pub text: String,
    /// Its letters and digits, in lower case and without the unit.
    key: String,
    /// What it gives in brackets, or a known unit after its name.
    pub unit: Option<String>,
}

impl Heading {
    pub fn new(text: &str) -> Self {
        let text = text.trim_start_matches(['#', '\u{feff}']).trim().trim_matches(['"', '\'']);
        let bracketed = text.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']));
        let suffixed = || {
            text.rsplit_once(['_', ' ', '/'])
                .filter(|(_, unit)| length_unit(unit).or(momentum_unit(unit)).is_some())
        };
        let (name, unit) =
            bracketed.or_else(suffixed).map_or((text, None), |(name, unit)| (name, Some(unit.trim())));
        let key = name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        Self { text: text.to_owned(), key, unit: unit.map(str::to_owned) }
    }
}

/// The names that a column may go by, the usual one first.
pub type Names<'a> = &'a [&'a str];

/// The columns that go by a name.
pub fn matching<'a>(headings: &'a [Heading], name: &str) -> impl Iterator<Item = usize> + use<'a> {
    let key = Heading::new(name).key;
    (0..headings.len()).filter(move |&column| headings[column].key == key)
}

pub fn has(headings: &[Heading], names: Names) -> bool {
    names.iter().any(|name| matching(headings, name).next().is_some())
}
