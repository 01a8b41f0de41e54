//! Writes found tracks as a submission to the TrackML challenge.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use crate::raw_reader::open_hdf5;
use crate::source_column::SourceColumn;
use crate::{Error, RawReader, Result, header};
use spidercube_files::PendingFile;

const BLOCK_BYTES: usize = 1 << 20;

/// What a submission holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SubmissionTotals {
    /// The number of events.
    pub events: u64,
    /// The number of hits, and so of rows.
    pub hits: u64,
    /// How many of them are on a track.
    pub hits_on_tracks: u64,
}

/// Writes `event_id,hit_id,track_id` for each hit of `raw`, with the tracks that `reco` found in it.
///
/// Tracks count from 1 in each event, and 0 stands for none. A hit on several tracks stays with the first.
pub fn write_submission(reco: &Path, raw: &Path, path: &Path, force: bool) -> Result<SubmissionTotals> {
    let tracks = TrackColumns::open(&open_hdf5(reco)?).map_err(|cause| Error::input(reco, cause))?;
    let mut reader = RawReader::open(raw, false)?;
    let foreign =
        |how: String| Error::input(reco, format!("it is not the result of all of {}: {how}", raw.display()));
    if tracks.event_ids.rows as u64 != reader.event_count() {
        return Err(foreign(format!(
            "it has {} events, not {}",
            tracks.event_ids.rows,
            reader.event_count()
        )));
    }
    let pending = PendingFile::create(path, force, &[reco.to_owned(), raw.to_owned()])?;
    let unwritten = |error| Error::writing(path, error);
    let mut out = BufWriter::new(File::create(pending.temporary_path()).map_err(unwritten)?);
    writeln!(out, "event_id,hit_id,track_id").map_err(unwritten)?;

    let (mut totals, mut seen) = (SubmissionTotals::default(), HashSet::new());
    while totals.events < reader.event_count() {
        for event in reader.read_block(BLOCK_BYTES)? {
            let (id, mut owners) =
                tracks.event(totals.events as usize).map_err(|why| Error::input(reco, why))?;
            if !seen.insert(event.id) {
                return Err(Error::input(
                    raw,
                    format!("event {} occurs twice, which a submission cannot show", event.id),
                ));
            }
            for hit in &event.hit_ids {
                let track = owners.remove(hit).unwrap_or(0);
                writeln!(out, "{id},{hit},{track}").map_err(unwritten)?;
                totals.hits_on_tracks += u64::from(track > 0);
            }
            if id != event.id || !owners.is_empty() {
                return Err(foreign(format!("the events in row {} differ", totals.events)));
            }
            totals.events += 1;
            totals.hits += event.hit_count() as u64;
        }
    }
    out.flush().map_err(unwritten)?;
    pending.commit().map(|()| totals)
}

struct TrackColumns {
    event_ids: SourceColumn,
    track_offsets: SourceColumn,
    hit_offsets: SourceColumn,
    hit_ids: SourceColumn,
}

impl TrackColumns {
    fn open(file: &hdf5::File) -> std::result::Result<Self, String> {
        if spidercube_files::text(file, "format").as_deref() != Some(header::RECO) {
            return Err("this is no result of `reconstruct`".into());
        }
        let event_ids = SourceColumn::integers(file, "events/id", None)?;
        let hit_ids = SourceColumn::integers(file, "track_hits/hit_id", None)?;
        let (track_offsets, tracks) =
            SourceColumn::offsets(file, "events/track_offsets", Some(event_ids.rows), None)?;
        let (hit_offsets, _) =
            SourceColumn::offsets(file, "tracks/hit_offsets", Some(tracks), Some(hit_ids.rows))?;
        Ok(Self { event_ids, track_offsets, hit_offsets, hit_ids })
    }

    /// The id of the event in a row, and the track of each of its hits that has one.
    fn event(&self, row: usize) -> std::result::Result<(u64, HashMap<u64, usize>), String> {
        let span =
            |offsets: &[u64]| -> Range<usize> { offsets[0] as usize..offsets[offsets.len() - 1] as usize };
        let tracks = span(&self.track_offsets.read(row..row + 2)?);
        let offsets: Vec<u64> = self.hit_offsets.read(tracks.start..tracks.end + 1)?;
        let (mut hits, mut owners) = (self.hit_ids.read::<u64>(span(&offsets))?.into_iter(), HashMap::new());
        for (ends, track) in offsets.windows(2).zip(1..) {
            for hit in hits.by_ref().take(span(ends).len()) {
                owners.entry(hit).or_insert(track);
            }
        }
        Ok((self.event_ids.read(row..row + 1)?[0], owners))
    }
}
