//! A set of constants with the events that it covers, as a row and in a file.

use serde::{Deserialize, Serialize};
use spidercube::Row;
use spidercube_tracking::Calibration;

const FORMAT_VERSION: u32 = 1;

/// A run number and an event's id, which order events in this order.
pub(crate) type Moment = (u64, u64);

/// A row of tables `calibration` and `calibration_offers`.
#[derive(Clone, Debug, PartialEq, Row)]
pub struct CalibrationSet {
    /// The run of the first event that it covers.
    pub first_run: u64,
    /// That event's id.
    pub first_event: u64,
    /// The run of the last event that it covers.
    pub last_run: u64,
    /// That event's id.
    pub last_event: u64,
    /// The real field over that of the detector.
    pub field_scale: f64,
    /// Where each layer really is, relative to the detector: x, y and z in mm. Layers past its end have not moved.
    pub layer_shifts: Vec<f64>,
    /// The centre of the beam: x, y and z in mm. Empty for that of the detector, or the measured one.
    pub beam: Vec<f64>,
}

/// A row of a table `calibration_offers` that leaves out the column `beam`.
#[derive(Row)]
pub(crate) struct SetWithoutBeam {
    first_run: u64,
    first_event: u64,
    last_run: u64,
    last_event: u64,
    field_scale: f64,
    layer_shifts: Vec<f64>,
}

impl From<SetWithoutBeam> for CalibrationSet {
    fn from(set: SetWithoutBeam) -> Self {
        let SetWithoutBeam { first_run, first_event, last_run, last_event, field_scale, layer_shifts } = set;
        Self { first_run, first_event, last_run, last_event, field_scale, layer_shifts, beam: Vec::new() }
    }
}

impl CalibrationSet {
    pub(crate) fn first(&self) -> Moment {
        (self.first_run, self.first_event)
    }

    pub(crate) fn last(&self) -> Moment {
        (self.last_run, self.last_event)
    }

    pub(crate) fn covers(&self, moment: Moment) -> bool {
        (self.first()..=self.last()).contains(&moment)
    }

    pub(crate) fn constants(&self, layers: usize) -> Result<Calibration, String> {
        let (shifts, rest) = self.layer_shifts.as_chunks::<3>();
        if !rest.is_empty() || shifts.len() > layers {
            return Err(format!("it needs x, y and z for at most the layers 0 to {}", layers - 1));
        }
        if self.first() > self.last() {
            return Err("it ends before it begins".to_owned());
        }
        let layer_shifts = (0..layers).map(|layer| shifts.get(layer).copied().unwrap_or_default()).collect();
        let beam = match self.beam[..] {
            [] => None,
            [x, y, z] => Some([x, y, z]),
            _ => return Err("its `beam` needs x, y and z".to_owned()),
        };
        Ok(Calibration { layer_shifts, field_scale: self.field_scale, beam })
    }
}

impl std::fmt::Display for CalibrationSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the calibration set from run {}, event {} to ", self.first_run, self.first_event)?;
        match self.last() {
            (run, u64::MAX) => write!(f, "the end of run {run}"),
            (run, event) => write!(f, "run {run}, event {event}"),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format_version: Option<u32>,
    #[serde(default)]
    set: Vec<SetInFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SetInFile {
    field_scale: Option<f64>,
    beam: Option<[f64; 3]>,
    first: Bound,
    last: Bound,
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
    #[serde(default)]
    x: f64,
    #[serde(default)]
    y: f64,
    #[serde(default)]
    z: f64,
}

pub(crate) fn from_toml(text: &str) -> Result<Vec<CalibrationSet>, String> {
    let file: File = toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
    if let Some(other) = file.format_version.filter(|&version| version != FORMAT_VERSION) {
        return Err(format!("format_version is {other}, but this program reads {FORMAT_VERSION}"));
    }
    let sets = file.set.into_iter().map(|SetInFile { first, last, field_scale, beam, mut shifts }| {
        let mut set = CalibrationSet {
            first_run: first.run,
            first_event: first.event.unwrap_or(0),
            last_run: last.run,
            last_event: last.event.unwrap_or(u64::MAX),
            field_scale: field_scale.unwrap_or(1.0),
            layer_shifts: Vec::new(),
            beam: beam.map_or(Vec::new(), Vec::from),
        };
        shifts.sort_by_key(|shift| shift.layer);
        for Shift { layer, x, y, z } in shifts {
            if set.layer_shifts.len() > 3 * usize::from(layer) {
                return Err(format!("{set} shifts layer {layer} twice"));
            }
            set.layer_shifts.resize(3 * usize::from(layer), 0.0);
            set.layer_shifts.extend([x, y, z]);
        }
        Ok(set)
    });
    sets.collect()
}

/// A set's `[[set]]` in a file.
pub(crate) fn to_entry(set: &CalibrationSet) -> Result<String, toml::ser::Error> {
    toml::to_string(&File { format_version: None, set: vec![in_file(set)] })
}

/// The file of these [entries](to_entry).
pub(crate) fn to_toml<'a>(entries: impl Iterator<Item = &'a str>) -> String {
    let mut text = format!("format_version = {FORMAT_VERSION}\n");
    text.extend(entries.flat_map(|entry| ["\n", entry]));
    text
}

fn in_file(set: &CalibrationSet) -> SetInFile {
    let shifts = (0..).zip(set.layer_shifts.as_chunks::<3>().0).filter(|(_, shift)| **shift != [0.0; 3]);
    SetInFile {
        first: Bound { run: set.first_run, event: Some(set.first_event) },
        last: Bound { run: set.last_run, event: Some(set.last_event).filter(|&event| event != u64::MAX) },
        field_scale: Some(set.field_scale),
        beam: set.beam[..].try_into().ok(),
        shifts: shifts.map(|(layer, &[x, y, z])| Shift { layer, x, y, z }).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_entries_give_the_sets_back() {
        let shifted = CalibrationSet {
            first_run: 2,
            first_event: u64::MAX - 5,
            last_run: 3,
            last_event: u64::MAX,
            field_scale: 1.0 + f64::EPSILON,
            layer_shifts: vec![0.0, 0.0, 0.0, 0.1, -0.2, 0.0],
            beam: vec![0.5, -0.3, 10.0],
        };
        let all = [
            shifted.clone(),
            CalibrationSet { layer_shifts: Vec::new(), beam: Vec::new(), ..shifted.clone() },
            shifted,
        ];
        for sets in (0..=all.len()).map(|count| &all[..count]) {
            let entries = Vec::from_iter(sets.iter().map(|set| to_entry(set).unwrap()));
            let text = to_toml(entries.iter().map(String::as_str));
            assert_eq!(from_toml(&text).unwrap(), sets);
        }
    }
}
