//! The reduction kernels beside `memcpy`: `cargo bench -p fabcoll-bench --bench kernels`.
//!
//! Throughput counts the bytes of the output. A fold of two sources reads twice what `memcpy` does.

#![expect(missing_docs, reason = "criterion's macros define public functions")]

use std::hint::black_box;
use std::time::Duration;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput, criterion_group, criterion_main};
use fabcoll::raw::Reduction;
use fabcoll::{Complex, Element, Op, bf16, f16};
use fabcoll_algorithms::plan::Widths;

/// Within the first-level cache, within the second, and beyond the last.
const SIZES: [(&str, usize); 3] = [("8K", 8 << 10), ("256K", 256 << 10), ("64M", 64 << 20)];
/// The engine writes outputs this long past the cache.
const STREAMED: usize = 64 << 20;

struct Size<'a> {
    group: BenchmarkGroup<'a, WallTime>,
    bytes: usize,
}

/// Page-aligned, so that runs do not differ by where the allocator put it.
fn buffer<T: Pod>(bytes: usize, value: impl Fn(usize) -> T) -> memmap2::MmapMut {
    let mut pages = memmap2::MmapMut::map_anon(bytes).expect("memory for a buffer");
    cast_slice_mut(&mut pages).iter_mut().enumerate().for_each(|(index, element)| *element = value(index));
    pages
}

impl Size<'_> {
    fn memcpy(&mut self) {
        let bytes = self.bytes;
        self.group.bench_function("memcpy", |bencher| {
            let (source, mut output) = (buffer(bytes, |_| 1_u8), buffer(bytes, |_| 0_u8));
            bencher.iter(|| black_box(&mut output[..]).copy_from_slice(black_box(&source)));
        });
    }

    /// `element` makes a value from a number between 1 and 2.
    fn fold<T: Element + Pod>(&mut self, op: Op, sources: usize, element: fn(f64) -> T) {
        let (bytes, reduction) = (self.bytes, Reduction::builtin(T::TYPE, op).expect("a defined operator"));
        self.group.bench_function(format!("{op} of {sources} {}", T::TYPE), |bencher| {
            let value = |index: usize| element(1.0 + (index % 997) as f64 / 997.0);
            let inputs: Vec<_> =
                (0..sources).map(|source| buffer(bytes, |index| value(index + 31 * source))).collect();
            let inputs: Vec<&[u8]> = inputs.iter().map(|input| &input[..]).collect();
            let mut output = buffer(bytes, |_| 0_u8);
            bencher.iter(|| reduction.fold(black_box(&inputs), black_box(&mut output), bytes >= STREAMED));
        });
    }

    /// What a node's leader does for an exact sum. `Model::accumulating` rests on these times.
    fn accumulate<T: Element + Pod>(&mut self, sources: usize, element: fn(f64) -> T) {
        let reduction = Reduction::builtin(T::TYPE, Op::ExactSum).expect("a defined operator");
        let (bytes, destinations) = (self.bytes, reduction.class().partial_width(size_of::<T>()));
        self.group.bench_function(format!("accumulators of {sources} {}", T::TYPE), |bencher| {
            let terms = buffer(sources * bytes, |index| element((index as f64).sin()));
            let inputs = Vec::from_iter(terms.chunks(bytes).map(<[u8]>::as_ptr));
            let (mut output, widths) =
                (buffer(destinations * bytes, |_| 0_u8), Widths { sources: 1, destinations });
            // SAFETY: each input has `bytes`, and the output as many accumulators.
            bencher.iter(|| unsafe { reduction.accumulate(&inputs, output.as_mut_ptr(), bytes, widths) });
        });
    }
}

fn kernels(criterion: &mut Criterion) {
    for (name, bytes) in SIZES {
        let mut size = Size { group: criterion.benchmark_group(name), bytes };
        size.group.throughput(Throughput::Bytes(bytes as u64));
        size.memcpy();
        size.fold(Op::Sum, 2, |value| value);
        size.fold(Op::Sum, 2, |value| value as f32);
        size.fold(Op::Sum, 2, f16::from_f64);
        size.fold(Op::Sum, 2, bf16::from_f64);
        size.fold(Op::Sum, 2, |value| (value * 100.0) as u8);
        size.fold(Op::Sum, 2, |value| (value * 100.0) as i32);
        size.fold(Op::Product, 2, |value| (value * 100.0) as i64);
        size.fold(Op::Product, 2, |value| Complex::new(value, -value));
        size.fold(Op::Max, 2, |value| value);
        size.fold(Op::BitXor, 2, f64::to_bits);
        size.fold(Op::ExactSum, 2, |value| value);
        size.fold(Op::Average, 2, |value| value as f32);
        size.fold(Op::WideSum, 2, f16::from_f64);
        size.fold(Op::WideSum, 2, bf16::from_f64);
        size.fold(Op::Sum, 8, |value| value);
        size.fold(Op::ExactSum, 8, |value| value);
        for sources in [8, 64].into_iter().filter(|_| bytes < STREAMED) {
            size.accumulate(sources, |value| value);
            size.accumulate(sources, |value| value as f32);
        }
    }
}

/// The part of a global exact sum that each rank does alone.
fn accumulators(criterion: &mut Criterion) {
    let world = fabcoll::init().expect("a job of one rank");
    let pages = buffer(256 << 10, |index| (index as f64).sin());
    let terms: &[f64] = cast_slice(&pages);
    let mut group = criterion.benchmark_group("terms");
    group.throughput(Throughput::Elements(terms.len() as u64));
    group.bench_function("plain loop", |bencher| bencher.iter(|| black_box(terms).iter().sum::<f64>()));
    group.bench_function("exact_sum", |bencher| bencher.iter(|| world.exact_sum(black_box(terms))));
    group.bench_function("exact_dot", |bencher| bencher.iter(|| world.exact_dot(black_box(terms), terms)));
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = kernels, accumulators
}
criterion_main!(benches);
