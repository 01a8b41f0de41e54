//! The tables of durable work as the layout has them, checked against its options.

use spidercube::{Assignment, Bytes, Column, ColumnType, Failure, Field, Layout, Scalar, Schema};
use spidercube_engine::Filter;
use spidercube_files::{Attribute, CREATOR, Dataset, command_line};

use crate::digest::Digester;
use crate::folder::Folder;
use crate::parts::Outputs;
use crate::recovery::Found;
use crate::store::{Pace, Plan};
use crate::{Durable, Parts};

/// The attribute `format_version` of a result.
const RESULT_VERSION: i64 = 1;

pub(crate) struct Shape {
    pub digester: Digester,
    pub due: Option<usize>,
    pub writer: String,
    writers: Vec<u32>,
    schema: Schema,
    key: usize,
    count_by: Option<usize>,
    added_up: Vec<usize>,
    sums: Vec<usize>,
    datasets: Vec<Dataset>,
    keep: Filter,
}

impl Durable {
    /// Also adds the settings and attributes that every job has.
    pub(crate) fn shape(
        &mut self,
        layout: &Layout,
        assignment: &Assignment,
        [tasks, results]: [&str; 2],
        key: &str,
    ) -> Result<Shape, Failure> {
        let tables = layout.tables();
        let columns = |table: &str| {
            let unknown = || {
                Failure::bad_input(format!(
                    "durable work needs the columns of table `{table}`; give them in the layout"
                ))
            };
            tables[table].columns().cloned().ok_or_else(unknown)
        };
        let (task_schema, schema) = (columns(tasks)?, columns(results)?);
        let writer = match tables[results].consumers() {
            [only] => only.clone(),
            several if several.iter().any(|role| role == "writer") => "writer".to_owned(),
            _ => {
                return Err(Failure::bad_input(format!(
                    "table `{results}` has several consumers; call the one that stores it `writer`"
                )));
            }
        };
        if let Some((name, _)) =
            tables.iter().find(|(name, table)| *name != results && !table.summed().is_empty())
        {
            return Err(Failure::bad_input(format!(
                "table `{name}` has `sums`, which only the results in `{results}` can have"
            )));
        }
        integer_column(tasks, &task_schema, key)?;
        let integer = |name: &str| integer_column(results, &schema, name);
        let key = integer(key)?;
        let sums = tables[results].summed().iter().map(|name| column(results, &schema, name));
        let mut sums = sums.collect::<Result<Vec<_>, _>>()?;
        sums.sort_unstable();
        sums.dedup();
        let datasets = self
            .datasets_of(&schema, &sums, key)
            .map_err(|problem| Failure::bad_input(format!("for table `{results}`, {problem}")))?;
        let ignored =
            self.ignored.iter().map(|name| column(tasks, &task_schema, name)).collect::<Result<_, _>>()?;
        let shape = Shape {
            key,
            count_by: self.count_by.as_deref().map(integer).transpose()?,
            added_up: self.added_up.iter().map(|name| integer(name)).collect::<Result<_, _>>()?,
            due: self.due.as_deref().map(integer).transpose()?,
            keep: Filter::bind(&self.keep, &schema)?,
            writers: assignment.ranks_of(&writer)?.to_vec(),
            digester: Digester { schema: task_schema, ignored },
            writer,
            sums,
            datasets,
            schema,
        };
        self.complete(&shape);
        Ok(shape)
    }

    fn datasets_of(&self, schema: &Schema, sums: &[usize], key: usize) -> Result<Vec<Dataset>, String> {
        let is_summed =
            |dataset: &Dataset| dataset.source.columns().iter().any(|column| sums.contains(column));
        let can_be_added = |column: &Column| {
            column.fixed_count().is_some() || column.kind == Bytes::TYPE && self.derived.is_some()
        };
        if let Some(&at) = sums.iter().find(|&&at| at == key || !can_be_added(&schema.0[at])) {
            return Err(format!(
                "column `{}` cannot be a sum; that is a number or an array with a shape, and not the key",
                schema.0[at].name
            ));
        }
        let Some(datasets) = &self.datasets else {
            return Ok(Dataset::for_each_column(schema)
                .into_iter()
                .filter(|dataset| !is_summed(dataset))
                .collect());
        };
        Dataset::check(datasets, schema)?;
        let is_taken = |dataset: &&Dataset| {
            is_summed(dataset) || sums.iter().any(|&at| schema.0[at].name == dataset.name)
        };
        match datasets.iter().find(is_taken) {
            Some(Dataset { name, .. }) => {
                Err(format!("dataset `{name}` has the name or the column of a sum"))
            }
            None => Ok(datasets.clone()),
        }
    }

    fn complete(&mut self, Shape { schema, sums, .. }: &Shape) {
        let sums = Vec::from_iter(sums.iter().map(|&at| &*schema.0[at].name)).join(", ");
        let own = [
            ("columns", schema.to_string()),
            ("keep", self.keep.to_string()),
            (Parts::SETTING, self.parts.describe()),
        ];
        let own = own.into_iter().chain((!sums.is_empty()).then(|| ("sums", sums.clone())));
        self.settings.extend(own.map(|(name, value)| (name.to_owned(), value)));
        let defaults = [
            ("format", Attribute::Text("spidercube results".to_owned())),
            ("format_version", Attribute::Integer(RESULT_VERSION)),
            ("creator", Attribute::Text(CREATOR.to_owned())),
            ("command", Attribute::Text(command_line())),
        ];
        for (name, value) in
            defaults.into_iter().chain((!sums.is_empty()).then_some(("sums", Attribute::Text(sums))))
        {
            if self.header.attributes.iter().all(|(given, _)| given != name) {
                self.header.attributes.push((name.to_owned(), value));
            }
        }
    }
}

impl Shape {
    /// One rank's plan, before it has heard what it inherits.
    pub fn plan(&self, options: &Durable, folder: &Folder, found: &Found, rank: u32) -> Plan {
        Plan {
            folder: found
                .claim
                .as_ref()
                .map_or_else(|| folder.clone(), |(_, claim)| Folder(folder.under(claim))),
            outputs: Outputs::new(options.output.clone(), options.parts.clone()),
            job: found.job.clone(),
            run: found.claim.as_ref().map_or(0, |(run, _)| *run),
            rank,
            writers: self.writers.clone(),
            schema: self.schema.clone(),
            key: self.key,
            first_key: 0,
            keep: self.keep.clone(),
            count_by: self.count_by,
            added_up: self.added_up.clone(),
            sums: self.sums.clone(),
            datasets: self.datasets.clone(),
            header: options.header.clone(),
            derived: options.derived.clone(),
            set_aside: Default::default(),
            pace: Pace::default(),
            segments_made: 0.into(),
        }
    }
}

fn column(table: &str, schema: &Schema, name: &str) -> Result<usize, Failure> {
    schema.find(name).map_err(|problem| Failure::bad_input(format!("in table `{table}`, {problem}")))
}

fn integer_column(table: &str, schema: &Schema, name: &str) -> Result<usize, Failure> {
    let column = column(table, schema, name)?;
    match schema.0[column].kind {
        ColumnType::Scalar(scalar) if !matches!(scalar, Scalar::F32 | Scalar::F64) => Ok(column),
        other => Err(Failure::bad_input(format!(
            "column `{name}` of table `{table}` is {other}; make it an integer"
        ))),
    }
}
