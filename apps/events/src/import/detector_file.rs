//! Makes a detector file of a `detectors.csv`, with the resolutions, material and field that it lacks.

use std::collections::BTreeSet;
use std::path::Path;
use std::str::FromStr;

use spidercube_files::PendingFile;
use spidercube_tracking::Detector;

use super::geometry::{Geometry, Layer};
use super::layers::{Plate, Shell, Side, sides};
use crate::{Error, Result};

/// About what a layer of a silicon tracker has, with its support and services.
const USUAL_RADIATION_LENGTHS: f64 = 0.02;
/// A beam pipe's 0.8 mm of beryllium.
const PIPE_RADIATION_LENGTHS: f64 = 0.0023;
/// In mm.
const SILICON_RADIATION_LENGTH: f64 = 93.7;

/// Numbers for some volumes, written as `7,8,9=0.015,0.015`. Without volumes, they are for all that no other names.
#[derive(Clone, Debug)]
pub struct ByVolume {
    volumes: Vec<u64>,
    values: Vec<f64>,
}

impl FromStr for ByVolume {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        fn list<T: FromStr>(text: &str) -> Option<Vec<T>> {
            text.split(',').map(|item| item.trim().parse().ok()).collect()
        }
        let (volumes, values) = match text.split_once('=') {
            Some((volumes, values)) => (list(volumes), list(values)),
            None => (Some(Vec::new()), list(text)),
        };
        let both = volumes.zip(values).map(|(volumes, values)| Self { volumes, values });
        both.ok_or("write numbers, after the ids of their volumes if they are not for all, as in 7,8,9=0.015")
    }
}

/// What a `detectors.csv` does not say.
#[derive(Clone, Debug)]
pub struct DetectorOptions {
    /// Along z, in tesla.
    pub field: f64,
    /// One error in mm for strips, or two. The default is pitch / √12, where the file has pitches.
    pub resolutions: Vec<ByVolume>,
    /// The material of each layer, with its sensors.
    pub radiation_lengths: Vec<ByVolume>,
}

fn named(given: &[ByVolume], volume: u64) -> Option<&[f64]> {
    given.iter().find(|entry| entry.volumes.contains(&volume)).map(|entry| &entry.values[..])
}

