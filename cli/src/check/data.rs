//! Moves data whose every word is known, and compares it.

use fabcoll::tools::Bytes;
use fabcoll::{Communicator, Op, Result, raw};

const WORD: usize = size_of::<u64>();

/// An exchange with `partners`, who are the neighbours in `graph`, an allreduce and a broadcast.
///
/// The exchange comes first, because wrong data there points to a pair of ranks.
pub fn check(graph: &Communicator, partners: &[usize], bytes: usize, round: usize) -> Result<()> {
    let (size, count) = (graph.size(), bytes / WORD);
    // The odd numbers up to that of the last rank add up to the square of the size.
    let factor = |rank: usize| 2 * rank as u64 + 1;
    let words = |factor: u64| (0..count).map(move |index| word(round, bytes, index).wrapping_mul(factor));
    let compare = |got: &[u64], factor: u64, call: &str| {
        let Some((index, (got, wanted))) =
            got.iter().zip(words(factor)).enumerate().find(|(_, (a, b))| *a != b)
        else {
            return Ok(());
        };
        let (host, length, offset) = (fabcoll_base::system::host_name(), Bytes(bytes as u64), index * WORD);
        let place = format!("rank {} on {host} got wrong data in {call} of {length}", graph.rank());
        Err(raw::reject(graph, format_args!("{place}: {got:#018x} for {wanted:#018x} at byte {offset}")))
    };

    let mine = Vec::from_iter(words(factor(graph.rank())));
    let mut received = vec![0; count * partners.len()];
    graph.neighbor_allgather(&mine, &mut received)?;
    for (partner, block) in partners.iter().zip(received.chunks(count)) {
        compare(block, factor(*partner), &format!("rank {partner}'s message"))?;
    }

    let mut result = vec![0; count];
    graph.allreduce(&mine, &mut result, Op::Sum)?;
    compare(&result, (size as u64).pow(2), "an allreduce")?;

    let root = round % size;
    result.copy_from_slice(&mine);
    graph.bcast(&mut result, root)?;
    compare(&result, factor(root), "a broadcast")
}

/// It is odd, so that its multiples differ. Data that is stale or misplaced does not pass for it.
fn word(round: usize, bytes: usize, index: usize) -> u64 {
    let place = ((round as u64) << 32) + (bytes + index) as u64;
    place.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) | 1
}

#[cfg(test)]
mod tests {
    use fabcoll::testing::Ranks;

    use super::*;

    #[test]
    fn stale_data_fails_every_rank_and_names_its_sender() {
        let outcomes = Ranks::new(3).try_run(|world| {
            let partners = [vec![1], vec![0, 2], vec![1]][world.rank()].clone();
            let graph = world.with_graph(&partners, &partners)?;
            check(&graph, &partners, 4096, 3)?;
            check(&graph, &partners, 4096, if world.rank() == 2 { 3 } else { 6 })
        });
        for outcome in outcomes {
            let error = outcome.unwrap_err().to_string();
            let names =
                |sender| error.contains(&format!("wrong data in rank {sender}'s message of 4 KiB: 0x"));
            assert!(names(1) || names(2), "{error}");
        }
    }
}
