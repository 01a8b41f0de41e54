//! A progress bar on a terminal, and plain log lines in a batch job.

use std::fs::File;
use std::io::IsTerminal;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use spidercube::Status;

/// Log lines come after this share of the time so far, within these seconds.
const PAUSE_SHARE: f64 = 0.2;
const SHORTEST_PAUSE: f64 = 5.0;
const LONGEST_PAUSE: f64 = 300.0;

/// Shows nothing until its first update, which only one rank gets.
pub struct Display {
    /// What it counts, such as `events`.
    things: &'static str,
    style: OnceLock<Style>,
}

enum Style {
    Bar(ProgressBar),
    /// The seconds at which the next line is due.
    Lines(Mutex<f64>),
}

/// Such as `120 of 500 events, 2 failed, 40 a second, 9s left`.
pub fn line(&Status { done, failed, total, rate, time_left, .. }: &Status, things: &str) -> String {
    let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
    let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
    let left = time_left.map(|seconds| Duration::from_secs(seconds.ceil() as u64));
    let left = left.map(|left| format!(", {} left", humantime::format_duration(left))).unwrap_or_default();
    format!("{done}{total} {things}{failed}, {rate:.*} a second{left}", if rate < 10.0 { 2 } else { 0 })
}

impl Display {
    pub fn of(things: &'static str) -> Self {
        Self { things, style: OnceLock::new() }
    }

    pub fn update(&self, status @ &Status { done, failed, total, elapsed, has_ended, .. }: &Status) {
        match self.style.get_or_init(Style::new) {
            Style::Bar(bar) if has_ended => bar.finish_and_clear(),
            Style::Bar(bar) => {
                bar.set_length(total.unwrap_or(u64::MAX));
                bar.set_position(done + failed);
                bar.set_message(line(status, self.things));
            }
            Style::Lines(next) => {
                let mut next = next.lock().expect("logging does not panic");
                if elapsed >= *next && !has_ended {
                    *next = elapsed + (elapsed * PAUSE_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    log::info!("{}", line(status, self.things));
                }
            }
        }
    }
}

impl Style {
    fn new() -> Self {
        if !reaches_a_terminal() {
            return Self::Lines(SHORTEST_PAUSE.into());
        }
        let target = ProgressDrawTarget::term_like(Box::new(console::Term::buffered_stderr()));
        let style = ProgressStyle::with_template("{bar:20} {msg}").expect("it is valid");
        Self::Bar(ProgressBar::with_draw_target(None, target).with_style(style))
    }
}

/// `mpirun` hands its ranks pipes, and copies what they print to its own standard error.
fn reaches_a_terminal() -> bool {
    let launchers = format!("/proc/{}/fd/2", std::os::unix::process::parent_id());
    let is_device = std::fs::read_link(&launchers).is_ok_and(|target| target.starts_with("/dev"));
    std::io::stderr().is_terminal()
        || spidercube::launcher_rank().is_some()
            && is_device
            && File::open(launchers).is_ok_and(|file| file.is_terminal())
}
