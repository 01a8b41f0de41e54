use crate::support::Place;

fn misaligned_events() -> Place {
    let place = Place::new();
    place.run(0, "simulate --detector cplear --events 600 --misalign-layers 0.5,0.001 --save-calibration true.toml -o raw.h5").ok();
    place
}

#[test]
fn the_file_is_the_same_on_any_ranks_and_threads_and_restores_the_fits() {
    let place = misaligned_events();
    let printed = place.run(0, "align raw.h5 -o sets.toml --threads 1").ok().stdout;
    assert!(
        printed.contains("10 layers") && printed.contains("a shift of the whole detector along z"),
        "{printed}"
    );
    place.run(3, "align raw.h5 -o other.toml --threads 2").ok();
    assert!(place.text("sets.toml") == place.text("other.toml"));

    let chi2 = |options| {
        place.reference(options);
        place.floats("reference.h5", "tracks/chi2").iter().sum::<f64>()
    };
    let [nominal, real, aligned] =
        ["--true-hits", "--true-hits --calibration true.toml", "--true-hits --calibration sets.toml"]
            .map(chi2);
    assert!(nominal > 1.3 * real && aligned < 1.005 * real, "{nominal} {real} {aligned}");
    place.write("SETS.TOML", place.text("sets.toml"));
    for input in ["sets.toml", "SETS.TOML", "reference.h5"] {
        place.run(0, &format!("report {input} -o page.html --force")).ok();
        assert!(place.text("page.html").contains("Median before"), "{input}");
    }
    place.run(0, "report true.toml -o page.html --force").fails(2, &["did not write this file"]);
}

#[test]
fn a_set_to_start_from_chooses_the_events_and_keeps_its_other_constants() {
    let place = misaligned_events();
    place
        .write("start.toml", "[[set]]\nfirst = { event = 100 }\nlast = { event = 399 }\nfield_scale = 1.001");
    assert!(
        place
            .run(0, "align raw.h5 -o sets.toml --calibration start.toml")
            .ok()
            .stdout
            .contains("in 300 events")
    );
    assert!(["field_scale = 1.001", "event = 399"].iter().all(|line| place.text("sets.toml").contains(line)));

    let sample = place.run(0, "align raw.h5 -o some.toml --calibration start.toml --events 250").ok().stdout;
    assert!(sample.contains("in 250 events"), "{sample}");

    place.write("later.toml", "[[set]]\nfirst = { run = 1 }");
    for (options, cause) in [
        ("-o sets.toml", "--force"),
        ("-o raw.h5 --force", "also an input"),
        ("-o new.toml --calibration later.toml", "none of the 600 events"),
    ] {
        place.run(0, &format!("align raw.h5 {options}")).fails(2, &[cause]);
    }
}
