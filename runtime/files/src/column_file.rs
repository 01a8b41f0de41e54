//! Deals rows out to the datasets of a [`Frame`], from any row on.

use std::path::Path;

use spidercube_engine::Schema;

use crate::checksums::Extent;
use crate::position::integers;
use crate::{
    Access, Dataset, Disk, DiskFile, Error, Frame, Header, Position, Result, Source, Stretch, Tally,
};

/// Rows are dealt out to the datasets' buffers until these hold this much together.
const BUFFER_BYTES: usize = 2 << 20;

/// The disk is set to work after this much, so that little is left for the sync at the end.
const WRITE_BACK_BYTES: usize = 16 << 20;

/// One writer's way into a file.
pub struct ColumnFile<'a> {
    file: &'a dyn DiskFile,
    /// What messages call it.
    name: &'a Path,
    schema: &'a Schema,
    datasets: &'a [Dataset],
    ends: &'a [u64],
    page: u64,
    /// What has left the buffers.
    stretch: Stretch,
    buffers: Vec<Vec<u8>>,
    buffered: usize,
    cached: usize,
    /// The start and end of each column of the current row, and how many numbers it has.
    spans: Vec<(usize, usize, usize)>,
}

impl<'a> ColumnFile<'a> {
    /// Starts with the row at `position`, and so many bytes into what the frame has left of each room.
    ///
    /// It writes only whole pages of `page` bytes. A host of a network file system may send back a
    /// whole page for a part of one, and so undo what another host has written to the rest.
    pub fn new(
        (file, name): (&'a dyn DiskFile, &'a Path),
        (schema, datasets): (&'a Schema, &'a [Dataset]),
        frame: &'a Frame,
        (position, offsets): (&Position, &[u64]),
        page: u64,
    ) -> Self {
        let starts = frame.begun.extents.iter().zip(offsets).map(|(begun, offset)| begun.bytes.end + offset);
        let counts = Vec::from_iter(datasets.iter().map(|dataset| position.count(dataset.source)));
        Self {
            file,
            name,
            schema,
            datasets,
            ends: &frame.ends,
            page,
            stretch: Stretch {
                extents: starts.map(Extent::at).collect(),
                edges: Vec::new(),
                counts: [counts.clone(), counts],
            },
            buffers: vec![Vec::new(); frame.ends.len()],
            buffered: 0,
            cached: 0,
            spans: vec![(0, 0, 0); schema.0.len()],
        }
    }

    /// Appends bytes to one room: those of an annex, or those that another file has in a dataset.
    #[inline]
    pub fn append(&mut self, room: usize, bytes: &[u8]) -> Result<()> {
        self.buffers[room].extend_from_slice(bytes);
        self.note_buffered(bytes.len())
    }

    /// Appends an encoded row.
    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let mut rest = row;
        for (column, span) in self.schema.0.iter().zip(&mut self.spans) {
            let content;
            (content, rest) = column.kind.split(rest);
            let end = row.len() - rest.len();
            *span =
                (end - content.len(), end, content.len() >> column.kind.element().width().trailing_zeros());
        }
        let content = |column: usize| &row[self.spans[column].0..self.spans[column].1];
        let count = |column: usize| self.spans[column].2;
        let integers = |column: usize| integers(self.schema.0[column].kind.element(), content(column));
        for ((Dataset { source, .. }, buffer), total) in
            self.datasets.iter().zip(&mut self.buffers).zip(&mut self.stretch.counts[1])
        {
            let mut put = |value: i64| buffer.extend_from_slice(&value.to_le_bytes());
            match *source {
                Source::Values(column) | Source::Matrix(column, _) => {
                    buffer.extend_from_slice(content(column))
                }
                Source::Repeated(column, per) => {
                    (0..count(per)).for_each(|_| buffer.extend_from_slice(content(column)))
                }
                Source::RowNumbers(per) => {
                    (0..count(per)).for_each(|_| put(*total));
                    *total += 1;
                }
                Source::Offsets(column) => {
                    *total += count(column) as i64;
                    put(*total);
                }
                Source::RunningSum(column) => integers(column).for_each(|length| {
                    *total += length;
                    put(*total);
                }),
                Source::Indices(column, into) => {
                    integers(column).for_each(|index| put(*total + index));
                    *total += count(into) as i64;
                }
            }
        }
        self.note_buffered(row.len())
    }

    #[inline]
    fn note_buffered(&mut self, bytes: usize) -> Result<()> {
        self.buffered += bytes;
        if self.buffered >= BUFFER_BYTES { self.write_pages() } else { Ok(()) }
    }

    fn write_pages(&mut self) -> Result<()> {
        let Stretch { extents, edges, .. } = &mut self.stretch;
        for ((buffer, extent), &room_end) in self.buffers.iter_mut().zip(extents).zip(self.ends) {
            let (start, end) = (extent.bytes.end, extent.bytes.end + buffer.len() as u64);
            if end > room_end {
                return Err(Error::writing(self.name, "it was given more rows than were counted"));
            }
            let pages = start.next_multiple_of(self.page)..end - end % self.page;
            if pages.is_empty() {
                continue;
            }
            let done = &buffer[..(pages.end - start) as usize];
            let (edge, whole) = done.split_at((pages.start - start) as usize);
            self.file.write_at(whole, pages.start).map_err(|error| Error::writing(self.name, error))?;
            edges.extend((!edge.is_empty()).then(|| (start, edge.to_vec())));
            extent.append(done);
            self.cached += whole.len();
            buffer.drain(..done.len());
        }
        self.buffered = 0;
        if self.cached >= WRITE_BACK_BYTES {
            self.cached = 0;
            self.file.start_sync();
        }
        Ok(())
    }

    /// Writes what it can of the rows so far, and gives all of them as a stretch. More can follow.
    pub fn stretch(&mut self) -> Result<Stretch> {
        self.write_pages()?;
        let mut stretch = self.stretch.clone();
        for (buffer, extent) in self.buffers.iter().zip(&mut stretch.extents) {
            stretch.edges.extend((!buffer.is_empty()).then(|| (extent.bytes.end, buffer.clone())));
            extent.append(buffer);
        }
        Ok(stretch)
    }
}

/// Writes a whole file of encoded rows at `path`, which will be called `name`, and reads it back.
pub fn write_columns<'a>(
    disk: &dyn Disk,
    [path, name]: [&Path; 2],
    (schema, datasets): (&Schema, &[Dataset]),
    header: &Header,
    mut rows: impl Iterator<Item = &'a [u8]> + Clone,
) -> Result<()> {
    let mut tally = Tally::default();
    rows.clone().for_each(|row| tally.count(schema, row));
    let (frame, file) = Frame::create(disk, [path, name], (schema, datasets), &tally, header)?;
    let (first, offsets) = (Position::first(datasets), vec![0; frame.ends.len()]);
    let mut columns = ColumnFile::new((&*file, name), (schema, datasets), &frame, (&first, &offsets), 1);
    rows.try_for_each(|row| columns.push(row))?;
    let stretch = columns.stretch()?;
    let is_sound = frame.seal(file, [&stretch].into_iter()).and_then(|checksums| {
        checksums.map_or(Ok(false), |checksums| checksums.hold(&*disk.open(path, Access::Read)?))
    });
    match is_sound.map_err(|error| Error::writing(name, error))? {
        true => Ok(()),
        false => Err(Error::writing(name, "it does not read back as it was written")),
    }
}
