//! Maps of the efficiency and the residuals of each device under test.

use std::ops::Range;

use maud::{Markup, html};
use plotters::style::{Color, RGBColor};
use spidercube_events::ColumnReader;
use spidercube_files::Result;
use spidercube_tracking::{Detector, flags};

use crate::chart::{self, Mark, SQUARE, colour};
use crate::page::{Section, facts, figure, figures, number, percent};
use crate::statistics::{Histogram, Sample, drawable};

/// A hit answers a track within this many sigma, in u and in v.
const WINDOW: f64 = 5.0;
/// A map has about this many tracks a cell, and between so many cells a side.
const TRACKS_A_CELL: u64 = 50;
const CELLS: [u64; 2] = [2, 30];
/// A cell with fewer tracks is left blank.
const LEAST_TRACKS: u64 = 5;
const AXES: [&str; 2] = ["u", "v"];

/// A sound track that crosses the device.
struct Crossing {
    place: [f64; 2],
    errors: [f64; 2],
    /// NaN if the device has no hit.
    residuals: [f64; 2],
    is_answered: bool,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    tracks: u64,
    answered: u64,
    residuals: [f64; 2],
}

/// The cells of a map, with v running fastest.
struct Map {
    axes: [Histogram; 2],
    cells: Vec<Cell>,
}

/// None if the detector has no device under test.
pub fn section(result: &ColumnReader, detector: &Detector) -> Result<Option<Section>> {
    let devices = detector.duts().into_iter().map(|layer| device(result, detector, layer));
    let devices = devices.collect::<Result<Vec<_>>>()?;
    let body = html! {
        p {
            "These count the tracks with a sound χ² that cross a device. One is answered by a hit within " (WINDOW)
            " sigma in u and v, where sigma holds the track's error and the device's resolution."
        }
        @for device in &devices { (device) }
    };
    Ok((!devices.is_empty()).then_some(Section { title: "Devices under test", body }))
}

fn for_each(
    result: &ColumnReader,
    layer: u32,
    resolutions: &[f64],
    mut visit: impl FnMut(Crossing),
) -> Result<()> {
    for rows in result.pieces("tracks/flags", 0)? {
        let names = ["u", "v", "sigma_u", "sigma_v", "residual_u", "residual_v", "inside"]
            .map(|name| format!("dut_{name}_{layer}"));
        let columns = result.read_each("tracks", names.each_ref().map(String::as_str), rows.clone())?;
        for (at, own) in result.read::<u32>("tracks/flags", rows)?.into_iter().enumerate() {
            let [u, v, sigma_u, sigma_v, residual_u, residual_v, inside] =
                columns.each_ref().map(|column| column[at]);
            let (errors, residuals) = ([sigma_u, sigma_v], [residual_u, residual_v]);
            let is_near =
                |axis: usize| residuals[axis].abs() < WINDOW * errors[axis].hypot(resolutions[axis]);
            if inside != 0.0 && own & !flags::MOMENTUM_UNMEASURED == 0 {
                visit(Crossing {
                    place: [u, v],
                    errors,
                    residuals,
                    is_answered: (0..resolutions.len()).all(is_near),
                });
            }
        }
    }
    Ok(())
}

