//! A row that is put together column by column.

use spidercube::{ColumnType, Row, RowReader, Schema};

use crate::fault::{Kind, Result};
use crate::values::{Element, Values, check_text};

/// Keeps its buffers from row to row.
pub(crate) struct Draft(Vec<Part>);

struct Part {
    kind: ColumnType,
    content: Vec<u8>,
    is_set: bool,
}

impl Draft {
    pub fn new(schema: &Schema) -> Self {
        let part = |kind| Part { kind, content: Vec::new(), is_set: false };
        Self(schema.0.iter().map(|column| part(column.kind)).collect())
    }

    #[inline]
    pub fn set(&mut self, column: usize, values: Values<'_>) -> Result<()> {
        let part = &mut self.0[column];
        part.is_set = false;
        part.content.clear();
        values.check_kind(part.kind)?;
        values.append_as(Element::of(part.kind), &mut part.content)?;
        match part.kind {
            ColumnType::Scalar(_) if values.count() != 1 => {
                let problem = format!("one {} belongs, not {} values", part.kind, values.count());
                return Err(Kind::Type.because(problem));
            }
            ColumnType::Text => check_text(&part.content)?,
            _ => {}
        }
        part.is_set = true;
        Ok(())
    }

    #[inline]
    pub fn first_unset(&self) -> Option<usize> {
        self.0.iter().position(|part| !part.is_set)
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|part| part.is_set = false);
    }
}

impl Row for Draft {
    const COLUMNS: &'static [(&'static str, ColumnType)] = &[];

    #[inline]
    fn encoded_len(&self) -> usize {
        self.0.iter().map(|part| part.kind.encoded_len(&part.content)).sum()
    }

    #[inline]
    fn encode(&self, buffer: &mut Vec<u8>) {
        self.0.iter().for_each(|part| part.kind.append(&part.content, buffer));
    }

    fn decode(_: &mut RowReader<'_>) -> Self {
        unreachable!("rows are read as records")
    }
}
