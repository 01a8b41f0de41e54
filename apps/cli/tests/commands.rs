//! The commands that need neither MPI nor events.

use std::process::Command;

fn output(line: &str) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_spidercube")).args(line.split(' ')).output().unwrap();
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
fn the_simulated_lookup_gives_a_value_beside_its_baseline() {
    let (_, json) = output("bench lookup --simulate 64 --json");
    let figures: serde_json::Value = serde_json::from_str(&json).unwrap();
    let [value, baseline, ratio] = ["value", "baseline", "ratio"].map(|name| figures[name].as_f64().unwrap());
    assert!((0.8..1.0).contains(&ratio) && (ratio - value / baseline).abs() < 1e-9, "{json}");
    assert_eq!(output("bench lookup --simulate 5").0, Some(2));
}
