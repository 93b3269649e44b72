use std::str::FromStr;

use bytemuck::{cast_slice, cast_slice_mut};
use fabcoll_algorithms::OperatorClass;
use fabcoll_algorithms::plan::Widths;
use num_bigint::BigInt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::accumulator::{DotAccumulator, SumAccumulator};
use super::format::Format;
use super::{kernel, partial};
use crate::instruction_set::InstructionSet;

/// `value * 2^1074`, which is a whole number.
fn scaled(value: f64) -> BigInt {
    let (field, fraction) = (value.to_bits() >> 52 & 0x7ff, value.to_bits() & ((1 << 52) - 1));
    let magnitude =
        if field == 0 { BigInt::from(fraction) } else { BigInt::from(fraction | 1 << 52) << (field - 1) };
    if value < 0.0 { -magnitude } else { magnitude }
}

/// The bits of `numerator / 2^shift`. The standard library's parser does the rounding, from all digits.
fn nearest<F: Format + FromStr>(numerator: BigInt, shift: u32) -> u64 {
    let decimal = format!("{}e-{shift}", numerator * BigInt::from(5).pow(shift));
    decimal.parse::<F>().ok().unwrap().bits()
}

fn oracle<F: Format + FromStr>(terms: &[F]) -> u64 {
    if terms.iter().all(|term| term.bits() == F::SIGN_MASK) {
        return F::SIGN_MASK;
    }
    nearest::<F>(terms.iter().map(|term| scaled(term.widen())).sum(), 1074)
}

/// The bits of the sum, which the accumulator and every kernel's body and tail must agree on.
fn sum<F: Format>(terms: &[F]) -> u64 {
    let mut accumulator = SumAccumulator::new();
    terms.iter().for_each(|term| accumulator.add(term.parts()));
    let bits = accumulator.round::<F>().bits();

    let arrays: Vec<_> = terms.iter().map(|term| [*term; 17]).collect();
    let sources: Vec<_> = arrays.iter().map(|array| cast_slice::<F, u8>(array).as_ptr()).collect();
    for set in InstructionSet::available() {
        let mut results = [F::zeroed(); 17];
        let output = cast_slice_mut::<F, u8>(&mut results);
        // SAFETY: every source is as long as the output.
        unsafe { kernel::whole::<F>(set)(&sources, 0, output.as_mut_ptr(), output.len()) };
        assert_eq!(results.map(F::bits), [bits; 17], "{set:?}");
    }
    assert_eq!(sum_of_partials(terms), bits);
    bits
}

/// Adds operands of one item each, whose lengths tell their widths, into a result of width `destinations`.
/// Where the first operand has that width, adding into it must give the same.
fn add<F: Format>(operands: &[&[F]], destinations: usize) -> Vec<F> {
    let widths = Widths { sources: operands[0].len(), destinations };
    assert!(operands.iter().all(|operand| operand.len() == widths.sources));
    let accumulate = |first: *const F, result: *mut F| {
        let place =
            |operand: &&[F]| if std::ptr::eq(*operand, operands[0]) { first } else { operand.as_ptr() };
        let sources = Vec::from_iter(operands.iter().map(|operand| place(operand).cast()));
        // SAFETY: each holds one item of its width.
        unsafe { partial::accumulate(size_of::<F>(), &sources, result.cast(), 1, widths) };
    };
    let mut result = vec![F::zeroed(); destinations];
    accumulate(operands[0].as_ptr(), result.as_mut_ptr());
    if widths.sources == destinations {
        let mut in_place = operands[0].to_vec();
        let both = in_place.as_mut_ptr();
        accumulate(both, both);
        assert!(in_place.iter().zip(&result).all(|(one, other)| one.bits() == other.bits()));
    }
    result
}

/// Makes a partial result of each pair of terms, adds each to the first, and rounds that.
fn sum_of_partials<F: Format>(terms: &[F]) -> u64 {
    let width = OperatorClass::Accumulating.partial_width(size_of::<F>());
    let partials = terms.chunks(2).map(|pair| add(&Vec::from_iter(pair.chunks(1)), width));
    let total = partials.reduce(|total, partial| add(&[&total, &partial], width)).unwrap();
    add(&[&total], 1)[0].bits()
}

#[test]
fn a_partial_result_holds_the_largest_terms_of_the_largest_job() {
    fn check<F: Format>(largest: F) {
        let width = OperatorClass::Accumulating.partial_width(size_of::<F>());
        for sign in [0, F::SIGN_MASK] {
            let term = add(&[&[F::with_bits(largest.bits() | sign)]], width);
            let sum = (0..24).fold(term, |sum, _| add(&[&sum, &sum], width));
            assert_eq!(add(&[&sum], 1)[0].bits(), F::INFINITY_BITS | sign);
        }
    }
    check(f32::MAX);
    check(f64::MAX);
}

