//! The table layer under a real launcher, through shared memory and over TCP.

use std::process::Command;

use spidercube_tests::{Run, on_ranks};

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
    case(7, "scenarios 225 240").over_tcp().run().ok();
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
fn capacity_is_exact() {
    passes_both_ways(4, "capacity");
}

#[test]
fn a_rank_sends_and_answers_while_its_code_computes() {
    passes_both_ways(2, "computing");
}

#[test]
fn collectives_include_every_thread() {
    case(5, "collectives").run().ok();
}

#[test]
fn communicators_follow_the_sequence() {
    case(12, "communicators").run().ok();
}

#[test]
fn phases_do_not_mix() {
    passes_both_ways(4, "phases");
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
    case(3, "disagree leaving").run().fails(1, &["rank 2 ended while the others still needed it"]);
}

#[test]
fn every_rank_sends_every_other_ten_mebibytes_at_once() {
    passes_both_ways(6, "all-to-all");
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
