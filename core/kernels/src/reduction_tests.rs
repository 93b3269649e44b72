use bytemuck::{Pod, bytes_of, cast_slice, pod_read_unaligned};
use half::{bf16, f16};
use num_complex::Complex;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::arithmetic::Ring;
use super::*;

const GUARD: u8 = 0xa5;

fn rng() -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32])
}

/// Random bytes, in stretches that favour zeros, infinities, NaNs and ties in every format.
fn awkward_bytes(rng: &mut TestRng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    for stretch in bytes.chunks_mut(16) {
        rng.fill_bytes(stretch);
        let choices: &[u8] = match rng.next_u32() % 3 {
            0 => &[0, 0, 0, 0, 0x80],
            1 => &[0, 0, 0x80, 0x7c, 0x7f, 0xf0, 0xff, 0xff],
            _ => continue,
        };
        stretch.iter_mut().for_each(|byte| *byte = choices[usize::from(*byte) % choices.len()]);
    }
    bytes
}

/// Holds every instruction set's vector body and scalar tail to `expected`, bit for bit.
fn check<T: Pod>(element: ElementType, op: Op, expected: impl Fn(T, T) -> T) {
    let read = |bytes: &[u8]| pod_read_unaligned::<T>(bytes);
    check_bytes(element, op, &|a, b| bytes_of(&expected(read(a), read(b))).to_vec());
}

type Oracle<'a> = &'a dyn Fn(&[u8], &[u8]) -> Vec<u8>;

fn check_bytes(element: ElementType, op: Op, expected: Oracle) {
    let (size, rng) = (element.size(), &mut rng());
    let (left, right) = (awkward_bytes(rng, 4099 * size), awkward_bytes(rng, 4099 * size));
    for set in InstructionSet::available() {
        let reduction = Reduction::compiled_for(set, element, op).unwrap();
        let mut whole = vec![0; left.len()];
        reduction.fold(&[&left, &right], &mut whole, false).unwrap();
        for ((a, b), in_vector) in left.chunks(size).zip(right.chunks(size)).zip(whole.chunks(size)) {
            assert_eq!(in_vector, expected(a, b), "{reduction:?} on {set:?}: {a:x?}, {b:x?}");
            let mut swapped = vec![0; size];
            reduction.fold(&[b, a], &mut swapped, false).unwrap();
            assert_eq!(swapped, in_vector, "{reduction:?} on {set:?}, alone: {b:x?}, {a:x?}");
        }
    }
}

#[test]
fn integers_wrap_and_compare_with_their_sign() {
    macro_rules! integers {
        ($($type:ty),*) => {$(
            let element = <$type>::TYPE;
            check(element, Op::Sum, <$type>::wrapping_add);
            check(element, Op::WideSum, <$type>::wrapping_add);
            check(element, Op::Product, <$type>::wrapping_mul);
            check(element, Op::Min, <$type as Ord>::min);
            check(element, Op::Max, <$type as Ord>::max);
            check::<$type>(element, Op::BitAnd, |a, b| a & b);
            check::<$type>(element, Op::BitOr, |a, b| a | b);
            check::<$type>(element, Op::BitXor, |a, b| a ^ b);
            check::<$type>(element, Op::LogicalAnd, |a, b| (a != 0 && b != 0).into());
            check::<$type>(element, Op::LogicalOr, |a, b| (a != 0 || b != 0).into());
            check::<$type>(element, Op::LogicalXor, |a, b| ((a != 0) != (b != 0)).into());
        )*};
    }
    integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);
}

#[test]
fn any_bytes_combine_to_a_valid_bool() {
    for (ops, truth) in [
        ([Op::BitAnd, Op::LogicalAnd], [0, 0, 1]),
        ([Op::BitOr, Op::LogicalOr], [0, 1, 1]),
        ([Op::BitXor, Op::LogicalXor], [0, 1, 0]),
    ] {
        for op in ops {
            check::<u8>(ElementType::Bool, op, |a, b| truth[usize::from(a != 0) + usize::from(b != 0)]);
        }
    }
}

