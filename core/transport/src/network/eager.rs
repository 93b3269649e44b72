//! The eager protocol: the data travels inside a packet, to a receive that is always posted.
//!
//! It applies up to the model's `eager_limit`. It costs one message and one latency, and a copy at each end. A
//! reduction spares the receiver's, by reading the packet where it lies. A provider that gathers spares the sender's,
//! unless the data is short. A packet that the provider can inject has no completion.

use fabcoll_base::Result;

use super::Network;
use super::operations::Owner;
use super::outbox::Draft;
use super::packet::{Header, Kind};
use super::send::Send;
use crate::context::Context;
use crate::envelope::{Envelope, Waker};
use crate::memory::{Block, Pool};
use crate::span::Span;

/// The credits that a packet uses. Long ones cost more, so that credits bound memory too.
#[inline]
pub(super) fn cost(bytes: usize) -> u32 {
    1 + (bytes >> 15) as u32
}

impl Network {
    #[inline(always)]
    pub(crate) fn is_eager(&self, envelope: &Envelope) -> bool {
        self.limits.is_eager(envelope.bytes())
    }

    #[inline(always)]
    pub(super) fn send_copied(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        data: Span,
        waker: Waker,
    ) -> Result<bool> {
        context.counters.tagged_bytes += u64::from(envelope.length);
        context.counters.staged_bytes += u64::from(envelope.length);
        let is_open = match self.spend_credits(envelope) {
            true => self.post_packet(
                context,
                Draft::about(envelope, Kind::Eager, data.read()),
                Owner::Step(waker),
            )?,
            false => self.send_without_credit(context, envelope, data, waker).map(|()| true)?,
        };
        self.awaited += usize::from(is_open);
        self.inboxes.is_lull = true;
        Ok(is_open)
    }

    /// Sends the data from where it lies, behind its header.
    pub(super) fn send_gathered(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let Send { envelope, rest, holds, .. } = &mut self.sends[id as usize];
        let (envelope, data) = (*envelope, std::mem::take(rest));
        *holds += 1;
        context.counters.tagged_bytes += u64::from(envelope.length);
        context.counters.completions_awaited += 1;
        let has_credit = self.spend_credits(&envelope);
        let kind = if has_credit { Kind::Eager } else { Kind::EagerSync };
        self.post_gathered(context, Draft::about(&envelope, kind, &[]), data, Owner::Send(id))?;
        self.inboxes.is_lull = true;
        if has_credit {
            return Ok(());
        }
        self.sends[id as usize].holds += 1;
        self.await_reply(context, id)
    }

    /// Says whether the sender had them.
    #[inline(always)]
    fn spend_credits(&mut self, envelope: &Envelope) -> bool {
        let contact = self.contacts.of(envelope.peer.job_rank);
        let has_credit = contact.credits.spend(cost(envelope.bytes()), self.credits);
        self.wants_news |= contact.is_short_of_credits(self.credits);
        has_credit
    }

    #[cold]
    fn send_without_credit(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        data: Span,
        waker: Waker,
    ) -> Result<()> {
        self.post_packet(context, Draft::about(envelope, Kind::EagerSync, data.read()), Owner::Nobody)?;
        let (waker, rest) = (Some(waker), Span::EMPTY);
        let id = self.sends.insert(Send {
            envelope: *envelope,
            waker,
            rest,
            staging: None,
            holds: 1,
            wants_zero_copy: false,
            is_direct: false,
        });
        self.await_reply(context, id as u32)
    }

    /// A few bytes may wait long for their step, and should not hold a whole inbox meanwhile.
    pub(super) fn compact(context: &mut Context, inbox: &mut Block, length: u32) -> Result<()> {
        let bytes = size_of::<Header>() + length as usize;
        if bytes <= inbox.span().bytes() / 4 {
            let small = context.memory.take(Pool::Work, bytes)?;
            small.front(bytes).copy_from(inbox.front(bytes));
            context.memory.give_back(std::mem::replace(inbox, small));
        }
        Ok(())
    }
}
