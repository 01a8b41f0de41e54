//! The sections on a result of `reconstruct`.

mod display;
mod dut;
mod helix;
mod performance;
mod resolution;
mod spectra;

use std::collections::BTreeMap;
use std::path::PathBuf;

use maud::html;
use spidercube_events::{ColumnReader, ResultReader};
use spidercube_files::Result;
use spidercube_tracking::{Detector, event_flags, status};

use crate::page::{Section, counted, facts, percent};
use crate::statistics::Sample;

pub fn sections(result: &ResultReader, truth: &[PathBuf]) -> Result<Vec<Section>> {
    let columns = result.columns();
    let inputs: Vec<PathBuf> =
        columns.text("inputs").unwrap_or_default().lines().map(PathBuf::from).collect();
    let tracks = spectra::Tracks::of(columns, result.detector())?;
    let judged = (!truth.is_empty()).then(|| performance::sections(result, truth, &tracks)).transpose()?;
    let mut sections = vec![
        overview(columns, result.detector())?,
        display::section(result, if truth.is_empty() { &inputs } else { truth })?,
        tracks.section(result.detector()),
    ];
    sections.extend(result.detector().has_target().then(|| spectra::vertices(columns)).transpose()?);
    sections.extend(dut::section(columns, result.detector())?);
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
    let mut flagged = event_flags::ALL.map(|(flag, _, words)| (flag, words, 0));
    for (name, dataset) in [
        ("Events", "events/id"),
        ("Tracks", "tracks/pt"),
        ("Primary vertices", "vertices/z"),
        ("Displaced pairs", "v0s/mass"),
    ] {
        shown.push((name, result.rows(dataset)?.to_string()));
    }
    // A result of the first format version has none of these.
    if result.has("events/flags") {
        let (mut hits, mut beams) = ([0; 2], [(); 3].map(|()| Sample::default()));
        for rows in result.pieces("events/flags", 0)? {
            for own in result.read::<u32>("events/flags", rows.clone())? {
                flagged.iter_mut().for_each(|(flag, _, count)| *count += u64::from(own & *flag != 0));
            }
            for (sum, name) in hits.iter_mut().zip(["events/hits_on_tracks", "events/hits"]) {
                *sum += result.read::<u64>(name, rows.clone())?.iter().sum::<u64>();
            }
            let statuses = result.read::<u32>("events/status", rows.clone())?;
            for (beam, name) in beams.iter_mut().zip(["events/beam_x", "events/beam_y", "events/beam_z"]) {
                let own = result.read::<f64>(name, rows.clone())?;
                own.iter()
                    .zip(&statuses)
                    .filter(|(_, why)| **why == status::OK)
                    .for_each(|(&mm, _)| beam.add(mm));
            }
        }
        if hits[0] > 0 {
            let [x, y, z] = beams.map(|beam| beam.sorted().quantile(0.5));
            shown.push(("Hits on tracks", percent(hits[0] as f64, hits[1] as f64)));
            shown.extend(detector.has_target().then(|| ("Beam (mm)", format!("{x:.3}, {y:.3}, {z:.1}"))));
        }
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
        @for (_, words, count) in flagged { @if count > 0 { p.advice { (counted(count, "event", "events")) " " (words) "." } } }
        @if let Some(command) = result.text("command") { details { summary { "Command" } pre { (command) } } }
    };
    Ok(Section { title: "Result", body })
}
