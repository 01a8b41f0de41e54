//! `spidercube topology`

use spidercube::Failure;
use spidercube::topology::{Cube, MAX_RANKS, Rank, Sequence};

use crate::terminal::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many ranks the job has
    #[arg(long, value_parser = rank_count())]
    ranks: u32,
    /// The order of the bit positions, numbered from the left [default: 1,2,3,…]
    #[arg(long, value_delimiter = ',', value_name = "3,1,4,2")]
    order: Vec<u32>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn rank_count() -> impl clap::builder::TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=i64::from(MAX_RANKS))
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let cube = Cube::new(arguments.ranks);
    let sequence = Sequence::new(arguments.order, 0).map_err(Failure::bad_input)?;
    let (dimension, ranks) = (cube.dimension(), 0..cube.ranks());
    if sequence.dimension() > dimension {
        let (named, suggested) = (sequence.dimension(), sequence.resized(dimension));
        let problem = format!(
            "{} ranks make a cube of {dimension} dimensions, not {named}; use {suggested}",
            cube.ranks()
        );
        return Err(Failure::bad_input(problem));
    }
    let sequence = sequence.resized(dimension);
    if arguments.json {
        let json = serde_json::json!({
            "ranks": cube.ranks(),
            "dimension": dimension,
            "order": sequence.order(),
            "nodes": sequence.nodes(cube).collect::<Vec<_>>(),
            "parents": ranks.clone().map(|rank| cube.parent(rank)).collect::<Vec<_>>(),
            "neighbours": ranks.map(|rank| cube.neighbours(rank).collect()).collect::<Vec<Vec<_>>>(),
        });
        return print(&format!("{json}\n"));
    }
    let (bits, width) = (dimension as usize, (dimension as usize).max(4));
    let line = |rank: Rank| {
        let node = format!("{:0bits$b}", sequence.node(rank));
        let parent = cube.parent(rank).map_or("-".to_owned(), |parent| parent.to_string());
        let neighbours: Vec<String> = cube.neighbours(rank).map(|neighbour| neighbour.to_string()).collect();
        format!("{rank:>8}  {node:>width$}  {parent:>8}  {}\n", neighbours.join(" "))
    };
    let heading =
        format!("{:>8}  {:>width$}  {:>8}  neighbours, smallest sub-cube first", "rank", "node", "parent");
    let lines: String = ranks.map(line).collect();
    print(&format!(
        "{} ranks on a cube of {dimension} dimensions, along {sequence}\n{heading}\n{lines}",
        cube.ranks()
    ))
}
