//! Blocks that pass through ranks which have to learn their lengths inside the call.

use std::time::Duration;

use fabcoll::Collective::{Alltoallv, Gatherv, Scatterv};
use fabcoll::testing::Ranks;
use fabcoll::{Communicator, ErrorKind, Result, raw};

/// Elements in a block: none, short ones, the two at the limit of those, and one of several segments.
const COUNTS: [usize; 6] = [0, 1, 37, 512, 513, 3000];

fn force_relays(world: &Communicator) {
    let mut selector = raw::selector(world);
    for (collective, name) in [(Gatherv, "smp_knomial"), (Scatterv, "smp_knomial"), (Alltoallv, "smp_direct")]
    {
        selector.forced.set(collective, name).unwrap();
    }
    selector.segment = Some(4096);
    raw::set_selector(world, selector);
}

fn block(from: usize, to: usize, count: usize) -> impl Iterator<Item = u32> {
    (0..count).map(move |index| (from << 24 | to << 16 | index) as u32)
}

/// Runs the three collectives, with `count(from, to)` elements in each block.
fn exchange(world: &Communicator, count: impl Fn(usize, usize) -> usize) -> Result<()> {
    let (rank, ranks, root) = (world.rank(), 0..world.size(), 1);
    let sent = Vec::from_iter(ranks.clone().map(|to| count(rank, to)));
    let received = Vec::from_iter(ranks.clone().map(|from| count(from, rank)));
    let input = Vec::from_iter(ranks.clone().flat_map(|to| block(rank, to, sent[to])));
    let expected = Vec::from_iter(ranks.flat_map(|from| block(from, rank, received[from])));
    let mut output = vec![0; expected.len()];
    world.alltoallv(&input, &mut output, &sent, &received)?;
    assert!(output == expected);

    output.fill(0);
    world.gatherv(&Vec::from_iter(block(rank, root, sent[root])), &mut output, &received, root)?;
    assert!(rank != root || output == expected);

    let mut mine = vec![0; received[root]];
    world.scatterv(&input, &mut mine, &sent, root)?;
    assert!(mine.into_iter().eq(block(root, rank, received[root])));
    Ok(())
}

#[test]
fn a_rank_repeats_its_call_while_the_lengths_that_it_passes_on_change() {
    for layout in ["3+3", "0,1,2,0,1,2,0", "1+4+2"] {
        Ranks::new(layout).in_memory(1).run(|world| {
            force_relays(world);
            let last = world.size() - 1;
            for changing in COUNTS.into_iter().chain(COUNTS.into_iter().rev()) {
                exchange(world, |from, to| match (from, to) {
                    pair if pair == (1, last) || pair == (last, 1) => changing,
                    _ => COUNTS[(from + 2 * to) % COUNTS.len()],
                })?;
            }
            Ok(())
        });
    }
}

#[test]
fn ends_that_disagree_on_a_length_are_named_whichever_way_the_block_travels() {
    for (sent, expected) in [(4, 5), (0, 4), (4, 3000), (3000, 4), (3000, 3001)] {
        let results = Ranks::new("3+3").in_memory(1).try_run(|world| {
            force_relays(world);
            let odd = if world.rank() == 5 { sent } else { expected };
            exchange(world, |from, to| if (from, to) == (5, 1) { odd } else { 2 })
        });
        for result in results {
            let error = result.unwrap_err();
            let is_named = |words| error.to_string().contains(words);
            assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
            assert!(
                ["ranks differ in count", "rank 5 has", "rank 1 has"].into_iter().all(is_named),
                "{error}"
            );
        }
    }
}

#[test]
#[ignore = "slow"]
fn beyond_128_ranks_long_blocks_go_to_one_peer_at_a_time() {
    Ranks::new("13x10").in_memory(1).time_limit(Duration::from_secs(600)).run(|world| {
        force_relays(world);
        exchange(world, |from, to| COUNTS[(from + 5 * to) % COUNTS.len()])
    });
}
