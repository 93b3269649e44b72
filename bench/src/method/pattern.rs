//! The values that ranks send: different for every rank, position and call, with known results.
//!
//! They are small integers, so a result has the same bits in any order. Where the values of all ranks would
//! overflow, or would always give the same result, ranks take turns by position and the rest send the identity.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use fabcoll::Op;
use fabcoll::raw::ElementType;

use super::number::{Number, exact_up_to, with_number};

/// Results are checked this many values at a time, in loops that the compiler vectorises.
pub const CHUNK: usize = 256;

pub const OPERATORS: [Op; 13] = {
    use Op::*;
    [
        Sum, Product, Min, Max, BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, ExactSum, Average,
        WideSum,
    ]
};

#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// The number of the call.
    pub stamp: u32,
    element: ElementType,
    op: Op,
    least: i32,
    /// How many different values there are, up to 128.
    span: u32,
    identity: i32,
    /// One less than the distance between the ranks that have a value at one position.
    turn_mask: u32,
}

impl Pattern {
    /// `op` is `None` for data that only moves.
    pub fn new(element: ElementType, op: Option<Op>, ranks: usize) -> Self {
        let (least, span, identity, most_ranks) = match op {
            None | Some(Op::BitXor) => (0, 128, 0, ranks),
            Some(Op::Product) => (1, 2, 1, 6),
            Some(Op::Min) => (0, 127, 127, 4),
            Some(Op::Max) => (1, 127, 0, 4),
            Some(Op::BitAnd) => (0, 128, 127, 2),
            Some(Op::BitOr) => (0, 128, 0, 2),
            Some(Op::LogicalAnd) => (0, 2, 1, 2),
            Some(Op::LogicalOr) => (0, 2, 0, 2),
            Some(Op::LogicalXor) => (0, 2, 0, ranks),
            Some(_) => {
                let span = (exact_up_to(element) / 8).min(128);
                (1, span as u32, 0, exact_up_to(element) / span)
            }
        };
        let turn_mask = ranks.div_ceil(most_ranks).next_power_of_two() as u32 - 1;
        Self { stamp: 0, element, op: op.unwrap_or(Op::Sum), least, span, identity, turn_mask }
    }

    pub fn element_size(self) -> usize {
        self.element.size()
    }

    #[inline]
    fn mixed(self, rank: usize, index: usize) -> u32 {
        (index as u32)
            .wrapping_mul(0x9E37_79B1)
            .wrapping_add((rank as u32).wrapping_mul(0x85EB_CA6B))
            .wrapping_add(self.stamp.wrapping_mul(0xC2B2_AE35))
    }

    #[inline]
    fn integer(self, rank: usize, index: usize) -> i32 {
        let turn = (rank as u32).wrapping_add(index as u32).wrapping_add(self.stamp);
        let value = self.least + (((self.mixed(rank, index) >> 25) * self.span) >> 7) as i32;
        if turn & self.turn_mask == 0 { value } else { self.identity }
    }

    /// Has a full significand, either sign and a size from 1/16 to 16, so that only an exact sum gets it right.
    #[inline]
    fn real(self, rank: usize, index: usize) -> f64 {
        let mixed = self.mixed(rank, index);
        let single = f64::from(f32::from_bits((mixed & 0x83FF_FFFF) + (123 << 23)));
        let further_bits = if self.element == ElementType::F64 { mixed.swap_bytes() >> 3 } else { 0 };
        f64::from_bits(single.to_bits() | u64::from(further_bits))
    }

    /// Writes the values of `rank` from position `offset` on. Ordinary stores leave the buffer in the cache as a
    /// computation would.
    pub fn fill(self, rank: usize, offset: usize, buffer: &mut [u8]) {
        with_number!(self.element, T => {
            let elements = cast_slice_mut::<u8, T>(buffer).iter_mut().enumerate();
            if self.op == Op::ExactSum {
                elements.for_each(|(index, element)| *element = T::from_real(self.real(rank, offset + index)));
            } else {
                elements.for_each(|(index, element)| *element = T::from_integer(self.integer(rank, offset + index)));
            }
        });
    }

