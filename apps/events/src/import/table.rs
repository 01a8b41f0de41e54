//! Reads a table of text as people and programs save it: any usual separator, a title above the header,
//! blank rows, comments and decimal commas.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{Cursor, Read, Take};
use std::path::{Path, PathBuf};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use super::heading::{Heading, Names, has, matching};
use crate::{Error, Result, text};

const SEPARATORS: [u8; 5] = *b",;\t| ";
/// The header must start within this many bytes.
const HEAD_BYTES: u64 = 1 << 16;
const MAX_LINE_BYTES: u64 = 1 << 20;
/// The parser reads this far ahead.
const BUFFER_BYTES: usize = 1 << 13;

fn csv_reader<R: Read>(text: R, separator: u8, newline: Terminator) -> Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES);
    builder.delimiter(separator).terminator(newline).from_reader(text)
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
    newline: u8,
    reader: Reader<Take<Box<dyn Read>>>,
    record: ByteRecord,
    header_line: u64,
    line: u64,
    /// The decimal mark that the numbers so far have used.
    pub(super) decimal_mark: Cell<Option<u8>>,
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
                        csv_reader(rest.take(0), separator, Terminator::Any(newline)),
                        ByteRecord::new(),
                        path.to_owned(),
                    );
                    let decimal_mark = Cell::new((separator == b',').then_some(b'.'));
                    return Ok(Self {
                        path,
                        headings,
                        separator,
                        newline,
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
            if !self.read_record()? {
                return Ok(false);
            }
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

    /// Reads one line, or several if a value in quotation marks spans them. Returns false at the end.
    fn read_record(&mut self) -> Result<bool> {
        let start = self.reader.position().clone();
        self.reader.get_mut().set_limit(MAX_LINE_BYTES + 2 * BUFFER_BYTES as u64);
        let found = self.reader.read_byte_record(&mut self.record).map_err(|error| self.error(error))?;
        let end = self.reader.position();
        let bytes = self.record.as_slice();
        let count = || bytes.iter().filter(|&&byte| byte == self.newline).count() as u64;
        let breaks = if bytes.contains(&self.newline) { count() } else { 0 };
        // The parser skips empty lines, and counts none in a file whose lines end with CR alone.
        let first = (end.line() - 1).saturating_sub(breaks).max(start.line()).max(end.record());
        self.line = self.header_line + first;
        let is_too_long = end.byte() - start.byte() > MAX_LINE_BYTES + 2;
        if breaks > 0 && (is_too_long || self.has_swallowed_rows()) {
            return Err(self.error(
                "a quotation mark opens a value that runs on into the next rows; close it or remove it",
            ));
        }
        if is_too_long {
            return Err(self.error(format!("a line may have at most {} MiB", MAX_LINE_BYTES >> 20)));
        }
        Ok(found)
    }

    /// A spreadsheet's cell may hold several lines of text. A stray quotation mark instead takes in separators,
    /// which the row then lacks, or the numbers of other rows.
    fn has_swallowed_rows(&self) -> bool {
        let is_number = |piece: &&[u8]| {
            piece.iter().any(u8::is_ascii_digit)
                && piece.trim_ascii().iter().all(|byte| b"0123456789+-.,eE\"".contains(byte))
        };
        let holds_numbers = |value: &[u8]| {
            let pieces = value.split(|&byte| byte == self.separator || byte == self.newline);
            value.contains(&self.newline) && pieces.filter(is_number).count() > 1
        };
        self.separator == b' '
            || self.record.len() != self.headings.len()
            || self.record.iter().any(holds_numbers)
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

    /// A value of this row, as the file has it.
    pub fn bytes(&self, column: usize) -> &[u8] {
        self.record.get(column).unwrap_or_default()
    }
}

/// Whether the first line that is not blank, if there is one, has this many values between spaces.
fn starts_with_row(text: &[u8], newline: u8, values: usize) -> bool {
    let mut lines = text.split(|&byte| byte == newline).filter(|line| !line.trim_ascii().is_empty());
    lines.next().is_none_or(|line| headings_of(line, b' ').len() == values)
}

pub fn try_each<T, U: Copy + Default, const N: usize>(
    items: [T; N],
    read: impl Fn(T) -> Result<U>,
) -> Result<[U; N]> {
    let mut values = [U::default(); N];
    for (value, item) in values.iter_mut().zip(items) {
        *value = read(item)?;
    }
    Ok(values)
}
