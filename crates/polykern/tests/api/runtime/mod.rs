//! Devices, memory, streams, plans and recordings.

mod background;
mod devices;
mod environment;
mod fallback;
mod plans;
mod recording;
mod threads;
mod transfers;
