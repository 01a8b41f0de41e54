//! Reads a result of `reconstruct`, one event after another.

use std::ops::Range;

use spidercube_tracking::{Detector, Perigee, PlaneState};

use crate::{ColumnReader, Result, header};

const TRACKS_A_BLOCK: usize = 1 << 14;
/// Where the variances lie in a covariance's lower triangle.
const DIAGONAL: [usize; 5] = [0, 2, 5, 9, 14];

/// A track of a result.
pub struct ResultTrack {
    /// Its parameters. Among planes they derive from `plane`.
    pub perigee: Perigee,
    /// Its parameters in a detector of planes.
    pub plane: Option<PlaneState>,
    /// The variances of the parameters that the file has, in their order.
    pub variances: [f64; 5],
    /// Its hits, by the input's ids.
    pub hit_ids: Vec<u64>,
}

/// An event of a result.
pub struct ResultEvent {
    /// The input's own number for it.
    pub id: u64,
    /// Which of the result's inputs it is from.
    pub file: usize,
    /// Its tracks.
    pub tracks: Vec<ResultTrack>,
}

/// An open result, in a version that this program reads.
pub struct ResultReader {
    columns: ColumnReader,
    detector: Detector,
}

impl ResultReader {
    /// Gives `None` for a file that does not claim to be a result.
    pub fn of(columns: &ColumnReader) -> Result<Option<Self>> {
        if columns.text("format").as_deref() != Some(header::RECO) {
            return Ok(None);
        }
        Ok(Some(Self {
            detector: header::read_detector(columns, header::RECO_VERSION)?,
            columns: columns.clone(),
        }))
    }

    /// Its datasets and attributes.
    pub fn columns(&self) -> &ColumnReader {
        &self.columns
    }

    /// The detector that it embeds.
    pub fn detector(&self) -> &Detector {
        &self.detector
    }

    /// Its events in order. They end after the first error.
    pub fn events(&self) -> Result<impl Iterator<Item = Result<ResultEvent>> + use<>> {
        self.columns.events(read_block)
    }
}

fn read_parameters(result: &ColumnReader, rows: Range<usize>) -> Result<Vec<(Perigee, Option<PlaneState>)>> {
    if !result.has("tracks/tx") {
        let columns = result.read_each("tracks", ["d0", "z0", "phi", "theta", "qop"], rows.clone())?;
        return Ok((0..rows.len())
            .map(|at| (columns.each_ref().map(|column| column[at]).into(), None))
            .collect());
    }
    let columns = result.read_each("tracks", ["x", "y", "tx", "ty", "qop", "z"], rows.clone())?;
    let state = |(at, direction): (usize, i8)| {
        let [x, y, tx, ty, qop, z] = columns.each_ref().map(|column| column[at]);
        let plane = PlaneState { x, y, tx, ty, qop, z, direction };
        (plane.perigee(), Some(plane))
    };
    Ok(result.read("tracks/direction", rows)?.into_iter().enumerate().map(state).collect())
}

fn read_block(result: &ColumnReader, first: usize) -> Result<Vec<ResultEvent>> {
    let lists = result.next_lists("events/track_offsets", first, TRACKS_A_BLOCK)?;
    let (rows, span) = (first..first + lists.count(), lists.span());
    let parameters = read_parameters(result, span.clone())?;
    let covariances = result.read_matrix::<15>("tracks/cov", span.clone())?;
    let hit_lists = result.offsets("tracks/hit_offsets", span)?;
    let hit_ids: Vec<u64> = result.read("track_hits/hit_id", hit_lists.span())?;
    let mut tracks = hit_lists.lists().enumerate().map(|(at, hits)| ResultTrack {
        perigee: parameters[at].0,
        plane: parameters[at].1,
        variances: DIAGONAL.map(|place| covariances[at][place]),
        hit_ids: hit_ids[hits].to_vec(),
    });
    let names =
        result.read("events/id", rows.clone())?.into_iter().zip(result.read::<u32>("events/file", rows)?);
    let events = names.zip(lists.lists()).map(|((id, file), own)| ResultEvent {
        id,
        file: file as usize,
        tracks: tracks.by_ref().take(own.len()).collect(),
    });
    Ok(events.collect())
}
