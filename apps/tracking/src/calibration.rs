//! How a detector really is, beside what its file says.

/// Corrections to a detector file. The default changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    /// Where each layer really is, relative to the detector file: x, y and z in mm. Empty if none has moved.
    pub layer_shifts: Vec<[f64; 3]>,
    /// The real field over that of the detector file.
    pub field_scale: f64,
    /// The centre of the beam in mm, in place of the detector file's or the measured one.
    pub beam: Option<[f64; 3]>,
}

impl Default for Calibration {
    fn default() -> Self {
        Self { layer_shifts: Vec::new(), field_scale: 1.0, beam: None }
    }
}

impl Calibration {
    /// The longest shift, in mm. The layers' material and order stay as in the file, which holds only so far.
    pub const MAX_SHIFT: f64 = 10.0;
    /// The largest size of the field scale. A negative scale reverses the field.
    pub const MAX_FIELD_SCALE: f64 = 10.0;

    /// Says what is wrong with it for a detector of this many layers.
    pub fn check(&self, layers: usize) -> Result<(), String> {
        let shifts = self.layer_shifts.len();
        if shifts != 0 && shifts != layers {
            return Err(format!("the calibration shifts {shifts} layers, but the detector has {layers}"));
        }
        let is_small = |shift: &[f64; 3]| crate::vector::length(*shift) <= Self::MAX_SHIFT;
        if let Some(layer) = self.layer_shifts.iter().position(|shift| !is_small(shift)) {
            let (shift, most) = (self.layer_shifts[layer], Self::MAX_SHIFT);
            return Err(format!("layer {layer} is shifted by {shift:?}, but may move by at most {most} mm"));
        }
        let (scale, most) = (self.field_scale, Self::MAX_FIELD_SCALE);
        if !(-most..=most).contains(&scale) {
            return Err(format!("the field scale is {scale}, but must lie between -{most} and {most}"));
        }
        self.beam.map_or(Ok(()), crate::beam::check_centre)
    }
}
