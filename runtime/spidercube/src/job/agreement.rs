//! Makes sure that all ranks have one layout.

use spidercube_engine::PROTOCOL_VERSION;

use crate::error::Failure;
use crate::layout::Layout;
use crate::world::World;

impl Layout {
    /// Programs may each know the columns of only some tables. In all else the ranks must be alike. *Collective.*
    pub(super) fn agree(&mut self, world: &World) -> Result<(), Failure> {
        world.agree(self.validate().map_err(Failure::from))?;
        let is_alike = world.first(Some(PROTOCOL_VERSION))? == Some(PROTOCOL_VERSION);
        world.agree(is_alike.then_some(()).ok_or_else(|| {
            let rank = world.rank();
            Failure::bad_input(format!(
                "ranks 0 and {rank} have different versions of spidercube; build all with one"
            ))
        }))?;
        let mut without_columns = self.clone();
        without_columns.tables.values_mut().for_each(|table| table.columns = None);
        let own = without_columns.to_string();
        let first = world.first(Some(own.clone()))?.unwrap_or_default();
        world.agree(first_difference(&first, &own).map_or(Ok(()), |(theirs, ours)| {
            let rank = world.rank();
            Err(Failure::bad_input(format!(
                "ranks 0 and {rank} have different layouts: rank 0 has `{theirs}` where rank {rank} has `{ours}`; give all the same file"
            )))
        }))?;
        let mut declared = Ok(());
        for (name, table) in self.tables.clone() {
            let outcome = match world.first(table.columns)? {
                Some(columns) => self.declare_columns(&name, &columns),
                None => Err(self.error(
                    &["tables", &name],
                    format!(
                        "no program declares the columns of table `{name}`; give it `columns`, or remove it"
                    ),
                )),
            };
            declared = declared.and(outcome);
        }
        world.agree(declared.map_err(Failure::from))
    }
}

/// The first lines that differ, each with the heading that it stands under.
fn first_difference(one: &str, other: &str) -> Option<(String, String)> {
    let lines = |text: &str| {
        let mut heading = "";
        let mut lines = Vec::new();
        for line in text.lines().filter(|line| !line.is_empty()) {
            if line.starts_with('[') {
                heading = line;
            } else {
                lines.push(format!("{heading} {line}").trim_start().to_owned());
            }
        }
        lines.push("nothing more".to_owned());
        lines
    };
    lines(one).into_iter().zip(lines(other)).find(|(one, other)| one != other)
}
