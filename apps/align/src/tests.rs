//! Whole alignments of simulated detectors, against the motions that the simulation was given.

use spidercube_tracking::{
    Calibration, Detector, Motion, Part, Particle, RawEvent, Reconstructor, Settings, Simulator,
};

use crate::{Aligner, Alignment, Collector, Options, Sums};

const TELESCOPE: &str = "
format_version = 1
name = 'telescope'
field.bz = 0
beam = { momentum = 5, sigma_xy = 2 }
simulation = { particles = 4, noise = 0.2 }
[[layer]]
shape = 'plane'
z = [0, 150, 300, 450, 600, 750]
x = [-10, 10]
y = [-10, 10]
resolution = [0.004, 0.004]
radiation_lengths = 0.00075
[[layer]]
shape = 'plane'
dut = true
z = 375
x = [-10, 10]
y = [-10, 10]
resolution = 0.02
stereo = 0.3
radiation_lengths = 0.003
";

/// Five barrels of overlapping modules, 220 in all.
fn barrel() -> Detector {
    let mut text =
        "format_version = 1\nname = 'barrel'\nfield.bz = 2\nbeam = { sigma_xy = 0.02, sigma_z = 30 }\n\
                    simulation = { particles = 20, pt = [0.5, 5], eta = [-0.7, 0.7] }\n"
            .to_owned();
    for (r, count) in [(40.0, 14), (80.0, 18), (130.0, 22), (190.0, 26), (260.0, 30)] {
        let (half_u, half_v) = (3.5 * r / f64::from(count), 0.4 * r + 45.0);
        text += &format!(
            "[[layer]]\nshape = 'cylinder'\nr = {r}\nz = [-{0}, {0}]\nresolution = [0.01, 0.02]\nradiation_lengths = 0.005\n\
             rings = [{{ count = {count}, at = [-{half_v}, {half_v}], tilt = 0.12, half_u = {half_u}, half_v = {1} }}]\n",
            2.0 * half_v,
            half_v - 0.05,
        );
    }
    Detector::from_toml(&text).unwrap()
}

fn scattered(detector: &Detector, layers: [f64; 2], modules: [f64; 2]) -> Calibration {
    let mut calibration = Calibration::default();
    calibration.scatter(detector, layers, modules, 7);
    calibration
}

fn simulate(
    detector: &Detector,
    truth: &Calibration,
    ids: std::ops::Range<u64>,
) -> (Vec<RawEvent>, Vec<Vec<Particle>>) {
    let simulator = Simulator::new(detector, 5).miscalibrated(truth).unwrap();
    ids.map(|id| simulator.event(id)).unzip()
}

/// Adds up so many events at a time, and merges those sums last first.
fn align_in_pieces(
    detector: &Detector,
    options: &Options,
    events: &[RawEvent],
    piece: usize,
) -> Result<Alignment, String> {
    let mut aligner = Aligner::new(detector, options, events)?;
    loop {
        let (pass, mut total) = (aligner.pass(), Sums::default());
        let collector = Collector::new(detector, options, &pass).unwrap();
        for piece in
            events[..events.len().min(pass.hits as usize / events[0].hit_count())].chunks(piece).rev()
        {
            let mut sums = Sums::default();
            collector.add(piece.to_vec(), &mut sums);
            total.merge(&sums);
        }
        if let Some(alignment) = aligner.solve(&total)? {
            assert_eq!(alignment.record.warnings(), [""; 0]);
            return Ok(alignment);
        }
    }
}

fn align(detector: &Detector, options: &Options, events: &[RawEvent]) -> Alignment {
    align_in_pieces(detector, options, events, usize::MAX).unwrap()
}

fn root_mean_square(values: impl Iterator<Item = f64>) -> f64 {
    let (squares, count) =
        values.fold((0.0, 0.0), |(squares, count), value| (squares + value * value, count + 1.0));
    (squares / count).sqrt()
}

/// How many errors each fitted number of the chosen parts is from the truth.
fn pulls(alignment: &Alignment, truth: &Calibration, chosen: impl Fn(Part) -> bool) -> Vec<f64> {
    let numbers = |of: &Calibration, part| {
        of.motions.get(&part).map_or(vec![0.0; 6], |own| [own.shift, own.rotation].concat())
    };
    let of_part = |(&part, &errors): (&Part, &[f64; 6])| {
        let pairs = numbers(&alignment.calibration, part).into_iter().zip(numbers(truth, part));
        pairs
            .zip(errors)
            .filter(|(_, error)| *error > 0.0)
            .map(|((found, real), error)| (found - real) / error)
    };
    alignment.errors.iter().filter(|(part, _)| chosen(**part)).flat_map(of_part).collect()
}

