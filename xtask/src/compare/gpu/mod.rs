//! Dense and sparse operators and a decode step on a GPU, against PyTorch on the same one.

mod cases;
mod checkpoint;
mod decoder;
mod sparse_cases;

use anyhow::Result;

use super::Options;
use super::contest::Contest;
use super::dense;
use super::dense::case::Case;
use super::dense::work::Ceilings;
use super::entrant::Entrant;
use super::results::Results;
use super::sparse::{self, matrices::Store};
use checkpoint::Shape;

/// Long enough for a GPU to raise its clocks during the warm-up.
const TURN_SECONDS: f64 = 0.06;

enum Entry {
    Operator(Case),
    Decoder(Shape),
    Sparse(sparse::case::Case),
}

impl Entry {
    fn name(&self) -> String {
        match self {
            Self::Operator(case) => case.name(),
            Self::Decoder(shape) => decoder::name(shape),
            Self::Sparse(case) => case.name(),
        }
    }

    fn peers(&self, options: &Options) -> Vec<Entrant> {
        let times_host = matches!(self, Self::Operator(case) if case.times_host());
        // The sparse cases are too long for a graph to matter.
        let is_sparse = matches!(self, Self::Sparse(_));
        if times_host && options.place().0 == "cuda" {
            vec![Entrant::CUDA_DRIVER]
        } else if times_host || is_sparse || options.pytorch_gpu().is_none() {
            vec![Entrant::PYTORCH]
        } else {
            vec![Entrant::PYTORCH, Entrant::PYTORCH_GRAPHS]
        }
    }
}

pub fn run(options: &Options, results: &mut Results) -> Result<()> {
    let operators = cases::all(options.seed, options.small).into_iter().map(Entry::Operator);
    let decoder = Entry::Decoder(if options.small { Shape::TINY } else { Shape::LLAMA_1B });
    let sparse = sparse_cases::all(options.seed, options.small).into_iter().map(Entry::Sparse);
    let entries = options.select(operators.chain([decoder]).chain(sparse), Entry::name)?;
    if entries.is_empty() {
        return Ok(());
    }
    let peers = entries.iter().flat_map(|entry| entry.peers(options));
    let mut contest = Contest::start(peers.chain([Entrant::PYTORCH]), TURN_SECONDS, options)?;

    let ours: String = contest.ask(Entrant::POLYKERN, "describe")?;
    let theirs: String = contest.ask(Entrant::PYTORCH, "describe")?;
    let caveat = if options.small { ", at sizes too small to mean anything" } else { "" };
    results.set_devices(format!("Polykern on {ours} and {theirs}{caveat}"));

    // These are the vendor's copy and product. A slow copy of our own would flatter every share.
    let (side, copy_bytes) = if options.small { (128, 1 << 24) } else { (8192, 1 << 30) };
    let ceilings: Ceilings = contest.ask(Entrant::PYTORCH, &format!("ceilings side={side} copy_bytes={copy_bytes}"))?;
    let (copy, product) = (ceilings.copy_bandwidth / 1e9, ceilings.bf16_flops / 1e9);
    eprintln!("ceilings: copy {copy:.0} GB/s, bf16 product {product:.0} GFLOP/s");

    let store = Store::new(&contest.folder().join("matrices"), options.seed);
    entries.iter().try_for_each(|entry| match entry {
        Entry::Operator(case) => dense::task::run(case, &mut contest, &entry.peers(options), Some(ceilings), results),
        Entry::Decoder(shape) => decoder::run(shape, &mut contest, &entry.peers(options), options, results),
        Entry::Sparse(case) => {
            sparse::task::run(case, &store, &mut contest, &entry.peers(options), Some(ceilings), results)
        }
    })
}
