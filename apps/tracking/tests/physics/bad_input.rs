use spidercube_tracking::{
    Calibration, Detector, Launch, Motion, Part, RawEvent, Reconstructor, Settings, Simulator, Species,
    event_flags, status,
};

use crate::support::{built_in, five_barrels, manual_example, reconstruct, true_hits, wire_chamber};

type Spoil = fn(&mut RawEvent);

#[test]
fn a_bad_event_is_marked_and_leaves_the_others_unchanged() {
    let detector = built_in("cplear", |_| {});
    let events: Vec<_> = (0..3).map(|id| Simulator::new(&detector, 1).event(id).0).collect();
    let spoils: [(Spoil, u32); 10] = [
        (|event| event.positions[4] = f64::NAN, status::BAD_NUMBER),
        (|event| event.positions[5] = f64::INFINITY, status::BAD_NUMBER),
        (|event| event.errors = vec![-1.0; 2 * event.hit_count()], status::BAD_NUMBER),
        (|event| event.layers[0] = 10, status::UNKNOWN_SURFACE),
        (|event| event.modules[0] = 1, status::UNKNOWN_SURFACE),
        (|event| event.positions.iter_mut().for_each(|mm| *mm /= 10.0), status::OFF_SURFACE),
        (|event| _ = event.layers.pop(), status::INCONSISTENT),
        (|event| event.true_hits[0] = 1000, status::INCONSISTENT),
        (|event| event.hit_ids = vec![0; 200_001], status::TOO_MANY_HITS),
        (|event| *event = RawEvent::default(), status::OK),
    ];
    for settings in [Settings::default(), true_hits()] {
        let expected = reconstruct(&detector, settings, &events);
        for (spoil, status) in spoils {
            let mut events = events.clone();
            spoil(&mut events[1]);
            let results = reconstruct(&detector, settings, &events);
            assert_eq!((results[1].remarks.status, results[1].tracks.len()), (status, 0));
            assert_eq!([&results[0], &results[2]], [&expected[0], &expected[2]]);
        }
    }
}

#[test]
fn a_stray_hit_is_dropped_and_counted_and_costs_nothing_else() {
    let detector = built_in("acts-generic", |gun| gun.vertices = 1);
    let (sound, particles) = Simulator::new(&detector, 1).event(0);
    let stray = particles[0].hits[3];
    let mut spoilt = sound.clone();
    spoilt.positions[3 * stray as usize..][..3].iter_mut().for_each(|mm| *mm += 300.0);
    spoilt.push_hit(9999, 0, 0, [0.0; 3]);
    for settings in [Settings::default(), true_hits()] {
        let results = reconstruct(&detector, settings, &[sound.clone(), spoilt.clone()]);
        let remarks = results[1].remarks;
        assert_eq!(
            (remarks.status, remarks.flags, remarks.dropped_hits),
            (status::OK, event_flags::STRAY_HITS, 2)
        );
        assert_eq!((results[1].tracks.len(), results[1].hits_on_tracks + 1), (20, results[0].hits_on_tracks));
        assert!(!results[1].hit_ids.contains(&stray.into()));
    }
}

