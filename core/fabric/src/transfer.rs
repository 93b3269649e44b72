//! Posting operations and learning of their end. Nothing here allocates.

use std::ffi::c_void;
use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::completion_queue::{Batch, Failure};
use super::operations::{Kind, Loan, Operation};
use super::{Buffer, Endpoint, Error, Limits, Peer, Remote, Result, Writes};

/// Whether an operation was posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Posting {
    /// It will end in a [`Completion::Done`] or in an error from [`Endpoint::poll`].
    Accepted,
    /// Nothing happened; poll, then try again. This is normal on first contact with a peer, and
    /// goes on for ever if the peer is dead.
    Later,
}

/// Something that [`Endpoint::poll`] saw. Completions come in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Completion {
    /// An operation has ended, and its buffer is free.
    #[non_exhaustive]
    Done {
        /// The number that it was posted with.
        token: u64,
        /// How many bytes it moved.
        bytes: usize,
    },
    /// A peer's write is visible here, and this is its notice.
    Landed(u32),
}

/// What an operation is aimed at.
#[derive(Clone, Copy)]
enum Target {
    Tag(u64),
    /// A tag, for a message that goes on with unregistered bytes from elsewhere.
    Gathered {
        tag: u64,
        tail: *const [u8],
    },
    Memory {
        remote: Remote,
        notice: Option<u32>,
    },
}

impl Target {
    /// What follows the operation's buffer.
    #[inline(always)]
    fn tail(self) -> sys::iovec {
        match self {
            Self::Gathered { tail, .. } => {
                sys::iovec { iov_base: tail.cast_mut().cast(), iov_len: tail.len() }
            }
            _ => sys::iovec::default(),
        }
    }
}

impl Endpoint {
    /// Posts a tagged send. Once it is done, the message arrives without further calls here.
    #[inline]
    pub fn send(&mut self, peer: Peer, tag: u64, from: Buffer, token: u64) -> Result<Posting> {
        self.post(Kind::Send, Some(peer), from, Target::Tag(tag), self.sent, token)
    }

    /// Like [`send`](Self::send), for a caller that will go on polling until the peer has answered.
    #[inline]
    #[doc(hidden)]
    pub fn request(&mut self, peer: Peer, tag: u64, from: Buffer, token: u64) -> Result<Posting> {
        self.post(Kind::Request, Some(peer), from, Target::Tag(tag), self.sent, token)
    }

    /// Like [`send`](Self::send), for one message that is `head` and then `tail`, if the provider
    /// [gathers](super::Provider::gathers).
    ///
    /// # Safety
    /// `tail` stays readable until the send is done or the endpoint has closed.
    #[doc(hidden)]
    pub unsafe fn send_gathered(
        &mut self,
        peer: Peer,
        tag: u64,
        head: Buffer,
        tail: *const [u8],
        token: u64,
    ) -> Result<Posting> {
        self.post(Kind::Send, Some(peer), head, Target::Gathered { tag, tail }, self.sent, token)
    }

    /// Sends a copy of at most [`max_inject`](super::Limits::max_inject) bytes, and reports no completion.
    ///
    /// The message normally leaves at once. Keep polling now and then in case it has not.
    #[inline]
    pub fn inject(&mut self, peer: Peer, tag: u64, data: &[u8]) -> Result<Posting> {
        if data.len() > self.provider().limits.max_inject || tag & self.beyond_tags != 0 {
            return Err(self.unfit_to_inject());
        }
        let address = self.addresses.address_of(peer)?;
        // SAFETY: the endpoint is open, and libfabric is done with the data when it returns.
        let status =
            unsafe { sys::fi_tinject(self.handle.raw(), data.as_ptr().cast(), data.len(), address, tag) };
        if status != 0 {
            return self.refusal("fi_tinject", status, Some(peer));
        }
        if let Some(backlog) = &mut self.backlog {
            backlog.posted(peer, data.len());
        }
        Ok(Posting::Accepted)
    }

    #[cold]
    fn unfit_to_inject(&self) -> Error {
        let (name, Limits { max_inject, tag_bits, .. }) = (self.provider().name(), self.provider().limits);
        Error::invalid(format_args!(
            "{name} injects at most {max_inject} bytes, under tags of {tag_bits} bits"
        ))
    }

    #[cold]
    fn refusal(&self, call: &'static str, status: isize, peer: Option<Peer>) -> Result<Posting> {
        match -status as i32 {
            sys::FI_EAGAIN => Ok(Posting::Later),
            code => Err(self.provider().error(call, code).concerning(None, peer)),
        }
    }

    /// Posts a receive for a message with exactly this tag, from any peer. A longer message is an
    /// error, except on ucx if it came before its receive. Post receives early: providers hold few messages that
    /// have none.
    #[inline]
    pub fn receive(&mut self, tag: u64, into: Buffer, token: u64) -> Result<Posting> {
        self.post(Kind::Receive, None, into, Target::Tag(tag), 0, token)
    }

