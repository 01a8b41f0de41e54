//! Detectors of planes, against the truth of simulated events and against plain lines and circles.

use spidercube_tracking::{
    BeamSurvey, Detector, FittedTrack, InstructionSet, RawEvent, RecoEvent, Reconstructor, Settings,
    Simulator, event_flags, flags, status,
};

use crate::support::{
    RADIUS, Sample, assert_standard, centre_and_width, changed, reconstruct, true_hits, true_perigee, wrapped,
};

const NO_FIELD: &str = "field.bz = 0";
const BEAM: &str = "beam = { momentum = 2, sigma_xy = 2 }";
const TARGET: &str =
    "beam = { sigma_xy = 0.5, sigma_z = 1 }\nsimulation = { noise = 0.1, p = [2, 50], divergence = 0.015 }";
const DIPOLE: &str = "field.box = [{ x = [-600, 600], y = [-600, 600], z = [1000, 2000], b = [0, 1, 0] }]";

fn parsed(parts: &[&str]) -> Result<Detector, String> {
    Detector::from_toml(&format!("format_version = 1\nname = 'planes'\n{}", parts.join("\n")))
        .map_err(|error| error.to_string())
}

fn detector(parts: &[&str]) -> Detector {
    let detector = parsed(parts).unwrap();
    detector.check_finding().unwrap();
    detector
}

fn planes(z: &str, half: u32, resolution: &str, more: &str) -> String {
    format!(
        "[[layer]]\nshape = 'plane'\nz = {z}\nx = [-{half}, {half}]\ny = [-{half}, {half}]\nresolution = {resolution}
        radiation_lengths = 0.003\nefficiency = 0.99\n{more}\n"
    )
}

fn pixels(z: &str, more: &str) -> String {
    planes(z, 30, "[0.005, 0.01]", more)
}

/// Three layers of strips from each z on.
fn stations(zs: &[u32], half: u32, angle: f64) -> String {
    let views = zs.iter().flat_map(|z| [(*z, 0.0), (z + 20, angle), (z + 40, -angle)]);
    views.map(|(z, stereo)| planes(&z.to_string(), half, "0.05", &format!("stereo = {stereo}"))).collect()
}

fn telescope() -> Detector {
    detector(&[NO_FIELD, BEAM, &pixels("[0, 100, 200, 400, 500, 600]", "")])
}

fn spectrometer(field: &str) -> Detector {
    detector(&[field, TARGET, &pixels("[100, 200, 350, 500]", ""), &stations(&[2500, 3500], 500, 0.1)])
}

/// Fifty halves that take turns on the two sides of the beam, each as `half` describes it.
fn vertex_detector(half: impl Fn(f64, f64) -> String) -> Detector {
    let layers = (0..50).map(|number| {
        let z = 14.0 * f64::from(number) - 200.0 + 12.0 * f64::from(number / 2 - 18).max(0.0).powi(2);
        let shape = half(z, if number % 2 == 0 { 1.0 } else { -1.0 });
        format!("[[layer]]\nz = {z}\nresolution = [0.012, 0.012]\nradiation_lengths = 0.008\nefficiency = 0.99\n{shape}\n")
    });
    let collisions = "beam = { sigma_xy = 0.03, sigma_z = 40 }
        simulation = { vertices = 5, particles = 90, pt = [0.1, 1], eta = [-5, 5], noise = 0.05 }";
    detector(&[NO_FIELD, collisions, &layers.collect::<String>()])
}

fn half_plane(_: f64, side: f64) -> String {
    format!(
        "shape = 'plane'\nx = {}\ny = [-42, 42]\nr = [5, 42]",
        if side > 0.0 { "[0, 42]" } else { "[-42, 0]" }
    )
}

/// Those of x, y, tx, ty and, in a field, q/p.
#[track_caller]
fn assert_unit_pulls(detector: &Detector, sample: &Sample) {
    for parameter in 0..4 + usize::from(detector.has_field()) {
        let pulls = sample.0.iter().flat_map(|case| {
            case.particles.iter().zip(&case.matches).filter_map(|(particle, track)| {
                let fit = case.result.tracks[(*track)?];
                let real = detector.true_state(particle, fit.plane?.z).to_array()[parameter];
                Some((fit.parameters()[parameter] - real) / fit.variances()[parameter].sqrt())
            })
        });
        assert_standard(pulls.collect(), &format!("pulls of parameter {parameter}"));
    }
}

