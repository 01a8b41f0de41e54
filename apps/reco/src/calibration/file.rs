//! The TOML file of calibration sets. docs/file-formats.md explains its keys.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_events::read_text;
use spidercube_tracking::{Calibration, Detector, Motion, Part};

use super::set::CalibrationSet;

/// Version 2 added rotations, modules, errors, sets without bounds and `[alignment]`.
const FORMAT_VERSION: u32 = 2;

/// The errors of the shifts and rotations of some parts.
pub type MotionErrors = BTreeMap<Part, [f64; 6]>;

/// What a calibration file holds.
#[derive(Debug, Default)]
pub struct CalibrationFile {
    /// Its sets, each with the errors that it gives.
    pub sets: Vec<(CalibrationSet, MotionErrors)>,
    /// What `spidercube align` has noted about its work.
    pub alignment: Option<toml::Table>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format_version: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    set: Vec<SetInFile>,
    alignment: Option<toml::Table>,
}

#[derive(Deserialize)]
struct Version {
    format_version: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SetInFile {
    field_scale: Option<f64>,
    beam: Option<[f64; 3]>,
    first: Option<Bound>,
    last: Option<Bound>,
    #[serde(default)]
    shifts: Vec<Shift>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Bound {
    #[serde(default)]
    run: u64,
    event: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Shift {
    layer: u16,
    module: Option<u32>,
    #[serde(default)]
    x: f64,
    #[serde(default)]
    y: f64,
    #[serde(default)]
    z: f64,
    rx: Option<f64>,
    ry: Option<f64>,
    rz: Option<f64>,
    errors: Option<[f64; 6]>,
}

impl CalibrationFile {
    /// Reads the text of a file of any version.
    pub fn parse(text: &str) -> Result<Self, String> {
        let check = |version: Option<u32>| match version {
            None | Some(1..=FORMAT_VERSION) => Ok(()),
            Some(other) => {
                Err(format!("format_version is {other}, but this program reads 1 to {FORMAT_VERSION}"))
            }
        };
        let file: File = toml::from_str(text).map_err(|error| {
            // A later version has keys that this one does not know.
            let version = toml::from_str(text).ok().and_then(|file: Version| file.format_version);
            check(version).err().unwrap_or_else(|| error.to_string().trim_end().to_owned())
        })?;
        check(file.format_version)?;
        let sets = file.set.into_iter().map(SetInFile::read).collect::<Result<_, _>>()?;
        Ok(Self { sets, alignment: file.alignment })
    }

    /// The one set of the file at `path`, and its constants for this detector.
    pub fn read_single(path: &Path, detector: &Detector) -> Result<(CalibrationSet, Calibration), Failure> {
        let single = |Self { sets, .. }| match <[_; 1]>::try_from(sets) {
            Ok([(set, _)]) => set.constants(detector).map(|constants| (set, constants)),
            Err(sets) => Err(format!("it has {} sets, but here it must have exactly one", sets.len())),
        };
        (Self::parse(&read_text(path)?).and_then(single))
            .map_err(|problem| Failure::bad_input(format!("{}: {problem}", path.display())))
    }

    /// Its text, in the oldest version that can hold it.
    pub fn to_toml(&self) -> Result<String, String> {
        let entries = self.sets.iter().map(|(set, errors)| Entry::new(set, errors));
        let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
        if self.alignment.is_some() {
            entries.push(Entry::of(&File { alignment: self.alignment.clone(), ..File::default() }, 2)?);
        }
        Ok(Entry::join(entries.iter()))
    }
}

impl SetInFile {
    fn read(self) -> Result<(CalibrationSet, MotionErrors), String> {
        let mut set = CalibrationSet::default();
        if let Some(Bound { run, event }) = self.first {
            (set.first_run, set.first_event) = (run, event.unwrap_or(0));
        }
        if let Some(Bound { run, event }) = self.last {
            (set.last_run, set.last_event) = (run, event.unwrap_or(u64::MAX));
        }
        let (mut motions, mut all_errors) = (BTreeMap::new(), MotionErrors::new());
        for Shift { layer, module, x, y, z, rx, ry, rz, errors } in self.shifts {
            let (part, rotation) =
                (Part { layer: layer.into(), module }, [rx, ry, rz].map(Option::unwrap_or_default));
            if motions.insert(part, Motion { shift: [x, y, z], rotation }).is_some() {
                return Err(format!("{set} shifts {part} twice"));
            }
            all_errors.extend(errors.map(|errors| (part, errors)));
        }
        let field_scale = self.field_scale.unwrap_or(1.0);
        Ok((set.with(&Calibration { motions, field_scale, beam: self.beam }), all_errors))
    }
}

/// A set's `[[set]]` in a file.
#[derive(Clone)]
pub(super) struct Entry {
    text: String,
    /// The oldest version that has its keys. Saved work knows its sets by their text, which must not change.
    version: u32,
}

impl Entry {
    pub fn new(set: &CalibrationSet, errors: &MotionErrors) -> Result<Self, String> {
        let Calibration { mut motions, field_scale, beam } = set.unchecked()?;
        errors.keys().for_each(|&part| _ = motions.entry(part).or_default());
        let shift = |(part, Motion { shift: [x, y, z], rotation }): (Part, Motion)| {
            let errors = errors.get(&part).copied();
            let [rx, ry, rz] =
                rotation.map(|angle| (rotation != [0.0; 3] || errors.is_some()).then_some(angle));
            Shift { layer: part.layer as u16, module: part.module, x, y, z, rx, ry, rz, errors }
        };
        let shifts = Vec::from_iter(motions.into_iter().map(shift));
        let is_old = shifts.iter().all(|shift| shift.module.is_none() && shift.rx.is_none());
        let is_bounded = is_old || (set.first(), set.last()) != ((0, 0), (u64::MAX, u64::MAX));
        let first = Bound { run: set.first_run, event: Some(set.first_event) };
        let last =
            Bound { run: set.last_run, event: Some(set.last_event).filter(|&event| event != u64::MAX) };
        let [first, last] = [first, last].map(|bound| is_bounded.then_some(bound));
        let set = vec![SetInFile { first, last, field_scale: Some(field_scale), beam, shifts }];
        Self::of(&File { set, ..File::default() }, if is_old { 1 } else { 2 })
    }

    fn of(file: &File, version: u32) -> Result<Self, String> {
        Ok(Self { text: toml::to_string(file).map_err(|error| error.to_string())?, version })
    }

    /// The file of these entries.
    pub fn join<'a>(entries: impl Iterator<Item = &'a Self> + Clone) -> String {
        let version = entries.clone().map(|entry| entry.version).max().unwrap_or(1);
        let mut text = format!("format_version = {version}\n");
        text.extend(entries.flat_map(|entry| ["\n", &entry.text]));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_its_sets_back_in_the_oldest_version_that_holds_them() {
        let shifted = CalibrationSet {
            first_run: 2,
            first_event: u64::MAX - 5,
            last_run: 3,
            field_scale: 1.0 + f64::EPSILON,
            layer_shifts: vec![0.0, 0.0, 0.0, 0.1, -0.2, 0.0],
            beam: vec![0.5, -0.3, 10.0],
            ..CalibrationSet::default()
        };
        let turned = CalibrationSet {
            layer_rotations: vec![0.0, 0.002, 0.0],
            module_motions: vec![1.0, 70.0, 0.1, 0.2, 0.3, 0.001, 0.002, 0.003],
            ..CalibrationSet::default()
        };
        let errors = MotionErrors::from([(Part::layer(4), [0.5; 6])]);
        let all = [
            (shifted, MotionErrors::new()),
            (CalibrationSet::default(), MotionErrors::new()),
            (turned, errors),
        ];
        for (count, version) in [(0, 1), (1, 1), (2, 1), (3, 2)] {
            let text = CalibrationFile { sets: all[..count].to_vec(), alignment: None }.to_toml().unwrap();
            assert!(text.starts_with(&format!("format_version = {version}\n")), "{text}");
            assert_eq!(CalibrationFile::parse(&text).unwrap().sets, all[..count]);
        }
    }

    #[test]
    fn a_later_version_is_named_before_its_keys() {
        let refusal = CalibrationFile::parse("format_version = 3\n[[set]]\nsag = 1").unwrap_err();
        assert!(refusal.contains("format_version is 3"), "{refusal}");
    }
}
