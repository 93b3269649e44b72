//! Shorthands for blocking calls on slices.

use super::{Blocks, Plain};
use crate::{Communicator, Result};
use fabcoll_kernels::Operator;

macro_rules! shorthands {
    ($($name:ident $(<$counts:lifetime>)? ($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("Runs [`call::", stringify!($name), "`](crate::call::", stringify!($name), ").")]
        #[inline]
        pub fn $name<$($counts,)? T: Plain>(&self, $($argument: $type),*) -> Result<()> {
            self.run(super::$name($($argument),*))?;
            Ok(())
        }
    )*};
}

/// The blocking calls. The [`call`](crate::call) module describes each.
impl Communicator {
    /// Runs [`call::barrier`](crate::call::barrier).
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        Ok(self.run(super::barrier())?)
    }

    shorthands! {
        bcast(buffer: &mut [T], root: usize);
        reduce(input: &[T], output: &mut [T], op: impl Operator<T>, root: usize);
        reduce_in_place(buffer: &mut [T], op: impl Operator<T>, root: usize);
        allreduce(input: &[T], output: &mut [T], op: impl Operator<T>);
        allreduce_in_place(buffer: &mut [T], op: impl Operator<T>);
        allgather(input: &[T], output: &mut [T]);
        allgather_in_place(buffer: &mut [T]);
        allgatherv<'c>(input: &[T], output: &mut [T], blocks: impl Into<Blocks<'c>>);
        allgatherv_in_place<'c>(buffer: &mut [T], blocks: impl Into<Blocks<'c>>);
        gather(input: &[T], output: &mut [T], root: usize);
        gather_in_place(buffer: &mut [T], root: usize);
        gatherv<'c>(input: &[T], output: &mut [T], blocks: impl Into<Blocks<'c>>, root: usize);
        gatherv_in_place<'c>(buffer: &mut [T], blocks: impl Into<Blocks<'c>>, root: usize);
        scatter(input: &[T], output: &mut [T], root: usize);
        scatter_in_place(buffer: &mut [T], root: usize);
        scatterv<'c>(input: &[T], output: &mut [T], blocks: impl Into<Blocks<'c>>, root: usize);
        scatterv_in_place<'c>(buffer: &mut [T], blocks: impl Into<Blocks<'c>>, root: usize);
        alltoall(input: &[T], output: &mut [T]);
        alltoall_in_place(buffer: &mut [T]);
        alltoallv<'c>(input: &[T], output: &mut [T], sent: impl Into<Blocks<'c>>, received: impl Into<Blocks<'c>>);
        alltoallv_in_place<'c>(buffer: &mut [T], blocks: impl Into<Blocks<'c>>);
        reduce_scatter(input: &[T], output: &mut [T], op: impl Operator<T>);
        reduce_scatter_in_place(buffer: &mut [T], op: impl Operator<T>);
        reduce_scatterv<'c>(input: &[T], output: &mut [T], counts: &'c [usize], op: impl Operator<T>);
        reduce_scatterv_in_place<'c>(buffer: &mut [T], counts: &'c [usize], op: impl Operator<T>);
        scan(input: &[T], output: &mut [T], op: impl Operator<T>);
        scan_in_place(buffer: &mut [T], op: impl Operator<T>);
        exscan(input: &[T], output: &mut [T], op: impl Operator<T>);
        exscan_in_place(buffer: &mut [T], op: impl Operator<T>);
        neighbor_allgather(input: &[T], output: &mut [T]);
        neighbor_allgatherv<'c>(input: &[T], output: &mut [T], blocks: impl Into<Blocks<'c>>);
        neighbor_alltoall(input: &[T], output: &mut [T]);
        neighbor_alltoallv<'c>(input: &[T], output: &mut [T], sent: impl Into<Blocks<'c>>, received: impl Into<Blocks<'c>>);
        send(input: &[T], to: impl Into<Option<usize>>);
        recv(output: &mut [T], from: impl Into<Option<usize>>);
        sendrecv(input: &[T], to: impl Into<Option<usize>>, output: &mut [T], from: impl Into<Option<usize>>);
    }
}
