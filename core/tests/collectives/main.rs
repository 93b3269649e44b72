//! The collectives as a program meets them, on the real engine.

mod arguments;
mod communicators;
mod elements;
mod huge;
mod in_flight;
mod messages;
mod neighbors;
mod open_messages;
mod oracle;
mod reproducibility;
mod results;
