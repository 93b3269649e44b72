//! Registers memory, as late and as little as the fabric allows.

use fabcoll_base::Result;
use fabcoll_base::system::protection::is_writable;
use rustc_hash::FxHashMap;

use super::Network;
use super::allowance::Allowance;
use super::wire::{Access, LocalBuffer, NOWHERE, Registration, Remote, skip};
use crate::context::Context;
use crate::memory::{LoanTerms, Origin, Pool};
use crate::span::{AreaId, Span};

pub(super) struct Registrations {
    /// By area. `None` is a caller's buffer that could not be registered, and is staged instead.
    by_area: FxHashMap<u32, Option<Registration>>,
    allowance: Allowance,
}

/// Memory that the fabric can use directly.
#[derive(Clone, Copy)]
pub(super) struct Reachable {
    pub local: LocalBuffer,
    /// Meaningful if it was asked for in order to receive writes.
    pub remote: Remote,
}

impl Registrations {
    pub fn new(limit: Option<usize>) -> Self {
        Self { by_area: FxHashMap::default(), allowance: Allowance::new(limit) }
    }
}

impl Network {
    /// Whether a caller's buffer is worth registering, should a transfer want that.
    #[inline]
    pub(crate) fn may_register(&self, bytes: usize, loan: LoanTerms) -> bool {
        !self.limits.is_eager(bytes)
            && (self.abilities.needs_local_regions || self.limits.one_sided && loan.is_written)
            && (loan.is_persistent || bytes >= self.limits.pins_from)
    }

    /// Whether the fabric can send this as it lies.
    #[inline]
    pub(crate) fn can_send_from(&mut self, context: &mut Context, span: Span) -> Result<bool> {
        if self.limits.is_eager(span.bytes()) {
            return Ok(true);
        }
        let is_refused = self.abilities.needs_writable_sources && may_be_read_only(context, span);
        Ok(!is_refused && self.as_source(context, span)?.is_some())
    }

    /// `span` for a send, a write or the receive of a packet.
    #[inline]
    pub(super) fn as_source(&mut self, context: &mut Context, span: Span) -> Result<Option<LocalBuffer>> {
        Ok(self.reach(context, span, self.abilities.needs_local_regions)?.map(|reachable| reachable.local))
    }

    /// Like `as_source`, for memory that has been [found](Self::can_send_from) fit, or is a pool's.
    #[inline]
    pub(super) fn local(&mut self, context: &mut Context, span: Span) -> Result<LocalBuffer> {
        Ok(self.as_source(context, span)?.expect("what cannot be registered is staged"))
    }

    /// `span` for a peer to deliver into. Peers must not be able to write to the work pool.
    pub(super) fn as_target(&mut self, context: &mut Context, span: Span) -> Result<Option<Reachable>> {
        if self.limits.one_sided && context.memory.origin(span) == Some(Origin::Pool(Pool::Work)) {
            return Ok(None);
        }
        self.reach(context, span, self.abilities.needs_local_regions || self.limits.one_sided)
    }

    #[inline]
    fn reach(&mut self, context: &mut Context, span: Span, needs_region: bool) -> Result<Option<Reachable>> {
        let mut local = LocalBuffer { start: span.start(), bytes: span.bytes(), region: None };
        if !needs_region {
            return Ok(Some(Reachable { local, remote: NOWHERE }));
        }
        let Some(&crate::memory::Area { whole, origin, .. }) = context.memory.area(span) else {
            return Ok(None);
        };
        let registration = match self.registrations.by_area.get(&span.area.0) {
            Some(known) => *known,
            None => self.register(context, whole, origin)?,
        };
        Ok(registration.map(|Registration { id, remote }| {
            local.region = Some(id);
            Reachable { local, remote: skip(remote, span.start().addr() - whole.start().addr()) }
        }))
    }

    /// A pool has to be registered. A caller's buffer can be staged instead.
    #[cold]
    fn register(
        &mut self,
        context: &mut Context,
        whole: Span,
        origin: Origin,
    ) -> Result<Option<Registration>> {
        let access = match origin {
            Origin::Lent(LoanTerms { is_written: false, .. }) => Access::Source,
            Origin::Pool(Pool::Work | Pool::Slots | Pool::StreamedSlots) => Access::Local,
            _ if self.limits.one_sided => Access::Remote,
            _ => Access::Local,
        };
        let Registrations { by_area, allowance } = &mut self.registrations;
        // SAFETY: an area is deregistered before it is removed.
        let mut register = || unsafe { self.operations.wire.register(whole.start(), whole.bytes(), access) };
        let registration = match origin {
            Origin::Pool(_) => Some(register()?),
            _ => allowance.covers(whole.bytes()).then(register).and_then(Result::ok),
        };
        if let Some(Registration { id, .. }) = registration {
            context.counters.registrations += 1;
            if !matches!(origin, Origin::Pool(_)) {
                allowance.take(id, whole.bytes());
            }
        }
        by_area.insert(whole.area.0, registration);
        Ok(registration)
    }

    /// Releases the area of `span`, which no operation uses.
    pub(crate) fn deregister(&mut self, span: Span) -> Result<()> {
        let AreaId(area) = span.area;
        let Some(registration) = self.registrations.by_area.remove(&area).flatten() else { return Ok(()) };
        self.registrations.allowance.give_back(registration.id);
        self.operations.wire.deregister(registration)
    }
}

fn may_be_read_only(context: &Context, span: Span) -> bool {
    let is_ours = matches!(context.memory.origin(span), Some(Origin::Pool(_) | Origin::Heap));
    // SAFETY: a span is mapped.
    !is_ours && !unsafe { is_writable(span.start(), span.bytes()) }
}
