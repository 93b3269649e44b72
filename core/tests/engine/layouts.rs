//! Buffers with holes give the results of dense ones, under every algorithm.

use fabcoll::raw::{self, Buffer, Call, Counts, ElementType, Reduction, Strided};
use fabcoll::{Collective, Communicator, ErrorKind, Op, Protocol, Result};
use fabcoll_algorithms::{Algorithm, OperatorClass, Problem, Selector};

use crate::{MIB, ranks_with};

const HOLE: u32 = 0xdead;

/// Elements that lie side by side, or backwards in runs of three with a hole after each.
struct Memory {
    words: Vec<u32>,
    layout: Option<Strided>,
}

impl Memory {
    fn new(values: impl ExactSizeIterator<Item = u32>, has_holes: bool) -> Self {
        let runs = values.len().div_ceil(3);
        let layout = Strided::run(12).repeat(runs, -16).shifted(16 * runs as isize);
        let mut memory = Self { words: vec![HOLE; 4 * runs + 4], layout: has_holes.then_some(layout) };
        for (index, value) in values.enumerate() {
            let place = memory.place(index);
            memory.words[place] = value;
        }
        memory
    }

    fn place(&self, index: usize) -> usize {
        if self.layout.is_some() { self.words.len() - 4 - index / 3 * 4 + index % 3 } else { index }
    }

    fn buffer<'a>(&'a mut self, counts: Counts<'a>) -> Buffer<'a> {
        Buffer { start: self.words.as_mut_ptr().cast(), length: None, counts, layout: self.layout.as_ref() }
    }
}

/// Makes a call with blocks of `block` elements, and returns its output. The bits of `holes` give the buffers theirs.
fn output_of(
    world: &Communicator,
    collective: Collective,
    block: usize,
    in_place: bool,
    holes: usize,
) -> Result<Memory> {
    use Collective::*;
    let (length, first) = (block * world.size(), 1_000_000 * world.rank() as u32);
    let mut input = Memory::new((0..length as u32).map(|index| first + index), holes & 1 != 0);
    let mut output = Memory::new((0..length as u32).map(|index| first + 3 * index), holes & 2 != 0);
    let counts = vec![block; world.size()];
    let displacements: Vec<_> = (0..world.size()).rev().map(|rank| rank * block).collect();
    let counts = |is_ragged, is_placed: bool| match is_ragged {
        true => Counts::Ragged { counts: &counts, displacements: is_placed.then_some(&displacements) },
        false => Counts::Each(block),
    };
    let sum = Reduction::builtin(ElementType::U32, Op::Sum)?;
    let sent =
        counts(matches!(collective, Scatterv | Alltoallv | ReduceScatterv), collective != ReduceScatterv);
    let call = Call {
        collective,
        root: 1,
        element: 4,
        reduction: Some(&sum),
        input: (!in_place).then(|| input.buffer(sent)),
        output: output.buffer(counts(matches!(collective, Allgatherv | Gatherv | Alltoallv), true)),
    };
    // SAFETY: each buffer holds a block for every rank.
    unsafe { raw::run(world, &call)? };
    Ok(output)
}

#[test]
fn every_algorithm_gives_the_dense_result_and_leaves_the_holes() {
    use Collective::*;
    for layout in ["3", "2+2"] {
        ranks_with(layout, |config| config.segment = Some(4 << 10)).in_memory(1).run(|world| {
            let (layout, operator) = (&raw::layout(world), OperatorClass::Exact);
            let problems: Vec<_> = (Collective::GLOBAL.iter())
                .map(|&collective| Problem {
                    collective,
                    layout,
                    root: 1,
                    operator,
                    element: 4,
                    bytes: 0,
                    largest_block: 0,
                })
                .collect();
            for algorithm in problems.iter().flat_map(Algorithm::applicable) {
                let collective = algorithm.collective();
                raw::set_selector(world, Selector { forced: algorithm.into(), ..raw::selector(world) });
                let has_in_place = matches!(collective, Allreduce | Allgatherv | Alltoall | Alltoallv | Scan);
                for (block, in_place) in [(5, false), (2500, false), (5, has_in_place), (2500, has_in_place)]
                {
                    let dense = output_of(world, collective, block, in_place, 0)?;
                    for turn in 0..3 {
                        let holes = 1 + (turn + world.rank()) % 3;
                        let wanted =
                            Memory::new(dense.words[..block * world.size()].iter().copied(), holes & 2 != 0);
                        let got = output_of(world, collective, block, in_place, holes)?;
                        assert!(
                            got.words == wanted.words,
                            "{collective}={algorithm}, {block}, {in_place}, {holes}"
                        );
                    }
                }
            }
            Ok(())
        });
    }
}

/// Outputs this long are written past the cache, and dense ones travel with no copy.
#[test]
fn long_buffers_with_holes_cross_every_path() {
    for (layout, protocol) in [("2", Protocol::Auto), ("1+1", Protocol::Tagged), ("1+1", Protocol::Write)] {
        ranks_with(layout, |config| config.protocol = protocol).run(|world| {
            let dense = output_of(world, Collective::Alltoall, MIB, false, 0)?;
            for holes in 1..4 {
                let wanted = Memory::new(dense.words[..2 * MIB].iter().copied(), holes & 2 != 0);
                assert!(output_of(world, Collective::Alltoall, MIB, false, holes)?.words == wanted.words);
            }
            Ok(())
        });
    }
}

#[test]
fn a_short_layout_and_one_for_an_in_place_reduce_scatter_are_refused() {
    ranks_with("1", |_| ()).run(|world| {
        let refusal = output_of(world, Collective::ReduceScatter, 5, true, 2).err().unwrap();
        assert_eq!(refusal.kind(), ErrorKind::InvalidArgument);
        let mut memory = Memory::new(0..3, true);
        let output = memory.buffer(Counts::Each(4));
        let call =
            Call { collective: Collective::Bcast, root: 0, element: 4, reduction: None, input: None, output };
        // SAFETY: the call touches nothing.
        assert!(unsafe { raw::run(world, &call) }.unwrap_err().to_string().contains("at least 16"));
        Ok(())
    });
}
