//! Checks durable work against its job, and recovers what earlier runs have done.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use spidercube::{ColumnType, Failure, Job, Row, Scalar, Schema, StopSignals, Table, World};
use spidercube_engine::Filter;
use spidercube_files::{Attribute, CREATOR, Dataset, command_line};

use super::debugging::chosen_task;
use super::{Shared, Work};
use crate::folder::{Folder, JOB, Stage};
use crate::options::RETRY_VARIABLE;
use crate::parts::Outputs;
use crate::recovery::Recovery;
use crate::store::Plan;
use crate::{Durable, FORMAT_VERSION, Parts, Start};

/// The tables of the work, as the layout has them.
struct Shape {
    schema: Schema,
    key: usize,
    count_by: Option<usize>,
    due: Option<usize>,
    keep: Filter,
    writer: String,
    writers: Vec<u32>,
}

impl Durable {
    /// Claims the output and finds what earlier runs have done. *Collective.*
    ///
    /// Both tables have the integer column `key`. The consumer of `results`, or of several the one
    /// called `writer`, gets its code from [`Work::run`].
    pub fn open<T: Row, R: Row>(
        mut self,
        world: &World,
        job: &Job<'_>,
        tasks: Table<T>,
        results: Table<R>,
        key: &str,
    ) -> Result<Work<T, R>, Failure> {
        if self.start == Start::Resume && std::env::var_os(RETRY_VARIABLE).is_some_and(|value| value == "1") {
            self.start = Start::Retry;
        }
        let (signals, opened) = (StopSignals::catch(), Instant::now());
        let shape = world.agree(self.shape(world, job, [job.name_of(tasks)?, job.name_of(results)?], key))?;
        let only = world.first(world.agree(chosen_task())?)?;
        let arguments_count = self.settings.is_empty();
        self.complete(&shape.schema);
        let peers = world.all(&world.rank())?;
        let leads = peers[0] == world.rank();
        let outputs = Outputs::new(self.output.clone(), self.parts.clone());
        let folder = Folder::of(&self.output, matches!(self.parts, Parts::PerInput(_)));
        let mut claim = None;
        let (mut found, time_left) = world.once(leads, || {
            let (time_left, found);
            time_left = self.time_limit.left();
            let build = self.build_name(job.layout(), arguments_count);
            (found, claim) = Recovery { options: &self, outputs: &outputs, folder: &folder }
                .lead(build, only.is_some())?;
            Ok((found, time_left))
        })?;
        let mut verified = found.verify(world, &peers, &folder)?;
        verified.stock.finished = std::mem::take(&mut found.finished);
        if found.job.stage.keys().is_some_and(|keys| keys != verified.stock.totals().keys) {
            found.job.stage = Stage::Working;
            world.once(leads, || folder.write(JOB, &found.job))?;
        }
        let mut done = verified.keys;
        done.extend(verified.stock.finished.keys().filter_map(|&part| outputs.keys(part)));
        // An earlier version could set a row aside whose result was already saved.
        let mut set_aside = found.set_aside;
        set_aside.retain(|key, _| !done.contains(key) || verified.stood_in.contains(key));
        let has_work = found.job.stage == Stage::Working;
        done.extend((!has_work).then_some(0..=u64::MAX));
        if let Some(key) = only {
            done.insert(0..=u64::MAX);
            done.remove(key..=key);
        }
        let last_part = verified.stock.segments.keys().chain(verified.stock.finished.keys()).max();
        let last_key = last_part.filter(|_| outputs.are_live()).and_then(|&part| outputs.keys(part));
        let first_key = last_key.map_or(0, |keys| keys.end().saturating_add(1));
        let shared = Shared {
            plan: Plan {
                folder,
                outputs,
                job: found.job,
                run: found.run,
                rank: world.rank(),
                datasets: self.datasets.unwrap_or_else(|| Dataset::for_each_column(&shape.schema)),
                schema: shape.schema,
                key: shape.key,
                first_key,
                keep: shape.keep,
                count_by: shape.count_by,
                header: self.header,
                set_aside: set_aside.into(),
                segments_made: 0.into(),
            },
            tasks: tasks.records(),
            results: results.records(),
            task_table: job.name_of(tasks)?.to_owned(),
            key: key.to_owned(),
            inputs: self.inputs,
            stand_in: self.stand_in,
            done,
            only,
            notes: Mutex::default(),
            skipped: 0.into(),
            was_asked: false.into(),
            due_column: shape.due,
            deadline: time_left.and_then(|left| opened.checked_add(left)),
            peers,
            writer: shape.writer,
            writers: shape.writers,
            inherited: verified.stock,
            stored: Mutex::default(),
            possession: Mutex::new(Some((claim, signals))),
        };
        Ok(Work { shared: Arc::new(shared), rows: PhantomData })
    }

    fn shape(
        &self,
        world: &World,
        job: &Job<'_>,
        [tasks, results]: [&str; 2],
        key: &str,
    ) -> Result<Shape, Failure> {
        let tables = job.layout().tables();
        let columns = |table: &str| {
            let unknown = || {
                Failure::bad_input(format!(
                    "durable work needs the columns of table `{table}`; give them in the layout"
                ))
            };
            tables[table].columns().cloned().ok_or_else(unknown)
        };
        let (task_schema, schema) = (columns(tasks)?, columns(results)?);
        Dataset::check(self.datasets.as_deref().unwrap_or_default(), &schema)
            .map_err(|problem| Failure::bad_input(format!("for table `{results}`, {problem}")))?;
        let writer = match tables[results].consumers() {
            [only] => only.clone(),
            several if several.iter().any(|role| role == "writer") => "writer".to_owned(),
            _ => {
                return Err(Failure::bad_input(format!(
                    "table `{results}` has several consumers; call the one that stores it `writer`"
                )));
            }
        };
        integer_column(tasks, &task_schema, key)?;
        Ok(Shape {
            key: integer_column(results, &schema, key)?,
            count_by: self
                .count_by
                .as_ref()
                .map(|name| integer_column(results, &schema, name))
                .transpose()?,
            due: self.due.as_ref().map(|name| integer_column(results, &schema, name)).transpose()?,
            keep: Filter::bind(&self.keep, &schema)?,
            writers: job.layout().assign(world.hosts())?.ranks_of(&writer)?.to_vec(),
            writer,
            schema,
        })
    }

    /// Adds the settings and attributes that every job has.
    fn complete(&mut self, schema: &Schema) {
        let own = [
            ("columns", schema.to_string()),
            ("keep", self.keep.to_string()),
            (Parts::SETTING, self.parts.describe()),
        ];
        self.settings.extend(own.map(|(name, value)| (name.to_owned(), value)));
        let defaults = [
            ("format", Attribute::Text("spidercube results".to_owned())),
            ("format_version", Attribute::Integer(FORMAT_VERSION.into())),
            ("creator", Attribute::Text(CREATOR.to_owned())),
            ("command", Attribute::Text(command_line())),
        ];
        for (name, value) in defaults {
            if self.header.attributes.iter().all(|(given, _)| given != name) {
                self.header.attributes.push((name.to_owned(), value));
            }
        }
    }
}

fn integer_column(table: &str, schema: &Schema, name: &str) -> Result<usize, Failure> {
    let column =
        schema.find(name).map_err(|problem| Failure::bad_input(format!("in table `{table}`, {problem}")))?;
    match schema.0[column].kind {
        ColumnType::Scalar(scalar) if !matches!(scalar, Scalar::F32 | Scalar::F64) => Ok(column),
        other => Err(Failure::bad_input(format!(
            "column `{name}` of table `{table}` is {other}; make it an integer"
        ))),
    }
}
