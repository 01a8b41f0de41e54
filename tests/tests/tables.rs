//! The table layer under a real launcher, through shared memory and over TCP.

use std::fs;
use std::process::Command;

use spidercube_tests::{Run, command, on_ranks};

fn case(ranks: u32, arguments: &str) -> Command {
    let mut command = on_ranks(ranks, env!("CARGO_BIN_EXE_cases"));
    command.args(arguments.split(' '));
    command
}

fn passes_both_ways(ranks: u32, arguments: &str) {
    case(ranks, arguments).run().ok();
    case(ranks, arguments).over_tcp().run().ok();
}

#[test]
fn the_simulators_scenarios_keep_every_promise() {
    case(0, "scenarios 0 30").run().ok();
    case(2, "scenarios 30 70").run().ok();
    case(5, "scenarios 70 110").run().ok();
    case(28, "scenarios 110 120").run().ok();
}

#[test]
fn the_simulators_scenarios_keep_every_promise_over_tcp() {
    case(3, "scenarios 200 225").over_tcp().run().ok();
    case(7, "scenarios 225 240").on_hosts_of(3).run().ok();
}

#[test]
fn typed_rows_round_trip_and_match_predicates() {
    case(3, "typed-rows").run().ok();
}

#[test]
fn a_local_select_borrows_the_row() {
    case(2, "borrowing").run().ok();
}

#[test]
fn rows_are_spread_evenly() {
    case(5, "dealing").run().ok();
}

#[test]
fn an_ordered_table_gives_ranges_in_key_order_while_it_rebalances() {
    passes_both_ways(8, "ranges");
}

#[test]
fn a_saved_table_of_any_placement_loads_on_any_rank_count_unless_damaged() {
    let folder = tempfile::tempdir().unwrap();
    case(4, "save").arg(folder.path()).run().ok();
    for ranks in [0, 7] {
        case(ranks, "load").arg(folder.path()).run().ok();
    }
    let saved = folder.path().join("round-robin");
    let (part, manifest) = (saved.join("part-1-00002.h5"), saved.join("saved-table.toml"));
    assert_eq!(fs::read_dir(&saved).unwrap().count(), 5);
    let first_ordered = folder.path().join("ordered/part-1-00000.h5");
    let dumped = command("h5dump").args(["-d", "time", "-c", "3"]).arg(first_ordered).run().ok().stdout;
    assert!(dumped.contains("(0): -6666, -6665, -6664"), "{dumped}");

    let refuses = |ranks, phrase| case(ranks, "load").arg(folder.path()).run().fails(2, &[phrase]);
    let (mut bytes, listed) = (fs::read(&part).unwrap(), fs::read_to_string(&manifest).unwrap());
    for (damaged, phrase) in [
        (&listed[..listed.rfind("[[parts]]").unwrap()], "its parts do not add up to its 20000 rows"),
        (
            &listed.replace("time: i64", "time: u64"),
            "the saved table has the columns (device: text, time: u64",
        ),
        (&listed.replace("format_version = 1", "format_version = 2"), "reads format_version 1, not 2"),
    ] {
        fs::write(&manifest, damaged).unwrap();
        refuses(0, phrase);
    }
    fs::write(&manifest, listed).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&part, bytes).unwrap();
    refuses(3, "part-1-00002.h5: this part of the saved table is damaged");
    fs::remove_file(&part).unwrap();
    refuses(0, "part-1-00002.h5: cannot read this part of the saved table: No such file");
    fs::remove_file(&manifest).unwrap();
    refuses(0, "no saved table is here");
}

#[test]
fn a_save_that_is_killed_leaves_the_last_one_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (saved, mut versions) = (folder.path().join("stamps"), Vec::new());
    for (ranks, microseconds) in [(3, 1), (0, 1), (0, 1500), (0, 4000), (3, 8000), (0, 0)] {
        let ended = case(ranks, &format!("save-until-killed {microseconds}")).arg(&saved).run();
        // MPICH's launcher gives the signal's number alone.
        assert_eq!(ended.status % 128, if microseconds == 0 { 0 } else { 9 }, "{}", ended.stderr);
        versions.extend(ended.stdout.lines().next().and_then(|line| line.parse::<u64>().ok()));
    }
    assert!(versions.len() == 5 && versions.is_sorted_by(|earlier, later| earlier < later), "{versions:?}");
}

