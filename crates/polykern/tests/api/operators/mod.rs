//! Each operator against values worked out without the library, on the reference and on the CPU.

mod attention;
mod elementwise;
mod indexing;
mod matmul;
mod reduce;
mod rows;
mod sample;
