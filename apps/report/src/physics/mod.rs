//! The sections on a result of `reconstruct`.

mod display;
mod helix;
mod matching;
mod performance;
mod resolution;
mod spectra;

use std::collections::BTreeMap;
use std::path::PathBuf;

use maud::html;
use spidercube_events::{ColumnReader, ResultReader};
use spidercube_files::Result;
use spidercube_tracking::{Detector, status};

use crate::page::{Section, counted, facts};

pub fn sections(result: &ResultReader, truth: &[PathBuf]) -> Result<Vec<Section>> {
    let columns = result.columns();
    let inputs: Vec<PathBuf> =
        columns.text("inputs").unwrap_or_default().lines().map(PathBuf::from).collect();
    let tracks = spectra::Tracks::of(columns)?;
    let judged = (!truth.is_empty()).then(|| performance::sections(result, truth, &tracks)).transpose()?;
    let mut sections = vec![
        overview(columns, result.detector())?,
        display::section(result, if truth.is_empty() { &inputs } else { truth })?,
        tracks.section(result.detector().central_field() != 0.0),
        spectra::vertices(columns)?,
    ];
    sections.extend(judged.into_iter().flatten());
    Ok(sections)
}

fn overview(result: &ColumnReader, detector: &Detector) -> Result<Section> {
    let mut failed = BTreeMap::<&str, u64>::new();
    for rows in result.pieces("events/status", 0)? {
        for why in result.read("events/status", rows)?.into_iter().filter(|&why| why != status::OK) {
            *failed.entry(status::describe(why)).or_default() += 1;
        }
    }
    let mut shown = vec![("Detector", detector.name().to_owned())];
    for (name, dataset) in [
        ("Events", "events/id"),
        ("Tracks", "tracks/pt"),
        ("Primary vertices", "vertices/z"),
        ("Displaced pairs", "v0s/mass"),
    ] {
        shown.push((name, result.rows(dataset)?.to_string()));
    }
    let settings = [("Mass assumed", "mass"), ("Hit lists", "hits"), ("Events kept", "keep")];
    shown.extend(
        settings
            .into_iter()
            .filter_map(|(name, attribute)| Some((name, result.text(attribute)?)))
            .filter(|fact| *fact != ("Events kept", "true".into())),
    );
    let body = html! {
        (facts(shown))
        @for (why, count) in failed { p.advice { (counted(count, "event", "events")) " " (why) @if count == 1 { " has" } @else { " have" } " no tracks." } }
        @if let Some(command) = result.text("command") { details { summary { "Command" } pre { (command) } } }
    };
    Ok(Section { title: "Result", body })
}
