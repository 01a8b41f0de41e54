//! Reads a table of text as people and programs save it: any usual separator, a title above the header,
//! blank rows, comments and decimal commas.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use crate::{Error, Result, text};

const SEPARATORS: [u8; 5] = *b",;\t| ";
/// The header must start within this many bytes.
const HEAD_BYTES: u64 = 1 << 16;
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
    fn new(text: &str) -> Self {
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

fn matching<'a>(headings: &'a [Heading], name: &str) -> impl Iterator<Item = usize> + use<'a> {
    let key = Heading::new(name).key;
    (0..headings.len()).filter(move |&column| headings[column].key == key)
}

fn has(headings: &[Heading], names: Names) -> bool {
    names.iter().any(|name| matching(headings, name).next().is_some())
}

fn csv_reader<R: Read>(text: R, separator: u8, newline: Terminator) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).terminator(newline).from_reader(text)
}

/// Where spaces separate, a run of them is one separator.
fn squeeze(record: &mut ByteRecord, separator: u8) {
    if separator == b' ' {
        let fields = record.iter().flat_map(|field| field.split(u8::is_ascii_whitespace));
        *record = fields.filter(|field| !field.is_empty()).collect();
    }
}

fn headings_of(line: &[u8], separator: u8) -> Vec<Heading> {
    let mut record = ByteRecord::new();
    let line = line.strip_prefix(b"#").unwrap_or(line);
    // Reading from memory with any number of fields cannot fail.
    let _ = csv_reader(line, separator, Terminator::CRLF).read_byte_record(&mut record);
    squeeze(&mut record, separator);
    record.iter().map(|field| Heading::new(&String::from_utf8_lossy(field))).collect()
}

/// An open table, at one of its rows.
pub struct Table {
    path: PathBuf,
    pub headings: Vec<Heading>,
    separator: u8,
    reader: Reader<Box<dyn Read>>,
    record: ByteRecord,
    header_line: u64,
    line: u64,
    /// The decimal mark that the numbers so far have used.
    decimal_mark: Cell<Option<char>>,
}

impl Table {
    /// Opens a table whose header is the first line with all the `required` columns.
    /// `hint` ends the message that some are missing.
    pub fn open(path: &Path, required: &[Names], hint: &str) -> Result<Self> {
        let mut text = text::open(path).map_err(|error| Error::input(path, error))?;
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| Error::input(path, error))?;

