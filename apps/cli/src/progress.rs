//! A progress bar on a terminal, and plain log lines in a batch job.

use std::fs::File;
use std::io::IsTerminal;
use std::sync::{Mutex, OnceLock};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use spidercube::Status;

/// Log lines come after this share of the time so far, within these seconds.
const PAUSE_SHARE: f64 = 0.2;
const SHORTEST_PAUSE: f64 = 5.0;
const LONGEST_PAUSE: f64 = 300.0;

/// Shows nothing until its first update, which only one rank gets.
#[derive(Default)]
pub struct Display(OnceLock<Style>);

enum Style {
    Bar(ProgressBar),
    /// The seconds at which the next line is due.
    Lines(Mutex<f64>),
}

impl Display {
    pub fn update(&self, &Status { done, total, rate, elapsed, has_ended, .. }: &Status) {
        match self.0.get_or_init(|| Style::new(done, total)) {
            Style::Bar(bar) if has_ended => bar.finish_and_clear(),
            Style::Bar(bar) => bar.set_position(done),
            Style::Lines(next) => {
                let mut next = next.lock().expect("logging does not panic");
                if elapsed >= *next && !has_ended {
                    *next = elapsed + (elapsed * PAUSE_SHARE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
                    log::info!("{done}{total} events, {rate:.0} a second");
                }
            }
        }
    }
}

impl Style {
    fn new(done: u64, total: Option<u64>) -> Self {
        if !reaches_a_terminal() {
            return Self::Lines(SHORTEST_PAUSE.into());
        }
        let target = ProgressDrawTarget::term_like(Box::new(console::Term::buffered_stderr()));
        let template = if total.is_some() {
            "{bar:30} {human_pos} of {human_len} events, {eta} left"
        } else {
            "{human_pos} events"
        };
        let style = ProgressStyle::with_template(template).expect("it is valid");
        Self::Bar(ProgressBar::with_draw_target(total, target).with_style(style).with_position(done))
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
