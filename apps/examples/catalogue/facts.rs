//! A reconstruction result as facts. Each is stored from both sides, so that the facts about any one
//! thing, and the things with any range of values, lie side by side in the table.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use hdf5::H5Type;
use spidercube::{Failure, Handle, Row, Table};

pub const IS_A: [&str; 2] = ["is of category", "includes"];
pub const HAS: [&str; 2] = ["has", "belongs to"];
pub const HAS_ID: [&str; 2] = ["is known as", "names"];
pub const IS_MEASURED_FOR: &str = "is measured for";

/// For each category of things in an event: its group in the file, and its quantities.
pub const CATEGORIES: [(&str, &str, &[&str]); 3] = [
    ("track", "tracks", &["p", "pt", "eta", "charge"]),
    ("vertex", "vertices", &["z"]),
    ("pair", "v0s", &["mass"]),
];

const ROWS_A_READ: usize = 10_000;

/// `subject` relates to `object`, or to `value` if there is no object.
#[derive(Row)]
pub struct Fact {
    pub subject: String,
    pub relation: String,
    pub value: f64,
    pub object: String,
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.object.as_str() {
            "" => write!(f, "{} has {} {}", self.subject, self.relation, self.value),
            object => write!(f, "{} {} {object}", self.subject, self.relation),
        }
    }
}

fn fact(subject: &str, relation: &str, value: f64, object: &str) -> Fact {
    Fact { subject: subject.to_owned(), relation: relation.to_owned(), value, object: object.to_owned() }
}

fn related(subject: &str, [relation, inverse]: [&str; 2], object: &str) -> [Fact; 2] {
    [fact(subject, relation, 0.0, object), fact(object, inverse, 0.0, subject)]
}

fn measured(thing: &str, quantity: &str, value: f64) -> [Fact; 2] {
    [fact(thing, quantity, value, ""), fact(quantity, IS_MEASURED_FOR, value, thing)]
}

/// Inserts this rank's share of the file. Things are named by their category and their row in it.
pub fn insert_share(handle: &Handle<'_>, facts: Table<Fact>, path: &Path) -> Result<(), Failure> {
    let unreadable = |error: hdf5::Error| {
        let cause = spidercube_files::root_cause(error);
        Failure::bad_input(format!("{}: cannot read it as a reconstruction result: {cause}", path.display()))
    };
    let file = spidercube_files::open_hdf5(path).map_err(unreadable)?;
    let share_of = |name: &str| -> Result<_, Failure> {
        let (rows, (place, ranks)) = (file.dataset(name).map_err(unreadable)?.size(), handle.place_in_role());
        let end = rows * (place + 1) / ranks;
        Ok((rows * place / ranks..end)
            .step_by(ROWS_A_READ)
            .map(move |start| start..end.min(start + ROWS_A_READ)))
    };
    for rows in share_of("events/id")? {
        for (row, id) in read::<u64>(&file, "events/id", &rows).map_err(unreadable)? {
            let event = format!("event {row}");
            let both = [related(&event, IS_A, "event"), related(&event, HAS_ID, &format!("id {id}"))];
            handle.insert_batch(facts, both.as_flattened())?;
        }
    }
    for (category, group, quantities) in CATEGORIES {
        let events = format!("{group}/event_index");
        for rows in share_of(&events)? {
            let name = |row: usize| format!("{category} {row}");
            for (row, event) in read::<u64>(&file, &events, &rows).map_err(unreadable)? {
                let both = [
                    related(&name(row), IS_A, category),
                    related(&format!("event {event}"), HAS, &name(row)),
                ];
                handle.insert_batch(facts, both.as_flattened())?;
            }
            for &quantity in quantities {
                let (column, convert): (&str, fn(f64) -> f64) =
                    if quantity == "p" { ("qop", |qop| 1.0 / qop.abs()) } else { (quantity, |value| value) };
                let values = read(&file, &format!("{group}/{column}"), &rows).map_err(unreadable)?;
                handle.insert_batch(
                    facts,
                    values.flat_map(|(row, value)| measured(&name(row), quantity, convert(value))),
                )?;
            }
        }
    }
    Ok(())
}

fn read<T: H5Type>(
    file: &hdf5::File,
    name: &str,
    rows: &Range<usize>,
) -> hdf5::Result<impl Iterator<Item = (usize, T)> + use<T>> {
    Ok(rows.clone().zip(file.dataset(name)?.read_slice_1d(rows.clone())?))
}