/// The tracks, and the width of their hits' pulls in u.
fn residual_pulls(detector: &Detector, calibration: &Calibration, events: &[RawEvent]) -> (usize, f64) {
    let settings = Settings { residuals: true, ..Settings::default() };
    let results = Reconstructor::new(detector, settings)
        .unwrap()
        .calibrated(calibration)
        .unwrap()
        .reconstruct_tracks(events);
    let pulls =
        results.iter().flat_map(|event| &event.residuals).map(|[u, _, error, _]| f64::from(u / error));
    (results.iter().map(|event| event.tracks.len()).sum(), root_mean_square(pulls))
}

#[track_caller]
fn assert_as_good_as_the_truth(
    detector: &Detector,
    found: &Calibration,
    truth: &Calibration,
    events: &[RawEvent],
) {
    let [(tracks, width), (true_tracks, true_width)] =
        [found, truth].map(|own| residual_pulls(detector, own, events));
    assert!(
        tracks as f64 > 0.995 * true_tracks as f64 && width < 1.03 * true_width,
        "{tracks} {width} for {true_tracks} {true_width}"
    );
}

fn has_line(alignment: &Alignment, words: &str) -> bool {
    alignment.record.fixed.iter().any(|line| line.contains(words))
}

#[test]
fn a_telescope_between_two_fixed_planes_is_recovered_within_its_errors() {
    let detector = Detector::from_toml(TELESCOPE).unwrap();
    let mut truth = scattered(&detector, [1.0, 0.005], [0.0; 2]);
    truth.motions.retain(|part, _| ![0, 5].contains(&part.layer));
    let options = Options { fixed: [0, 5].into(), ..Options::default() };
    let alignment = align(&detector, &options, &simulate(&detector, &truth, 0..1000).0);

    let pulls = pulls(&alignment, &truth, |part| part.layer < 6);
    assert!(pulls.len() == 12 && (0.5..1.6).contains(&root_mean_square(pulls.iter().copied())), "{pulls:?}");
    assert!(
        alignment.errors[&Part::layer(2)][0] < 5e-4
            && !alignment.calibration.motions.contains_key(&Part::layer(5))
    );
    // The strips of the device under test measure along one direction.
    let [found, real] = [&alignment.calibration, &truth].map(|own| {
        let Motion { shift: [x, y, _], rotation: [.., angle] } = own.motions[&Part::layer(6)];
        [x * (0.3 + angle).cos() + y * (0.3 + angle).sin(), angle]
    });
    assert!((found[0] - real[0]).abs() < 0.002 && (found[1] - real[1]).abs() < 0.001, "{found:?} {real:?}");
    assert!(
        has_line(&alignment, "as asked") && !has_line(&alignment, "shear"),
        "{:?}",
        alignment.record.fixed
    );
}

#[test]
fn a_free_telescope_names_what_it_cannot_see_and_has_the_same_bits_in_any_pieces() {
    let detector = Detector::from_toml(&TELESCOPE.replace("particles = 4", "particles = 15")).unwrap();
    let mut truth = scattered(&detector, [2.0, 0.005], [0.0; 2]);
    truth.motions.values_mut().for_each(|motion| motion.shift[2] /= 4.0);
    let (events, _) = simulate(&detector, &truth, 0..250);
    let alignment = align(&detector, &Options::default(), &events);
    assert_eq!(align_in_pieces(&detector, &Options::default(), &events, 7).unwrap(), alignment);
    assert_as_good_as_the_truth(&detector, &alignment.calibration, &truth, &events);

    let unseen = [
        "detector along x",
        "detector along y",
        "detector about z",
        "shear: shifts along x",
        "shear: shifts along y",
    ];
    for words in
        unseen.into_iter().chain(["the shift along z, and the rotation about x and y, of layers 0 to 5"])
    {
        assert!(has_line(&alignment, words), "{words}: {:?}", alignment.record.fixed);
    }
    let mean_x: f64 =
        (0..6).map(|layer| alignment.calibration.motions[&Part::layer(layer)].shift[0]).sum::<f64>() / 6.0;
    assert!(mean_x.abs() < 0.005, "{mean_x}");
    let before_and_after = alignment.record.layers[2].u.as_ref().unwrap();
    assert!(before_and_after.before.median.abs() > 0.1 && before_and_after.after.median.abs() < 5e-4);
    let text = alignment.to_toml(&Default::default()).unwrap();
    assert_eq!(Alignment::from_toml(&text).unwrap().unwrap(), alignment);
}

