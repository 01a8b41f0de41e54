//! What a detector's settings, and its surfaces taken together, must meet.

use super::description::Description;
use super::geometry::measure_z;
use super::rules::{is_positive, require};
use super::surfaces;
use super::{Layer, MAX_SEED_DEPTH, MIN_HITS, PassEntry, Shell, Simulation};

const FORMAT_VERSION: u32 = 1;
const MAX_SURFACES: usize = 500;
const MAX_PASSES: usize = 32;
const MAX_MODULES: usize = 2_000_000;
const MAX_PARTICLES: u64 = 1_000_000;
const MAX_NOISE: f64 = 100.0;
const MIN_PT: f64 = 1e-3;
const MAX_PT: f64 = 1e5;
const MAX_ETA: f64 = 6.0;
const MAX_SHARED: f64 = 0.5;

pub const HOW_TO_MEASURE_Z: &str = "A `resolution` of one number means strips or wires: for pixels write two, \
    as in `resolution = [0.02, 0.05]`, or give some strips another `stereo` angle";

pub fn settings(description: &Description) -> Result<(), String> {
    let Description { format_version, beam, finder, simulation, materials, layers, .. } = description;
    if *format_version != FORMAT_VERSION {
        return Err(format!("format_version is {format_version}, but this program reads {FORMAT_VERSION}"));
    }
    if layers.iter().map(surfaces::module_count).fold(0, usize::saturating_add) > MAX_MODULES {
        return Err(format!("a detector may have at most {MAX_MODULES} modules"));
    }
    if let Some((name, _)) = materials.iter().find(|(_, material)| !material.is_valid()) {
        return Err(format!("[materials.{name}]: every value must be above 0"));
    }
    let is_size = |x: f64| x >= 0.0 && x.is_finite();
    require(is_size(beam.sigma_xy) && beam.sigma_z.is_none_or(is_size), "[beam]: a width must be 0 or more")?;
    let is_momentum = |gev: f64| (MIN_PT..=MAX_PT).contains(&gev);
    require(
        beam.momentum.is_none_or(is_momentum),
        &format!("[beam]: `momentum` is in GeV, between {MIN_PT} and {MAX_PT}"),
    )?;
    require(
        [finder.min_p, finder.max_slope].into_iter().flatten().all(is_positive),
        "[finder]: `min_p` and `max_slope` must be above 0",
    )?;
    beam.centre.map_or(Ok(()), crate::beam::check_centre).map_err(|why| format!("[beam]: {why}"))?;

    require(
        finder.min_hits.is_none_or(|hits| hits as usize >= MIN_HITS),
        &format!("[finder]: `min_hits` must be {MIN_HITS} or more"),
    )?;
    require(finder.max_d0.is_none_or(is_size), "[finder]: `max_d0` must be 0 or more")?;
    require(
        [finder.min_pt, finder.max_z0, finder.hit_chi2].into_iter().flatten().all(is_positive),
        "[finder]: `min_pt`, `max_z0` and `hit_chi2` must be above 0",
    )?;

    require(
        finder.passes.len() <= MAX_PASSES,
        &format!("[finder]: there may be at most {MAX_PASSES} passes"),
    )?;
    for (pass, number) in finder.passes.iter().zip(1..) {
        check_pass(pass).map_err(|why| format!("[[finder.pass]] number {number}: {why}"))?;
    }

    let Simulation { noise, vertices, particles, particle, pt, eta, p, divergence, .. } = simulation;
    require(
        p.is_none_or(|[min, max]| is_momentum(min) && is_momentum(max) && min <= max),
        &format!("simulation: `p` needs {MIN_PT} ≤ min ≤ max ≤ {MAX_PT}"),
    )?;
    require(
        divergence.is_none_or(|width| (0.0..=1.0).contains(&width)),
        "simulation: `divergence` is a slope between 0 and 1",
    )?;
    particle.parse::<crate::Species>().map_err(|error| format!("simulation: {error}"))?;
    require(
        (0.0..=MAX_NOISE).contains(noise),
        &format!("simulation: `noise` must lie between 0 and {MAX_NOISE}; 10% is 0.1"),
    )?;
    require(
        u64::from(*vertices) * u64::from(*particles.max(&1)) <= MAX_PARTICLES,
        &format!("simulation: an event may have at most {MAX_PARTICLES} particles"),
    )?;
    require(
        pt[0] >= MIN_PT && pt[0] <= pt[1] && pt[1] <= MAX_PT,
        &format!("simulation: `pt` needs {MIN_PT} ≤ min ≤ max ≤ {MAX_PT}"),
    )?;
    require(
        -MAX_ETA <= eta[0] && eta[0] <= eta[1] && eta[1] <= MAX_ETA,
        &format!("simulation: `eta` needs -{MAX_ETA} ≤ min ≤ max ≤ {MAX_ETA}"),
    )
}

