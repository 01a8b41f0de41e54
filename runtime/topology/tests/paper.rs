//! The examples and requirements of the 1988 paper, and what they imply for partial cubes.

use std::collections::BTreeSet;

use spidercube_topology::{Cube, Sequence, SequenceError, ranks_by_host};

fn orders(dimension: u32) -> Vec<Vec<u32>> {
    (1..=dimension).fold(vec![vec![]], |shorter, position| {
        let insertions = |order: Vec<u32>| {
            (0..=order.len()).map(move |at| [&order[..at], &[position], &order[at..]].concat())
        };
        shorter.into_iter().flat_map(insertions).collect()
    })
}

fn all_nodes(sequence: &Sequence) -> Vec<u32> {
    sequence.nodes(Cube::new(1 << sequence.dimension())).collect()
}

/// The paper's algorithm as printed: an in-order walk of a tree labelled by depth.
fn walk(order: &[u32], label: usize, nodes: &mut Vec<u32>) {
    if label <= order.len() {
        walk(order, label + 1, nodes);
        nodes.push(nodes.last().unwrap() ^ 1 << (order.len() as u32 - order[label - 1]));
        walk(order, label + 1, nodes);
    }
}

#[test]
fn the_papers_examples() {
    let examples = [
        (vec![1, 2, 3], "000 001 011 010 110 111 101 100"),
        // The paper labels this one (2,3,1), against its own algorithm.
        (vec![2, 1, 3], "000 001 101 100 110 111 011 010"),
        (vec![2, 3, 1], "000 100 101 001 011 111 110 010"),
        (vec![3, 1, 4, 2], "0000 0100 0101 0001 1001 1101 1100 1000 1010 1110 1111 1011 0011 0111 0110 0010"),
    ];
    for (order, printed) in examples {
        let expected: Vec<u32> =
            printed.split(' ').map(|bits| u32::from_str_radix(bits, 2).unwrap()).collect();
        assert_eq!(all_nodes(&Sequence::new(order, 0).unwrap()), expected);
    }
}

#[test]
fn every_order_up_to_six_dimensions_meets_both_requirements() {
    for dimension in 1..=6 {
        for (index, order) in (0..).zip(orders(dimension)) {
            let start = index % (1 << dimension);
            let sequence = Sequence::new(order.clone(), start).unwrap();
            let nodes = all_nodes(&sequence);
            let mut walked = vec![start];
            walk(&order, 1, &mut walked);
            assert_eq!(nodes, walked);

            for (position, &node) in nodes.iter().enumerate() {
                assert_eq!((node ^ nodes[(position + 1) % nodes.len()]).count_ones(), 1);
                assert_eq!(sequence.position(node), position as u32);
            }
            for free in 0..=dimension {
                let pattern: u32 =
                    order[..(dimension - free) as usize].iter().map(|p| 1 << (dimension - p)).sum();
                for run in nodes.chunks(1 << free) {
                    assert!(run.iter().all(|node| node & pattern == run[0] & pattern));
                }
            }
        }
    }
}

#[test]
fn growing_moves_no_node_and_shrinking_undoes_it() {
    for order in orders(4) {
        let sequence = Sequence::new(order, 9).unwrap();
        assert_eq!(all_nodes(&sequence.resized(6))[..16], all_nodes(&sequence));
        assert_eq!(sequence.resized(6).resized(4), sequence);
    }
    assert_eq!(
        Sequence::new(vec![3, 1, 4, 2], 0b0100).unwrap().resized(2),
        Sequence::new(vec![2, 1], 0b10).unwrap()
    );
}

#[test]
fn neighbours_are_the_present_nodes_one_bit_away() {
    for ranks in 1..=70 {
        let cube = Cube::new(ranks);
        let order = orders(cube.dimension()).swap_remove(cube.dimension().saturating_sub(1) as usize);
        let nodes: Vec<u32> = Sequence::new(order, 0).unwrap().nodes(cube).collect();
        for rank in 0..ranks {
            let one_bit_away =
                |&other: &u32| (nodes[other as usize] ^ nodes[rank as usize]).count_ones() == 1;
            assert_eq!(
                cube.neighbours(rank).collect::<BTreeSet<_>>(),
                (0..ranks).filter(one_bit_away).collect()
            );
        }
    }
}

#[test]
fn the_tree_spans_any_rank_count_along_edges() {
    for ranks in (1..=70).chain([4095]) {
        let cube = Cube::new(ranks);
        let (mut reached, mut frontier) = (vec![0], vec![0]);
        for _ in 0..cube.dimension() {
            frontier = frontier.iter().flat_map(|&rank| cube.children(rank)).collect();
            reached.extend(&frontier);
        }
        reached.sort_unstable();
        assert_eq!(reached, (0..ranks).collect::<Vec<_>>());
        for rank in 1..ranks {
            let parent = cube.parent(rank).unwrap();
            assert!(cube.neighbours(rank).any(|other| other == parent));
            assert!(cube.children(parent).any(|child| child == rank));
        }
        assert_eq!(cube.parent(0), None);
    }
}

#[test]
fn the_last_sub_cube_may_be_partial() {
    assert_eq!(Cube::new(28).sub_cube(9, 3), 8..16);
    assert_eq!(Cube::new(28).sub_cube(25, 3), 24..28);
    assert_eq!(Cube::new(5).sub_cube(4, 1), 4..5);
    assert_eq!(Cube::new(5).sub_cube(4, 40), 0..5);
}

#[test]
fn another_sequence_is_valid_exactly_when_it_covers_the_jobs_nodes() {
    for ranks in [5, 12, 16, 28] {
        let cube = Cube::new(ranks);
        let job = Sequence::natural(cube.dimension());
        let occupied: BTreeSet<u32> = job.nodes(cube).collect();
        for order in orders(cube.dimension()) {
            for start in 0..1 << cube.dimension() {
                let other = Sequence::new(order.clone(), start).unwrap();
                let covers = other.nodes(cube).collect::<BTreeSet<_>>() == occupied;
                match job.positions_in(&other, cube) {
                    Ok(positions) => {
                        assert!(covers);
                        assert!(positions.iter().map(|&at| other.node(at)).eq(job.nodes(cube)));
                    }
                    Err(SequenceError::LeavesTheJob { suggested, .. }) => {
                        assert!(!covers);
                        assert_eq!(suggested.nodes(cube).collect::<BTreeSet<_>>(), occupied);
                    }
                    Err(other) => panic!("{other}"),
                }
            }
        }
    }
}

#[test]
fn bad_orders_are_named() {
    let message = |order: Vec<u32>, start| Sequence::new(order, start).unwrap_err().to_string();
    assert_eq!(message(vec![1, 1, 3], 0), "the order 1,1,3 must name each of 1 to 3 once");
    assert_eq!(message(vec![2, 1], 4), "a cube of dimension 2 has no node 4");
    assert_eq!(message((1..=40).collect(), 0), "an order has at most 24 positions, not 40");
}

#[test]
fn cyclically_dealt_processes_become_one_run_a_host() {
    assert_eq!(ranks_by_host(&["b", "a", "c", "b", "a", "c", "b"]), [0, 3, 5, 1, 4, 6, 2]);
}
