//! A fixed-point number wide enough to hold any sum of floats exactly (Kulisch's long accumulator).
//!
//! It is an array of `i64` words, and two accumulators add word by word, so an integer allreduce merges
//! them. Only integer instructions are used, so the processor's floating-point modes do not matter.

use super::format::{Format, Magnitude, Parts};

/// The bits of the number in one limb. The rest of the word absorbs carries.
const LIMB_BITS: u32 = 32;
const LIMB_MASK: i64 = (1 << LIMB_BITS) - 1;

/// How many terms may be added between two calls of [`Accumulator::carry`].
pub(super) const TERMS_PER_CARRY: usize = 1 << 28;

/// The words before the limbs count the terms that a fixed-point number cannot tell apart.
#[derive(Clone, Copy)]
enum Tally {
    Nan,
    PlusInfinity,
    MinusInfinity,
    FinitePlus,
    FiniteMinus,
}
const TALLIES: usize = 5;

/// Spans 2^-1120 to 2^1120: 2^64 terms of any `f64` values.
pub(super) type SumAccumulator = Accumulator<SUM_WORDS>;
pub(super) const SUM_WORDS: usize = TALLIES + 70;
/// Spans 2^-192 to 2^192: 2^64 terms of any `f32` values.
pub(super) const SINGLE_SUM_WORDS: usize = TALLIES + 12;
/// Spans 2^-2176 to 2^2176: 2^64 products of any `f64` values.
pub(super) type DotAccumulator = Accumulator<{ TALLIES + 136 }>;

pub(super) struct Accumulator<const WORDS: usize> {
    pub(super) words: [i64; WORDS],
}

impl<const WORDS: usize> Accumulator<WORDS> {
    /// The exponent of the lowest bit.
    const LEAST_EXPONENT: i32 = -((WORDS - TALLIES) as i32 / 2 * LIMB_BITS as i32);

    pub(super) fn new() -> Self {
        Self { words: [0; WORDS] }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, Parts { negative, magnitude }: Parts) {
        match magnitude {
            Magnitude::Finite { digits, exponent } => {
                self.words[Tally::FinitePlus as usize + usize::from(negative)] += 1;
                self.add_digits(negative, digits, exponent);
            }
            Magnitude::Infinite => self.words[Tally::PlusInfinity as usize + usize::from(negative)] += 1,
            Magnitude::Nan => self.words[Tally::Nan as usize] += 1,
        }
    }

    #[inline(always)]
    pub(super) fn add_product(&mut self, a: Parts, b: Parts) {
        use Magnitude::*;
        let negative = a.negative != b.negative;
        let magnitude = match (a.magnitude, b.magnitude) {
            (Finite { digits: a, exponent: a_exponent }, Finite { digits: b, exponent: b_exponent }) => {
                let (product, exponent) = (u128::from(a) * u128::from(b), a_exponent + b_exponent);
                self.add_digits(negative, (product >> 64) as u64, exponent + 64);
                Finite { digits: product as u64, exponent }
            }
            (Nan | Finite { digits: 0, .. }, _) | (_, Nan | Finite { digits: 0, .. }) => Nan,
            _ => Infinite,
        };
        self.add(Parts { negative, magnitude });
    }

    #[inline(always)]
    fn add_digits(&mut self, negative: bool, digits: u64, exponent: i32) {
        let position = (exponent - Self::LEAST_EXPONENT) as u32;
        let shifted = u128::from(digits) << (position % LIMB_BITS);
        let sign = 1 - 2 * i64::from(negative);
        let limbs = &mut self.words[TALLIES + (position / LIMB_BITS) as usize..][..3];
        limbs[0] += sign * (shifted as i64 & LIMB_MASK);
        limbs[1] += sign * ((shifted >> LIMB_BITS) as i64 & LIMB_MASK);
        limbs[2] += sign * (shifted >> (2 * LIMB_BITS)) as i64;
    }