fn check_pass(pass: &PassEntry) -> Result<(), String> {
    require(
        pass.min_hits.is_none_or(|hits| hits as usize >= MIN_HITS),
        &format!("`min_hits` must be {MIN_HITS} or more"),
    )?;
    require(pass.max_d0.is_none_or(|d0| d0 == 0.0 || is_positive(d0)), "`max_d0` must be 0 or more")?;
    require(
        [pass.min_pt, pass.max_z0, pass.max_d0_share, pass.seed_errors, pass.scattering_scale]
            .into_iter()
            .flatten()
            .all(is_positive),
        "`min_pt`, `max_z0`, `max_d0_share`, `seed_errors` and `scattering_scale` must be above 0",
    )?;
    require(pass.seed_stride != Some(0), "`seed_stride` must be 1 or more")?;
    require(
        pass.evidence_a_layer.is_none_or(|gain| gain == 0.0 || is_positive(gain)),
        "`evidence_a_layer` must be 0 or more",
    )?;
    require(
        pass.seed_starts.iter().flatten().all(|&start| (start as usize) < MAX_SEED_DEPTH),
        &format!("`seed_starts` must be below {MAX_SEED_DEPTH}"),
    )?;
    require(
        pass.max_shared.is_none_or(|share| (0.0..=MAX_SHARED).contains(&share)),
        &format!("`max_shared` must lie between 0 and {MAX_SHARED}"),
    )?;
    require(
        [pass.min_evidence, pass.min_seed_evidence].into_iter().flatten().all(f64::is_finite),
        "an evidence must be a number",
    )
}

pub fn layout(layers: &[Layer], passives: &[Shell], has_planes: bool) -> Result<(), String> {
    require(
        layers.len() >= MIN_HITS,
        &format!("a detector needs at least {MIN_HITS} layers, each in a [[layer]] table"),
    )?;
    if layers.len() + passives.len() > MAX_SURFACES {
        return Err(format!("a detector may have at most {MAX_SURFACES} layers and passive surfaces"));
    }
    for (second, Layer { shell: b, face: own, .. }) in layers.iter().enumerate() {
        let coincides = |Layer { shell: a, face, .. }: &Layer| {
            // Planes may lie side by side.
            face.zip(*own).is_none_or(|(a, b)| a.covers(b.centre, [0.0; 2]) || b.covers(a.centre, [0.0; 2]))
                && a.shape == b.shape
                && a.position == b.position
                && a.range[0] < b.range[1]
                && b.range[0] < a.range[1]
        };
        if let Some(first) = layers[..second].iter().position(coincides) {
            return Err(format!(
                "layers {first} and {second} both lie at {} mm; set them apart, if only by a sensor's thickness",
                b.position
            ));
        }
    }
    require(
        has_planes || measure_z(layers.iter()),
        &format!("no layer measures z, so no track can be found. {HOW_TO_MEASURE_Z}"),
    )
}
