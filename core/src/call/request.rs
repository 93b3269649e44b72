//! Non-blocking calls that own their buffers.

use std::fmt;

use super::prepared::Prepared;
use super::{Buffers, Call};
use crate::{Communicator, Error, Result};

impl Communicator {
    /// Starts a call and returns at once. The request owns the buffers until it hands them back.
    ///
    /// So a buffer in flight cannot be touched or dropped:
    /// ```compile_fail,E0382
    /// # let world = fabcoll::init().unwrap();
    /// let data = vec![0_u8; 8];
    /// let request = world.start(fabcoll::call::bcast(data, 0));
    /// drop(data);
    /// ```
    /// A request can be leaked, so it cannot borrow; [`scope`](Self::scope) is for that:
    /// ```compile_fail,E0597
    /// # let world = fabcoll::init().unwrap();
    /// let mut data = vec![0_u8; 8];
    /// std::mem::forget(world.start(fabcoll::call::bcast(&mut data, 0)));
    /// ```
    pub fn start<B: Buffers + 'static>(&self, call: Call<'_, B>) -> Result<Request<B>, Failed<B>> {
        // SAFETY: the buffers borrow nothing that ever ends.
        unsafe { Request::start(self, call) }
    }
}

/// A call in flight. Dropping it waits for the call and discards the outcome.
///
/// The call advances whenever this process tests or waits for any call, and all the time if it has a
/// progress thread.
///
/// A short call holds about 3 KiB until it is dropped. During a panic, the wait in `drop` fails the job after 5 s
/// without progress. An early return, as by `?`, waits like any other: if the peers never join, the call stalls.
#[must_use = "dropping a request waits for it; call `wait` to get the buffers back"]
pub struct Request<B: Buffers>(Prepared<B>);

impl<B: Buffers> Request<B> {
    /// # Safety
    /// As for [`Prepared::new`].
    pub(super) unsafe fn start(communicator: &Communicator, call: Call<'_, B>) -> Result<Self, Failed<B>> {
        // SAFETY: the caller promises it.
        let mut prepared = unsafe { Prepared::new(communicator, call, false) }?;
        match prepared.start() {
            Ok(()) => Ok(Self(prepared)),
            Err(error) => Err(Failed { error, buffers: prepared.into_buffers() }),
        }
    }

    /// Advances the call without blocking. True if it has ended, well or not, so that
    /// [`wait`](Self::wait) returns at once.
    pub fn test(&mut self) -> bool {
        self.0.test()
    }

    /// Waits for the call to end and hands its buffers back.
    pub fn wait(mut self) -> Result<B, Failed<B>> {
        Failed::attach(self.0.wait(), self.0.into_buffers())
    }
}

impl<B: Buffers> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

/// Why a call failed, with its buffers. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct Failed<B> {
    /// The cause.
    pub error: Error,
    /// Nothing touches them any more. An output holds valid but unspecified elements.
    pub buffers: B,
}

impl<B> Failed<B> {
    #[inline]
    pub(super) fn attach(outcome: Result<()>, buffers: B) -> Result<B, Self> {
        match outcome {
            Ok(()) => Ok(buffers),
            Err(error) => Err(Self { error, buffers }),
        }
    }
}

impl<B> From<Failed<B>> for Error {
    fn from(failed: Failed<B>) -> Self {
        failed.error
    }
}

impl<B> fmt::Debug for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failed").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<B> fmt::Display for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for Failed<B> {}
