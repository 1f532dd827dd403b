//! Devices that work in the background. The mock runs nothing until it is forced to, and panics if memory is freed under
//! queued work.

mod faults;
mod foreign;
mod memory;
mod order;
mod replay;

use polykern::ops::Map;
use polykern::{Expr, Operator, Result, Stream, TensorRef};

/// Queues `x = 10 * x + digit`, so that a value spells out the order of the calls that wrote it.
fn append(stream: &Stream, x: &mut TensorRef, digit: i32) -> Result<()> {
    Map::new(Expr::input(0) * 10 + digit).in_place().run(stream, &mut [x], &[])
}
