//! Many rows, given as columns, and encoded straight from the caller's memory.

use std::borrow::Cow;

use spidercube::{ColumnType, Row, RowReader};

use crate::fault::{Kind, Result};
use crate::values::{Element, Values, check_text};

/// One column of a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchColumn<'a> {
    /// Its name in the table.
    pub name: &'a [u8],
    /// The values of all rows, one row after another.
    pub values: Values<'a>,
    /// Where each row starts among them, and where the last ends. Without, all rows are equally long.
    pub offsets: Option<&'a [i64]>,
}

/// A checked column, in its table's type.
pub(crate) struct Source<'a> {
    kind: ColumnType,
    content: Cow<'a, [u8]>,
    offsets: Option<&'a [i64]>,
    /// The bytes of one value if there are offsets, and else of one row.
    stride: usize,
}

impl<'a> Source<'a> {
    pub fn new(given: &BatchColumn<'a>, kind: ColumnType, rows: usize) -> Result<Self> {
        let (element, count) = (Element::of(kind), given.values.count());
        given.values.check_kind(kind)?;
        let refuse = |problem: String| Err(Kind::Argument.because(problem));
        let stride = match (kind, given.offsets) {
            (ColumnType::Scalar(_), Some(_)) => {
                return refuse(format!("a row has one {kind}, and no offsets"));
            }
            (ColumnType::Scalar(_), None) if count != rows => {
                return refuse(format!("there are {count} values for {rows} rows"));
            }
            (_, None) if !count.is_multiple_of(rows) => {
                return refuse(format!("{count} values do not make {rows} equal rows; give offsets"));
            }
            (_, None) => count / rows.max(1) * element.width(),
            (_, Some(offsets)) if offsets.len() != rows + 1 => {
                return refuse(format!("{rows} rows have {} offsets, not {}", rows + 1, offsets.len()));
            }
            (_, Some(offsets))
                if offsets[0] < 0 || !offsets.is_sorted() || offsets[rows] as usize > count =>
            {
                return refuse(format!("the offsets must ascend, from 0 to at most {count}"));
            }
            (_, Some(_)) => element.width(),
        };
        let mut content = Cow::Borrowed(given.values.1);
        if given.values.0 != element {
            let mut converted = Vec::new();
            given.values.append_as(element, &mut converted)?;
            content = converted.into();
        }
        let source = Self { kind, content, offsets: given.offsets, stride };
        if kind == ColumnType::Text {
            (0..rows).try_for_each(|row| check_text(source.row(row)))?;
        }
        Ok(source)
    }

    #[inline]
    fn row(&self, row: usize) -> &[u8] {
        let (start, end) = self.offsets.map_or((row, row + 1), |at| (at[row] as usize, at[row + 1] as usize));
        &self.content[start * self.stride..end * self.stride]
    }
}

/// One row of some columns.
pub(crate) struct BatchRow<'a>(pub &'a [Source<'a>], pub usize);

impl Row for BatchRow<'_> {
    const COLUMNS: &'static [(&'static str, ColumnType)] = &[];

    #[inline]
    fn encoded_len(&self) -> usize {
        self.0.iter().map(|source| source.kind.encoded_len(source.row(self.1))).sum()
    }

    #[inline]
    fn encode(&self, buffer: &mut Vec<u8>) {
        self.0.iter().for_each(|source| source.kind.append(source.row(self.1), buffer));
    }

    fn decode(_: &mut RowReader<'_>) -> Self {
        unreachable!("rows are read as records")
    }
}