#[track_caller]
fn assert_works(detector: &Detector, events: u64, efficiency: f64) -> Sample {
    let sample = Sample::new(detector, Settings { residuals: true, ..Settings::default() }, events);
    sample.assert_finds(efficiency, 0.01);
    assert_unit_pulls(detector, &sample);
    let residuals = sample.0.iter().flat_map(|case| &case.result.residuals);
    assert_standard(residuals.map(|[u, _, sigma, _]| f64::from(u / sigma)).collect(), "residuals");
    assert!(sample.0.iter().all(|case| case.result.remarks.flags & !event_flags::OWN_BEAM == 0));
    sample
}

#[test]
fn a_telescope_finds_its_beam_even_if_that_is_dense_or_wide() {
    assert_works(&telescope(), 200, 0.998);
    assert_works(&changed(&telescope(), |beam| (beam.particles, beam.noise) = (40, 0.5)), 40, 0.99);
    assert_works(&changed(&telescope(), |beam| beam.divergence = Some(0.015)), 200, 0.995);
}

#[test]
fn a_beam_scatters_by_its_stated_momentum() {
    let sharp = planes("[0, 1000, 2000]", 50, "[0.0001, 0.0001]", "").replace("0.99", "1");
    let simulator = Simulator::new(&detector(&[NO_FIELD, BEAM, "simulation.particles = 1", &sharp]), 1);
    let kinks =
        (0..2000).map(|id| simulator.event(id).0.positions).map(|x| (x[0] - 2.0 * x[3] + x[6]) / 1000.0);
    let highland = 0.0136 / 2.0 * 0.003f64.sqrt() * (1.0 + 0.038 * 0.003f64.ln());
    assert!((centre_and_width(kinks.collect()).1 / highland - 1.0).abs() < 0.06);
}

#[test]
fn planes_may_be_tilted_and_built_of_overlapping_modules() {
    let grid = "grids = [{ count = [5, 3], pitch = [5, 8], offset = [-1, 1], half_u = 2.8, half_v = 4.3 }]";
    let layers = [
        pixels("[0, 100]", "tilt = [0.5, -0.3]\nstereo = 3"),
        pixels("[200, 300]", &format!("tilt = [0, 0.2]\n{grid}")),
        planes("400", 30, "0.01", "tilt = [0.7, 0]\nstereo = 0.4"),
        planes("500", 30, "0.01", &format!("stereo = -1.2\n{grid}")),
        "[[passive]]\nshape = 'plane'\nz = 150\nx = [0, 30]\ny = [-30, 30]\nradiation_lengths = 0.02"
            .to_owned(),
    ];
    let sample =
        assert_works(&detector(&[NO_FIELD, BEAM, "simulation.particles = 4", &layers.concat()]), 500, 0.99);
    assert!(sample.0.iter().any(|case| case.result.hit_counts.iter().any(|&hits| hits > 6)));
}

#[test]
fn strips_alone_make_tracks_and_two_directions_mark_their_ghosts() {
    let few = "simulation.particles = 3";
    assert_works(&detector(&[NO_FIELD, BEAM, few, &stations(&[0, 200, 400], 20, 1.047)]), 500, 0.98);
    let crossed =
        [planes("[0, 200, 400]", 20, "0.02", ""), planes("[1, 201, 401]", 20, "0.02", "stereo = 1.5708")]
            .concat();
    let alone = detector(&[NO_FIELD, BEAM, "simulation.particles = 1", &crossed]);
    let sample = assert_works(&alone, 1500, 0.995);
    assert!(
        sample.0.iter().flat_map(|case| &case.result.tracks).all(|track| track.flags & flags::AMBIGUOUS == 0)
    );
    assert!(alone.warnings()[0].contains("which x goes with which y"));
    let (event, _) = Simulator::new(&changed(&alone, |beam| beam.particles = 2), 1).event(0);
    let tracks = &reconstruct(&alone, Settings::default(), &[event])[0].tracks;
    assert!(tracks.len() == 2 && tracks.iter().all(|track| track.flags & flags::AMBIGUOUS != 0));
}

