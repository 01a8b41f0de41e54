//! The numbers and ids in a table's row, in the spellings that people and programs use.

use std::str::FromStr;

use super::table::{Table, try_each};
use crate::{Error, Result};

impl Table {
    /// A value of this row, without the space around it.
    pub fn text(&self, column: usize) -> &str {
        let text = str::from_utf8(self.bytes(column)).unwrap_or("\u{fffd}");
        text.trim().trim_matches(['"', '\''])
    }

    /// Whether this row leaves a value out, in any usual way.
    pub fn is_missing(&self, column: usize) -> bool {
        if self.bytes(column).last().is_some_and(u8::is_ascii_digit) {
            return false;
        }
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

    fn plain<T: FromStr>(&self, column: usize) -> Option<T> {
        str::from_utf8(self.bytes(column)).ok()?.parse().ok()
    }

    /// Any number, NaN and infinities included.
    pub fn any_number(&self, column: usize) -> Result<f64> {
        // Nearly every number is written plainly, and needs none of the checks below.
        if self.decimal_mark.get() == Some(b'.')
            && let Some(number) = self.plain(column)
        {
            return Ok(number);
        }
        let text = self.text(column);
        let mark = text.bytes().find(|byte| b".,".contains(byte));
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

    /// A kind of particle, in the Particle Data Group's numbering.
    pub fn pdg_code(&self, column: usize) -> Result<i32> {
        let number = self.any_number(column).ok().filter(|&number| f64::from(number as i32) == number);
        number.map(|code| code as i32).ok_or_else(|| self.bad_value(column, "which is no PDG code"))
    }

    pub fn vector(&self, columns: [usize; 3]) -> Result<[f64; 3]> {
        try_each(columns, |column| self.number(column))
    }

    pub fn ids<const N: usize>(&self, columns: [usize; N]) -> Result<[u64; N]> {
        try_each(columns, |column| self.id(column))
    }

    /// A whole number that is not negative, if this is one. Spreadsheets and NumPy write 7 as 7.0 or 7.000e+00.
    pub fn as_id(&self, column: usize) -> Option<u64> {
        self.plain(column).or_else(|| self.text(column).parse().ok()).or_else(|| {
            let text = self.text(column);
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
