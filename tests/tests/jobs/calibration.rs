use spidercube_tests::Run;

use crate::reconstruct::built_in_layout;
use crate::support::Place;

pub const SETS: &str = "
[[set]]
first = { event = 0 }
last = { event = 999 }

[[set]]
first = { event = 1000 }
last = { event = 1999 }
shifts = [{ layer = 4, x = 1.0 }]
";

const ALIGNER: &str = r#"
[roles.aligner]
ranks = "first"
[roles.calibrator]
ranks = "last"
[tables.calibration_offers]
producers = ["aligner"]
consumers = ["calibrator"]
[tables.calibration]
producers = ["calibrator"]
consumers = ["worker"]
placement = "replicated"
"#;

fn shifted_events() -> Place {
    let place = Place::new();
    place.run(0, "simulate --detector cplear --events 2000 --shift 4:1,0,0 --from-event 1000 -o raw.h5").ok();
    place.write("sets.toml", SETS);
    place
}

/// The width of the hits' pulls before the shift and after it.
fn pull_widths(place: &Place, name: &str) -> [f64; 2] {
    let file = place.datasets(name);
    let [residuals, sigmas] =
        ["u", "sigma_u"].map(|column| place.floats(name, &format!("track_hits/residual_{column}")));
    let pulls: Vec<f64> = residuals.iter().zip(sigmas).map(|(residual, sigma)| residual / sigma).collect();
    let (before, after) =
        pulls.split_at(file["/tracks/hit_offsets"][file["/events/track_offsets"][1000] as usize] as usize);
    [before, after].map(|pulls| {
        let measured: Vec<f64> = pulls.iter().copied().filter(|pull| pull.is_finite()).collect();
        (measured.iter().map(|pull| pull * pull).sum::<f64>() / measured.len() as f64).sqrt()
    })
}

#[test]
fn constants_restore_the_pulls_from_exactly_the_event_of_the_shift() {
    let place = shifted_events();
    let spoilt = place.reference("--residuals --true-hits");
    let [nominal, shifted] = pull_widths(&place, "reference.h5");
    assert!((0.9..1.1).contains(&nominal) && shifted > nominal + 0.1, "{nominal} {shifted}");
    place
        .run(
            3,
            "reconstruct raw.h5 -o reco.h5 --residuals --true-hits --calibration sets.toml --layout tracks",
        )
        .ok();
    let [_, restored] = pull_widths(&place, "reco.h5");
    assert!((restored - nominal).abs() < 0.03, "{nominal} {restored}");
    let mended = place.datasets("reco.h5");
    let changed =
        spoilt["/tracks/qop"].iter().zip(&mended["/tracks/qop"]).position(|(one, other)| one != other);
    assert_eq!(mended["/tracks/event"][changed.unwrap()], 1000);
    let saved: Vec<u8> = mended["/calibration"].iter().map(|&byte| byte as u8).collect();
    place.write("saved.toml", saved);
    assert!(place.reference("--residuals --true-hits --calibration saved.toml") == mended);
}

#[test]
fn events_wait_for_the_sets_of_another_role_and_are_marked_if_none_comes() {
    let place = shifted_events();
    place.write(
        "aligned.toml",
        built_in_layout("farm").replace("\"first\"", "\"1\"").replace("\"all\"", "\"1-\"") + ALIGNER,
    );
    let run = |sets: &str| {
        place
            .mixed(
                &format!("guest layout=aligned.toml sets={sets}"),
                2,
                "reconstruct raw.h5 -o reco.h5 --force --layout aligned.toml",
            )
            .run()
    };
    run("1000:1999:1,0:999:0").ok();
    place.assert_holds("reco.h5", &place.reference("--calibration sets.toml"));
    let resume = "reconstruct raw.h5 -o reco.h5 --resume --layout aligned.toml";
    assert!(
        place
            .mixed("guest layout=aligned.toml sets=0:1999:0", 2, resume)
            .run()
            .ok()
            .stdout
            .contains("2000 events from earlier")
    );
    assert!(run("0:1499:0").ok().stdout.contains("500 events that no calibration covers"));
    assert!(
        place.datasets("reco.h5")["/events/status"]
            .iter()
            .map(|&status| status != 0)
            .eq((0..2000).map(|id| id >= 1500))
    );
    run("0:999:0,999:1999:1").fails(2, &["overlaps"]);
}

#[test]
fn a_bad_calibration_file_is_refused_at_the_start() {
    let place = Place::with_events(1);
    for (from, to, phrase) in [
        ("= 1000", "= 999", "overlaps"),
        ("layer = 4", "layer = 10", "layers 0 to 9"),
        ("x = 1.0", "x = 11", "10 mm"),
        ("shifts", "shift", "line 9"),
        (SETS, "", "no [[set]]"),
    ] {
        place.write("sets.toml", SETS.replace(from, to));
        place
            .run(0, "reconstruct raw.h5 -o reco.h5 --calibration sets.toml")
            .fails(2, &["sets.toml", phrase]);
    }
}