fn device(result: &ColumnReader, detector: &Detector, layer: u32) -> Result<Markup> {
    let resolutions =
        Vec::from_iter(detector.resolution(layer).into_iter().flat_map(|(u, v)| [Some(u), v]).flatten());
    let [mut places, mut errors, mut nearest, mut residuals] =
        [(); 4].map(|()| [(); 2].map(|()| Sample::default()));
    let (mut tracks, mut answered) = (0, 0);
    for_each(result, layer, &resolutions, |crossing| {
        (tracks, answered) = (tracks + 1, answered + u64::from(crossing.is_answered));
        for axis in 0..2 {
            places[axis].add(crossing.place[axis]);
            errors[axis].add(crossing.errors[axis]);
            nearest[axis].add(crossing.residuals[axis]);
            residuals[axis].add(if crossing.is_answered { crossing.residuals[axis] } else { f64::NAN });
        }
    })?;
    let heading = html! { h3 { "Layer " (layer) } };
    if tracks == 0 {
        return Ok(html! { (heading) p { "No sound track crosses it." } });
    }
    let side = (tracks / TRACKS_A_CELL).isqrt().clamp(CELLS[0], CELLS[1]) as usize;
    let axes = places.map(|own| Histogram::new(own.sorted().bulk(), side));
    let mut map = Map { axes, cells: vec![Cell::default(); side * side] };
    for_each(result, layer, &resolutions, |crossing| map.add(&crossing))?;

    let [errors, nearest, residuals] = [errors, nearest, residuals].map(|axes| axes.map(Sample::sorted));
    let mut shown =
        vec![("Tracks", tracks.to_string()), ("Efficiency", percent(answered as f64, tracks as f64))];
    let (mut plots, mut is_aligned) = (vec![map.efficiency()], true);
    let labels = [
        ["Residual in u (µm)", "Track's error in u (µm)"],
        ["Residual in v (µm)", "Track's error in v (µm)"],
    ];
    for (axis, resolution) in resolutions.iter().enumerate() {
        let (name, error, own) = (AXES[axis], errors[axis].quantile(0.5), &residuals[axis]);
        let (sigma, micrometres) = (error.hypot(*resolution), |mm: f64| number(1e3 * mm, 3));
        is_aligned &= nearest[axis].0.is_empty() || nearest[axis].quantile(0.5).abs() < sigma;
        shown.push((
            labels[axis][0],
            format!("{} ± {}", micrometres(own.quantile(0.5)), micrometres(own.core_width())),
        ));
        shown.push((labels[axis][1], micrometres(error)));
        let mut histogram = Histogram::new(drawable(-1e3 * WINDOW * sigma..1e3 * WINDOW * sigma), 50);
        own.0.iter().for_each(|mm| histogram.add(1e3 * mm));
        let chart = chart::histogram(&histogram, "hit − track (µm)", "tracks", |_| Vec::new());
        plots.extend([figure(&format!("Residual in {name}"), "", chart), map.residuals(axis, sigma)]);
    }
    Ok(html! {
        (heading)
        @if !is_aligned { p.advice { "Its nearest hits lie to one side of the tracks, so the efficiency is too low. Align it first." } }
        (facts(shown))
        (figures(plots))
    })
}

impl Map {
    fn add(&mut self, crossing: &Crossing) {
        let [Some(u), Some(v)] = [0, 1].map(|axis| self.axes[axis].bin_of(crossing.place[axis])) else {
            return;
        };
        let cell = &mut self.cells[u * self.axes[1].counts.len() + v];
        cell.tracks += 1;
        if crossing.is_answered {
            cell.answered += 1;
            cell.residuals = [0, 1].map(|axis| cell.residuals[axis] + crossing.residuals[axis]);
        }
    }

    fn efficiency(&self) -> Markup {
        let share =
            |cell: &Cell| (cell.tracks >= LEAST_TRACKS).then(|| cell.answered as f64 / cell.tracks as f64);
        let lowest = self.cells.iter().filter_map(share).fold(0.9, f64::min);
        let note = format!(
            "From orange at {:.0}% to blue at 100%. Cells with few tracks are blank.",
            100.0 * lowest
        );
        figure("Efficiency", &note, self.draw(lowest..1.0, share))
    }

    fn residuals(&self, axis: usize, sigma: f64) -> Markup {
        let mean = |cell: &Cell| {
            (cell.answered >= LEAST_TRACKS).then(|| cell.residuals[axis] / cell.answered as f64)
        };
        let note = format!("From orange at −{0} µm to blue at +{0} µm.", number(1e3 * sigma, 2));
        figure(&format!("Mean residual in {}", AXES[axis]), &note, self.draw(-sigma..sigma, mean))
    }

    fn draw(&self, scale: Range<f64>, value: impl Fn(&Cell) -> Option<f64>) -> Markup {
        let [u, v] = &self.axes;
        let marks = self.cells.iter().enumerate().filter_map(|(at, cell)| {
            let signed =
                (2.0 * (value(cell)? - scale.start) / (scale.end - scale.start) - 1.0).clamp(-1.0, 1.0);
            let RGBColor(red, green, blue) = colour(usize::from(signed < 0.0));
            // The middle of the scale is a light grey, which a blank cell is not.
            let [red, green, blue] =
                [red, green, blue].map(|own| (220.0 + signed.abs() * (f64::from(own) - 220.0)) as u8);
            let (column, row) = ((at / v.counts.len()) as f64, (at % v.counts.len()) as f64);
            Some(Mark::Box(
                [(u.at(column), v.at(row)), (u.at(column + 1.0), v.at(row + 1.0))],
                RGBColor(red, green, blue).mix(1.0),
            ))
        });
        chart::draw(SQUARE, ("u (mm)", u.range.clone()), ("v (mm)", v.range.clone()), marks)
    }
}
