//! Start-up through a gather to rank 0 and a scatter from it, such as an MPI's.
//!
//! An allgather would give every rank every value. Here a rank gets only the three that it may read.

use super::{Launcher, VALUE_LIMIT};
use crate::bootstrap::{Exchange, startup_error};
use crate::overlay::Topology;
use fabcoll_base::Result;

const READABLE: usize = 3;

pub(in crate::bootstrap) struct ThroughRoot<'a> {
    topology: Topology,
    gather: Exchange<'a>,
    scatter: Exchange<'a>,
    /// Every rank's value, at rank 0.
    all: Vec<u8>,
    received: [u8; READABLE * VALUE_LIMIT],
}

/// Rank 0, and those that the rank calls.
fn readable(topology: Topology) -> impl Iterator<Item = usize> {
    topology.outgoing().map(|(rank, _)| rank).chain([0; READABLE]).take(READABLE)
}

fn block(blocks: &[u8], index: usize) -> &[u8] {
    &blocks[index * VALUE_LIMIT..][..VALUE_LIMIT]
}

impl<'a> ThroughRoot<'a> {
    pub fn new(topology: Topology, gather: Exchange<'a>, scatter: Exchange<'a>) -> Self {
        let all = vec![0; if topology.rank == 0 { topology.size * VALUE_LIMIT } else { 0 }];
        Self { topology, gather, scatter, all, received: [0; READABLE * VALUE_LIMIT] }
    }
}

impl Launcher for ThroughRoot<'_> {
    /// Values carry their own lengths, so the padding needs no marking.
    fn share(&mut self, value: &[u8]) -> Result<()> {
        let failed =
            |cause| startup_error(format_args!("a collective supplied for start-up failed: {cause}"));
        let mut mine = value.to_vec();
        mine.resize(VALUE_LIMIT, 0);
        (self.gather)(&mine, &mut self.all).map_err(failed)?;
        let readers = (0..self.all.len() / VALUE_LIMIT).map(|rank| Topology { rank, ..self.topology });
        let parcels = Vec::from_iter(readers.flat_map(readable).map(|rank| block(&self.all, rank))).concat();
        (self.scatter)(&parcels, &mut self.received).map_err(failed)
    }

    fn read(&mut self, rank: usize) -> Result<Vec<u8>> {
        Ok(match readable(self.topology).position(|other| other == rank) {
            Some(index) => block(&self.received, index).to_vec(),
            None => block(&self.all, rank).to_vec(),
        })
    }
}
