//! Exact sums of terms that are spread over several processes.
//!
//! Each function accumulates this process's terms, and has `merge` add the accumulator's words to those of
//! the other processes. Carried words have room for the sum over 2^31 of them.

use fabcoll_base::Result;

use super::ExactFloat;
use super::accumulator::{DotAccumulator, SumAccumulator, TERMS_PER_CARRY};

/// The sum of all terms, rounded once.
pub fn exact_sum<F: ExactFloat>(terms: &[F], merge: impl FnOnce(&mut [i64]) -> Result<()>) -> Result<F> {
    let mut sum = SumAccumulator::new();
    for batch in terms.chunks(TERMS_PER_CARRY) {
        batch.iter().for_each(|term| sum.add(term.parts()));
        sum.carry();
    }
    merge(&mut sum.words).map(|()| sum.round())
}

/// The sum of all products of two slices of one length, rounded once.
pub fn exact_dot<F: ExactFloat>(
    left: &[F],
    right: &[F],
    merge: impl FnOnce(&mut [i64]) -> Result<()>,
) -> Result<F> {
    let mut sum = DotAccumulator::new();
    for (left, right) in left.chunks(TERMS_PER_CARRY).zip(right.chunks(TERMS_PER_CARRY)) {
        left.iter().zip(right).for_each(|(a, b)| sum.add_product(a.parts(), b.parts()));
        sum.carry();
    }
    merge(&mut sum.words).map(|()| sum.round())
}
