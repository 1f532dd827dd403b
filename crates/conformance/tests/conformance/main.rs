//! The list on the CPU, random cases beside it, and checks of the harness itself.

mod cpu;
mod extremes;
mod faulty;
mod harness;
