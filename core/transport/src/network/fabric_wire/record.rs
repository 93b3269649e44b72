//! What ranks tell each other about their endpoints at start-up.

use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_fabric::table::{Carrier, Contact};
use fabcoll_fabric::{self as fabric, Endpoint, Provider};
use serde::{Deserialize, Serialize};

use crate::network::wire::{Abilities, Writes};

/// A socket seldom lacks room for a message this short.
const FITS_A_SOCKET: usize = 2 << 10;

/// One rank's endpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndpointRecord {
    pub(super) name: Vec<u8>,
    protocol: String,
    writes: Writes,
    max_message: u64,
    max_arrivals: u64,
    /// Says that its rank leaves a hardware fabric idle.
    pub warning: Option<String>,
}

impl EndpointRecord {
    pub(super) fn of(endpoint: &Endpoint) -> Self {
        let limits = endpoint.provider().limits();
        let writes = match limits.writes {
            fabric::Writes::WithNotice => Writes::WithNotice,
            fabric::Writes::ThenSend => Writes::ThenSend,
            _ => Writes::Unsupported,
        };
        let (name, protocol) = (endpoint.name().to_vec(), endpoint.provider().protocol());
        Self {
            name,
            protocol,
            writes,
            max_message: limits.max_message as u64,
            max_arrivals: limits.max_arrivals as u64,
            warning: endpoint.provider().explanation().warning.clone(),
        }
    }
}

/// What all ranks can do, provided that they can talk to each other at all.
pub(super) fn agree(records: &[EndpointRecord], rank: usize, provider: &Provider) -> Result<Abilities> {
    if let Some(other) = records.iter().position(|record| record.protocol != records[rank].protocol) {
        let [mine, theirs] = [rank, other].map(|rank| &records[rank].protocol);
        let message = format!(
            "rank {rank} chose the libfabric provider {mine} but rank {other} chose {theirs}; give all hosts the \
             same libfabric, adapters and locked-memory limit, or set FABCOLL_PROVIDER to one that all have"
        );
        return Err(Error::new(ErrorKind::Config, message).blaming(other));
    }
    let (limits, row) = (provider.limits(), provider.row());
    Ok(Abilities {
        needs_local_regions: limits.needs_local_regions,
        writes: records.iter().map(|record| record.writes).min().unwrap_or(Writes::Unsupported),
        sends_follow_writes: limits.sends_follow_writes,
        matches_by_source: limits.matches_by_source,
        blocks_on_unexpected: provider.blocks_on_unexpected(),
        leaves_alone_up_to: if row.is_stream { FITS_A_SOCKET } else { row.eager_limit },
        writes_leave_alone: !row.is_stream,
        copies_as_it_sends: row.carrier == Carrier::Kernel,
        // A socket may stay full for hours. Only a completion tells the watchdog when it can stop.
        max_inject: if row.is_stream { 0 } else { limits.max_inject },
        max_message: records.iter().map(|record| record.max_message).min().unwrap_or(0) as usize,
        max_receives: limits.max_receives,
        max_notices: limits.max_notices,
        max_unexpected: limits.max_unexpected,
        max_arrivals: records.iter().map(|record| record.max_arrivals).min().unwrap_or(0) as usize,
        needs_greetings: row.contact == Contact::GreetAtStart,
    })
}
