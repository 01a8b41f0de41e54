//! Events from a caller's columns.

use std::ops::Range;

use spidercube_tracking::{Detector, RawEvent};

/// Hits as the columns of a raw file. An optional one that is not given is empty.
#[derive(Clone, Copy, Debug)]
pub struct Hits<'a> {
    /// Optional. Without, a hit's id is its place in these columns.
    pub ids: &'a [u64],
    /// Counted from 0 in the order of the detector file.
    pub layers: &'a [u32],
    /// Optional if the detector has no modules.
    pub modules: &'a [u32],
    /// x, y and z, in mm.
    pub positions: [&'a [f64]; 3],
    /// Optional: the errors in u and v, in mm.
    pub errors: [&'a [f32]; 2],
}

impl Hits<'_> {
    /// How many there are, if all columns agree and the detector needs no other.
    pub fn count(&self, detector: &Detector) -> Result<usize, String> {
        if self.modules.is_empty() && !self.layers.is_empty() && detector.module_count() > 0 {
            return Err("this detector has modules, so the hits need a column `module`".to_owned());
        }
        let (count, [x, y, z], [u, v]) =
            (self.layers.len(), self.positions.map(<[_]>::len), self.errors.map(<[_]>::len));
        let optional =
            [("id", self.ids.len()), ("module", self.modules.len()), ("sigma_u", u), ("sigma_v", v)];
        let mut given = [("x", x), ("y", y), ("z", z)]
            .into_iter()
            .chain(optional.into_iter().filter(|column| column.1 > 0));
        match given.find(|column| column.1 != count) {
            Some((name, length)) => Err(format!("`{name}` has {length} hits, and `layer` has {count}")),
            None => Ok(count),
        }
    }

    /// An event of some of the [counted](Self::count) hits.
    pub fn event(&self, hits: Range<usize>) -> RawEvent {
        let mut event = RawEvent::default();
        for hit in hits {
            let (id, module) =
                (self.ids.get(hit).map_or(hit as u64, |&id| id), self.modules.get(hit).map_or(0, |&at| at));
            event.push_hit(id, self.layers[hit], module, self.positions.map(|axis| axis[hit]));
            if self.errors.iter().any(|axis| !axis.is_empty()) {
                event.errors.extend(self.errors.map(|axis| axis.get(hit).copied().unwrap_or(0.0)));
            }
        }
        event
    }
}

/// The lists that N + 1 offsets cut `total` values into.
pub fn ranges(name: &str, offsets: &[i64], total: usize) -> Result<Vec<Range<usize>>, String> {
    if offsets.first() != Some(&0) || !offsets.is_sorted() || offsets.last() != Some(&(total as i64)) {
        return Err(format!(
            "`{name}` must ascend from 0 to {total}, with one more entry than there are lists"
        ));
    }
    Ok(offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize).collect())
}
