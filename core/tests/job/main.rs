//! A job's life: how it starts, what it survives and how it fails.

mod deaths;
mod endings;
mod harness;
mod interrupted;
mod observing;
mod shared_machines;
mod work;