#[test]
fn a_barrel_whose_modules_have_moved_gets_its_pulls_back() {
    let detector = barrel();
    let truth = scattered(&detector, [0.0; 2], [0.1, 0.001]);
    let alignment = align(&detector, &Options::default(), &simulate(&detector, &truth, 0..600).0);
    let width = root_mean_square(pulls(&alignment, &truth, |part| part.module.is_some()).into_iter());
    assert!(alignment.errors.len() == 225 && (0.7..1.4).contains(&width), "{width}");

    let (events, particles) = simulate(&detector, &truth, 600..700);
    assert_as_good_as_the_truth(&detector, &alignment.calibration, &truth, &events);
    let widths = |calibration| {
        let reconstructor =
            Reconstructor::new(&detector, Settings { true_hits: true, ..Settings::default() }).unwrap();
        let (results, mut pulls) =
            (reconstructor.calibrated(calibration).unwrap().reconstruct_tracks(&events), Vec::new());
        for (result, particles) in
            results.iter().zip(&particles).filter(|(result, own)| result.tracks.len() == own.len())
        {
            for (fit, Particle { vertex, momentum: [x, y, z], charge, .. }) in
                result.tracks.iter().zip(particles)
            {
                let (d0, qop) =
                    ((vertex[1] * x - vertex[0] * y) / x.hypot(*y), charge / x.hypot(*y).hypot(*z));
                let [d0_variance, .., qop_variance] = fit.variances();
                pulls.push([
                    (fit.perigee.d0 - d0) / d0_variance.sqrt(),
                    (fit.perigee.qop - qop) / qop_variance.sqrt(),
                ]);
            }
        }
        [0, 1].map(|parameter| root_mean_square(pulls.iter().map(|pull| pull[parameter])))
    };
    let nominal = Calibration::default();
    let (before, after) = (widths(&nominal), widths(&alignment.calibration));
    assert!(
        before.iter().all(|&width| width > 3.0) && after.iter().all(|&width| width < 1.12),
        "{before:?} {after:?}"
    );
}

#[test]
fn modules_that_are_in_place_stay_there() {
    let detector = barrel();
    let alignment =
        align(&detector, &Options::default(), &simulate(&detector, &Calibration::default(), 0..100).0);
    let shifts = alignment.calibration.motions.values().flat_map(|motion| motion.shift);
    // By itself, each module would be known to about 10 µm.
    assert!(root_mean_square(shifts) < 0.002);
}

#[test]
fn chambers_a_millimetre_out_are_found_around_a_beam_off_the_axis() {
    let detector = Detector::built_in("cplear").unwrap();
    let truth = Calibration { beam: Some([4.0, -3.0, 10.0]), ..scattered(&detector, [1.0, 0.001], [0.0; 2]) };
    let (events, _) = simulate(&detector, &truth, 0..1200);
    let alignment = align(&detector, &Options::default(), &events);
    assert_as_good_as_the_truth(
        &detector,
        &Calibration { beam: truth.beam, ..alignment.calibration.clone() },
        &truth,
        &events,
    );
    for words in
        ["detector along x", "a curl", "the shift along z, and the rotation about x and y, of layers 0, 1"]
    {
        assert!(has_line(&alignment, words), "{words}: {:?}", alignment.record.fixed);
    }
}

#[test]
fn a_vertex_detector_is_aligned_from_far_and_repeats_no_pass_from_near() {
    let text = include_str!("../../../tools/physics/half-discs.toml").replace("vertices = 7", "vertices = 1");
    let detector = Detector::from_toml(&text).unwrap();
    let passes = [0.05, 0.7].map(|shift| {
        let truth = scattered(&detector, [shift, 0.001], [0.0; 2]);
        let (events, _) = simulate(&detector, &truth, 0..120);
        let alignment = align(&detector, &Options::default(), &events);
        assert_as_good_as_the_truth(&detector, &alignment.calibration, &truth, &events);
        alignment.record.passes
    });
    // Three tolerances, and two exact passes.
    assert!(passes[0] <= 5 && passes[1] > passes[0], "{passes:?}");
}

#[test]
fn events_without_tracks_and_unknown_layers_are_refused() {
    let detector = Detector::from_toml(TELESCOPE).unwrap();
    let lone_hit = |id| {
        let mut event = RawEvent { id, ..RawEvent::default() };
        event.push_hit(0, 1, 0, [0.0, 0.0, 150.0]);
        event
    };
    let events = Vec::from_iter((0..10).map(lone_hit));
    for (fixed, cause) in [(0, "no tracks were found in 10 events"), (7, "layers are 0 to 6")] {
        let options = Options { fixed: [fixed].into(), ..Options::default() };
        let refusal = align_in_pieces(&detector, &options, &events, 3).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