#[test]
fn each_limit_that_drops_work_flags_its_event() {
    let flags =
        |detector: &Detector, settings, event| reconstruct(detector, settings, &[event])[0].remarks.flags;
    let barrels = five_barrels("[0.02, 0.05]", "").unwrap();
    let (sound, particles) = Simulator::new(&barrels, 1).event(0);
    assert_eq!(flags(&barrels, Settings::default(), sound.clone()), 0);

    // A hot spot around a track's hit in the first layer, and one in the last.
    for (layer, count, flag) in
        [(0, 1500, event_flags::SEEDING_LIMIT), (4, 150, event_flags::FOLLOWING_LIMIT)]
    {
        let (mut event, [x, y, z]) =
            (sound.clone(), sound.positions.as_chunks().0[particles[0].hits[layer] as usize]);
        (1..count).for_each(|step| {
            _ = event.push_hit(1000 + step, layer as u32, 0, [x, y, z + 1e-4 * step as f64])
        });
        assert!(flags(&barrels, Settings::default(), event) & flag != 0, "layer {layer}");
    }

    let long = RawEvent { true_hits: vec![0; 1001], true_hit_counts: vec![1001], ..sound };
    assert_eq!(flags(&barrels, true_hits(), long), event_flags::LONG_HIT_LIST);

    let launch = |number: u32, vertex, pt: f64| {
        let (sin, cos) = f64::from(number).sin_cos();
        let charge = f64::from(number % 2) * 2.0 - 1.0;
        Launch { species: Species::PION, charge, vertex, momentum: [pt * cos, pt * sin, 0.1], parent_pdg: 0 }
    };
    let beam_given = barrels.with_beam([0.0; 3]).unwrap();
    let displaced =
        Vec::from_iter((0..1300).map(|number| launch(number, [15.0, 0.0, f64::from(number % 200)], 2.0)));
    let (event, _) = Simulator::new(&barrels, 1).event_of(0, &displaced);
    assert_eq!(flags(&beam_given, true_hits(), event), event_flags::V0_LIMIT);

    // One track whose z is hardly measured, among 200 vertices.
    let piled =
        Vec::from_iter((0..600).map(|number| launch(number, [0.0, 0.0, f64::from(number / 3) - 100.0], 5.0)));
    let (mut event, particles) = Simulator::new(&barrels, 1).event_of(0, &piled);
    event.errors = vec![0.0; 2 * event.hit_count()];
    particles[300].hits.iter().for_each(|&hit| event.errors[2 * hit as usize + 1] = 50.0);
    assert_eq!(flags(&beam_given, true_hits(), event), event_flags::VERTEX_LIMIT);
}

#[test]
fn a_copy_of_acts_generic_warns_of_its_light_silicon() {
    let text = Detector::built_in_text("acts-generic").unwrap();
    let warning = Detector::from_toml(text).unwrap().warnings().remove(0);
    assert!(warning.contains("[materials.acts-silicon]") && !warning.contains("beryllium"), "{warning}");
    let mended =
        text.replace("\"acts-silicon\"", "\"silicon\"").replace("\"acts-strip-support\"", "\"silicon\"");
    assert_eq!(Detector::from_toml(&mended).unwrap().warnings(), [""; 0]);
}

#[test]
fn an_event_too_dense_to_search_is_marked() {
    // Each hit has over a hundred others within its errors.
    let detector = Detector::from_toml(
        "format_version = 1\nname = 'crowded'\nfield.bz = 2\nbeam = { sigma_xy = 0.02, sigma_z = 5 }
        simulation = { particles = 40, eta = [-0.1, 0.1], noise = 100 }
        [[layer]]\nshape = 'cylinder'\nr = [40, 50, 60, 70, 80, 90]\nz = [-30, 30]\nresolution = [2, 5]\nthickness = 0",
    )
    .unwrap();
    let (event, _) = Simulator::new(&detector, 1).event(0);
    assert_eq!(reconstruct(&detector, Settings::default(), &[event])[0].remarks.status, status::TOO_DENSE);
}

#[test]
fn repeated_hits_give_no_nan() {
    for name in ["cplear", "trackml"] {
        let detector = built_in(name, |events| (events.vertices, events.particles) = (1, 4));
        let (once, mut event) = (Simulator::new(&detector, 1).event(0).0, RawEvent::default());
        for (id, (hit, &point)) in
            (0..).zip(once.positions.as_chunks().0.iter().enumerate().cycle().take(20 * once.hit_count()))
        {
            event.push_hit(id, once.layers[hit], once.modules[hit], point);
        }
        // One list of a single point, and one of everything.
        event.true_hits = (0..event.hit_count() as u32)
            .step_by(once.hit_count())
            .chain(0..event.hit_count() as u32)
            .collect();
        event.true_hit_counts = vec![20, event.hit_count() as u32];
        for settings in [Settings::default(), true_hits()] {
            let result = reconstruct(&detector, settings, std::slice::from_ref(&event)).remove(0);
            let text = format!("{result:?}");
            assert!(!text.contains("NaN") && !text.contains("inf"), "{name}");
        }
    }
}

