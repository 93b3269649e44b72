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
#[repr(C, align(128))]
pub(super) struct Loan {
    scratch: sys::fi_context2,
    /// Only a gathered send has a second part.
    pub local: [sys::iovec; 2],
    pub descriptor: *mut c_void,
    pub remote: sys::fi_rma_iov,
}

/// In place of a link, for a record whose operation has not ended.
const IN_FLIGHT: u32 = u32::MAX;
const END_OF_LIST: u32 = u32::MAX - 1;

#[derive(Clone, Copy, Debug)]
struct Record {
    /// Stale unless it is in flight.
    operation: Operation,
    /// The next unused record of its direction.
    next: u32,
}

#[derive(Debug)]
pub(super) struct Operations {
    /// One for each record. A `Vec` that never grows: moving a `Box` would assert that nobody else points
    /// into it.
    loans: Vec<UnsafeCell<Loan>>,
    records: Vec<Record>,
    /// The first unused record for a transmit, and that for a receive.
    free: [u32; 2],
}

// SAFETY: the pointers in a loan are only ever handed to the provider.
unsafe impl Send for Operations {}

impl Operations {
    pub fn new(limits: &Limits) -> Self {
        let (transmits, all) =
            (limits.max_transmits as u32, (limits.max_transmits + limits.max_receives) as u32);
        let operation =
            Operation { kind: Kind::Send, token: 0, bytes: 0, peer: None, region: None, mark: None };
        let link = |next| if next == transmits || next == all { END_OF_LIST } else { next };
        Self {
            loans: (0..all).map(|_| UnsafeCell::default()).collect(),
            records: (1..=all).map(|next| Record { operation, next: link(next) }).collect(),
            free: [0, transmits],
        }
    }

    /// Takes a record, unless as many operations of this direction are in flight as may be.
    #[inline(always)]
    pub fn begin(&mut self, operation: Operation) -> Option<*mut Loan> {
        let first = &mut self.free[usize::from(operation.kind == Kind::Receive)];
        let slot = *first as usize;
        let record = self.records.get_mut(slot)?;
        *first = record.next;
        *record = Record { operation, next: IN_FLIGHT };
        Some(UnsafeCell::raw_get(self.loans.as_ptr().wrapping_add(slot)))
    }

    /// Gives a record back. `None` if `context` is not that of an operation in flight.
    #[inline(always)]
    pub fn end(&mut self, context: *mut c_void) -> Option<&Operation> {
        let slot = context.addr().wrapping_sub(self.loans.as_ptr().addr()) / size_of::<Loan>();
        let record = self.records.get_mut(slot).filter(|record| record.next == IN_FLIGHT)?;
        let first = &mut self.free[usize::from(record.operation.kind == Kind::Receive)];
        record.next = std::mem::replace(first, slot as u32);
        Some(&record.operation)
    }

    pub fn in_flight(&self) -> impl Iterator<Item = &Operation> {
        self.records.iter().filter(|record| record.next == IN_FLIGHT).map(|record| &record.operation)
    }

    /// Leaks the loans, for when the provider may still hold them.
    pub fn leak(&mut self) {
        std::mem::take(&mut self.loans).leak();
    }
}