#[test]
fn floats_give_one_nan_and_order_their_zeros() {
    macro_rules! floats {
        ($($type:ty, $nan:expr);*) => {$(
            let (element, nan) = (<$type>::TYPE, <$type>::from_bits($nan));
            let canonical = |x: $type| if x.is_nan() { nan } else { x };
            let pick = |a: $type, b: $type, order| match a.is_nan() || b.is_nan() {
                true => nan,
                false => if a.total_cmp(&b) == order { a } else { b },
            };
            check::<$type>(element, Op::Sum, |a, b| canonical(a + b));
            check::<$type>(element, Op::WideSum, |a, b| canonical(a + b));
            check::<$type>(element, Op::Product, |a, b| canonical(a * b));
            check(element, Op::Min, |a, b| pick(a, b, std::cmp::Ordering::Less));
            check(element, Op::Max, |a, b| pick(a, b, std::cmp::Ordering::Greater));
        )*};
    }
    floats!(f16, 0x7e00; bf16, 0x7fc0; f32, 0x7fc0_0000; f64, 0x7ff8 << 48);
}

#[test]
fn every_half_float_rounds_as_the_half_crate_does() {
    for bits in 0..=u16::MAX {
        for factor in [1.0, 0.5, -1.5, 0.333, 1.001, 1e-3] {
            let (a, b) = (f16::from_bits(bits), f16::from_f32(factor));
            assert!(a.is_nan() || Ring::product(a, b).to_bits() == (a * b).to_bits(), "{a} * {b}");
            let (a, b) = (bf16::from_bits(bits), bf16::from_f32(factor));
            assert!(a.is_nan() || Ring::product(a, b).to_bits() == (a * b).to_bits(), "{a} * {b}");
        }
    }
}

#[test]
fn complex_numbers_add_and_multiply() {
    macro_rules! complex {
        ($($part:ty, $nan:expr);*) => {$(
            let part = |x: $part| if x.is_nan() { <$part>::from_bits($nan) } else { x };
            let canonical = |z: Complex<$part>| Complex::new(part(z.re), part(z.im));
            check::<Complex<$part>>(Complex::<$part>::TYPE, Op::Sum, |a, b| canonical(a + b));
            check::<Complex<$part>>(Complex::<$part>::TYPE, Op::Product, |a, b| canonical(a * b));
        )*};
    }
    complex!(f32, 0x7fc0_0000; f64, 0x7ff8 << 48);
}

/// Holds every instruction set's fold of several arrays to `expected`, bit for bit.
fn check_many<T: Element + Pod>(op: Op, expected: impl Fn(&[T]) -> T) {
    let (size, rng) = (size_of::<T>(), &mut rng());
    for (set, count) in InstructionSet::available().flat_map(|set| [(set, 2), (set, 3), (set, 7)]) {
        let arrays: Vec<_> = (0..count).map(|_| awkward_bytes(rng, 4099 * size)).collect();
        let (sources, mut results) = (Vec::from_iter(arrays.iter().map(Vec::as_slice)), vec![0; 4099 * size]);
        Reduction::compiled_for(set, T::TYPE, op).unwrap().fold(&sources, &mut results, false).unwrap();
        for (index, result) in results.chunks(size).enumerate() {
            let terms: Vec<T> =
                arrays.iter().map(|all| pod_read_unaligned(&all[index * size..][..size])).collect();
            let shown: &[u8] = cast_slice(&terms);
            assert_eq!(result, bytes_of(&expected(&terms)), "{op} of {} on {set:?}: {shown:x?}", T::TYPE);
        }
    }
}

#[test]
fn half_floats_add_up_in_single_precision_and_round_once() {
    macro_rules! halves {
        ($($type:ty, $nan:expr);*) => {$(
            let narrow = |x: f32| if x.is_nan() { <$type>::from_bits($nan) } else { <$type>::from_f32(x) };
            let sum = |terms: &[$type]| terms.iter().map(|term| term.to_f32()).reduce(|a, b| a + b).unwrap();
            check_many::<$type>(Op::WideSum, |terms| narrow(sum(terms)));
            check_many::<$type>(Op::Average, |terms| match sum(terms) {
                finite if finite.is_finite() => narrow(finite / terms.len() as f32),
                _ => {
                    let eighths = terms.iter().map(|term| term.to_f32() / 8.0).sum::<f32>();
                    narrow(eighths / terms.len() as f32 * 8.0)
                }
            });
        )*};
    }
    halves!(f16, 0x7e00; bf16, 0x7fc0);
}

#[test]
fn averages_divide_the_sum() {
    macro_rules! floats {
        ($($type:ty, $nan:expr);*) => {$(
            let average = |terms: Vec<$type>| match terms.iter().sum::<$type>() / terms.len() as $type {
                nan if nan.is_nan() => <$type>::from_bits($nan),
                number => number,
            };
            check_many::<$type>(Op::Average, |terms| average(terms.to_vec()));
            check_many::<Complex<$type>>(Op::Average, |terms| {
                Complex::new(average(terms.iter().map(|z| z.re).collect()), average(terms.iter().map(|z| z.im).collect()))
            });
        )*};
    }
    floats!(f32, 0x7fc0_0000; f64, 0x7ff8 << 48);
}