#[test]
fn a_spectrometer_measures_momenta_in_a_box_or_a_grid_and_finds_its_vertex() {
    let (x, z) =
        ([-700.0f64, 0.0, 700.0], Vec::from_iter((0..=16).map(|step| 700.0 + 100.0 * f64::from(step))));
    let by = |x: f64, z: f64| -1.5 * (-((z - 1500.0) / 400.0).powi(2)).exp() * (1.0 - x.abs() / 7000.0);
    let b = Vec::from_iter(x.iter().flat_map(|&x| z.iter().chain(&z).map(move |&z| [0.1, by(x, z), 0.2])));
    for field in [DIPOLE, &format!("field.grid = {{ x = {x:?}, y = [-700, 700], z = {z:?}, b = {b:?} }}")] {
        let sample = assert_works(&spectrometer(field), 150, 0.99);
        let pulls = sample.0.iter().flat_map(|case| {
            assert!(!case.result.vertices.is_empty());
            let (vertex, real) = (case.result.vertices[0], case.particles[0].vertex);
            [(0, 0), (1, 2), (2, 5)]
                .map(|(axis, place)| (vertex.position[axis] - real[axis]) / vertex.covariance[place].sqrt())
        });
        let (centre, width) = centre_and_width(pulls.collect());
        assert!(centre.abs() < 0.2 && (0.85..1.2).contains(&width), "{centre}, {width}");
        assert!(sample.0.iter().map(|case| case.result.vertices.len()).sum::<usize>() <= 152);
    }
}

#[test]
fn planes_may_lie_inside_the_field_and_a_spectrometer_needs_no_target_or_pixels() {
    let around = "field.box = [{ x = [-200, 200], y = [-200, 200], z = [-100, 600], b = [0, 2.5, 0] }]";
    let inside = planes("[70, 120, 170, 220, 270, 320, 370]", 100, "[0.015, 0.015]", "");
    assert_works(&detector(&[around, &TARGET.replace("[2, 50]", "[0.8, 20]"), &inside]), 150, 0.99);
    assert_works(&detector(&["field.bz = 2", &TARGET.replace("0.015", "0.08"), &inside]), 200, 0.99);
    let arms = [
        planes("[0, 400, 800]", 30, "[0.02, 0.02]", ""),
        planes("[2200, 2600, 3000]", 400, "[0.02, 0.02]", ""),
    ];
    assert_works(
        &detector(&[DIPOLE, "beam.sigma_xy = 3\nsimulation.p = [2, 20]", &arms.concat()]),
        150,
        0.99,
    );
    let strips = [stations(&[300, 800], 60, 0.5), stations(&[2200, 3000], 500, 0.1)].concat();
    assert_works(&changed(&detector(&[DIPOLE, TARGET, &strips]), |beam| beam.particles = 5), 300, 0.97);
}

#[test]
fn hits_on_a_circle_give_its_momentum_and_charge() {
    let empty = |z| planes(z, 900, "[0.01, 0.01]", "").replace("0.003", "0");
    let detector = detector(&[DIPOLE, &empty("[0, 500, 2500, 3000]")]);
    // A positive particle of 1.5 GeV along +z turns towards −x in a field along +y.
    let (radius, mut event) = (1.5 * RADIUS, RawEvent::default());
    let angle = (1000.0 / radius).asin();
    for (layer, z) in (0..).zip([0.0, 500.0, 2500.0, 3000.0]) {
        let x = if z < 1000.0 { 0.0 } else { -radius * (1.0 - angle.cos()) - (z - 2000.0) * angle.tan() };
        event.push_hit(layer.into(), layer, 0, [x + 2.0, -1.0, z]);
    }
    let track = reconstruct(&detector, Settings::default(), &[event])[0].tracks[0];
    let misses = track
        .parameters()
        .into_iter()
        .zip([2.0, -1.0, 0.0, 0.0, 1.0 / 1.5])
        .map(|(own, real)| (own - real).abs());
    assert!(misses.zip([2e-3, 1e-4, 1e-5, 1e-6, 1e-5]).all(|(miss, most)| miss < most), "{track:?}");
    assert_eq!((track.plane.unwrap().z, track.ndf, track.flags), (0.0, 3, 0));
}