#[test]
fn capacity_is_exact() {
    case(4, "capacity").run().ok();
    case(5, "capacity").on_hosts_of(2).run().ok();
}

#[test]
fn a_rank_sends_and_answers_while_its_code_computes() {
    passes_both_ways(2, "computing");
}

#[test]
fn collectives_include_every_thread() {
    case(5, "collectives").run().ok();
    case(7, "collectives").on_hosts_of(3).run().ok();
}

#[test]
fn communicators_follow_the_sequence() {
    case(12, "communicators").run().ok();
}

#[test]
fn phases_do_not_mix() {
    case(4, "phases").run().ok();
    case(4, "phases").on_hosts_of(2).run().ok();
}

#[test]
fn a_host_program_keeps_its_messages_and_its_finalize() {
    passes_both_ways(6, "host-owns-mpi");
}

#[test]
fn a_host_program_without_threads_is_told_what_to_call() {
    case(0, "host-without-threads").run().fails(1, &["MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE"]);
}

#[test]
fn misuse_is_named() {
    case(2, "misuse").run().ok();
}

#[test]
fn a_panic_ends_the_job_and_names_rank_and_cause() {
    let phrases = ["role `consumer` on rank 5 panicked at", "the calibration is missing"];
    case(8, "panic").run().fails(1, &phrases);
    case(8, "panic").over_tcp().run().fails(1, &phrases);
}

#[test]
fn a_failure_on_every_rank_gives_one_message() {
    for ranks in [0, 8] {
        case(ranks, "all-fail").run().fails(2, &["the constants are damaged"]);
    }
}

#[test]
fn a_deadlock_says_who_waits_for_what() {
    case(4, "deadlock").run().fails(
        1,
        &[
            "`consumer` on ranks 1, 2, 3 waits for a row of table `items` where number > 5000",
            "`producer` on rank 0 waits for room in table `items`, which is full",
        ],
    );
}

#[test]
fn an_insert_fails_when_nobody_is_left_to_take() {
    case(3, "abandoned").run().fails(1, &["table `items` is full, and no consumer is left"]);
}

#[test]
fn ranks_that_disagree_are_refused_at_the_start() {
    case(3, "disagree capacity")
        .run()
        .fails(2, &["rank 0 has `[tables.items] capacity = 1000` where rank 2 has"]);
    case(3, "disagree columns").run().fails(2, &["(number: f32)", "(number: u64)"]);
    case(3, "disagree code").run().fails(2, &["rank 2 has no code for role `consumer`"]);
    case(3, "disagree failing").run().fails(2, &["this host lacks the file"]);
    case(0, "phases").on_hosts_of(0).run().fails(2, &["SPIDERCUBE_RANKS_PER_HOST is a number from 1 up"]);
    case(3, "disagree leaving").run().fails(1, &["rank 2 ended while the others still needed it"]);
}

#[test]
fn every_rank_sends_every_other_ten_mebibytes_at_once() {
    case(6, "all-to-all").run().ok();
    let handshakes =
        [("OMPI_MCA_btl_tcp_eager_limit", "8192"), ("OMPI_MCA_btl_tcp_rndv_eager_limit", "8192")];
    case(6, "all-to-all").on_hosts_of(3).envs(handshakes).run().ok();
}

#[test]
fn rows_from_empty_to_huge_arrive_whole_and_larger_ones_are_refused() {
    passes_both_ways(2, "large-rows");
}

#[test]
fn no_counter_wraps() {
    case(2, "many-operations").run().ok();
}

#[test]
fn memory_stays_flat_behind_a_slow_consumer() {
    passes_both_ways(2, "flat-memory");
}
