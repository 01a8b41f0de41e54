//! One row of a user's list of hits, and the options by which it is read.

use spidercube_tracking::Place;

/// How to read a list of hits.
#[derive(Clone, Debug)]
pub struct CsvOptions {
    /// Pairs of a kind of column, such as `x`, and its heading in the file. An empty heading ignores the column.
    pub columns: Vec<(String, String)>,
    /// The file's unit of length, in mm, for columns whose heading names none. The default is mm.
    pub unit: Option<f64>,
    /// How far a hit may lie from its surface, in mm.
    pub tolerance: f64,
    /// Leave out and count the hits that lie on no layer, instead of refusing the file.
    pub skip_unplaced: bool,
    /// Whether particle 0 stands for noise. By default the file decides.
    pub zero_is_noise: Option<bool>,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self { columns: Vec::new(), unit: None, tolerance: 1.0, skip_unplaced: false, zero_is_noise: None }
    }
}

pub(super) struct Row {
    pub line: u64,
    pub event: u64,
    pub hit_id: Option<u64>,
    /// None for noise.
    pub particle: Option<u64>,
    pub position: [f64; 3],
    pub errors: [f32; 2],
    pub stated_layer: Option<u32>,
    pub place: Option<Place>,
}

/// The unit in which a column of lengths is read.
pub(super) struct Unit {
    pub mm: f64,
    /// The column's heading, if that names the unit.
    pub heading: Option<String>,
}
