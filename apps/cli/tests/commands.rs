//! The commands that need neither MPI nor events.

use std::process::Command;

use spidercube::{RunRecord, Status};

fn output(line: &str) -> (Option<i32>, String) {
    output_of(&Vec::from_iter(line.split(' ')))
}

fn output_of(arguments: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_spidercube")).args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn topology_gives_the_papers_sequence() {
    let (_, json) = output("topology --ranks 8 --order 2,1,3 --json");
    let topology: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        topology["nodes"],
        serde_json::json!([0b000, 0b001, 0b101, 0b100, 0b110, 0b111, 0b011, 0b010])
    );
    assert_eq!(output("topology --ranks 8 --order 1,1,3").0, Some(2));
}

#[test]
fn check_shows_which_rank_gets_what() {
    let (status, text) = output("check tracks --ranks 16");
    assert_eq!(status, Some(0));
    assert!(
        text.contains("rank 8\n  runs   worker") && text.contains("ranks 1-7, 9-15\n  runs   fitter"),
        "{text}"
    );
}

#[test]
fn check_prints_a_layout_to_copy_and_assumes_8_ranks() {
    let file = format!("{}/copied.toml", env!("CARGO_TARGET_TMPDIR"));
    for name in ["tracks", "live", "farm"] {
        std::fs::write(&file, output(&format!("check {name} --toml")).1).unwrap();
        let (status, of_copy) = output_of(&["check", &file, "--ranks", "16"]);
        assert_eq!((status, of_copy), (Some(0), output(&format!("check {name} --ranks 16")).1));
    }
    assert!(output_of(&["check", &file]).1.contains("rank 7\n  runs   worker, writer"));
}

#[test]
fn the_simulated_lookup_gives_a_value_beside_its_baseline() {
    let (_, json) = output("bench lookup --simulate 64 --json");
    let figures: serde_json::Value = serde_json::from_str(&json).unwrap();
    let [value, baseline, ratio] = ["value", "baseline", "ratio"].map(|name| figures[name].as_f64().unwrap());
    assert!((0.8..1.0).contains(&ratio) && (ratio - value / baseline).abs() < 1e-9, "{json}");
    assert_eq!(output("bench lookup --simulate 5").0, Some(2));
}

fn json_file(name: &str, json: serde_json::Result<String>) -> String {
    let file = format!("{}/{name}.json", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&file, json.unwrap()).unwrap();
    file
}

#[test]
fn status_shows_rows_done_only_of_a_job_that_counts_them() {
    for (done, total, expected) in
        [(0, None, "2.00 s\n"), (0, Some(9), "0 of 9 rows done"), (7, None, "7 rows done")]
    {
        let status =
            Status { format_version: 1, has_ended: true, elapsed: 2.0, done, total, ..Default::default() };
        let (_, text) = output_of(&["status", &json_file("counted", serde_json::to_string(&status))]);
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn status_and_report_point_to_each_other() {
    let status =
        json_file("status", serde_json::to_string(&Status { format_version: 1, ..Default::default() }));
    let record =
        json_file("record", serde_json::to_string(&RunRecord { format_version: 1, ..Default::default() }));
    let page = format!("{status}.html");
    for (arguments, advice) in [
        (&["status", &record][..], "`spidercube report`"),
        (&["report", &status, "-o", &page], "`spidercube status`"),
    ] {
        let (code, text) = output_of(arguments);
        assert!(code == Some(2) && text.contains(advice), "{text}");
    }
}

#[test]
fn a_reader_that_has_gone_ends_a_command_quietly() {
    let running = Status { format_version: 1, has_ended: false, ..Default::default() };
    let file = json_file("running", serde_json::to_string(&running));
    for arguments in [&["status", &file, "--watch"][..], &["completions", "bash"]] {
        let (_, unread) = std::io::pipe().unwrap();
        let mut command = Command::new("timeout");
        let ended = command
            .args(["20", env!("CARGO_BIN_EXE_spidercube")])
            .args(arguments)
            .stdout(unread)
            .output()
            .unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{arguments:?}: {ended:?}");
    }
}

#[test]
fn bad_input_has_status_2_in_every_command() {
    for line in [
        "bench fit --input missing.h5",
        "check missing.toml --ranks 2",
        "detector missing.toml",
        "import csv missing.csv --detector cplear -o raw.h5",
        "report missing.h5 -o report.html",
        "simulate --events 1 --detector missing.toml -o raw.h5",
        "simulate --events 1 --detector cplear -o missing/raw.h5",
        "simulate --events 1 --detector cplear -o raw.h5 --field nan",
        "simulate --events 1 --detector cplear -o raw.h5 --particle quark",
        "simulate --events 1 --detector cplear -o raw.h5 --shift 99:1,0,0",
        "simulate --events 1 --detector cplear -o raw.h5 --shift 1:99,0,0",
        "status Cargo.toml",
        "submission missing.h5 --raw missing.h5 -o hits.csv",
    ] {
        let (status, text) = output(line);
        assert!(status == Some(2) && !text.contains("Usage"), "{line}: {status:?} {text}");
    }
}