    /// Leaves `LIMB_BITS` in every limb but the highest, which takes the sign.
    pub(super) fn carry(&mut self) {
        let mut carry = 0;
        for limb in &mut self.words[TALLIES..WORDS - 1] {
            let total = *limb + carry;
            (*limb, carry) = (total & LIMB_MASK, total >> LIMB_BITS);
        }
        self.words[WORDS - 1] += carry;
    }

    /// Adds what [`pack`](Self::pack) has written.
    #[inline(always)]
    pub(super) fn add_packed<const N: usize>(&mut self, packed: &[u32; N]) {
        let (tallies, limbs) = self.words.split_at_mut(TALLIES);
        tallies.iter_mut().enumerate().for_each(|(bit, tally)| *tally |= i64::from(packed[0] >> bit & 1));
        (1..N - 1).for_each(|index| limbs[index] += i64::from(packed[index]));
        limbs[N - 1] += i64::from(packed[N - 1] as i32);
    }

    /// A sum of under 2^24 terms, in two's complement. No term reaches the lowest limb, so flags take its place.
    #[inline(always)]
    pub(super) fn pack<const N: usize>(mut self) -> [u32; N] {
        self.carry();
        let mut packed = std::array::from_fn(|index| self.words[TALLIES + index] as u32);
        packed[0] = (0..TALLIES).map(|bit| u32::from(self.words[bit] != 0) << bit).sum();
        packed
    }

    /// The sum, rounded to nearest even.
    pub(super) fn round<F: Format>(mut self) -> F {
        match (self.saw(Tally::Nan), self.saw(Tally::PlusInfinity), self.saw(Tally::MinusInfinity)) {
            (false, false, false) => {}
            (false, true, false) => return F::with_bits(F::INFINITY_BITS),
            (false, false, true) => return F::with_bits(F::INFINITY_BITS | F::SIGN_MASK),
            _ => return F::with_bits(F::NAN_BITS),
        }
        self.carry();
        // Terms that all have a minus sign add up to zero only if each is -0.
        let negative =
            self.words[WORDS - 1] < 0 || self.saw(Tally::FiniteMinus) && !self.saw(Tally::FinitePlus);
        if negative {
            self.words[TALLIES..].iter_mut().for_each(|limb| *limb = -*limb);
            self.carry();
        }
        F::with_bits(self.round_magnitude::<F>() | if negative { F::SIGN_MASK } else { 0 })
    }

    fn saw(&self, tally: Tally) -> bool {
        self.words[tally as usize] != 0
    }

    /// The bits of the float nearest to the number, which is carried and not negative.
    fn round_magnitude<F: Format>(&self) -> u64 {
        let limbs = &self.words[TALLIES..];
        let Some(top) = limbs.iter().rposition(|limb| *limb != 0) else { return 0 };
        let highest_bit = top as u32 * LIMB_BITS + limbs[top].ilog2();
        let least_subnormal = (F::LEAST_EXPONENT - Self::LEAST_EXPONENT) as u32;
        let last_kept = highest_bit.saturating_sub(F::FRACTION_BITS).max(least_subnormal);

        let (limb, shift) = (((last_kept - 1) / LIMB_BITS) as usize, (last_kept - 1) % LIMB_BITS);
        let window = limbs[limb..].iter().take(3).rfold(0, |high, low| high << LIMB_BITS | *low as u128);
        let (digits, half) = ((window >> (shift + 1)) as u64, window >> shift & 1 == 1);
        let beyond_half = window & ((1 << shift) - 1) != 0 || limbs[..limb].iter().any(|limb| *limb != 0);
        let round_up = half && (beyond_half || digits & 1 == 1);

        // The leading digit, and a carry out of the rounding, each add one to the exponent field.
        let binades = u64::from(last_kept - least_subnormal).min(F::INFINITY_BITS >> F::FRACTION_BITS);
        ((binades << F::FRACTION_BITS) + digits + u64::from(round_up)).min(F::INFINITY_BITS)
    }
}