    /// Like [`receive`](Self::receive), for a message from this peer alone. It needs
    /// [`matches_by_source`](super::Limits::matches_by_source), and a tag of at most 63 bits.
    #[inline]
    pub fn receive_from(&mut self, peer: Peer, tag: u64, into: Buffer, token: u64) -> Result<Posting> {
        // libfabric would ignore the peer in silence.
        if !self.provider().limits.matches_by_source {
            let name = self.provider().name();
            return Err(Error::invalid(format_args!(
                "{name} cannot match by sender; give each its own tags"
            )));
        }
        // From libfabric 2.3, efa, rxm and shm can take such a tag for that of another receive, and crash.
        if tag >> 63 != 0 {
            return Err(Error::invalid("a receive that names its sender takes tags of at most 63 bits"));
        }
        self.post(Kind::Receive, Some(peer), into, Target::Tag(tag), 0, token)
    }

    /// Like [`write`](Self::write), for a caller that relies on
    /// [`sends_follow_writes`](super::Limits::sends_follow_writes). The peer confirms nothing.
    #[doc(hidden)]
    #[inline]
    pub fn write_in_order(&mut self, peer: Peer, from: Buffer, to: Remote, token: u64) -> Result<Posting> {
        self.post(
            Kind::Write,
            Some(peer),
            from,
            Target::Memory { remote: to, notice: None },
            self.sent,
            token,
        )
    }

    /// Posts a one-sided write. A message that is sent once it is done arrives after the data.
    #[inline]
    pub fn write(&mut self, peer: Peer, from: Buffer, to: Remote, token: u64) -> Result<Posting> {
        let target = Target::Memory { remote: to, notice: None };
        self.post(Kind::Write, Some(peer), from, target, sys::FI_DELIVERY_COMPLETE, token)
    }

    /// Posts a one-sided write that gives the peer a [`Completion::Landed`]. It needs
    /// [`Writes::WithNotice`].
    #[inline]
    pub fn write_with_notice(
        &mut self,
        peer: Peer,
        from: Buffer,
        to: Remote,
        notice: u32,
        token: u64,
    ) -> Result<Posting> {
        let target = Target::Memory { remote: to, notice: Some(notice) };
        self.post(Kind::Write, Some(peer), from, target, self.sent | sys::FI_REMOTE_CQ_DATA, token)
    }

    /// Posts a one-sided read. Once it is done, the data is in place.
    #[inline]
    pub fn read(&mut self, peer: Peer, into: Buffer, from: Remote, token: u64) -> Result<Posting> {
        self.post(Kind::Read, Some(peer), into, Target::Memory { remote: from, notice: None }, 0, token)
    }

