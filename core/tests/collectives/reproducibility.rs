//! Floating-point results: the same bits on every rank and in every run, and exact sums.

use fabcoll::raw::{self, Selector};
use fabcoll::testing::{Ranks, run};
use fabcoll::{Collective, Communicator, Op, Result, bf16, f16};
use fabcoll_algorithms::{Algorithm, OperatorClass, Problem};
use num_bigint::BigInt;

use fastrand::Rng;

use crate::oracle::seeds;

/// Every term is a whole multiple of `2^-SCALE`.
const SCALE: u32 = 200;

/// Terms of widely different sizes, of which some cancel those of the rank before.
fn terms(seed: u64, rank: usize, count: usize) -> Vec<f64> {
    let term = |index: usize| {
        let cancels = rank % 2 == 1 && index.is_multiple_of(3);
        let random = &mut Rng::with_seed(seed << 40 ^ ((rank - usize::from(cancels)) << 32 | index) as u64);
        let term =
            (random.u64(..) as i64 >> 11) as f64 * 2_f64.powi(-(random.usize(..SCALE as usize) as i32));
        if cancels { -term } else { term }
    };
    (0..count).map(term).collect()
}

fn scaled(term: f64) -> BigInt {
    format!("{:.0}", term * 2_f64.powi(SCALE as i32)).parse().unwrap()
}

/// `numerator / 2^shift`, which the standard library's parser rounds from all its digits.
fn nearest(numerator: BigInt, shift: u32) -> f64 {
    format!("{}e-{shift}", numerator * BigInt::from(5).pow(shift)).parse().unwrap()
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}

/// Calls `body` with each algorithm forced in turn.
fn with_each_algorithm<T>(
    world: &Communicator,
    (collective, operator): (Collective, OperatorClass),
    mut body: impl FnMut(Algorithm) -> Result<T>,
) -> Result<Vec<T>> {
    let layout = &raw::layout(world);
    let problem = Problem { collective, layout, root: 0, operator, element: 8, bytes: 0, largest_block: 0 };
    let force = |algorithm: Algorithm| {
        raw::set_selector(
            world,
            Selector { forced: algorithm.into(), segment: Some(512), ..raw::selector(world) },
        );
        body(algorithm)
    };
    let results = Algorithm::applicable(&problem).map(force).collect::<Result<Vec<_>>>()?;
    assert!(!results.is_empty());
    Ok(results)
}

#[test]
fn rounded_sums_depend_on_no_rank_timing_or_kind_of_buffer() {
    let sums = |seed: u64| {
        Ranks::new("2+3").in_memory(seed).run(|world| {
            let input = terms(0, world.rank(), 700);
            with_each_algorithm(world, (Collective::Allreduce, OperatorClass::Rounding), |algorithm| {
                let (mut private, mut shared) = (input.clone(), world.alloc(input.len())?);
                if (seed + world.rank() as u64).is_multiple_of(2) {
                    world.allreduce_in_place(&mut private, Op::Sum).map(|()| (algorithm, bits(&private)))
                } else {
                    world.allreduce(&input, &mut shared, Op::Sum).map(|()| (algorithm, bits(&shared)))
                }
            })
        })
    };
    let all = [sums(0), sums(1)].concat();
    for other in &all {
        other.iter().zip(&all[0]).for_each(|(found, first)| assert!(found == first, "{:?}", first.0));
    }
    assert!(all[0].iter().any(|(_, sums)| *sums != all[0][0].1), "these terms should show the bracketing");
}

#[test]
fn exact_sums_of_vectors_are_correctly_rounded_by_every_algorithm() {
    const BLOCK: usize = 90;
    for (seed, layout) in seeds(4).zip(["3", "2+3", "0,1,0,1", "1+1+1"].into_iter().cycle()) {
        Ranks::new(layout).in_memory(seed).run(|world| {
            let (rank, count) = (world.rank(), BLOCK * world.size());
            let all: Vec<_> = (0..world.size()).map(|rank| terms(seed, rank, count)).collect();
            let sum = |index: usize| nearest(all.iter().map(|terms| scaled(terms[index])).sum(), SCALE);
            let (input, expected) = (&all[rank], bits(&(0..count).map(sum).collect::<Vec<_>>()));
            for collective in [Collective::Allreduce, Collective::Reduce, Collective::ReduceScatter] {
                with_each_algorithm(world, (collective, OperatorClass::Accumulating), |algorithm| {
                    let own = match collective {
                        Collective::ReduceScatter => rank * BLOCK..(rank + 1) * BLOCK,
                        Collective::Reduce if rank != 1 => 0..0,
                        _ => 0..count,
                    };
                    let mut output = vec![0.0; own.len()];
                    match collective {
                        Collective::ReduceScatter => {
                            world.reduce_scatter(input, &mut output, Op::ExactSum)?
                        }
                        Collective::Reduce => world.reduce(input, &mut output, Op::ExactSum, 1)?,
                        _ => world.allreduce(input, &mut output, Op::ExactSum)?,
                    }
                    assert!(bits(&output) == expected[own], "{algorithm:?} on {layout}, seed {seed}");
                    Ok(())
                })?;
            }
            Ok(())
        });
    }
}

