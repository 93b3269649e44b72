//! What each rank tells all others about its transport at start-up.

use fabcoll_control::{Joined, decode, encode};
use fabcoll_transport::network::EndpointRecord;
use fabcoll_transport::{ArenaName, PROTOCOL_VERSION};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// It travels behind [`PROTOCOL_VERSION`].
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub arena: ArenaName,
    /// In a job on several nodes: the endpoint, or why there is none.
    pub endpoint: Option<Result<EndpointRecord, String>>,
    pub is_short_of_locked_memory: bool,
    /// The text of the profile. Only rank 0 gives one.
    pub profile: Option<String>,
}

impl Record {
    /// Every rank's.
    pub fn exchange(&self, joined: &Joined) -> Result<Vec<Self>> {
        let read = |(rank, bytes): (usize, &Vec<u8>)| match decode(bytes) {
            Ok((PROTOCOL_VERSION, record)) => Ok(record),
            _ => {
                let message =
                    format!("ranks {} and {rank} run different versions of fabcoll; use one", joined.rank);
                Err(Error::new(ErrorKind::Startup, message).blaming(rank))
            }
        };
        joined.control.allgather(&encode(&(PROTOCOL_VERSION, self)))?.iter().enumerate().map(read).collect()
    }

    /// Every rank's endpoint, or the first rank's reason for having none.
    pub fn endpoints(records: Vec<Self>) -> Result<Vec<EndpointRecord>> {
        let endpoint = |(rank, record): (usize, Self)| {
            record.endpoint.unwrap_or_else(|| Err("it opened no endpoint".to_owned())).map_err(|cause| {
                Error::new(ErrorKind::Fabric, format_args!("rank {rank} cannot use the network: {cause}"))
                    .blaming(rank)
            })
        };
        records.into_iter().enumerate().map(endpoint).collect()
    }
}
