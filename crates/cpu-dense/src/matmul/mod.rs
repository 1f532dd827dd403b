//! Matrix products.
//!
//! - `engine` has the register tiles, which attention uses too, and `factor` the ways that they read the right-hand side.
//! - `panels` is the packed layout, and `packing` the primitives that fill and read it.
//! - `strategy` chooses how a product is done, `product` shares it out, and `worker` loops over one share.
//!
//! With a packed right-hand side, each result is one chain of multiply-adds in the order of `k`, however the work is
//! cut up. That is why a row's result depends on neither the other rows nor the threads.

mod dots;
mod engine;
mod factor;
mod packing;
mod panels;
mod product;
mod strategy;
mod tiles;
mod worker;

pub use engine::{Engine, Prefetch, Strip};
pub use packing::{plan_pack, plan_unpack};
pub use panels::Panels;
pub use product::plan;
