//! Start-up through an allgather that the program supplies, such as its MPI's.

use super::{Launcher, VALUE_LIMIT};
use crate::bootstrap::{Exchange, startup_error};
use fabcoll_base::Result;

pub(in crate::bootstrap) struct CallersAllgather<'a> {
    exchange: Exchange<'a>,
    blocks: Vec<u8>,
}

impl<'a> CallersAllgather<'a> {
    pub fn new(size: usize, exchange: Exchange<'a>) -> Self {
        Self { exchange, blocks: vec![0; size * VALUE_LIMIT] }
    }
}

impl Launcher for CallersAllgather<'_> {
    /// Values carry their own lengths, so the padding needs no marking.
    fn share(&mut self, value: &[u8]) -> Result<()> {
        let mut block = value.to_vec();
        block.resize(VALUE_LIMIT, 0);
        (self.exchange)(&block, &mut self.blocks).map_err(|cause| {
            startup_error(format_args!("the allgather supplied for start-up failed: {cause}"))
        })
    }

    fn read(&mut self, rank: usize) -> Result<Vec<u8>> {
        Ok(self.blocks[rank * VALUE_LIMIT..][..VALUE_LIMIT].to_vec())
    }
}
