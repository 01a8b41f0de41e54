//! The sections on a result of `reconstruct`.

mod display;
mod events;
mod helix;
mod matching;
mod performance;
mod spectra;

use std::collections::BTreeMap;
use std::path::PathBuf;

use maud::html;
use spidercube_events::{FORMAT_VERSION, RECO_FORMAT};
use spidercube_files::Result;
use spidercube_tracking::{Detector, status};

use crate::page::{Section, facts};
use crate::source::Source;

const MAX_DETECTOR_BYTES: usize = 1 << 29;

pub fn is_in(source: &Source) -> bool {
    source.text("format").as_deref() == Some(RECO_FORMAT)
}

pub fn sections(result: &Source, truth: &[PathBuf]) -> Result<Vec<Section>> {
    if let Some(other) = result.integer("format_version").filter(|&version| version != FORMAT_VERSION) {
        return Err(
            result.refuse(format!("format_version is {other}, but this program reads {FORMAT_VERSION}"))
        );
    }
    let detector =
        Detector::from_bytes(&result.read("detector", 0..result.rows("detector")?.min(MAX_DETECTOR_BYTES))?);
    let detector = detector.map_err(|error| result.refuse(format!("its detector is not valid: {error}")))?;
    let inputs: Vec<PathBuf> = result.text("inputs").unwrap_or_default().lines().map(PathBuf::from).collect();
    let tracks = spectra::Tracks::of(result)?;
    let judged =
        (!truth.is_empty()).then(|| performance::sections(result, &detector, truth, &tracks)).transpose()?;
    let mut sections = vec![
        overview(result, &detector)?,
        display::section(result, &detector, if truth.is_empty() { &inputs } else { truth })?,
        tracks.section(),
        spectra::vertices(result)?,
    ];
    sections.extend(judged.into_iter().flatten());
    Ok(sections)
}

fn overview(result: &Source, detector: &Detector) -> Result<Section> {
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
        @for (why, count) in failed { p.advice { (count) " events " (why) " have no tracks." } }
        @if let Some(command) = result.text("command") { details { summary { "Command" } pre { (command) } } }
    };
    Ok(Section { title: "Result", body })
}
