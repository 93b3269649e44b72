//! Calls that are prepared once and started many times.

use std::fmt;

use super::prepared::Prepared;
use super::{Buffers, Call, Failed, Output};
use crate::{Communicator, Result};

impl Communicator {
    /// Checks and plans a call once, to be started many times on the same buffers. No other rank takes
    /// part in this step.
    /// ```
    /// use fabcoll::{Op, call};
    ///
    /// let world = fabcoll::init()?;
    /// let mut total = world.persistent(call::allreduce(vec![0], vec![0], Op::Sum))?;
    /// for step in 0..10 {
    ///     total.input()[0] = step;
    ///     let running = total.start()?;
    ///     // ... compute something else ...
    ///     running.wait()?;
    ///     assert_eq!(total.output()[0], step * world.size());
    /// }
    /// # Ok::<(), fabcoll::Error>(())
    /// ```
    /// The buffers are out of reach while it runs:
    /// ```compile_fail,E0499
    /// # let world = fabcoll::init().unwrap();
    /// let mut call = world.persistent(fabcoll::call::bcast(vec![0_u8; 8], 0)).unwrap();
    /// let running = call.start().unwrap();
    /// call.output()[0] = 1;
    /// running.wait();
    /// ```
    pub fn persistent<B: Buffers + 'static>(&self, call: Call<'_, B>) -> Result<Persistent<B>, Failed<B>> {
        // SAFETY: the buffers borrow nothing that ever ends.
        unsafe { Prepared::new(self, call, true) }.map(Persistent)
    }
}

/// A prepared call that owns its buffers. See [`Communicator::persistent`].
#[must_use = "a persistent call does nothing until it is started"]
pub struct Persistent<B: Buffers>(Prepared<B>);

impl<B: Buffers> Persistent<B> {
    /// Starts the call and returns at once.
    pub fn start(&mut self) -> Result<Running<'_, B>> {
        self.0.start()?;
        Ok(Running(&mut self.0))
    }

    /// Starts the call and waits for its end.
    pub fn run(&mut self) -> Result<()> {
        self.start()?.wait()
    }

    /// The elements of the output, or of the only buffer.
    pub fn output(&mut self) -> &mut [B::Item] {
        self.0.output()
    }

    /// Hands the buffers back.
    pub fn into_buffers(self) -> B {
        self.0.into_buffers()
    }
}

impl<I: Output, O: Output<Item = I::Item>> Persistent<(I, O)> {
    /// The elements of the input.
    pub fn input(&mut self) -> &mut [I::Item] {
        self.0.input()
    }
}

impl<I: Output> Persistent<(I,)> {
    /// The elements that a send sends.
    pub fn input(&mut self) -> &mut [I::Item] {
        self.0.input()
    }
}

/// One run of a [`Persistent`] call.
///
/// If it is dropped, the next use of the call or its buffers waits for the run, and the next start
/// reports its error.
#[must_use = "only `wait` tells whether the call succeeded"]
pub struct Running<'a, B: Buffers>(&'a mut Prepared<B>);

impl<B: Buffers> Running<'_, B> {
    /// As [`Request::test`](super::Request::test).
    pub fn test(&mut self) -> bool {
        self.0.test()
    }

    /// Waits for the run to end.
    pub fn wait(self) -> Result<()> {
        self.0.wait()
    }
}

impl<B: Buffers> fmt::Debug for Persistent<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persistent").finish_non_exhaustive()
    }
}

impl<B: Buffers> fmt::Debug for Running<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Running").finish_non_exhaustive()
    }
}