    /// Drives progress once, without blocking, and reports up to 32 completions.
    ///
    /// # Errors
    /// An error with a token has ended that operation alone. After any other, close the endpoint.
    #[inline]
    pub fn poll(&mut self, mut report: impl FnMut(Completion)) -> Result<()> {
        let mut batch = Batch::uninit();
        for entry in self.completions.read(&mut batch).map_err(|failure| self.explain(failure))? {
            // FI_REMOTE_CQ_DATA would not do: `sockets` sets it at the writer too.
            if entry.flags & sys::FI_REMOTE_WRITE != 0 {
                report(Completion::Landed(entry.data as u32));
                continue;
            }
            let Some(operation) = self.operations.end(entry.op_context) else {
                return Err(self
                    .provider()
                    .error("fi_cq_read", sys::FI_EIO)
                    .noting("it completed an unknown operation"));
            };
            self.regions.count(operation.region, -1);
            let bytes = if operation.kind == Kind::Receive { entry.len } else { operation.bytes };
            if let Some(mark) = operation.mark
                && let (Some(backlog), Some(peer)) = (&mut self.backlog, operation.peer)
            {
                backlog.acknowledged(peer, mark);
            }
            report(Completion::Done { token: operation.token, bytes });
        }
        if let Some(events) = &mut self.events {
            events.check(&self.domain.provider)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn post(
        &mut self,
        kind: Kind,
        peer: Option<Peer>,
        buffer: Buffer,
        target: Target,
        mut flags: u64,
        token: u64,
    ) -> Result<Posting> {
        let bytes = buffer.bytes + target.tail().iov_len;
        self.check_limits(bytes, target)?;
        let is_inbound = matches!(kind, Kind::Receive | Kind::Read);
        let descriptor = self.regions.descriptor(&self.domain.provider, buffer, is_inbound)?;
        let address = peer.map_or(Ok(sys::FI_ADDR_UNSPEC), |peer| self.addresses.address_of(peer))?;
        let backlog = self.backlog.as_mut().zip(peer).filter(|_| !is_inbound);
        let mark = backlog
            .as_ref()
            .filter(|_| kind != Kind::Request)
            .and_then(|(backlog, peer)| backlog.mark_for(*peer, bytes));
        if mark.is_some() && flags & sys::FI_INJECT_COMPLETE != 0 {
            flags ^= sys::FI_INJECT_COMPLETE | sys::FI_TRANSMIT_COMPLETE;
        }

        let hides_descriptor = match target {
            Target::Tag(_) => self.hides_descriptors,
            Target::Gathered { .. } => true,
            Target::Memory { .. } => false,
        };

        let operation = Operation { kind, token, bytes, peer, region: buffer.region, mark };
        let Some(loan) = self.operations.begin(operation) else { return Ok(Posting::Later) };
        // SAFETY: the loan was unused, and stays in place until the operation ends. So does the
        // buffer: its region cannot close meanwhile, or else its maker has promised.
        let status = unsafe {
            (*loan).local[0] = sys::iovec { iov_base: buffer.pointer().cast(), iov_len: buffer.bytes };
            (*loan).descriptor = descriptor;
            let descriptors = if hides_descriptor { null_mut() } else { &raw mut (*loan).descriptor };
            start(self.handle.raw(), kind, address, loan, descriptors, target, flags | sys::FI_COMPLETION)
        };
        if status != 0 {
            self.operations.end(loan.cast());
            return self.refusal(kind.call(), status, peer);
        }
        self.regions.count(buffer.region, 1);
        if let Some((backlog, peer)) = backlog {
            backlog.posted(peer, bytes);
        }
        Ok(Posting::Accepted)
    }

    #[inline(always)]
    fn check_limits(&self, bytes: usize, target: Target) -> Result<()> {
        let (limits, provider) = (&self.provider().limits, self.provider().name());
        let refuse = |what: std::fmt::Arguments| Err(Error::invalid(format_args!("{provider} {what}")));
        match target {
            _ if bytes > limits.max_message => {
                refuse(format_args!("moves at most {} bytes at once; split the transfer", limits.max_message))
            }
            Target::Gathered { .. } if !self.provider().gathers() => {
                refuse(format_args!("sends from one buffer at a time"))
            }
            Target::Tag(tag) | Target::Gathered { tag, .. } if tag & self.beyond_tags != 0 => {
                refuse(format_args!("has tags of {} bits, and {tag:#x} is wider", limits.tag_bits))
            }
            Target::Memory { .. } if limits.writes == Writes::Unsupported => {
                refuse(format_args!("has no usable one-sided operations; send and receive instead"))
            }
            // verbs crashes on these.
            Target::Memory { .. } if bytes == 0 => refuse(format_args!("cannot write or read 0 bytes")),
            Target::Memory { notice: Some(_), .. } if limits.writes != Writes::WithNotice => {
                refuse(format_args!("cannot carry a notice in a write; write, then send"))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn explain(&mut self, failure: Failure) -> Error {
        let operation = self.operations.end(failure.context).copied();
        self.regions.count(operation.and_then(|operation| operation.region), -1);
        let call = operation.map_or("fi_cq_read", |operation| operation.kind.call());
        let error = failure.detail.iter().fold(self.provider().error(call, failure.code), Error::noting);
        error.concerning(
            operation.map(|operation| operation.token),
            operation.and_then(|operation| operation.peer),
        )
    }
}

/// Makes the call for `kind` and returns its status.
///
/// # Safety
/// `endpoint` is open. `loan` describes the local buffer, and both last until the operation ends.
/// `desc` is null or points into the loan.
#[inline(always)]
unsafe fn start(
    endpoint: *mut sys::fid_ep,
    kind: Kind,
    addr: sys::fi_addr_t,
    loan: *mut Loan,
    desc: *mut *mut c_void,
    target: Target,
    flags: u64,
) -> isize {
    // SAFETY: the caller's promise.
    unsafe {
        let (msg_iov, context) = ((&raw const (*loan).local).cast(), loan.cast());
        let len = (*loan).local[0].iov_len;
        // An empty buffer needs no descriptor only if the provider is not shown it.
        let mut iov_count = usize::from(len > 0);
        if matches!(target, Target::Gathered { .. }) {
            ((*loan).local[1], iov_count) = (target.tail(), 2);
        }
        match target {
            Target::Tag(tag) | Target::Gathered { tag, .. } => {
                let message =
                    sys::fi_msg_tagged { msg_iov, desc, iov_count, addr, tag, ignore: 0, context, data: 0 };
                let call = if kind == Kind::Receive { sys::fi_trecvmsg } else { sys::fi_tsendmsg };
                call(endpoint, &message, flags)
            }
            Target::Memory { remote, notice } => {
                (*loan).remote = sys::fi_rma_iov { addr: remote.address, len, key: remote.key };
                let (rma_iov, data) = (&raw const (*loan).remote, notice.map_or(0, u64::from));
                let message = sys::fi_msg_rma {
                    msg_iov,
                    desc,
                    iov_count,
                    addr,
                    rma_iov,
                    rma_iov_count: 1,
                    context,
                    data,
                };
                let call = if kind == Kind::Write { sys::fi_writemsg } else { sys::fi_readmsg };
                call(endpoint, &message, flags)
            }
        }
    }
}