fn combine<T: Element + Pod>(op: Op, a: T, b: T) -> T {
    let mut result = T::zeroed();
    let reduction = Reduction::builtin(T::TYPE, op).unwrap();
    reduction.fold(&[bytes_of(&a), bytes_of(&b)], bytemuck::bytes_of_mut(&mut result), false).unwrap();
    result
}

#[test]
fn pairs_keep_the_lowest_index_of_the_winning_value() {
    macro_rules! pairs {
        ($($value:ty, $index:ty);*) => {$(
            for (op, of_values) in [(Op::MinLoc, Op::Min), (Op::MaxLoc, Op::Max)] {
                check::<Loc<$value, $index>>(Loc::<$value, $index>::TYPE, op, |a, b| {
                    let value = combine(of_values, a.value, b.value);
                    let holders = [a, b].into_iter().filter(|x| x.value == value || (x.value as f64).is_nan());
                    Loc::new(value, holders.map(|x| x.index).reduce(|i, j| combine(Op::Min, i, j)).map(|i| combine(Op::Min, i, i)).unwrap())
                });
            }
        )*};
    }
    pairs!(f32, i32; f64, i32; i16, i32; i32, i32; i64, i32; f32, f32; f64, f64);
    assert_eq!(combine(Op::MinLoc, Loc::new(-0.0, 5), Loc::new(0.0, 2)).index, 2);
    assert_eq!(combine(Op::MaxLoc, Loc::new(f64::NAN, 5), Loc::new(9.0, 2)).index, 5);
}

#[test]
fn pairs_are_laid_out_like_c_structs() {
    use std::mem::offset_of;
    assert_eq!((offset_of!(Loc<i16>, index), size_of::<Loc<i16>>()), (4, 8));
    assert_eq!((offset_of!(Loc<f64>, index), size_of::<Loc<f64>>()), (8, 16));
    assert_eq!((offset_of!(Loc<f32, f32>, index), size_of::<Loc<f32, f32>>()), (4, 8));
}

/// Not commutative, so that a fold in the wrong order shows.
fn ordered(element_size: usize) -> Reduction {
    Reduction::user(element_size, false, move |left, right| {
        assert!(left.as_ptr().addr() % 64 == 0 && right.as_ptr().addr() % 64 == 0);
        assert!(left.len() == right.len() && left.len() % element_size == 0);
        left.iter().zip(right).for_each(|(a, b)| *b = a.wrapping_mul(3).wrapping_add(*b));
    })
}

#[test]
fn every_shape_of_fold_matches_one_element_at_a_time() {
    let rng = &mut rng();
    let builtin = |element, op| Reduction::builtin(element, op).unwrap();
    let reductions = [
        builtin(ElementType::U8, Op::Sum),
        builtin(ElementType::F32, Op::Sum),
        builtin(ElementType::Complex64, Op::Product),
        builtin(ElementType::F64, Op::ExactSum),
        builtin(ElementType::F16, Op::Average),
        ordered(24),
        ordered(5000),
    ];
    for reduction in reductions.iter().cycle().take(3000) {
        let mut below = |limit: usize| rng.next_u32() as usize % limit;
        let size = reduction.element_size();
        let bytes = [below(200), below(3000), below(12_000)][below(3)] / size * size;
        let (sources, destinations, stream) = (2 + below(4), 1 + below(3), below(3));
        // The destinations are a run of buffers that may reach into the sources.
        let first_destination = below(sources + 1);
        let written = first_destination..first_destination + destinations;
        let starts: Vec<_> = (0..sources + destinations).map(|_| 1 + below(64)).collect();
        let guarded = |start| [vec![GUARD; start], awkward_bytes(rng, bytes), vec![GUARD; 64]].concat();
        let mut buffers: Vec<_> = starts.iter().copied().map(guarded).collect();

        let mut result = vec![0; bytes];
        for (index, element) in result.chunks_mut(size).enumerate() {
            let operands: Vec<_> =
                (0..sources).map(|s| &buffers[s][starts[s] + index * size..][..size]).collect();
            if matches!(reduction.class(), OperatorClass::Whole | OperatorClass::Accumulating) {
                reduction.fold(&operands, element, false).unwrap();
                continue;
            }
            element.copy_from_slice(operands[0]);
            for operand in &operands[1..] {
                reduction.fold(&[&Vec::from(&*element), operand], element, false).unwrap();
            }
        }
        let mut expected = buffers.clone();
        written.clone().for_each(|d| expected[d][starts[d]..][..bytes].copy_from_slice(&result));

        let pointers: Vec<_> = buffers.iter_mut().zip(&starts).map(|(b, at)| b[*at..].as_mut_ptr()).collect();
        let from: Vec<_> = pointers[..sources].iter().map(|pointer| pointer.cast_const()).collect();
        // SAFETY: every pointer leads to `bytes` of a buffer of its own.
        unsafe { reduction.apply(&from, &pointers[written.clone()], bytes, stream) }.unwrap();
        assert!(buffers == expected, "{reduction:?}: {bytes} bytes, {sources} into {written:?}, {stream}");
    }
}

