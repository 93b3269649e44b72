//! Finds the eager packets of an [express](crate::express) call, in their inboxes if it can.

use fabcoll_base::Result;

use super::Network;
use super::eager::cost;
use super::packet::Header;
use super::receive::{Arrival, News};
use crate::context::{Context, Peek};
use crate::envelope::Envelope;
use crate::matching::Match;

impl Network {
    /// Other packets are opened only if it gives up, since that may move data which the step has already found.
    #[inline(always)]
    pub(crate) fn peek(&mut self, context: &mut Context, envelope: &Envelope, tries: u32) -> Result<Peek> {
        let mut polls = 0;
        let packet = loop {
            if let Some((_, packet)) = self.inboxes.find(envelope) {
                break packet;
            }
            match self.arrivals.unexpected.get(Match::of(envelope)) {
                Some(Arrival { signature, length, news: News::Eager { block, wants_ack: false } })
                    if envelope.agrees(signature, *length) =>
                {
                    break block.span();
                }
                Some(_) => return Ok(Peek::Unusual),
                None if polls == tries || self.inboxes.are_clogged() => {
                    return self.open_filled(context).map(|_| Peek::NotYet);
                }
                None => polls += 1,
            }
            self.collect(context)?;
        };
        Ok(Peek::Here(packet.part(size_of::<Header>(), envelope.bytes())))
    }

    #[inline(always)]
    pub(crate) fn consume(&mut self, context: &mut Context, envelope: &Envelope) -> Result<()> {
        if let Some((token, _)) = self.inboxes.find(envelope) {
            self.inboxes.clear(token);
            self.count_arrival(envelope.peer.job_rank);
        } else if let Some(Arrival { news: News::Eager { block, .. }, .. }) =
            self.arrivals.unexpected.take(Match::of(envelope))
        {
            context.memory.give_back(block);
        }
        context.counters.staged_bytes += u64::from(envelope.length);
        self.repay(context, envelope, cost(envelope.bytes()), 0)
    }
}
