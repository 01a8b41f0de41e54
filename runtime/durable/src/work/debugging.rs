//! Running one task in the calling process, where a debugger sees it.

use spidercube::{ALL, ColumnType, Failure, Handle, Value, warn};

use super::Shared;

/// Set to a task's key, it has that task run alone, with no work folder and no worker.
const TASK_VARIABLE: &str = "SPIDERCUBE_TASK";

pub(crate) fn chosen_task() -> Result<Option<u64>, Failure> {
    let Some(text) = std::env::var_os(TASK_VARIABLE).filter(|text| !text.is_empty()) else { return Ok(None) };
    let key = text.to_str().and_then(|text| text.trim().parse().ok());
    key.map(Some).ok_or_else(|| {
        Failure::bad_input(format!("{TASK_VARIABLE} is the key of a task, not `{}`", text.display()))
    })
}

impl Shared {
    /// The writer's code in such a run.
    pub(super) fn show_results(&self, handle: &Handle<'_>) -> Result<(), Failure> {
        let schema = &self.plan.schema;
        while let Some(row) = handle.select_and_delete(self.results, ALL)? {
            let value = |at: usize| match (schema.value(&row.0, at), schema.0[at].kind) {
                (Value::Int(value), _) => value.to_string(),
                (Value::Float(value), _) => format!("{value:?}"),
                (Value::Bytes(text), ColumnType::Text) => format!("{:.80?}", String::from_utf8_lossy(text)),
                (Value::Bytes(bytes), kind) => format!("[{} values]", bytes.len() / kind.element().width()),
            };
            let values =
                schema.0.iter().enumerate().map(|(at, column)| format!("{} = {}", column.name, value(at)));
            warn(format_args!("this result is not saved: {}", Vec::from_iter(values).join(", ")));
        }
        Ok(())
    }

    /// How such a run ends, so that nothing takes it for a finished job.
    pub(super) fn end_debugging(&self, key: u64, has_run: bool) -> Failure {
        if has_run {
            Failure {
                status: Failure::STOPPED,
                message: format!("only row {key} has run, as {TASK_VARIABLE} asks"),
            }
        } else {
            Failure::bad_input(format!("{TASK_VARIABLE} is {key}, but no task has that key"))
        }
    }
}
