//! Times messages between the first ranks of pairs of nodes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fabcoll::{Communicator, SharedBuffer, raw};

use super::schedule::Round;
use crate::job::BenchJob;
use crate::links::Pair;
use crate::statistics::median;

const SHORT: usize = 8;
/// After a first one that connects the pair and is not timed.
const LEAST_SHORT_TRIPS: usize = 15;
const LEAST_LONG_TRIPS: usize = 3;
const MOST_TRIPS: usize = 2000;
const NO_PARTNER: usize = usize::MAX;

pub struct Probe<'a> {
    job: &'a BenchJob,
    /// Only on the first rank of each node.
    leader: Option<Leader>,
}

struct Leader {
    /// Its ranks are the nodes.
    nodes: Communicator,
    time: Duration,
    /// It stays registered, so the figure is the link's and not that of pinning memory.
    long: SharedBuffer<u8>,
}

impl<'a> Probe<'a> {
    /// Each figure is measured for `time`, and bandwidth with messages of `bytes`.
    pub fn new(job: &'a BenchJob, bytes: usize, time: Duration) -> Result<Self> {
        let layout = raw::layout(&job.world);
        let is_first = (0..job.rank()).all(|rank| layout.node_of(rank) != layout.node_of(job.rank()));
        let nodes = job.world.split(is_first.then_some(0), 0)?;
        let leader = nodes.map(|nodes| anyhow::Ok(Leader { long: nodes.alloc(bytes)?, nodes, time }));
        Ok(Self { job, leader: leader.transpose()? })
    }

    pub fn is_leader(&self) -> bool {
        self.leader.is_some()
    }

    /// Plays rank 0's `rounds`, and gives it their pairs. The other ranks learn only whether there were any.
    pub fn play(&mut self, rounds: &[Round]) -> Result<Option<Vec<Pair>>> {
        let mut count = [rounds.len()];
        self.job.world.bcast(&mut count, 0)?;
        let [count @ 1..=usize::MAX] = count else { return Ok(None) };
        let Some(leader) = &mut self.leader else {
            // Waiting for the whole series at once would be reported as a stall.
            (0..count).try_for_each(|_| self.job.barrier())?;
            return Ok(Some(Vec::new()));
        };
        let entries = if leader.nodes.rank() == 0 { leader.nodes.size() * count } else { 0 };
        let (mut all_partners, mut partners) = (vec![NO_PARTNER; entries], vec![NO_PARTNER; count]);
        let pairs = || {
            rounds
                .iter()
                .enumerate()
                .flat_map(|(number, round)| round.iter().map(move |pair| (number, *pair)))
        };
        for (number, [a, b]) in pairs() {
            (all_partners[a * count + number], all_partners[b * count + number]) = (b, a);
        }
        leader.nodes.scatter(&all_partners, &mut partners, 0)?;

        let mut own = Vec::new();
        for partner in partners {
            self.job.barrier()?;
            own.push(if partner == NO_PARTNER { [0.0; 2] } else { leader.meet(partner)? });
        }
        let mut all = vec![[0.0; 2]; entries];
        leader.nodes.gather(own.as_flattened(), all.as_flattened_mut(), 0)?;
        Ok(Some(Vec::from_iter(pairs().map(|(number, nodes)| {
            let [first, second] = nodes.map(|node| all[node * count + number]);
            Pair { nodes, latency_us: first[0].min(second[0]), mb_per_s: [first[1], second[1]], tries: 1 }
        }))))
    }
}

impl Leader {
    /// The latency in microseconds, and the MB/s that this node sends. One end sends at a time.
    fn meet(&mut self, partner: usize) -> Result<[f64; 2]> {
        let own = self.nodes.rank();
        let mut figures = [0.0; 2];
        for sender in [own.min(partner), own.max(partner)] {
            let contents = |index: usize| (index ^ index >> 8).wrapping_add(sender) as u8;
            if sender == own {
                self.long.iter_mut().enumerate().for_each(|(index, byte)| *byte = contents(index));
                let latency =
                    drive(&self.nodes, partner, &mut [0; SHORT], self.time / 2, LEAST_SHORT_TRIPS)? / 2.0;
                let long_trip = drive(&self.nodes, partner, &mut self.long, self.time, LEAST_LONG_TRIPS)?;
                figures = [latency, self.long.len() as f64 / long_trip];
            } else {
                answer(&self.nodes, partner, &mut [0; SHORT])?;
                answer(&self.nodes, partner, &mut self.long)?;
                let is_whole =
                    self.long.iter().enumerate().skip(1).all(|(index, &byte)| byte == contents(index));
                ensure!(is_whole, "data from node {partner} was damaged on its way to node {own}");
            }
        }
        Ok(figures)
    }
}

/// The median microseconds from sending `message` to its answer. Its first byte says whether more follow.
fn drive(
    nodes: &Communicator,
    partner: usize,
    message: &mut [u8],
    time: Duration,
    least: usize,
) -> Result<f64> {
    let mut trip = |is_last: bool| -> Result<f64> {
        message[0] = u8::from(!is_last);
        let started = Instant::now();
        nodes.send(message, partner)?;
        nodes.recv(&mut [0_u8; SHORT], partner)?;
        Ok(started.elapsed().as_nanos().max(1) as f64 / 1e3)
    };
    trip(false)?;
    let (started, mut trips) = (Instant::now(), Vec::new());
    while trips.len() + 1 < least || trips.len() + 1 < MOST_TRIPS && started.elapsed() < time {
        trips.push(trip(false)?);
    }
    trips.push(trip(true)?);
    Ok(median(trips))
}

fn answer(nodes: &Communicator, partner: usize, message: &mut [u8]) -> Result<()> {
    loop {
        nodes.recv(message, partner)?;
        nodes.send(&[0_u8; SHORT], partner)?;
        if message[0] == 0 {
            return Ok(());
        }
    }
}
