//! Writes found tracks as a submission to the TrackML challenge.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use spidercube_files::PendingFile;
use spidercube_tracking::{RawEvent, status};

use crate::{ColumnReader, Error, RawReader, Result, ResultEvent, ResultReader};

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
    let result = ResultReader::of(&ColumnReader::open(reco)?)?;
    let result = result.ok_or_else(|| Error::input(reco, "this is no result of `reconstruct`"))?;
    let (count, mut results) = (result.columns().rows("events/id")?, result.events()?);
    let mut reader = RawReader::open(raw, false)?;
    let foreign =
        |how: String| Error::input(reco, format!("it is not the result of all of {}: {how}", raw.display()));
    if count as u64 != reader.event_count() {
        return Err(foreign(format!("it has {count} events, not {}", reader.event_count())));
    }
    let pending = PendingFile::create(path, force, &[reco.to_owned(), raw.to_owned()])?;
    let unwritten = |error| Error::writing(path, error);
    let mut out = BufWriter::new(File::create(pending.temporary_path()).map_err(unwritten)?);
    writeln!(out, "event_id,hit_id,track_id").map_err(unwritten)?;

    let (mut totals, mut seen) = (SubmissionTotals::default(), HashSet::new());
    while totals.events < reader.event_count() {
        for event in reader.read_block(BLOCK_BYTES)? {
            let differs = || foreign(format!("the events in row {} differ", totals.events));
            let found =
                results.next().transpose()?.filter(|found| found.id == event.id).ok_or_else(differs)?;
            let (id, mut owners) = (event.id, owners(&found));
            if event.status != status::OK {
                return Err(Error::input(raw, unlisted(&event)));
            }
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
            if !owners.is_empty() {
                return Err(differs());
            }
            totals.events += 1;
            totals.hits += event.hit_count() as u64;
        }
    }
    out.flush().map_err(unwritten)?;
    pending.commit().map(|()| totals)
}

/// The track of each hit that has one.
fn owners(event: &ResultEvent) -> HashMap<u64, usize> {
    let mut owners = HashMap::new();
    for (track, number) in event.tracks.iter().zip(1..) {
        for &hit in &track.hit_ids {
            owners.entry(hit).or_insert(number);
        }
    }
    owners
}

/// The refusal of an event that the reader gives without its hits.
fn unlisted(event: &RawEvent) -> String {
    let hint =
        if event.status == status::TOO_MANY_HITS { "; raise the detector's max_event_hits" } else { "" };
    format!(
        "a submission lists every hit, and cannot for event {}, which is one of those {}{hint}",
        event.id,
        status::describe(event.status)
    )
}
