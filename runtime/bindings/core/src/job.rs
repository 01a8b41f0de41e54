//! Running foreign code as the roles of a job.

use std::path::Path;
use std::sync::Arc;

use spidercube::{Failure, Handle, Job, Layout, World, report};

use crate::recipe::{DurableWork, Program, Recipe};
use crate::role::{self, Names};
use crate::world;

/// Runs a job on the started [`world`], and gives its tables' counters as text.
/// It fails alike on every rank. *Collective.*
pub fn run(layout: &Path, recipe: Recipe) -> Result<String, Failure> {
    world::with(|world| run_on(world, layout, recipe))?
}

/// Prints why [`run`] has failed, on the first rank only.
pub fn report_once(failure: &Failure) {
    if !matches!(world::place(), Ok((1.., _))) {
        report(failure);
    }
}

fn run_on(world: &World, layout: &Path, recipe: Recipe) -> Result<String, Failure> {
    // The other ranks hear of a failure in their own next collective.
    let (mut job, mut names) =
        read_layout(layout, recipe.durable.as_ref()).or_else(|failure| world.agree(Err(failure)))?;
    if recipe.status_file.is_some() || recipe.record_file.is_some() {
        let watch = job.watch();
        (watch.status_file, watch.record_file) = (recipe.status_file, recipe.record_file);
    }
    if let Some(DurableWork { settings, tasks, results, key }) = recipe.durable {
        let tables = (job.records(&tasks, None)?, job.records(&results, None)?);
        names.work = Some(settings.open(world, &job, tables.0, tables.1, &key)?);
    }
    recipe.interpreter.inspect(|interpreter| job.interpreted_by(*interpreter));
    let names = Arc::new(names);
    for Program { role: name, is_thread_safe, code } in recipe.programs {
        let names = names.clone();
        let code = move |handle: &Handle<'_>| role::enter(handle, &names, &code);
        if is_thread_safe { job.threaded_role(&name, code) } else { job.role(&name, code) }
    }
    let summary = match &names.work {
        Some(work) => work.run(world, job).and_then(|outcome| outcome.check().map(|()| outcome.summary))?,
        None => Some(job.run(world)?),
    };
    Ok(summary.map(|summary| summary.to_string()).unwrap_or_default())
}

fn read_layout(layout: &Path, durable: Option<&DurableWork>) -> Result<(Job<'static>, Names), Failure> {
    let mut job = Job::new(Layout::from_file(layout)?);
    for table in durable.into_iter().flat_map(|work| [&work.tasks, &work.results]) {
        job.records(table, None)?;
    }
    let names = Names::of(&mut job)?;
    Ok((job, names))
}