    /// Writes what the values of `ranks` combine to, for up to [`CHUNK`] positions from `offset` on.
    pub fn results(self, ranks: Range<usize>, offset: usize, buffer: &mut [u8]) {
        if ranks.len() == 1 {
            return self.fill(ranks.start, offset, buffer);
        }
        let results = match self.op {
            Op::ExactSum => self.exact_sums(ranks, offset),
            Op::Product => self.fold(ranks, offset, |a, b| a * b),
            Op::Min => self.fold(ranks, offset, i32::min),
            Op::Max => self.fold(ranks, offset, i32::max),
            Op::BitAnd | Op::LogicalAnd => self.fold(ranks, offset, |a, b| a & b),
            Op::BitOr | Op::LogicalOr => self.fold(ranks, offset, |a, b| a | b),
            Op::BitXor | Op::LogicalXor => self.fold(ranks, offset, |a, b| a ^ b),
            Op::Average => self.fold(ranks.clone(), offset, |a, b| a + b).map(|sum| sum / ranks.len() as f64),
            _ => self.fold(ranks, offset, |a, b| a + b),
        };
        with_number!(self.element, T => {
            let elements = cast_slice_mut::<u8, T>(buffer).iter_mut();
            elements.zip(results).for_each(|(element, result)| *element = T::from_real(result));
        });
    }

    fn fold(self, ranks: Range<usize>, offset: usize, combine: impl Fn(i32, i32) -> i32) -> [f64; CHUNK] {
        let mut results = [self.identity; CHUNK];
        for rank in ranks {
            for (index, result) in results.iter_mut().enumerate() {
                *result = combine(*result, self.integer(rank, offset + index));
            }
        }
        results.map(f64::from)
    }

    /// Rounded once. Those of `f32` values over 2^21 ranks still fit an `f64`, so that does not round at all.
    fn exact_sums(self, ranks: Range<usize>, offset: usize) -> [f64; CHUNK] {
        /// Makes an integer of any value.
        const SCALE: f64 = (1_u64 << 56) as f64;
        std::array::from_fn(|index| {
            let values = ranks.clone().map(|rank| self.real(rank, offset + index));
            match self.element {
                ElementType::F64 => {
                    values.map(|value| i128::from((value * SCALE) as i64)).sum::<i128>() as f64 / SCALE
                }
                _ => values.sum(),
            }
        })
    }

    /// One element, for a message.
    pub fn show(self, element: &[u8]) -> String {
        with_number!(self.element, T => bytemuck::pod_read_unaligned::<T>(element).to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn results(pattern: Pattern, ranks: Range<usize>) -> [u8; CHUNK] {
        let mut bytes = [0; CHUNK];
        pattern.results(ranks, 0, &mut bytes);
        bytes
    }

    #[test]
    fn results_fit_a_byte_vary_and_depend_on_each_rank_however_many_there_are() {
        for op in
            OPERATORS.into_iter().filter(|op| fabcoll::raw::Reduction::builtin(ElementType::U8, *op).is_ok())
        {
            for ranks in [2, 7, 100] {
                let pattern = Pattern::new(ElementType::U8, Some(op), ranks);
                let all = results(pattern, 0..ranks);
                assert!(all.iter().all(|&result| result < 128), "{op} on {ranks}");
                assert!(BTreeSet::from(all).len() > 1, "{op} on {ranks}");
                let differs = |stamp| {
                    let pattern = Pattern { stamp, ..pattern };
                    results(pattern, 0..ranks) != results(pattern, 0..ranks - 1)
                };
                assert!((0..4).any(differs), "{op} on {ranks}");
            }
        }
    }

    #[test]
    fn a_plain_sum_of_doubles_misses_the_exact_one() {
        let pattern = Pattern::new(ElementType::F64, Some(Op::ExactSum), 5);
        let plain: [f64; CHUNK] =
            std::array::from_fn(|index| (0..5).map(|rank| pattern.real(rank, index)).sum());
        let exact = pattern.exact_sums(0..5, 0);
        assert_ne!(plain, exact);
        assert!(plain.iter().zip(exact).all(|(plain, exact)| (plain - exact).abs() < 1e-13));
    }
}