#[test]
fn a_bad_detector_file_is_refused_with_its_cause() {
    let faults = [
        ("format_version = 1", "format_version = 2", "reads 1"),
        ("bz = 1.2", "bz = 12000", "not a field in tesla"),
        ("bz = 1.2", "bz = 1,2", "line 5"),
        ("bz = 1.2", "map = { r = [0, 1], z = [0, 1], bz = [[1, 1]] }", "needs 2 rows"),
        ("sigma_z", "centre = [30, 0, 0]\nsigma_z", "within 20 mm of the z axis"),
        ("sigma_z", "centre = [0, 0]\nsigma_z", "length 3"),
        ("[beam]", "[[finder.pass]]\nseed_stride = 0\n[beam]", "`seed_stride` must be 1 or more"),
        ("sigma_z", "sigmaz", "unknown field `sigmaz`"),
        ("r = [40, 80]", "r = [40, 40]", "both lie at 40 mm"),
        ("z = [-300, 300]", "z = 300", "[[layer]] number 1: a cylinder needs"),
        ("resolution = [0.02, 0.05]", "resolution = [0.02, nan]", "`resolution`"),
        ("stereo = 0.05", "stereo = 3", "in rad"),
        ("efficiency = 0.98", "efficiency = 98", "at most 1"),
        ("radiation_lengths = 0.005", "radiation_lengths = 5", "1% is 0.01"),
        ("beryllium", "cheese", "unknown material 'cheese'"),
        ("[beam]", "[[finder.pass]]\nmin_hits = 2\n[beam]", "[[finder.pass]] number 1: `min_hits`"),
        (
            "r = [40, 80]",
            "r = 40\nrings = [{ count = 3000000, at = 0, half_u = 1, half_v = 1 }]",
            "at most 2000000 modules",
        ),
    ];
    for (sound, faulty, cause) in faults {
        let message =
            Detector::from_toml(&manual_example().replacen(sound, faulty, 1)).unwrap_err().to_string();
        assert!(message.contains(cause), "{faulty}: {message}");
    }
}

#[test]
fn a_calibration_that_does_not_suit_the_detector_is_refused() {
    let reconstructor = Reconstructor::new(&built_in("cplear", |_| {}), Settings::default()).unwrap();
    let turned = |rotation| Motion { rotation, ..Motion::default() };
    let faults = [
        (Part::layer(10), Motion::default(), 1.0, "layers 0 to 9"),
        (Part { layer: 3, module: Some(0) }, Motion::default(), 1.0, "has 0 modules"),
        (Part::layer(0), Motion::shifted([0.0, 11.0, 0.0]), 1.0, "at most 10 mm"),
        (Part::layer(0), Motion::shifted([f64::NAN; 3]), 1.0, "layer 0"),
        (Part::layer(3), turned([0.0, 0.0, 0.2]), 1.0, "at most 0.1 rad"),
        (Part::layer(0), turned([0.001, 0.0, 0.0]), 1.0, "only about z"),
        (Part::layer(0), Motion::default(), f64::NAN, "field scale"),
    ];
    for (part, motion, field_scale, cause) in faults {
        let calibration = Calibration { motions: [(part, motion)].into(), field_scale, beam: None };
        let refusal = reconstructor.calibrated(&calibration).err().unwrap();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn a_detector_that_cannot_measure_z_says_so() {
    assert!(five_barrels("0.02", "").unwrap_err().to_string().contains("no layer measures z"));
    let disc = "[[layer]]\nshape = 'disc'\nz = [-750, 750]\nr = [50, 420]\nresolution = [0.03, 0.1]\nthickness = 0.3";
    // The discs begin at η = asinh(750 / 420) = 1.34.
    let warning = five_barrels("0.02", disc).unwrap().warnings().remove(0);
    assert!(warning.contains("|η| = 1.3 ") && warning.contains("resolution = ["), "{warning}");
    let sound = ["cplear", "trackml"].map(|name| built_in(name, |_| {}));
    for detector in sound.into_iter().chain([wire_chamber(), five_barrels("[0.02, 0.05]", disc).unwrap()]) {
        assert_eq!(detector.warnings(), [""; 0], "{}", detector.name());
    }
}
