//! The section on a calibration file that `align` wrote.

use std::path::Path;

use maud::{Markup, html};
use spidercube_align::{Alignment, Distribution, LayerRecord, Residuals};
use spidercube_events::{ColumnReader, read_text};
use spidercube_files::{Error, Result};

use crate::chart::{Mark, WIDE, colour, draw, legend};
use crate::page::{Section, facts, figure, figures, number, table};
use crate::statistics::{Histogram, Sample};

/// The dataset of a result that holds its calibration file.
const DATASET: &str = "calibration";
/// Residuals are drawn for this many layers at most, which are spread over all.
const MOST_DRAWN: usize = 12;
const MICRONS: f64 = 1e3;

pub fn of_file(path: &Path) -> Result<Section> {
    let missing =
        || Error::input(path, "`spidercube align` did not write this file, so it has nothing to show");
    of_text(&read_text(path)?, path)?.ok_or_else(missing)
}

/// None unless the result was made with such a file.
pub fn of_result(result: &ColumnReader, path: &Path) -> Result<Option<Section>> {
    if !result.has(DATASET) {
        return Ok(None);
    }
    of_text(&String::from_utf8_lossy(&result.read::<u8>(DATASET, 0..result.rows(DATASET)?)?), path)
}

fn of_text(text: &str, path: &Path) -> Result<Option<Section>> {
    Ok(Alignment::from_toml(text).map_err(|problem| Error::input(path, problem))?.as_ref().map(section))
}

fn section(alignment: &Alignment) -> Section {
    let (record, layers) = (&alignment.record, &alignment.record.layers);
    let [x, y, z, rx, ry, rz] = Alignment::HEADS;
    let motions = layers.iter().zip(0..).map(|(own, layer)| {
        let [x, y, z, rx, ry, rz] = alignment.cells(layer);
        [layer.to_string(), format!("{} of {}", own.hits_used, own.hits), x, y, z, rx, ry, rz]
    });
    let axes = || {
        layers
            .iter()
            .enumerate()
            .flat_map(|(layer, own)| measured(own).map(move |(axis, own)| (layer, axis, own)))
    };
    let residuals = axes().map(|(layer, axis, Residuals { before, after })| {
        let [a, b, c, d] =
            [before.median, after.median, before.width, after.width].map(|mm| format!("{:.1}", MICRONS * mm));
        [layer.to_string(), axis.to_owned(), a, b, c, d]
    });
    let stride = layers.len().div_ceil(MOST_DRAWN).max(1);
    let drawn = axes().filter(|(layer, ..)| layer % stride == 0);
    let body = html! {
        (facts([
            ("Events", record.events.to_string()),
            ("Tracks", record.tracks.to_string()),
            ("χ²/ndf", number(record.chi2_per_ndf, 3)),
            ("Passes", record.passes.to_string()),
        ]))
        @for warning in record.warnings() { p.advice { "Warning: " (warning) "." } }
        (table(["Layer", "Hits used", x, y, z, rx, ry, rz], motions))
        @if !record.fixed.is_empty() {
            p { "These were left as they were, and the errors do not include them:" }
            ul { @for line in &record.fixed { li { (line) } } }
        }
        (figures(module_figures(alignment)))
        h3 { "Unbiased residuals of the same tracks, before and after" }
        (table(["Layer", "Axis", "Median before (µm)", "Median after (µm)", "Width before (µm)", "Width after (µm)"], residuals))
        (figures(drawn.map(|(layer, axis, own)| figure(&format!("Layer {layer}, {axis}"), "", before_and_after(own)))))
    };
    Section { title: "Alignment", body }
}

fn measured(layer: &LayerRecord) -> impl Iterator<Item = (&'static str, &Residuals)> {
    [("u", &layer.u), ("v", &layer.v)].into_iter().filter_map(|(axis, own)| Some((axis, own.as_ref()?)))
}

/// The outline of a histogram, in µm and as a share of its highest bin.
fn outline(Distribution { range: [start, end], counts, .. }: &Distribution) -> Vec<(f64, f64)> {
    let edge = |bin: usize| MICRONS * (start + (end - start) * bin as f64 / counts.len() as f64);
    let highest = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let bar = |(bin, &count): (usize, &u64)| [bin, bin + 1].map(|side| (edge(side), count as f64 / highest));
    counts.iter().enumerate().flat_map(bar).collect()
}

fn before_and_after(Residuals { before, after }: &Residuals) -> Markup {
    let (start, end) = (before.range[0].min(after.range[0]), before.range[1].max(after.range[1]));
    let margin = 0.02 * (end - start);
    let x = MICRONS * (start - margin)..MICRONS * (end + margin);
    let marks =
        [after, before].into_iter().enumerate().map(|(series, own)| Mark::Line(outline(own), colour(series)));
    html! { (draw(WIDE, ("residual (µm)", x), ("hits, over the peak's", 0.0..1.1), marks)) (legend(["after", "before"].into_iter())) }
}

/// How far the modules have moved within their layers, and how well that is known.
fn module_figures(Alignment { calibration, errors, .. }: &Alignment) -> impl Iterator<Item = Markup> {
    let shifts = calibration
        .motions
        .iter()
        .filter(|(part, _)| part.module.is_some())
        .flat_map(|(_, motion)| motion.shift);
    let errors = errors.iter().filter(|(part, _)| part.module.is_some()).flat_map(|(_, errors)| &errors[..3]);
    let lists =
        [("Shifts of the modules", Vec::from_iter(shifts)), ("Their errors", errors.copied().collect())];
    lists.into_iter().filter(|(_, lengths)| !lengths.is_empty()).map(|(title, lengths)| {
        let mut sample = Sample::default();
        lengths.iter().for_each(|mm| sample.add(MICRONS * mm));
        let mut histogram = Histogram::new(sample.sorted().bulk(), 50);
        lengths.iter().for_each(|mm| histogram.add(MICRONS * mm));
        figure(
            title,
            "",
            crate::chart::histogram(&histogram, "along x, y and z (µm)", "entries", |_| Vec::new()),
        )
    })
}
