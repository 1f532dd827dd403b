//! Element-wise arithmetic as a value.
//!
//! Users write an [`Expr`], which has no types yet. Binding it to the types of its inputs gives a [`Formula`], the flat
//! and fully typed form that back ends evaluate or print.

mod build;
mod op;
mod typing;

pub use build::{Expr, MAX_TERMS};
pub use op::{Binary, Formula, Node, NodeId, Op, Unary};
pub use typing::{bind, result_type};
