//! A set of constants with the events that it covers, as a row.

use std::collections::BTreeMap;

use spidercube::Row;
use spidercube_tracking::{Calibration, Detector, Motion, Part};

/// A run number and an event's id, which order events in this order.
pub(crate) type Moment = (u64, u64);

/// A row of tables `calibration` and `calibration_offers`. The default covers every event and changes nothing.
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
    /// How each layer is turned about x, y and z, in rad. Layers past its end are not.
    pub layer_rotations: Vec<f64>,
    /// For each module that has moved within its layer: the layer, the module, three shifts and three rotations.
    pub module_motions: Vec<f64>,
}

impl Default for CalibrationSet {
    fn default() -> Self {
        Self {
            first_run: 0,
            first_event: 0,
            last_run: u64::MAX,
            last_event: u64::MAX,
            field_scale: 1.0,
            layer_shifts: Vec::new(),
            beam: Vec::new(),
            layer_rotations: Vec::new(),
            module_motions: Vec::new(),
        }
    }
}

impl CalibrationSet {
    pub(crate) fn first(&self) -> Moment {
        (self.first_run, self.first_event)
    }

    pub(crate) fn last(&self) -> Moment {
        (self.last_run, self.last_event)
    }

    /// Whether it holds for the event of this run and id.
    pub fn covers(&self, moment: (u64, u64)) -> bool {
        (self.first()..=self.last()).contains(&moment)
    }

    /// The set for the same events with other constants.
    #[must_use]
    pub fn with(&self, calibration: &Calibration) -> Self {
        let mut set = Self {
            field_scale: calibration.field_scale,
            beam: calibration.beam.map_or(Vec::new(), Vec::from),
            layer_shifts: Vec::new(),
            layer_rotations: Vec::new(),
            module_motions: Vec::new(),
            ..*self
        };
        for (&Part { layer, module }, &Motion { shift, rotation }) in &calibration.motions {
            if let Some(module) = module {
                set.module_motions
                    .extend([layer.into(), module.into()].iter().chain(&shift).chain(&rotation));
                continue;
            }
            for (list, values) in [(&mut set.layer_shifts, shift), (&mut set.layer_rotations, rotation)] {
                if values != [0.0; 3] {
                    list.resize(3 * layer as usize, 0.0);
                    list.extend(values);
                }
            }
        }
        set
    }

    /// Its constants, or what is wrong with them for this detector.
    pub fn constants(&self, detector: &Detector) -> Result<Calibration, String> {
        let checked = self.unchecked().and_then(|own| own.check(detector).map(|()| own));
        checked.map_err(|problem| format!("{self} is not valid: {problem}"))
    }

    /// Its constants, or why they suit no detector.
    pub fn unchecked(&self) -> Result<Calibration, String> {
        if self.first() > self.last() {
            return Err("it ends before it begins".to_owned());
        }
        let beam = match self.beam[..] {
            [] => None,
            [x, y, z] => Some([x, y, z]),
            _ => return Err("its `beam` needs x, y and z".to_owned()),
        };
        let ((shifts, []), (rotations, [])) =
            (self.layer_shifts.as_chunks(), self.layer_rotations.as_chunks())
        else {
            return Err("it needs x, y and z for each layer".to_owned());
        };
        let mut motions = BTreeMap::new();
        for layer in 0..shifts.len().max(rotations.len()) {
            let [shift, rotation] =
                [shifts, rotations].map(|list| list.get(layer).copied().unwrap_or_default());
            motions.insert(Part::layer(layer as u32), Motion { shift, rotation });
        }
        let (modules, []) = self.module_motions.as_chunks() else {
            return Err("its `module_motions` needs eight numbers a module".to_owned());
        };
        for &[layer, module, x, y, z, rx, ry, rz] in modules {
            if [layer, module].iter().any(|&number| f64::from(number as u32) != number) {
                return Err(format!("there is no module {module} of layer {layer}"));
            }
            let part = Part { layer: layer as u32, module: Some(module as u32) };
            if motions.insert(part, Motion { shift: [x, y, z], rotation: [rx, ry, rz] }).is_some() {
                return Err(format!("it shifts {part} twice"));
            }
        }
        motions.retain(|_, motion| *motion != Motion::default());
        Ok(Calibration { motions, field_scale: self.field_scale, beam })
    }
}

impl std::fmt::Display for CalibrationSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the calibration set from run {}, event {} to ", self.first_run, self.first_event)?;
        match self.last() {
            (u64::MAX, u64::MAX) => write!(f, "the end"),
            (run, u64::MAX) => write!(f, "the end of run {run}"),
            (run, event) => write!(f, "run {run}, event {event}"),
        }
    }
}
