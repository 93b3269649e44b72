//! Exact sums of values that are spread over the ranks.

use fabcoll_kernels::{ExactFloat, Op};

use super::Communicator;
use crate::Result;

impl Communicator {
    /// The sum of all ranks' `terms`, computed exactly and rounded once. Every rank gets it.
    ///
    /// The bits depend neither on the number of ranks nor on how the terms are divided or ordered.
    /// Special values follow [`Op::ExactSum`], and the sum of no terms is +0.
    ///
    /// Each rank adds its terms into a fixed-point accumulator, and one integer allreduce of 600 bytes combines those.
    pub fn exact_sum<F: ExactFloat>(&self, terms: &[F]) -> Result<F> {
        fabcoll_kernels::exact_sum(terms, |words| self.allreduce_in_place(words, Op::Sum))
    }

    /// The [`exact_sum`](Self::exact_sum) of the products `left[i] * right[i]` of all ranks.
    ///
    /// The products are exact too: they neither round, overflow nor underflow. Zero times an infinity is NaN.
    /// The allreduce is of 1,128 bytes.
    pub fn exact_dot<F: ExactFloat>(&self, left: &[F], right: &[F]) -> Result<F> {
        if left.len() != right.len() {
            let cause = format!("exact_dot: the slices have {} and {} elements", left.len(), right.len());
            return Err(self.reject(format_args!("{cause}; give both the same length")));
        }
        fabcoll_kernels::exact_dot(left, right, |words| self.allreduce_in_place(words, Op::Sum))
    }
}