#[test]
fn an_average_is_the_same_algorithms_sum_divided() {
    // Peers read long shared buffers where they lie, which they must have done before the division.
    for (layout, count) in [("1", 700), ("3", 1), ("3", 30_000), ("2+3", 700)] {
        run(layout, |world| {
            let (input, mut shared) = (terms(0, world.rank(), count), world.alloc(count)?);
            with_each_algorithm(world, (Collective::Allreduce, OperatorClass::Rounding), |algorithm| {
                raw::set_selector(world, Selector { segment: Some(16 << 10), ..raw::selector(world) });
                let mut expected = input.clone();
                world.allreduce_in_place(&mut expected, Op::Sum)?;
                expected.iter_mut().for_each(|sum| *sum /= world.size() as f64);
                shared.copy_from_slice(&input);
                world.allreduce_in_place(&mut shared, Op::Average)?;
                assert!(bits(&shared) == bits(&expected), "{algorithm:?} of {count} on {layout}");
                Ok(())
            })
        });
    }
}

#[test]
fn wide_sums_add_in_rank_order_with_every_algorithm() {
    const BLOCK: usize = 300;
    for (seed, layout) in seeds(3).zip(["5", "2+3", "0,1,0,1"].into_iter().cycle()) {
        Ranks::new(layout).in_memory(seed).run(|world| {
            let (rank, count) = (world.rank(), BLOCK * world.size());
            // The terms that cancel are those of ranks 1 and 2, so that the order decides what is left of rank 0's.
            let given = |rank: usize| terms(seed, rank + 1, count).into_iter().map(bf16::from_f64).collect();
            let all: Vec<Vec<_>> = (0..world.size()).map(given).collect();
            let sums = |ranks: &[usize]| -> Vec<_> {
                let sum = |index: usize| ranks.iter().map(|rank| all[*rank][index].to_f32()).sum();
                (0..count).map(sum).map(bf16::from_f32).collect()
            };
            let mut order: Vec<_> = (0..world.size()).collect();
            let (input, expected) = (&all[rank], sums(&order));
            order.rotate_left(1);
            assert!(sums(&order) != expected, "these terms should show the order");
            for collective in [Collective::Allreduce, Collective::Reduce, Collective::ReduceScatter] {
                with_each_algorithm(world, (collective, OperatorClass::Whole), |algorithm| {
                    let mut buffer = input.clone();
                    let own = match collective {
                        Collective::Allreduce => {
                            world.allreduce_in_place(&mut buffer, Op::WideSum).map(|()| 0..count)
                        }
                        Collective::Reduce => world
                            .reduce_in_place(&mut buffer, Op::WideSum, 1)
                            .map(|()| 0..count * usize::from(rank == 1)),
                        _ => world
                            .reduce_scatter_in_place(&mut buffer, Op::WideSum)
                            .map(|()| rank * BLOCK..(rank + 1) * BLOCK),
                    }?;
                    assert!(buffer[..own.len()] == expected[own], "{algorithm:?} on {layout}, seed {seed}");
                    Ok(())
                })?;
            }
            Ok(())
        });
    }
}

#[test]
fn an_average_of_half_floats_cannot_overflow() {
    run("2+1", |world| {
        let (mut halves, mut brains) = ([f16::MAX; 70], [bf16::MIN; 70]);
        world.allreduce_in_place(&mut halves, Op::Average)?;
        world.allreduce_in_place(&mut brains, Op::Average)?;
        assert_eq!((halves, brains), ([f16::MAX; 70], [bf16::MIN; 70]));
        Ok(())
    });
}

#[test]
fn small_terms_survive_beside_large_ones() {
    let sums = run("2+2", |world| {
        let mut value = [[1e16, 1.0, -1e16, 1.0][world.rank()]];
        world.allreduce_in_place(&mut value, Op::ExactSum).map(|()| value[0])
    });
    assert_eq!(sums, [2.0; 4]);
}

#[test]
fn global_sums_and_dot_products_ignore_how_the_terms_are_divided() {
    let (left, right) = ([terms(1, 0, 500), terms(1, 1, 500)].concat(), terms(2, 0, 1000));
    let sum = nearest(left.iter().map(|term| scaled(*term)).sum(), SCALE);
    let dot = nearest(left.iter().zip(&right).map(|(a, b)| scaled(*a) * scaled(*b)).sum(), 2 * SCALE);
    for layout in ["1", "2", "1+2", "5"] {
        run(layout, |world| {
            // The last rank of several gets nothing.
            let is_mine = |index: &usize| {
                Rng::with_seed(*index as u64).usize(..1.max(world.size() - 1)) == world.rank()
            };
            let mine =
                |all: &[f64]| (0..all.len()).filter(is_mine).map(|index| all[index]).collect::<Vec<_>>();
            assert_eq!(world.exact_sum(&mine(&left))?, sum);
            assert_eq!(world.exact_dot(&mine(&left), &mine(&right))?, dot);
            Ok(())
        });
    }
}
