//! The two kinds of question, each answered by ranges of keys.

use std::collections::BTreeSet;
use std::str::FromStr;

use spidercube::{Error, Handle, Predicate, Table, column};

use crate::facts::{CATEGORIES, Fact, HAS, HAS_ID, IS_MEASURED_FOR};

#[derive(Clone)]
pub enum Question {
    /// All about the events with this id.
    About(u64),
    /// The events with a thing whose quantity lies within these bounds.
    Within(String, f64, f64),
}

impl FromStr for Question {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let quantities: Vec<&str> = CATEGORIES.iter().flat_map(|category| category.2).copied().collect();
        let parsed =
            text.split_once('=').and_then(|(name, value)| match (name.trim(), value.split_once("..")) {
                ("id", None) => value.trim().parse().ok().map(Self::About),
                (name, Some((least, most))) if quantities.contains(&name) => {
                    Some(Self::Within(name.to_owned(), least.trim().parse().ok()?, most.trim().parse().ok()?))
                }
                _ => None,
            });
        parsed.ok_or_else(|| {
            format!("write id=NUMBER, or QUANTITY=LEAST..MOST for one of {}", quantities.join(", "))
        })
    }
}

fn starting(subject: &str, relation: &str) -> Predicate {
    column("subject").eq(subject).and(column("relation").eq(relation))
}

impl Question {
    pub fn answer(&self, handle: &Handle<'_>, facts: Table<Fact>) -> Result<String, Error> {
        let objects = |range: Predicate| Ok(handle.select(facts, &range)?.map(|fact| fact.object));
        let mut lines = Vec::new();
        let heading = match self {
            Self::About(id) => {
                for event in objects(starting(&format!("id {id}"), HAS_ID[1]))? {
                    for thing in std::iter::once(event.clone()).chain(objects(starting(&event, HAS[0]))?) {
                        lines.extend(
                            handle.select(facts, &column("subject").eq(thing))?.map(|fact| fact.to_string()),
                        );
                    }
                }
                format!("id {id}: {} facts", lines.len())
            }
            Self::Within(quantity, least, most) => {
                let range = starting(quantity, IS_MEASURED_FOR)
                    .and(column("value").ge(*least))
                    .and(column("value").le(*most));
                let mut events = BTreeSet::new();
                for thing in objects(range)? {
                    // Shorter names first puts event 9 before event 10.
                    events.extend(objects(starting(&thing, HAS[1]))?.map(|event| (event.len(), event)));
                }
                for (_, event) in events {
                    lines.extend(
                        handle.select_one(facts, &starting(&event, HAS_ID[0]))?.map(|fact| fact.to_string()),
                    );
                }
                format!("{quantity} from {least} to {most}: {} events", lines.len())
            }
        };
        Ok(lines.iter().fold(heading + "\n", |text, line| text + "  " + line + "\n"))
    }
}
