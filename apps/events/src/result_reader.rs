//! Reads a result of `reconstruct`, one event after another.

use spidercube_tracking::{Detector, Perigee};

use crate::{ColumnReader, Result, header};

const TRACKS_A_BLOCK: usize = 1 << 14;
/// Where the variances lie in a covariance's lower triangle.
const DIAGONAL: [usize; 5] = [0, 2, 5, 9, 14];

/// A track of a result.
pub struct ResultTrack {
    /// Its parameters.
    pub perigee: Perigee,
    /// Their variances, in the same order.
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

fn read_block(result: &ColumnReader, first: usize) -> Result<Vec<ResultEvent>> {
    let lists = result.next_lists("events/track_offsets", first, TRACKS_A_BLOCK)?;
    let (rows, span) = (first..first + lists.count(), lists.span());
    let [d0, z0, phi, theta, qop] =
        result.read_each("tracks", ["d0", "z0", "phi", "theta", "qop"], span.clone())?;
    let covariances = result.read_matrix::<15>("tracks/cov", span.clone())?;
    let hit_lists = result.offsets("tracks/hit_offsets", span)?;
    let hit_ids: Vec<u64> = result.read("track_hits/hit_id", hit_lists.span())?;
    let mut tracks = hit_lists.lists().enumerate().map(|(at, hits)| ResultTrack {
        perigee: Perigee { d0: d0[at], z0: z0[at], phi: phi[at], theta: theta[at], qop: qop[at] },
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