#[test]
fn a_vertex_detector_finds_tracks_both_ways_however_its_halves_are_described() {
    let real = vertex_detector(half_plane);
    let whole = vertex_detector(|_, _| "shape = 'disc'\nr = [5, 42]".into());
    let modules = vertex_detector(|z, side| {
        let module = format!(
            "centre = [{}, 0, {z}], u = [1, 0, 0], v = [0, 1, 0], half_u = 18.5, half_v = 42",
            23.5 * side
        );
        format!("shape = 'disc'\nr = [5, 60]\nmodules = [{{ {module} }}]")
    });
    for (simulated, described) in [(&real, &real), (&real, &whole), (&modules, &modules)] {
        let reconstructor = Reconstructor::new(described, Settings::default()).unwrap();
        let sample = Sample(Sample::of(&Simulator::new(simulated, 3), &reconstructor, 8).0, 3);
        sample.assert_finds(0.98, 0.01);
        let (mut backward, mut pulls, mut vertices) = (0, Vec::new(), 0);
        for case in &sample.0 {
            assert_eq!(case.result.remarks.flags, 0);
            vertices += case.result.vertices.len();
            for (particle, track) in case.particles.iter().zip(&case.matches) {
                let Some(fit) = track.map(|track| case.result.tracks[track]) else { continue };
                assert_eq!(fit.plane.is_some(), described.has_planes());
                assert_eq!(fit.perigee.eta() < 0.0, particle.momentum[2] < 0.0);
                backward += usize::from(particle.momentum[2] < 0.0);
                let phi = true_perigee(particle, 1e-9)[2];
                pulls.extend(
                    fit.plane.is_none().then(|| wrapped(fit.perigee.phi - phi) / fit.variances()[2].sqrt()),
                );
            }
        }
        assert!(backward > 300 && (36..=41).contains(&vertices), "{backward} backward, {vertices} vertices");
        // The momentum is assumed, so the errors hold only on average.
        assert!(pulls.is_empty() || (0.6..1.4).contains(&centre_and_width(pulls).1));
    }
}

#[test]
fn a_beam_aside_of_the_axis_is_measured_or_followed_by_each_event() {
    let nominal = vertex_detector(half_plane);
    let simulator = Simulator::new(&nominal.with_beam([0.7, -0.4, 0.0]).unwrap(), 5);
    let events = Vec::from_iter((0..6).map(|id| simulator.event(id).0));
    let reconstructor = Reconstructor::new(&nominal, Settings::default()).unwrap();
    let is_right = |[x, y, _]: [f64; 3], within: f64| (x - 0.7).abs() < within && (y + 0.4).abs() < within;
    assert!(is_right(BeamSurvey::of(&reconstructor, &events).unwrap().centre, 0.05));
    for result in reconstructor.reconstruct(&events) {
        assert_eq!(result.remarks.flags, event_flags::OWN_BEAM);
        assert!(
            result.vertices.len() >= 3
                && result.vertices.iter().all(|vertex| is_right(vertex.position, 0.15))
        );
    }
}

#[test]
fn a_telescope_of_discs_works_with_its_defaults() {
    for (field, beam) in
        [(NO_FIELD, ""), (NO_FIELD, "beam = { sigma_xy = 0.01, sigma_z = 0 }"), ("field.bz = 1", "")]
    {
        let discs = "[[layer]]\nshape = 'disc'\nz = [0, 100, 200, 400, 500, 600]\nr = [0, 30]\nresolution = [0.01, 0.01]\nthickness = 0.3";
        let reconstructor =
            Reconstructor::new(&detector(&[field, beam, discs]), Settings::default()).unwrap();
        let sample = Sample::of(&Simulator::new(&telescope(), 2), &reconstructor, 100);
        sample.assert_finds(0.995, 0.005);
        let (all, on_tracks) = sample
            .0
            .iter()
            .fold((0, 0), |sums, case| (sums.0 + case.raw.hit_count(), sums.1 + case.result.hit_ids.len()));
        assert!(1000 * on_tracks > 995 * all, "{on_tracks} of {all}");
    }
}