fn chosen(given: &[ByVolume], volume: u64) -> Option<&[f64]> {
    named(given, volume).or_else(|| Some(&given.iter().find(|entry| entry.volumes.is_empty())?.values))
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

/// Refuses volumes that the file lacks or that are named twice, and values that are not `rule`.
fn check(
    option: &str,
    given: &[ByVolume],
    known: &BTreeSet<u64>,
    (is_valid, rule): (fn(&[f64]) -> bool, &str),
) -> std::result::Result<(), String> {
    let mut seen = BTreeSet::new();
    for ByVolume { volumes, values } in given {
        if !is_valid(values) {
            return Err(format!("{option} is {}, but must be {rule}", joined(values, ",")));
        }
        if volumes.is_empty() && !seen.insert(None) {
            return Err(format!("{option} is given twice for all volumes"));
        }
        for volume in volumes {
            if !known.contains(volume) {
                return Err(format!(
                    "{option} names volume {volume}, which is not one of {}",
                    joined(known, ",")
                ));
            }
            if !seen.insert(Some(volume)) {
                return Err(format!("{option} names volume {volume} twice"));
            }
        }
    }
    Ok(())
}

impl DetectorOptions {
    fn check(&self, geometry: &Geometry) -> std::result::Result<(), String> {
        let mut volumes = BTreeSet::from_iter(geometry.layers.keys().map(|id| id[0]));
        let are_errors = |errors: &[f64]| errors.len() <= 2 && errors.iter().all(|&mm| mm > 0.0 && mm < 1e6);
        check("--resolution", &self.resolutions, &volumes, (are_errors, "one or two errors in mm, above 0"))?;
        volumes.extend(geometry.passives.keys().map(|id| id[0]));
        let is_share = |shares: &[f64]| matches!(shares, [0.0..=1.0]);
        check(
            "--radiation-lengths",
            &self.radiation_lengths,
            &volumes,
            (is_share, "from 0 to 1; 1% is 0.01"),
        )?;

        let lacking = geometry.layers.iter().filter(|(id, layer)| self.resolution(id[0], layer).is_empty());
        match joined(BTreeSet::from_iter(lacking.map(|(id, _)| id[0])), ",") {
            none if none.is_empty() => Ok(()),
            volumes => Err(format!(
                "it has no pitches, so give errors in mm for these volumes: --resolution {volumes}=U,V, \
                 or just U for strips. Repeat the option for volumes that differ"
            )),
        }
    }

    /// Empty if it is unknown.
    fn resolution(&self, volume: u64, layer: &Layer) -> Vec<f64> {
        let of_pitches = || layer.pitches.iter().map_while(|pitch| Some((*pitch)? / 12f64.sqrt())).collect();
        chosen(&self.resolutions, volume).map_or_else(of_pitches, <[f64]>::to_vec)
    }
}

/// Writes the detector file `output`, and gives its detector with notes for the user.
pub fn import_detector(
    modules: &Path,
    options: &DetectorOptions,
    output: &Path,
    force: bool,
) -> Result<(Detector, Vec<String>)> {
    let pending = PendingFile::create(output, force, &[modules.to_owned()])?;
    let geometry = Geometry::read(modules)?;
    options.check(&geometry).map_err(|cause| Error::input(modules, cause))?;
    let mut name = output.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    name.retain(|letter| !letter.is_control() && !"\"\\".contains(letter));
    let text = describe(&name, &geometry, options);
    let detector = Detector::from_toml(&text)
        .map_err(|error| Error::input(modules, format!("its modules make no valid detector: {error}")))?;
    std::fs::write(pending.temporary_path(), text).map_err(|error| Error::writing(output, error))?;
    pending.commit()?;

    let volumes = geometry.layers.keys().map(|id| id[0]);
    let guessed =
        BTreeSet::from_iter(volumes.filter(|&volume| chosen(&options.radiation_lengths, volume).is_none()));
    let note = format!(
        "it has no material, so each layer of the volumes {} got {USUAL_RADIATION_LENGTHS} radiation lengths; \
         the tracks' errors rest on that, so give --radiation-lengths if you know better",
        joined(&guessed, ",")
    );
    Ok((detector, Vec::from_iter((!guessed.is_empty()).then_some(note))))
}

/// The text of the detector file.
fn describe(name: &str, geometry: &Geometry, options: &DetectorOptions) -> String {
    let field = options.field;
    let mut text = format!(
        "# Made by `spidercube import detector`. Lengths are in mm, angles in rad and fields in tesla.\n\
         format_version = 1\nname = \"{name}\"\n\n[field]\nbz = {field:?}\n"
    );
    for (&[volume, number], layer) in &geometry.layers {
        let resolution = options.resolution(volume, layer);
        let whole =
            chosen(&options.radiation_lengths, volume).map_or(USUAL_RADIATION_LENGTHS, |given| given[0]);
        let sides = sides(&layer.plates, resolution.len() == 1);
        let sensor =
            (layer.thickness.unwrap_or(0.0) / SILICON_RADIATION_LENGTH).min(whole / sides.len() as f64);
        text += &format!("\n# Volume {volume}, layer {number}, and its support.\n");
        for Side { shell, stereo, plates } in &sides {
            text += &surface("layer", shell, sensor);
            text += &format!("resolution = {}\nstereo = {}\n", list(&resolution), rounded(*stereo));
            text += &format!("modules = [\n{}]\n\n", joined(plates.iter().map(module), ""));
        }
        text +=
            &surface("passive", &Shell::of(&layer.plates), (whole - sensor * sides.len() as f64).max(0.0));
    }
    for (&[volume, number], shell) in &geometry.passives {
        let share = named(&options.radiation_lengths, volume).filter(|_| {
            // In a volume with modules, the number is meant for those.
            !geometry.layers.keys().any(|id| id[0] == volume)
        });
        text += &format!("\n# Volume {volume}, layer {number}, which measures nothing.\n");
        text += &surface("passive", shell, share.map_or(PIPE_RADIATION_LENGTHS, |given| given[0]));
        text += "material = \"beryllium\"\n";
    }
    text
}

fn surface(
    kind: &str,
    &Shell { is_disc, position, range: [min, max] }: &Shell,
    radiation_lengths: f64,
) -> String {
    let (shape, across, along) = if is_disc { ("disc", "z", "r") } else { ("cylinder", "r", "z") };
    let range = list(&[(min * 10.0).floor() / 10.0, (max * 10.0).ceil() / 10.0]);
    format!(
        "[[{kind}]]\nshape = \"{shape}\"\n{across} = {}\n{along} = {range}\nradiation_lengths = {}\n",
        rounded(position),
        rounded(radiation_lengths)
    )
}

fn module(Plate { centre, axes: [u, v], half_u, half_v }: &Plate) -> String {
    let half_u = if half_u[0] == half_u[1] { rounded(half_u[0]).to_string() } else { list(half_u) };
    let (centre, u, v, half_v) = (list(centre), list(u), list(v), rounded(*half_v));
    format!("  {{ centre = {centre}, u = {u}, v = {v}, half_u = {half_u}, half_v = {half_v} }},\n")
}

fn list(numbers: &[f64]) -> String {
    format!("[{}]", joined(numbers.iter().copied().map(rounded), ", "))
}

/// With the digits that ACTS's tables have, and without the noise of sums that should be 0.
fn rounded(number: f64) -> f32 {
    ((number * 1e8).round() / 1e8 + 0.0) as f32
}
