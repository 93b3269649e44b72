//! What ranks tell each other about their endpoints at start-up.

use std::sync::Arc;

use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_fabric::table::{Carrier, FirstContact};
use fabcoll_fabric::{self as fabric, Endpoint, Provider};
use serde::{Deserialize, Serialize};

use crate::network::wire::{Abilities, LONGEST_PACKET, Writes};

/// A socket seldom lacks room for a message this short.
const FITS_A_SOCKET: usize = 2 << 10;

/// One rank's endpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndpointRecord {
    rails: Vec<RailRecord>,
    writes: Writes,
    matches_by_source: bool,
    max_message: u64,
    max_arrivals: u64,
    /// Says that its rank leaves a hardware fabric idle.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct RailRecord {
    name: Vec<u8>,
    protocol: String,
}

/// Looks up each rank's record, so that no rank keeps a copy of all.
#[derive(Clone)]
pub struct Directory {
    ranks: usize,
    find: Arc<dyn Fn(usize) -> EndpointRecord + Send + Sync>,
}

impl Directory {
    /// `find` takes a rank below `ranks`.
    pub fn new(ranks: usize, find: impl Fn(usize) -> EndpointRecord + Send + Sync + 'static) -> Self {
        Self { ranks, find: Arc::new(find) }
    }

    pub(super) fn ranks(&self) -> usize {
        self.ranks
    }

    pub(super) fn name(&self, rank: usize, rail: usize) -> Vec<u8> {
        (self.find)(rank).rails.swap_remove(rail).name
    }
}

impl EndpointRecord {
    pub(super) fn of(rails: &[Endpoint]) -> Self {
        let endpoint = &rails[0];
        let limits = endpoint.provider().limits();
        let writes = match limits.writes {
            fabric::Writes::WithNotice if endpoint.provider().row().crashes_on_cut_notice => Writes::ThenSend,
            fabric::Writes::WithNotice => Writes::WithNotice,
            fabric::Writes::ThenSend => Writes::ThenSend,
            _ => Writes::Unsupported,
        };
        let max_message = rails.iter().map(|rail| rail.provider().limits().max_message);
        Self {
            rails: rails
                .iter()
                .map(|it| RailRecord { name: it.name().to_vec(), protocol: it.provider().protocol() })
                .collect(),
            writes,
            matches_by_source: limits.matches_by_source,
            max_message: max_message.fold(usize::MAX, usize::min) as u64,
            max_arrivals: limits.max_arrivals as u64,
            warning: endpoint.provider().explanation().warning.clone(),
        }
    }
}

/// The record of `rank`, cut down to what all ranks have, provided that they can talk to each other at all.
fn least_record(directory: &Directory, rank: usize) -> Result<EndpointRecord> {
    let mut least = (directory.find)(rank);
    // By rail. It counts only if all ranks turn out to have that rail.
    let mut strangers: Vec<Option<(usize, String)>> = vec![None; least.rails.len()];
    for other in 0..directory.ranks {
        let record = (directory.find)(other);
        least.rails.truncate(record.rails.len());
        for ((mine, theirs), stranger) in least.rails.iter().zip(record.rails).zip(&mut strangers) {
            if mine.protocol != theirs.protocol {
                stranger.get_or_insert((other, theirs.protocol));
            }
        }
        least.writes = least.writes.min(record.writes);
        least.matches_by_source &= record.matches_by_source;
        least.max_message = least.max_message.min(record.max_message);
        least.max_arrivals = least.max_arrivals.min(record.max_arrivals);
    }
    for (rail, (RailRecord { protocol: mine, .. }, stranger)) in least.rails.iter().zip(strangers).enumerate()
    {
        let Some((other, theirs)) = stranger else { continue };
        let place =
            if rail == 0 { String::new() } else { format!("for adapter {} of FABCOLL_IFACE, ", rail + 1) };
        let message = format!(
            "{place}rank {rank} chose the libfabric provider {mine} but rank {other} chose {theirs}; give all hosts \
             the same libfabric, adapters and locked-memory limit, or set FABCOLL_PROVIDER to one that all have"
        );
        return Err(Error::new(ErrorKind::Config, message).blaming(other));
    }
    Ok(least)
}

/// What all ranks can do and how many rails all have.
pub(super) fn agree(directory: &Directory, rank: usize, provider: &Provider) -> Result<(Abilities, usize)> {
    let least = least_record(directory, rank)?;
    let (limits, row) = (provider.limits(), provider.row());
    let abilities = Abilities {
        needs_local_regions: limits.needs_local_regions,
        needs_writable_sources: row.needs_writable_sources,
        writes: least.writes,
        sends_follow_writes: limits.sends_follow_writes,
        matches_by_source: least.matches_by_source,
        blocks_on_unexpected: provider.blocks_on_unexpected(),
        leaves_alone_up_to: if row.is_stream { FITS_A_SOCKET } else { row.eager_limit },
        writes_leave_alone: !row.is_stream,
        copies_as_it_sends: row.carrier != Carrier::Adapter,
        gathers: provider.gathers(),
        // A socket may stay full for hours. Only a completion tells the watchdog when it can stop.
        max_inject: if row.is_stream { 0 } else { limits.max_inject },
        longest_packet: LONGEST_PACKET,
        max_message: least.max_message as usize,
        max_transmits: limits.max_transmits,
        max_receives: limits.max_receives,
        max_notices: limits.max_notices,
        max_unexpected: limits.max_unexpected,
        max_arrivals: least.max_arrivals as usize,
        needs_greetings: row.contact == FirstContact::GreetAtStart,
    };
    Ok((abilities, least.rails.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(protocols: &[&str]) -> EndpointRecord {
        let rail = |protocol: &&str| RailRecord { name: Vec::new(), protocol: (*protocol).to_owned() };
        EndpointRecord {
            rails: protocols.iter().map(rail).collect(),
            writes: Writes::Unsupported,
            matches_by_source: true,
            max_message: 0,
            max_arrivals: 0,
            warning: None,
        }
    }

    /// Each rank's number of rails, or its error, given the protocols of each rank's rails.
    fn outcomes(ranks: &'static [&[&str]]) -> Vec<Result<usize, String>> {
        let directory = Directory::new(ranks.len(), |rank| record(ranks[rank]));
        let outcome =
            |rank| least_record(&directory, rank).map(|it| it.rails.len()).map_err(|it| it.to_string());
        (0..ranks.len()).map(outcome).collect()
    }

    #[test]
    fn no_rank_matches_by_source_unless_all_can() {
        let directory =
            Directory::new(2, |rank| EndpointRecord { matches_by_source: rank == 0, ..record(&["v4"]) });
        assert!(!least_record(&directory, 0).unwrap().matches_by_source);
    }

    #[test]
    fn all_ranks_name_a_later_rail_whose_protocols_differ() {
        for outcome in outcomes(&[&["v4", "v4"], &["v4", "v6"], &["v4", "v4"]]) {
            let error = outcome.unwrap_err();
            assert!(error.contains("for adapter 2 of") && error.contains("v6"), "{error}");
        }
    }

    #[test]
    fn a_rail_that_some_rank_lacks_may_differ() {
        assert_eq!(outcomes(&[&["v4", "v4"], &["v4", "v6"], &["v4"]]), [Ok(1), Ok(1), Ok(1)]);
    }
}