fn with_duts() -> Detector {
    let duts = [
        pixels("300", "dut = true\ntilt = [0, 0.6]").replace("0.99", "0.8"),
        planes("[-50, 900]", 3, "0.03", "dut = true"),
    ];
    detector(&[
        NO_FIELD,
        BEAM,
        "simulation.particles = 2",
        &pixels("[0, 100, 200, 400, 500, 600]", ""),
        &duts.concat(),
    ])
}

#[test]
fn a_device_under_test_is_predicted_and_changes_no_track() {
    let detector = with_duts();
    let sample = assert_works(&detector, 1000, 0.998);
    for (place, (resolution, efficiency)) in
        [(0.005f64, 0.8), (0.03, 0.99), (0.03, 0.99)].into_iter().enumerate()
    {
        let crossings =
            sample.0.iter().flat_map(|case| case.result.dut_crossings.iter().skip(place).step_by(3));
        let inside = Vec::from_iter(crossings.filter(|own| own.is_inside));
        let pulls = inside
            .iter()
            .filter(|own| own.hit_id.is_some())
            .map(|own| own.residual[0] / own.errors[0].hypot(resolution));
        let near = Vec::from_iter(pulls.filter(|pull| pull.abs() < 5.0));
        assert!(
            (near.len() as f64 / inside.len() as f64 - efficiency).abs() < 0.03,
            "{} of {}",
            near.len(),
            inside.len()
        );
        assert_standard(near, "residuals of a device under test");
    }
    let tilted = sample.0[0].result.dut_crossings[0];
    let ([u, v], [x, y, z]) = (tilted.local, tilted.position);
    assert!([x - u * 0.6f64.cos(), y - v, z - 300.0 + u * 0.6f64.sin()].iter().all(|miss| miss.abs() < 1e-9));

    let without = sample.0.iter().map(|case| {
        let mut event = RawEvent::default();
        for hit in (0..case.raw.hit_count()).filter(|&hit| case.raw.layers[hit] < 6) {
            event.push_hit(
                case.raw.hit_ids[hit],
                case.raw.layers[hit],
                0,
                case.raw.positions.as_chunks().0[hit],
            );
        }
        event
    });
    for (case, result) in
        sample.0.iter().zip(reconstruct(&detector, Settings::default(), &without.collect::<Vec<_>>()))
    {
        assert_eq!((&case.result.tracks, &case.result.hit_ids), (&result.tracks, &result.hit_ids));
    }
}

#[test]
fn results_are_the_same_in_any_lane_batch_and_number_of_steps() {
    for (detector, true_hits) in [
        (with_duts(), false),
        (spectrometer(DIPOLE), false),
        (spectrometer(DIPOLE), true),
        (vertex_detector(half_plane), false),
    ] {
        let settings = Settings { mass: "pion,electron".parse().unwrap(), residuals: true, true_hits };
        let simulator = Simulator::new(&detector, 4);
        let events = Vec::from_iter(
            (0..if detector.layer_count() > 20 { 2 } else { 30 }).map(|id| simulator.event(id).0),
        );
        let bits = |results: Vec<RecoEvent>| format!("{results:?}");
        let one = Reconstructor::with_instruction_set(&detector, settings, InstructionSet::SCALAR);
        let expected = bits(events.chunks(1).flat_map(|event| one.reconstruct(event)).collect());
        for set in InstructionSet::available() {
            assert!(
                bits(Reconstructor::with_instruction_set(&detector, settings, set).reconstruct(&events))
                    == expected,
                "{}",
                set.name()
            );
        }
        let in_steps = events.iter().zip(one.find(&events)).map(|(event, (remarks, raw))| {
            let sent = one.fit(&raw).into_iter().zip(&raw).map(|(fitted, raw)| {
                let mut bytes = Vec::new();
                fitted.write_to(&mut bytes);
                assert!(bytes.len() <= FittedTrack::max_bytes(raw.hit_count()));
                FittedTrack::read_from(&mut &bytes[..]).unwrap()
            });
            one.assemble(event, remarks, &sent.collect::<Vec<_>>())
        });
        assert!(bits(in_steps.collect()) == expected);
    }
}

