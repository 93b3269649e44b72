//! Finds the ranks that others wait for.
//!
//! A rank knows only which peers it waits for directly, and in a ring or a tree those are mostly waiting
//! themselves. So a rank's *lateness* is the longest that any one peer waited for it, less its own waiting.
//! A rank that only hands a delay on comes out at zero. This needs no common clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Collective;

/// How many peers a rank names for each collective, which keeps what it sends short.
const PEERS_NAMED: usize = 8;
/// Lateness below this share of the longest wait is noise.
const LEAST_SHARE: u64 = 10;

/// One rank's waiting so far.
#[derive(Default)]
pub(super) struct Waits {
    /// By collective and peer. The peer `None` stands for any.
    totals: FxHashMap<(Collective, Option<u32>), Total>,
}

struct Total {
    time: Duration,
    /// So that no stretch counts twice, however many steps wait in it.
    counted_until: Instant,
}

/// Some ranks' waiting, in nanoseconds: by collective and rank, the rank's own, and the longest that any one of them
/// waited for it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Lateness(BTreeMap<(u8, u32), (u64, u64)>);

impl Waits {
    /// Stretches may overlap, but must end in order.
    pub fn add(&mut self, idle: Range<Instant>, awaited: impl Iterator<Item = (Collective, u32)>) {
        for key in awaited.flat_map(|(collective, peer)| [(collective, None), (collective, Some(peer))]) {
            let total =
                self.totals.entry(key).or_insert(Total { time: Duration::ZERO, counted_until: idle.start });
            total.time += idle.end - idle.start.max(total.counted_until);
            total.counted_until = idle.end;
        }
    }

    /// This is `rank`.
    pub fn lateness(&self, rank: usize) -> Lateness {
        let mut waits = Vec::from_iter(self.totals.iter().map(|(&(collective, peer), total)| {
            (collective as u8, peer.is_some(), Reverse(total.time.as_nanos() as u64), peer)
        }));
        waits.sort_unstable();
        let mut lateness = Lateness::default();
        for waits in waits.chunk_by(|a, b| a.0 == b.0) {
            for &(collective, _, Reverse(time), peer) in waits.iter().take(1 + PEERS_NAMED) {
                let (own, caused) = lateness.0.entry((collective, peer.unwrap_or(rank as u32))).or_default();
                *if peer.is_some() { caused } else { own } = time;
            }
        }
        lateness
    }
}

impl Lateness {
    pub fn merge(&mut self, other: Self) {
        for (key, (own, caused)) in other.0 {
            let ours = self.0.entry(key).or_default();
            *ours = (ours.0.max(own), ours.1.max(caused));
        }
    }

    /// The ranks that were late for `collective`, latest first.
    pub fn late_ranks(&self, collective: Collective) -> Vec<(usize, Duration)> {
        let ranks = self.0.range((collective as u8, 0)..=(collective as u8, u32::MAX));
        let noise = ranks.clone().map(|(_, (own, _))| own / LEAST_SHARE).max().unwrap_or(0);
        let lateness = ranks.map(|(&(_, rank), &(own, caused))| (rank as usize, caused.saturating_sub(own)));
        let late = lateness.filter(|(_, lateness)| *lateness > noise);
        let mut late = Vec::from_iter(late.map(|(rank, lateness)| (rank, Duration::from_nanos(lateness))));
        late.sort_by_key(|&(_, lateness)| Reverse(lateness));
        late
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Collective::{Allreduce, Bcast};

    /// The records of a rank that waits, in turn, for each set of peers for so many seconds.
    fn summary(stretches: &[(Collective, &[u32], u64)]) -> Waits {
        let (mut waits, mut now) = (Waits::default(), Instant::now());
        for &(collective, peers, seconds) in stretches {
            let since = now;
            for _ in 0..seconds {
                now += Duration::from_secs(1);
                waits.add(since..now, peers.iter().map(|&peer| (collective, peer)));
            }
        }
        waits
    }

    fn late_ranks(collective: Collective, ranks: &[Waits]) -> Vec<(usize, Duration)> {
        let mut all = Lateness::default();
        ranks.iter().enumerate().for_each(|(rank, waits)| all.merge(waits.lateness(rank)));
        all.late_ranks(collective)
    }

    #[test]
    fn a_rank_that_only_hands_a_delay_on_is_not_late() {
        // Rank 3 is late for a tree in which rank 0 has three waiters, and rank 1 for a broadcast.
        let ranks = [
            summary(&[(Allreduce, &[3, 3], 5), (Bcast, &[1], 9)]),
            summary(&[(Allreduce, &[0], 5)]),
            summary(&[(Allreduce, &[0, 1], 5), (Bcast, &[0], 9)]),
            summary(&[(Bcast, &[2], 9)]),
            summary(&[(Allreduce, &[0], 5)]),
        ];
        assert_eq!(late_ranks(Allreduce, &ranks), [(3, Duration::from_secs(5))]);
        assert_eq!(late_ranks(Bcast, &ranks), [(1, Duration::from_secs(9))]);
        assert_eq!(late_ranks(Collective::Barrier, &ranks), []);
    }

    #[test]
    fn the_latest_comes_first_and_noise_is_left_out() {
        let waiter = summary(&[(Allreduce, &[1, 2, 3], 1), (Allreduce, &[1, 2], 9), (Allreduce, &[2], 10)]);
        let late = late_ranks(Allreduce, &[waiter]);
        assert_eq!(late, [(2, Duration::from_secs(20)), (1, Duration::from_secs(10))]);
    }
}
