//! The eager protocol: the data travels inside a packet, to a receive that is always posted.
//!
//! It applies up to the model's `eager_limit`. It costs one message and one latency, and a copy at each end,
//! except that a reduction reads the packet where it lies. A packet that the provider can inject has no
//! completion.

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
    pub(crate) fn send_eager(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        data: Span,
        waker: Waker,
    ) -> Result<bool> {
        context.counters.tagged_bytes += u64::from(envelope.length);
        context.counters.staged_bytes += u64::from(envelope.length);
        let contact = self.contacts.of(envelope.peer.job_rank);
        let has_credit = contact.credits.spend(cost(data.bytes()), self.credits);
        self.wants_news |= contact.is_short_of_credits(self.credits);
        let is_open = match has_credit {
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