#[test]
fn two_destinations_are_streamed_alike_wherever_the_sources_lie() {
    const BYTES: usize = 3000;
    let before = awkward_bytes(&mut rng(), 6 * line::PAGE);
    for set in InstructionSet::available() {
        let reduction = Reduction::compiled_for(set, ElementType::U8, Op::Sum).unwrap();
        for (lead, streamed) in [0, 16, 512, 513, 1000].into_iter().flat_map(|lead| [(lead, 1), (lead, 2)]) {
            let mut memory = before.clone();
            let [left, right, first, second] = [0, 1, 2, 3].map(|page| page * line::PAGE);
            let (start, destinations) = (memory.as_mut_ptr(), [first + lead, second + lead]);
            let sources = [left, right].map(|at| start.wrapping_add(at).cast_const());
            let targets = destinations.map(|at| start.wrapping_add(at));
            // SAFETY: the four ranges lie apart, within `memory`.
            unsafe { reduction.apply(&sources, &targets, BYTES, streamed) }.unwrap();

            let mut expected = before.clone();
            for (to, at) in destinations.into_iter().flat_map(|to| (0..BYTES).map(move |at| (to, at))) {
                expected[to + at] = before[left + at].wrapping_add(before[right + at]);
            }
            assert!(memory == expected, "{set:?}: {streamed} streamed, {lead} B ahead");
        }
    }
}

#[test]
fn a_user_function_gets_the_earlier_operand_on_the_left() {
    let digits = op::Bind::bind(&UserOp::ordered(|a: u32, b| 10 * a + b)).unwrap();
    let mut result = [0; 4];
    digits.fold(&[1_u32, 2, 3].each_ref().map(bytes_of), &mut result, false).unwrap();
    assert_eq!(result, cast_slice::<u32, u8>(&[123]));
}

#[test]
fn a_panic_becomes_an_error() {
    let failing = Reduction::user(1, true, |left, _| panic!("cannot add {}", left[0]));
    let error = failing.fold(&[&[4], &[5]], &mut [0], false).unwrap_err();
    assert_eq!(error.to_string(), "the user-defined operator panicked: cannot add 4");
}

#[test]
fn copies_are_right_at_any_alignment() {
    let from = awkward_bytes(&mut rng(), 33_100);
    for start in 0..64 {
        let lengths = [0, 1, 63, 64, 65, 129, 397, 2048, 8191, 8256, 9001, 33_001];
        for (bytes, is_streamed) in lengths.into_iter().flat_map(|bytes| [(bytes, false), (bytes, true)]) {
            let (mut to, mut expected) = ([GUARD; 33_100], [GUARD; 33_100]);
            expected[start..][..bytes].copy_from_slice(&from[3..][..bytes]);
            // SAFETY: both ranges lie within their arrays.
            unsafe { copy(from[3..].as_ptr(), to[start..].as_mut_ptr(), bytes, is_streamed) };
            assert_eq!(to, expected);
        }
    }
}

#[test]
fn an_undefined_operator_names_the_defined_ones() {
    let error = Reduction::builtin(ElementType::Complex64, Op::Max).unwrap_err();
    let message = "max is not defined for complex64: use one of sum, product, average, wide_sum, or a user-defined operator";
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::InvalidArgument, message));
}

#[test]
fn codes_fit_a_signature_and_name_their_reduction() {
    for element in ElementType::ALL {
        for op in Op::ALL {
            let Ok(reduction) = Reduction::builtin(*element, *op) else { continue };
            let (type_code, op_code) = reduction.codes();
            assert!((1..64).contains(&type_code) && (1..USER_COMMUTATIVE).contains(&op_code));
            assert_eq!((type_name(type_code), operator_name(op_code)), (element.name(), op.name()));
        }
    }
}
