//! The tasks that stand out: the slowest, and those that failed.

use maud::{Markup, html};
use spidercube::Status;

pub fn lists(status: &Status) -> Markup {
    html! {
        @if status.failed > 0 {
            h3 { "Tasks that are set aside: " (status.failed) }
            @for task in &status.failures {
                details { summary { "row " (task.key) " " (task.failure.cause) } pre { (task.failure) } }
            }
        }
        @if !status.slowest.is_empty() {
            h3 { "The slowest tasks of this run" }
            ol { @for task in &status.slowest { li { (task) } } }
        }
    }
}
