//! Solves and factorisations, in which rows depend on earlier ones.

mod banded;
mod chunks;
mod factorize;
mod order;
mod pipeline;
mod schedule;
mod triangular;

pub use banded::banded;
pub use factorize::factorize;
pub use schedule::schedule;
pub use triangular::plan as plan_triangular;
