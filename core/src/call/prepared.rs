//! Keeps a call's buffers from the program for as long as the engine may touch them.
//!
//! Non-blocking, scoped and persistent calls are all safe wrappers of [`Prepared`].

use std::mem::{ManuallyDrop, MaybeUninit};

use super::memory::Memory;
use super::{Buffers, Call, Failed, Input, Output, Plain};
use crate::{Communicator, Result, raw};
use fabcoll_kernels::Reduction;

/// A call that can be started, and its buffers.
pub(super) struct Prepared<B: Buffers> {
    // Fields drop in this order: the call ends before its buffers are freed.
    flight: Flight<B::Item>,
    buffers: Parked<B>,
    /// Outlasts the engine's copy, so that what a user's operator owns is never dropped under the lock.
    _reduction: Option<Result<Reduction>>,
}

impl<B: Buffers> Prepared<B> {
    /// # Safety
    /// If the buffers borrow anything, the result is dropped or taken apart before that borrow ends.
    pub(super) unsafe fn new(
        communicator: &Communicator,
        call: Call<'_, B>,
        persistent: bool,
    ) -> Result<Self, Failed<B>> {
        let mut buffers = Parked(MaybeUninit::new(call.buffers));
        // SAFETY: the value was just put there.
        let memory = unsafe { buffers.0.assume_init_mut() }.memory();
        let request = call.arguments.untyped(communicator, &memory).and_then(|untyped| {
            // SAFETY: the elements keep their address and outlive the request, or leak with it. This
            // type lends them out only while the call is not running.
            unsafe { raw::prepare(communicator, &untyped, persistent) }
        });
        match request {
            Ok(request) => {
                let flight = Flight { request, memory, running: false, outcome: Ok(()) };
                Ok(Self { flight, buffers, _reduction: call.arguments.reduction })
            }
            Err(error) => Err(Failed { error, buffers: buffers.into_inner() }),
        }
    }

    /// Starts the call, after any earlier run of it has ended.
    pub(super) fn start(&mut self) -> Result<()> {
        self.wait()?;
        self.flight.running = true;
        if let Err(error) = self.flight.request.start() {
            self.flight.settle();
            self.flight.outcome = Ok(());
            return Err(error);
        }
        Ok(())
    }

    /// Advances the call, and says whether it is over.
    pub(super) fn test(&mut self) -> bool {
        if self.flight.running {
            match self.flight.request.test() {
                Ok(false) => {}
                over => self.flight.land(over.map(drop)),
            }
        }
        !self.flight.running
    }

    /// Waits for the call to end. An error is reported once.
    pub(super) fn wait(&mut self) -> Result<()> {
        self.flight.settle();
        std::mem::replace(&mut self.flight.outcome, Ok(()))
    }

    pub(super) fn into_buffers(self) -> B {
        drop(self.flight);
        self.buffers.into_inner()
    }

    /// The output, once the call is over.
    pub(super) fn output(&mut self) -> &mut [B::Item] {
        self.flight.settle();
        // SAFETY: the call is not running and cannot be started while `self` is borrowed.
        unsafe { &mut *self.flight.memory.output }
    }
}

impl<I: Output, O: Output<Item = I::Item>> Prepared<(I, O)> {
    /// The input, once the call is over.
    pub(super) fn input(&mut self) -> &mut [<I as Input>::Item] {
        self.flight.settle();
        // SAFETY: as for the output, since this input is a writable buffer too.
        self.flight.memory.input.map_or(&mut [], |input| unsafe { &mut *input })
    }
}

impl<I: Output> Prepared<(I,)> {
    /// The same for a send.
    pub(super) fn input(&mut self) -> &mut [<I as Input>::Item] {
        self.flight.settle();
        // SAFETY: as above.
        self.flight.memory.input.map_or(&mut [], |input| unsafe { &mut *input })
    }
}

/// The engine's side of the call.
struct Flight<T: Plain> {
    request: raw::Request,
    memory: Memory<T>,
    running: bool,
    /// Of the latest run, until it is reported.
    outcome: Result<()>,
}

impl<T: Plain> Flight<T> {
    fn settle(&mut self) {
        if self.running {
            let outcome = self.request.wait();
            self.land(outcome);
        }
    }

    fn land(&mut self, outcome: Result<()>) {
        // SAFETY: the request has reported its end, and `Prepared` holds the buffers longer than this.
        self.outcome = unsafe { self.memory.checked(outcome) };
        self.running = false;
    }
}

impl<T: Plain> Drop for Flight<T> {
    fn drop(&mut self) {
        self.settle();
    }
}

/// Always holds a value. Moving a bare `Box` or `&mut` would tell the compiler that no other pointer
/// reaches its elements; moving this does not.
struct Parked<B>(MaybeUninit<B>);

impl<B> Parked<B> {
    fn into_inner(self) -> B {
        // SAFETY: there is a value, and `ManuallyDrop` keeps it from being dropped here as well.
        unsafe { ManuallyDrop::new(self).0.assume_init_read() }
    }
}

impl<B> Drop for Parked<B> {
    fn drop(&mut self) {
        // SAFETY: there is a value, and this is its last use.
        unsafe { self.0.assume_init_drop() }
    }
}