        let newline = if head.contains(&b'\n') { b'\n' } else { b'\r' };
        let (mut end, mut nearest) = (0, (0, 0, Vec::new()));
        for (line, number) in head.split_inclusive(|&byte| byte == newline).zip(1..) {
            end += line.len();
            for separator in SEPARATORS {
                let headings = headings_of(line, separator);
                let found = required.iter().filter(|names| has(&headings, names)).count();
                // A title such as "hits with event x y z" names the columns too, but no row of its length follows it.
                let is_title =
                    || separator == b' ' && !starts_with_row(&head[end..], newline, headings.len());
                if found == required.len() && !is_title() {
                    // With every row ended by one known byte, the lines read so far are the row's number.
                    let rest = Cursor::new(head.split_off(end)).chain(text).chain(Cursor::new([newline]));
                    let rest: Box<dyn Read> = Box::new(rest);
                    let (reader, record, path) = (
                        csv_reader(rest, separator, Terminator::Any(newline)),
                        ByteRecord::new(),
                        path.to_owned(),
                    );
                    let decimal_mark = Cell::new((separator == b',').then_some('.'));
                    return Ok(Self {
                        path,
                        headings,
                        separator,
                        reader,
                        record,
                        header_line: number,
                        line: number,
                        decimal_mark,
                    });
                }
                if found > nearest.0 && found < required.len() {
                    nearest = (found, number, headings);
                }
            }
        }
        let (found, line, headings) = nearest;
        let missing: Vec<_> =
            required.iter().filter(|names| !has(&headings, names)).map(|names| names[0]).collect();
        let (missing, present) =
            (missing.join(", "), headings.iter().map(|heading| &heading.text[..]).collect::<Vec<_>>());
        let cause = match found {
            _ if head.is_empty() => "the file is empty".to_owned(),
            _ if head.contains(&0) => "this is not a text file; save it as CSV in UTF-8".to_owned(),
            0 => format!("found no header line with the columns {missing}{hint}"),
            _ => {
                format!(
                    "line {line}: the header lacks the columns {missing}; it has {}{hint}",
                    present.join(", ")
                )
            }
        };
        Err(Error::input(path, cause))
    }

    /// Opens a table that has these columns, and tells where each is.
    pub fn with_columns<const N: usize>(path: &Path, names: [&str; N]) -> Result<(Self, [usize; N])> {
        let table = Self::open(path, &names.each_ref().map(std::slice::from_ref), "")?;
        table.columns(names).map(|columns| (table, columns))
    }

    pub fn columns<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        try_each(names, |name| self.column(&[name]))
    }

    /// The column that has the first of these names that any has.
    pub fn optional(&self, names: Names) -> Result<Option<usize>> {
        for name in names {
            let mut columns: Vec<usize> = matching(&self.headings, name).collect();
            if columns.len() > 1 {
                columns.retain(|&column| self.headings[column].text == *name);
                if columns.len() != 1 {
                    return Err(
                        self.error_at(self.header_line, format!("several columns are called '{name}'"))
                    );
                }
            }
            if let [column] = columns[..] {
                return Ok(Some(column));
            }
        }
        Ok(None)
    }

    pub fn column(&self, names: Names) -> Result<usize> {
        self.optional(names)?
            .ok_or_else(|| self.error_at(self.header_line, format!("there is no column '{}'", names[0])))
    }

    /// Moves to the next row that holds data. Returns false at the end.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            if !self.reader.read_byte_record(&mut self.record).map_err(|error| self.error(error))? {
                return Ok(false);
            }
            let end = self.reader.position();
            self.line = self.header_line + (end.line() - 1).max(end.record());
            squeeze(&mut self.record, self.separator);
            let first = self.record.get(0).unwrap_or_default().trim_ascii();
            let blank = self.record.iter().all(|field| field.iter().all(|&byte| byte <= b' '));
            if blank || (first.starts_with(b"#") && first != b"#N/A") || self.repeats_header() {
                continue;
            }
            let columns = self.headings.len();
            if self.record.iter().skip(columns).any(|field| !field.trim_ascii().is_empty())
                || (self.separator == b' ' && self.record.len() < columns)
            {
                return Err(self.error(format!(
                    "the row has {} values, but the header has {columns}",
                    self.record.len()
                )));
            }
            return Ok(true);
        }
    }

    /// Files that were joined end to end repeat their header.
    fn repeats_header(&self) -> bool {
        let starts_with_letter = self
            .record
            .as_slice()
            .iter()
            .find(|byte| byte.is_ascii_alphanumeric())
            .is_some_and(u8::is_ascii_alphabetic);
        let same =
            |(field, heading): (&[u8], &Heading)| Heading::new(&String::from_utf8_lossy(field)) == *heading;
        starts_with_letter && self.record.iter().zip(&self.headings).all(same)
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn error(&self, cause: impl Display) -> Error {
        self.error_at(self.line, cause)
    }

    fn error_at(&self, line: u64, cause: impl Display) -> Error {
        Error::input(&self.path, format!("line {line}: {cause}"))
    }

    /// A value of this row, without the space around it.
    pub fn text(&self, column: usize) -> &str {
        let text = str::from_utf8(self.record.get(column).unwrap_or_default()).unwrap_or("\u{fffd}");
        text.trim().trim_matches(['"', '\''])
    }

    /// Whether this row leaves a value out, in any usual way.
    pub fn is_missing(&self, column: usize) -> bool {
        let text = self.text(column);
        ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text))
    }

    fn bad_value(&self, column: usize, expected: &str) -> Error {
        let (name, value) = (&self.headings[column].text, self.text(column));
        let shown: String = value.chars().take(40).collect();
        self.error(if value.is_empty() {
            format!("{name} has no value")
        } else {
            format!("{name} is '{shown}', {expected}")
        })
    }

    /// Any number, NaN and infinities included.
    pub fn any_number(&self, column: usize) -> Result<f64> {
        let text = self.text(column);
        let mark = text.chars().find(|&c| c == '.' || c == ',');
        // "1,234" beside "1.5" groups thousands or is a slip. Neither may pass for a decimal comma.
        if mark.is_some() && self.decimal_mark.replace(mark).is_some_and(|used| Some(used) != mark) {
            return Err(self.bad_value(
                column,
                "but the file's decimal mark is the other one; write numbers without grouping",
            ));
        }
        let respelt = || text.replace(',', ".").replace('\u{2212}', "-").replace(['D', 'd'], "e").parse();
        text.parse().or_else(|_| respelt()).map_err(|_| self.bad_value(column, "which is not a number"))
    }

    /// A finite number.
    pub fn number(&self, column: usize) -> Result<f64> {
        Some(self.any_number(column)?)
            .filter(|x| x.is_finite())
            .ok_or_else(|| self.bad_value(column, "which is not a finite number"))
    }

    pub fn vector(&self, columns: [usize; 3]) -> Result<[f64; 3]> {
        try_each(columns, |column| self.number(column))
    }

    pub fn ids<const N: usize>(&self, columns: [usize; N]) -> Result<[u64; N]> {
        try_each(columns, |column| self.id(column))
    }

    /// A whole number that is not negative, if this is one. Spreadsheets and NumPy write 7 as 7.0 or 7.000e+00.
    pub fn as_id(&self, column: usize) -> Option<u64> {
        let text = self.text(column);
        text.parse().ok().or_else(|| {
            let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
            let (whole, decimals) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
            // An id with fewer digits than its size needs has been rounded, and "1.000" may be a thousand.
            let (digits, zeros) = decimals.split_at_checked(exponent.parse().ok()?)?;
            let sound = zeros.bytes().all(|digit| digit == b'0') && (mantissa != text || zeros.len() != 3);
            format!("{whole}{digits}").parse().ok().filter(|_| sound)
        })
    }

    pub fn id(&self, column: usize) -> Result<u64> {
        self.as_id(column).ok_or_else(|| {
            self.bad_value(column, "but must be a whole number, not negative and with all its digits")
        })
    }
}

fn try_each<T, U: Copy + Default, const N: usize>(
    items: [T; N],
    read: impl Fn(T) -> Result<U>,
) -> Result<[U; N]> {
    let mut values = [U::default(); N];
    for (value, item) in values.iter_mut().zip(items) {
        *value = read(item)?;
    }
    Ok(values)
}

/// Whether the first line that is not blank, if there is one, has this many values between spaces.
fn starts_with_row(text: &[u8], newline: u8, values: usize) -> bool {
    let mut lines = text.split(|&byte| byte == newline).filter(|line| !line.trim_ascii().is_empty());
    lines.next().is_none_or(|line| headings_of(line, b' ').len() == values)
}
