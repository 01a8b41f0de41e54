//! Farms a function over a list of items, with no layout file. `docs/one-line.md` describes it.
//!
//! [`map`] is the call for Rust programs. [`Farm`] lies under it, and under `spidercube run` and
//! Python's `map`, `map_sum` and `Pool`.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     spidercube::launch(|world| {
//!         let squares = spidercube_map::map(world, 0..1000_u64, None, |n| Ok(n * n))?;
//!         squares.iter().flatten().for_each(|square| println!("{square}"));
//!         Ok(())
//!     })
//! }
//! ```

mod catalogue;
mod farm;
mod feeder;
mod needs;
mod rows;
mod worker;

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use spidercube::{Bytes, Failure, Record, Row, World};
use spidercube_durable::Durable;

pub use farm::{Answer, Farm, Output};
pub use feeder::Feeder;
pub use needs::Needs;
pub use rows::result_columns;
pub use worker::Worker;

#[derive(Row)]
struct Encoded {
    postcard: Bytes,
}

/// Calls `function` on each of the first rank's items, on every core of every rank. *Collective.*
///
/// The first rank gets each item's value, or why it failed, in the order of the items, and the other
/// ranks get none. With an `output`, a rerun computes only the items that are not saved there. It is
/// refused if the program or its arguments have changed.
pub fn map<T: Serialize + DeserializeOwned, R: Serialize + DeserializeOwned + Send>(
    world: &World,
    items: impl IntoIterator<Item = T> + Send,
    output: Option<&Path>,
    function: impl Fn(T) -> Result<R, Failure> + Send + Sync,
) -> Result<Vec<Result<R, String>>, Failure> {
    let encoded = |bytes: Vec<u8>| Record::of(&Encoded { postcard: bytes.into() });
    let mut farm = Farm::new(Encoded::schema(), move |_, _| encoded(Vec::new()));
    farm.output = output.map(|path| Output { path: path.into(), work: Durable::new(path) });
    let mut values = Vec::new();
    farm.run(
        world,
        |feeder| items.into_iter().try_for_each(|item| feeder.push(&postcard::to_stdvec(&item)?, None)),
        |worker| {
            while let Some(item) = worker.take()? {
                worker.answer(&encoded(postcard::to_stdvec(&function(postcard::from_bytes(&item)?)?)?))?;
            }
            Ok(())
        },
        |answers| {
            for Answer { position, failure, row, .. } in answers {
                let value = match failure {
                    Some(cause) => Err(cause.clone()),
                    None => Ok(postcard::from_bytes(&row.to::<Encoded>().postcard)?),
                };
                values.push((*position, value));
            }
            Ok(())
        },
    )?;
    values.sort_unstable_by_key(|(position, _)| *position);
    Ok(values.into_iter().map(|(_, value)| value).collect())
}