#[test]
fn bad_hits_are_counted_and_noise_makes_few_tracks() {
    let (detector, mut events) = (telescope(), Vec::new());
    let (good, _) = Simulator::new(&detector, 1).event(0);
    for (layer, point) in
        [(0, good.positions.as_chunks().0[0]), (0, [0.0, 0.0, 50.0]), (9, [0.0; 3]), (0, [f64::NAN; 3])]
    {
        events.push(good.clone());
        events.last_mut().unwrap().push_hit(999, layer, 0, point);
    }
    let remarks = reconstruct(&detector, Settings::default(), &events)
        .into_iter()
        .map(|own| (own.remarks.status, own.remarks.flags, own.tracks.len()));
    let expected = [
        (0, event_flags::REPEATED_HITS, 10),
        (0, event_flags::STRAY_HITS, 10),
        (status::UNKNOWN_SURFACE, 0, 0),
        (status::BAD_NUMBER, 0, 0),
    ];
    assert_eq!(Vec::from_iter(remarks), expected);

    let noisy = changed(&detector, |beam| beam.noise = 15.0);
    let sample = Sample::new(&noisy, Settings::default(), 12);
    sample.assert_finds(0.97, 0.05);
    assert_eq!(Sample::new(&noisy, true_hits(), 1).0[0].result.tracks.len(), 10);
}

#[test]
fn detectors_that_cannot_work_are_refused_with_the_reason() {
    let (three, barrel) = (
        pixels("[0, 100, 200]", ""),
        "[[layer]]\nshape = 'cylinder'\nr = [10, 20, 30]\nresolution = [1, 1]\nthickness = 0",
    );
    let aside = pixels("200", "").replace("x = [-30, 30]", "x = [500, 560]");
    let cases: [(&[&str], &str); 10] = [
        (&[NO_FIELD, &planes("[0, 1, 2, 3, 4, 5]", 9, "0.1", "")], "all strips run the same way"),
        (&[NO_FIELD, &pixels("[0, 100]", ""), &pixels("200", "dut = true")], "only 2 are not a `dut`"),
        (&[NO_FIELD, &stations(&[0], 9, 1.0)], "measure 3 coordinates"),
        (&[NO_FIELD, &pixels("[0, 100]", ""), &aside], "crosses 3 layers"),
        (&[NO_FIELD, barrel, "z = [90000, 90001]"], "crosses 3 layers"),
        (&[DIPOLE, barrel, "z = [-9, 9]"], "include cylinders"),
        (&[NO_FIELD, "finder.min_pt = 1", &three], "planes have `min_p`"),
        (&[NO_FIELD, &three.replace("y = [-30, 30]", "")], "`y = [min, max]`"),
        (&[NO_FIELD, &three, "tilt = [45, 0]"], "in rad"),
        (
            &["field.grid = { x = [0, 1], y = [0, 1], z = [0, 1], b = [[0, 1, 0]] }", &three],
            "2 × 2 × 2 vectors",
        ),
    ];
    for (parts, reason) in cases {
        let refusal = parsed(parts).and_then(|own| own.check_finding().map_err(|error| error.to_string()));
        assert!(refusal.as_ref().is_err_and(|text| text.contains(reason)), "{reason}: {refusal:?}");
    }
}

#[test]
fn a_detector_of_planes_survives_being_stored() {
    for detector in [with_duts(), spectrometer(DIPOLE), vertex_detector(half_plane)] {
        let stored = Detector::from_bytes(&detector.to_bytes()).unwrap();
        assert!(stored == detector && stored.simulation() == detector.simulation());
    }
}
