//! The records of the operations in flight. They are made once, and their number is the cap that
//! keeps the completion queue from overrunning.

use std::cell::UnsafeCell;
use std::ffi::c_void;

use fabcoll_fabric_sys as sys;

use super::{Limits, Peer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Send,
    /// A send whose caller polls until it is answered.
    Request,
    Receive,
    Write,
    Read,
}

impl Kind {
    pub fn call(self) -> &'static str {
        match self {
            Self::Send | Self::Request => "fi_tsendmsg",
            Self::Receive => "fi_trecvmsg",
            Self::Write => "fi_writemsg",
            Self::Read => "fi_readmsg",
        }
    }
}

/// What we remember about an operation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operation {
    pub kind: Kind,
    pub token: u64,
    pub bytes: usize,
    pub peer: Option<Peer>,
    pub region: Option<u32>,
    /// See [`Backlog::mark_for`](super::backlog::Backlog::mark_for).
    pub mark: Option<u64>,
}

/// What the provider may use until the operation's completion has been read. Its address is the
/// operation's context.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Loan {
    scratch: sys::fi_context2,
    pub local: sys::iovec,
    pub descriptor: *mut c_void,
    pub remote: sys::fi_rma_iov,
}

#[derive(Debug)]
pub(super) struct Operations {
    /// A `Vec` that never grows: moving a `Box` would assert that nobody else points into it.
    loans: Vec<UnsafeCell<Loan>>,
    in_flight: Vec<Option<Operation>>,
    /// The unused slots for transmits, and those for receives.
    free: [Vec<u32>; 2],
}

// SAFETY: the pointers in a loan are only ever handed to the provider.
unsafe impl Send for Operations {}

impl Operations {
    pub fn new(limits: &Limits) -> Self {
        let (transmits, all) =
            (limits.max_transmits as u32, (limits.max_transmits + limits.max_receives) as u32);
        Self {
            loans: (0..all).map(|_| UnsafeCell::default()).collect(),
            in_flight: vec![None; all as usize],
            free: [(0..transmits).rev().collect(), (transmits..all).rev().collect()],
        }
    }

    /// Takes a record, unless as many operations of this direction are in flight as may be.
    #[inline]
    pub fn begin(&mut self, operation: Operation) -> Option<*mut Loan> {
        let slot = self.free[usize::from(operation.kind == Kind::Receive)].pop()? as usize;
        self.in_flight[slot] = Some(operation);
        Some(self.loans[slot].get())
    }

    /// Gives a record back. `None` if `context` is not that of an operation in flight.
    #[inline]
    pub fn end(&mut self, context: *mut c_void) -> Option<Operation> {
        let slot = context.addr().wrapping_sub(self.loans.as_ptr().addr()) / size_of::<Loan>();
        let operation = self.in_flight.get_mut(slot)?.take()?;
        self.free[usize::from(operation.kind == Kind::Receive)].push(slot as u32);
        Some(operation)
    }

    pub fn are_any_in_flight(&self) -> bool {
        self.in_flight.iter().any(Option::is_some)
    }

    /// Leaks the loans, for when the provider may still hold them.
    pub fn leak(&mut self) {
        std::mem::take(&mut self.loans).leak();
    }
}
