//! Benchmarks of the tables, the fit and the whole job. Each measures its baseline in the same run.
//!
//! Those that take a [`World`](spidercube::World) are collective, and rank 0's result counts.

mod farm;
mod fit;
mod idle;
mod measurement;
mod merge;
mod ordered;
mod overhead;
mod pair;
mod scale;
mod select;
mod stream;
mod tracks;

pub use farm::{Tasks, farm};
pub use fit::fit;
pub use idle::idle;
pub use measurement::{Measurement, median};
pub use merge::merge;
pub use ordered::{balance, lookup_scale};
pub use overhead::overhead;
pub use scale::scale;
pub use select::{lookup, select};
pub use spidercube_sim::Keys;
pub use stream::{intake, stream};
pub use tracks::{real_tracks, sleeping_tracks};
