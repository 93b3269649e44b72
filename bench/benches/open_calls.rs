//! What many open calls cost: `cargo bench -p fabcoll-bench --bench open_calls`.
//!
//! A root starts that many short broadcasts before its peer starts any, and both then wait for them all. The time
//! is the slower rank's, and should grow with the number of calls and no faster.

#![expect(missing_docs, reason = "criterion's macros define public functions")]

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use fabcoll::testing::Ranks;
use fabcoll::{Communicator, Result, call};

const LAYOUTS: [&str; 2] = ["2", "1+1"];
const CALLS: [usize; 2] = [1_000, 100_000];

fn open_and_wait(world: &Communicator, calls: usize) -> Result<Duration> {
    let (other, is_root) = (world.dup()?, world.rank() == 0);
    let began = Instant::now();
    if !is_root {
        other.barrier()?;
    }
    let requests =
        (0..calls).map(|index| world.start(call::bcast(vec![index], 0))).collect::<Result<Vec<_>, _>>()?;
    if is_root {
        other.barrier()?;
    }
    requests.into_iter().try_for_each(|request| request.wait().map(drop))?;
    Ok(began.elapsed())
}

fn open_calls(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("open calls");
    group.sampling_mode(SamplingMode::Flat);
    for layout in LAYOUTS {
        for calls in CALLS {
            let once = || Ranks::new(layout).run(|world| open_and_wait(world, calls)).into_iter().max();
            group.throughput(Throughput::Elements(calls as u64));
            group.bench_function(BenchmarkId::new(layout, calls), |bencher| {
                bencher.iter_custom(|jobs| (0..jobs).filter_map(|_| once()).sum());
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(10));
    targets = open_calls
}
criterion_main!(benches);
