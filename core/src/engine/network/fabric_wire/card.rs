//! What ranks tell each other about their endpoints at start-up.
//!
//! A card is a version byte, then either `FAILED` and a message, or `OPENED`, the kind of writes
//! (1 byte), the longest message (8), the protocol's length (1), the protocol and the endpoint's name.

use crate::engine::network::wire::{Abilities, Writes};
use crate::fabric::{self, Endpoint, Provider};
use crate::{Error, ErrorKind, Result};

const VERSION: u8 = 1;
const FAILED: u8 = 0;
const OPENED: u8 = 1;

/// Weakest first; each can stand in for those before it.
const WRITES: [(fabric::Writes, Writes); 3] = [
    (fabric::Writes::Unsupported, Writes::Unsupported),
    (fabric::Writes::ThenSend, Writes::ThenSend),
    (fabric::Writes::WithNotice, Writes::WithNotice),
];

#[derive(Debug)]
pub(super) struct Card<'a> {
    pub name: &'a [u8],
    protocol: &'a [u8],
    /// A position in `WRITES`.
    writes: usize,
    max_message: u64,
}

impl<'a> Card<'a> {
    pub fn encode(opened: Result<&Endpoint, &Error>) -> Vec<u8> {
        let endpoint = match opened {
            Ok(endpoint) => endpoint,
            Err(error) => return [&[VERSION, FAILED], error.to_string().as_bytes()].concat(),
        };
        let (limits, protocol) = (endpoint.provider().limits(), endpoint.provider().protocol());
        let protocol = &protocol.as_bytes()[..protocol.len().min(u8::MAX.into())];
        let writes = WRITES.iter().position(|(writes, _)| *writes == limits.writes).unwrap_or(0);
        let max_message = (limits.max_message as u64).to_le_bytes();
        [
            &[VERSION, OPENED, writes as u8][..],
            &max_message,
            &[protocol.len() as u8],
            protocol,
            endpoint.name(),
        ]
        .concat()
    }

    pub fn decode(rank: usize, bytes: &'a [u8]) -> Result<Self> {
        if let Some(card) = bytes.strip_prefix(&[VERSION, OPENED]).and_then(Self::parse) {
            return Ok(card);
        }
        let problem = match bytes {
            [VERSION, FAILED, message @ ..] => {
                format!("cannot use the network: {}", String::from_utf8_lossy(message))
            }
            _ => "sent an unreadable address; run the same version of fabcoll on all ranks".to_owned(),
        };
        Err(Error::new(ErrorKind::Fabric, format_args!("rank {rank} {problem}")).blaming(rank))
    }

    fn parse(fields: &'a [u8]) -> Option<Self> {
        let (&writes, fields) = fields.split_first()?;
        let (&max_message, fields) = fields.split_first_chunk()?;
        let (&protocol_bytes, fields) = fields.split_first()?;
        let (protocol, name) = fields.split_at_checked(protocol_bytes.into())?;
        let writes = usize::from(writes).min(WRITES.len() - 1);
        Some(Self { name, protocol, writes, max_message: u64::from_le_bytes(max_message) })
    }
}

/// What all ranks can do, provided that they can talk to each other at all.
pub(super) fn agree(cards: &[Card], rank: usize, provider: &Provider) -> Result<Abilities> {
    if let Some(other) = cards.iter().position(|card| card.protocol != cards[rank].protocol) {
        let [mine, theirs] = [rank, other].map(|rank| String::from_utf8_lossy(cards[rank].protocol));
        let message = format!(
            "rank {rank} chose the libfabric provider {mine} but rank {other} chose {theirs}; give all hosts the \
             same libfabric, adapters and locked-memory limit, or set FABCOLL_PROVIDER to one that all have"
        );
        return Err(Error::new(ErrorKind::Config, message).blaming(other));
    }
    let limits = provider.limits();
    Ok(Abilities {
        hardware: provider.is_hardware(),
        needs_local_regions: limits.needs_local_regions,
        writes: WRITES[cards.iter().map(|card| card.writes).min().unwrap_or(0)].1,
        max_message: cards.iter().fold(limits.max_message as u64, |least, card| least.min(card.max_message))
            as usize,
        max_receives: limits.max_receives,
        max_notices: limits.max_notices,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(fabcoll_base::seeded(500))]

        #[test]
        fn any_card_is_read_within_its_bytes_or_blames_its_rank(
            state in 0..3_u8,
            fields in proptest::collection::vec(prop_oneof![0..16_u8, any::<u8>()], 0..40),
        ) {
            match Card::decode(7, &[&[VERSION, state], &fields[..]].concat()) {
                Ok(card) => {
                    prop_assert!(state == OPENED && card.writes < WRITES.len());
                    prop_assert_eq!([card.protocol, card.name].concat(), &fields[10..]);
                }
                Err(error) => prop_assert_eq!(error.rank(), Some(7)),
            }
        }
    }
}
