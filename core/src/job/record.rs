//! What each rank tells all others about its transport at start-up.

use fabcoll_base::system::memory_file::FileName;
use fabcoll_control::{Joined, Table, decode, encode};
use fabcoll_transport::PROTOCOL_VERSION;
use fabcoll_transport::network::{Directory, EndpointRecord};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

/// It travels behind [`PROTOCOL_VERSION`].
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub arena: FileName,
    /// In a job on several nodes: the endpoint, or why there is none.
    pub endpoint: Option<Result<EndpointRecord, String>>,
    pub is_short_of_locked_memory: bool,
    /// The text of the profile. Only rank 0 gives one.
    pub profile: Option<String>,
}

/// Every rank's record, in the node's one table, and what one reading of all has shown.
pub(super) struct RecordTable {
    table: Table,
    pub is_short_of_locked_memory: bool,
    /// The first rank that has a warning about its endpoint, and that warning.
    pub warning: Option<(usize, String)>,
    /// The first rank without an endpoint, and the cause.
    unconnected: Option<(usize, String)>,
}

impl Record {
    fn read(row: &[u8]) -> Option<Self> {
        decode::<(u32, Self)>(row).ok().filter(|(version, _)| *version == PROTOCOL_VERSION).map(|(_, it)| it)
    }

    pub fn exchange(&self, joined: &Joined) -> Result<RecordTable> {
        let table = joined.control.allgather(encode(&(PROTOCOL_VERSION, self)))?;
        let (mut is_short_of_locked_memory, mut warning, mut unconnected) = (false, None, None);
        for (rank, row) in table.rows().enumerate() {
            let record = Self::read(row).ok_or_else(|| {
                let message =
                    format!("ranks {} and {rank} run different versions of fabcoll; use one", joined.rank);
                Error::new(ErrorKind::Startup, message).blaming(rank)
            })?;
            is_short_of_locked_memory |= record.is_short_of_locked_memory;
            match record.endpoint.unwrap_or_else(|| Err("it opened no endpoint".to_owned())) {
                Ok(endpoint) => warning = warning.or(endpoint.warning.map(|text| (rank, text))),
                Err(cause) => unconnected = unconnected.or(Some((rank, cause))),
            }
        }
        Ok(RecordTable { table, is_short_of_locked_memory, warning, unconnected })
    }
}

impl RecordTable {
    pub fn of(&self, rank: usize) -> Record {
        Record::read(self.table.row(rank)).expect("every row has been read once")
    }

    /// Every rank's endpoint, or the first rank's reason for having none.
    pub fn into_directory(self) -> Result<Directory> {
        if let Some((rank, cause)) = self.unconnected {
            let message = format!("rank {rank} cannot use the network: {cause}");
            return Err(Error::new(ErrorKind::Fabric, message).blaming(rank));
        }
        let ranks = self.table.ranks();
        Ok(Directory::new(ranks, move |rank| {
            self.of(rank).endpoint.and_then(Result::ok).expect("all have one")
        }))
    }
}
