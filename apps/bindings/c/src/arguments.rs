//! Hits and hit lists as C gives them.

use spidercube_c_boundary::{self as boundary, BadArgument};
use spidercube_tracker_arrays::{Hits, ranges};
use spidercube_tracking::{Detector, RawEvent};

/// The hits of one event, as in a raw file.
#[repr(C)]
pub struct spc_hits {
    /// The length of each array.
    count: usize,
    /// Counted from 0 in the order of the detector file.
    layer: *const u32,
    x: *const f64,
    y: *const f64,
    z: *const f64,
    /// Null if the detector has no modules.
    module: *const u32,
    /// The errors along the layer's measuring axes, or null for its resolution.
    sigma_u: *const f32,
    sigma_v: *const f32,
}

/// Lists of hits, each as places in the arrays of `spc_hits`.
#[repr(C)]
pub struct spc_hit_lists {
    /// How many lists there are.
    pub count: usize,
    /// Where each starts in `hits`, and where the last ends.
    pub offsets: *const i64,
    pub hits: *const u32,
}

unsafe fn optional<'a, T>(values: *const T, count: usize, name: &str) -> Result<&'a [T], BadArgument> {
    unsafe { boundary::slice(values, if values.is_null() { 0 } else { count }, name) }
}

pub(crate) unsafe fn event(hits: *const spc_hits, detector: &Detector) -> Result<RawEvent, BadArgument> {
    unsafe {
        let &spc_hits { count, layer, x, y, z, module, sigma_u, sigma_v } =
            boundary::present(hits, "hits")?.as_ref();
        let hits = Hits {
            ids: &[],
            layers: boundary::slice(layer, count, "layer")?,
            modules: optional(module, count, "module")?,
            positions: [
                boundary::slice(x, count, "x")?,
                boundary::slice(y, count, "y")?,
                boundary::slice(z, count, "z")?,
            ],
            errors: [optional(sigma_u, count, "sigma_u")?, optional(sigma_v, count, "sigma_v")?],
        };
        Ok(hits.event(0..hits.count(detector).map_err(BadArgument)?))
    }
}

pub(crate) unsafe fn add_lists(event: &mut RawEvent, lists: *const spc_hit_lists) -> Result<(), BadArgument> {
    unsafe {
        let lists = boundary::present(lists, "lists")?.as_ref();
        let offsets = boundary::slice(lists.offsets, lists.count.saturating_add(1), "offsets")?;
        event.true_hits = boundary::slice(lists.hits, offsets[lists.count] as usize, "hits")?.to_vec();
        let lists = ranges("offsets", offsets, event.true_hits.len()).map_err(BadArgument)?;
        event.true_hit_counts = lists.iter().map(|list| list.len() as u32).collect();
    }
    Ok(())
}
