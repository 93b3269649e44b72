//! Tests of the verifier and the simulator, and of the catalogue with their help.

mod broken;
mod by_hand;
mod catalogue;
mod costs;
mod full_clusters;
mod geometry;
mod graphs;
mod simulator;