/// Finite terms that cancel, tie, overflow and underflow often: few digits set, exponents a whole
/// precision apart, and some terms repeated with the other sign.
fn terms<F: Format + std::fmt::Debug>() -> impl Strategy<Value = Vec<F>> {
    let (precision, top) =
        (i64::from(F::FRACTION_BITS) + 1, (F::INFINITY_BITS >> F::FRACTION_BITS) as i64 - 1);
    let full = (1_u64 << F::FRACTION_BITS) - 1;
    let fraction = prop_oneof![Just(0), Just(1), Just(full), 0..=full];
    let drop = prop_oneof![(0..4_i64, -1..2_i64).prop_map(move |(n, off)| n * precision + off), 0..top];
    let term = (any::<bool>(), drop, fraction, prop::bool::weighted(0.3));
    (prop_oneof![0..4 * precision, Just(top), 0..=top], vec(term, 2..9))
        .prop_map(move |(highest, terms)| {
            let mut all = Vec::new();
            for (negative, drop, fraction, cancelled) in terms {
                let field = (highest - drop).clamp(0, top) as u64;
                let bits = (u64::from(negative) * F::SIGN_MASK) | (field << F::FRACTION_BITS) | fraction;
                all.push(F::with_bits(bits));
                all.extend(cancelled.then(|| F::with_bits(bits ^ F::SIGN_MASK)));
            }
            all
        })
        .prop_shuffle()
}

fn dot<F: Format>(left: &[F], right: &[F]) -> u64 {
    let mut accumulator = DotAccumulator::new();
    left.iter().zip(right).for_each(|(a, b)| accumulator.add_product(a.parts(), b.parts()));
    accumulator.round::<F>().bits()
}

fn dot_matches<F: Format + FromStr>(left: &[F], right: &[F]) -> bool {
    let exact: BigInt = left.iter().zip(right).map(|(a, b)| scaled(a.widen()) * scaled(b.widen())).sum();
    let ignored = if exact == BigInt::ZERO { F::SIGN_MASK } else { 0 };
    dot(left, right) & !ignored == nearest::<F>(exact, 2 * 1074)
}

proptest! {
    #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn sums_are_correctly_rounded(doubles in terms::<f64>(), singles in terms::<f32>()) {
        prop_assert_eq!(sum(&doubles), oracle(&doubles));
        prop_assert_eq!(sum(&singles), oracle(&singles));
    }

    #[test]
    fn dot_products_are_correctly_rounded(
        doubles in [terms::<f64>(), terms::<f64>()],
        singles in [terms::<f32>(), terms::<f32>()],
    ) {
        prop_assert!(dot_matches(&doubles[0], &doubles[1]));
        prop_assert!(dot_matches(&singles[0], &singles[1]));
    }
}

#[test]
fn special_values_follow_the_documented_rule() {
    let (infinity, max, nan) = (f64::INFINITY, f64::MAX, f64::from_bits(0x7ff8 << 48));
    let sums: &[(&[f64], f64)] = &[
        (&[1e16, 1.0, -1e16, 1.0], 2.0),
        (&[max, max, -max], max),
        (&[max, max], infinity),
        (&[max, max, -infinity], -infinity),
        (&[infinity, -infinity], nan),
        (&[infinity, f64::from_bits(u64::MAX)], nan),
        (&[-0.0, -0.0], -0.0),
        (&[-0.0, 0.0], 0.0),
        (&[-1.0, 1.0, -0.0], 0.0),
        (&[5e-324, 1.0, 5e-324, -1.0], 1e-323),
    ];
    for (terms, expected) in sums {
        assert_eq!(sum(terms), expected.to_bits(), "{terms:?}");
    }
    let dots: &[(&[f64], &[f64], f64)] = &[
        (&[], &[], 0.0),
        (&[max, max, 1.0], &[max, -max, 3.0], 3.0),
        (&[infinity], &[0.0], nan),
        (&[infinity, 1.0], &[-2.0, 1.0], -infinity),
        (&[0.0, -1.0], &[-1.0, 0.0], -0.0),
        (&[5e-324], &[-5e-324], -0.0),
    ];
    for (left, right, expected) in dots {
        assert_eq!(dot(left, right), expected.to_bits(), "{left:?} . {right:?}");
    }
}
