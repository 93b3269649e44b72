//! A sendrecv is two calls to the engine, since its messages belong to two queues.

use super::Job;
use crate::Result;
use crate::engine::{Buffer, Call, CallId, Counts, Engine, GroupId};

/// The calls that the engine is given for a send, a recv or a sendrecv. Their `root` is the peer.
pub(crate) enum Halves<'a> {
    One(Call<'a>),
    Both { send: Call<'a>, recv: Call<'a> },
}

impl<'a> Halves<'a> {
    /// For `rank` of a communicator of `size`.
    #[inline]
    pub fn of(call: &Call<'a>, rank: usize, size: usize) -> Result<Self, String> {
        let (input, output) = (call.input.unwrap_or(Buffer::NONE), call.output);
        let half = |root, input, output| Call { root, input: Some(input), output, ..*call };
        let (to, from) = (input.peer(), output.peer());
        if let Some(peer) = to.max(from).filter(|peer| *peer >= size) {
            return Err(format!("{}: rank {peer} is out of range: give a rank below {size}", call.name()));
        }
        Ok(match (to, from) {
            (None, None) => Self::One(half(rank, Buffer::NONE, Buffer::NONE)),
            _ if to == Some(rank) && from == to => Self::One(half(rank, input, output)),
            _ if to == Some(rank) || from == Some(rank) => {
                return Err(format!(
                    "{}: rank {rank} names itself at one end only; to send to itself, it gives both in one sendrecv",
                    call.name()
                ));
            }
            (Some(to), None) => Self::One(half(to, input, Buffer::NONE)),
            (None, Some(from)) => Self::One(half(from, Buffer::NONE, output)),
            _ if overlap(&input, &output, call.element) => {
                return Err("sendrecv: the input and the output overlap; keep them apart".into());
            }
            (Some(to), Some(from)) => {
                Self::Both { send: half(to, input, Buffer::NONE), recv: half(from, Buffer::NONE, output) }
            }
        })
    }
}

#[inline]
fn overlap(input: &Buffer, output: &Buffer, element: usize) -> bool {
    let bytes = |buffer: &Buffer| match buffer.counts {
        Counts::Message { count, .. } if buffer.layout.is_none() => {
            buffer.start.addr()..buffer.start.addr().saturating_add(count.saturating_mul(element))
        }
        _ => 0..0,
    };
    let (read, written) = (bytes(input), bytes(output));
    read.start.max(written.start) < read.end.min(written.end)
}

/// A short send is over at once, which leaves the recv to run alone. A long one would get ahead of the receive that
/// the peer's data needs.
fn in_order(engine: &Engine, send: CallId, recv: CallId) -> [CallId; 2] {
    if engine.is_short(send) { [send, recv] } else { [recv, send] }
}

impl Job {
    /// Makes a blocking sendrecv.
    ///
    /// # Safety
    /// As for [`raw::run`](crate::raw::run).
    pub unsafe fn run_both(&self, group: GroupId, send: &Call, recv: &Call) -> Result<()> {
        self.shielded(|| {
            // SAFETY: the caller's promise, and both calls are released before this returns.
            let (engine, send) = unsafe { self.prepare_in(self.enter()?, group, send, false)? };
            // SAFETY: as above.
            let entered = unsafe { self.prepare_in(engine, group, recv, false) };
            let (mut engine, recv) = entered.inspect_err(|_| self.release(send))?;
            let [first, second] = in_order(&engine, send, recv);
            let started = engine.start(first, 0).and_then(|_| engine.start(second, self.tries()));
            self.settle(&mut engine, started);
            let mut engine =
                self.wait_until(engine, |engine| !engine.is_running(send) && !engine.is_running(recv));
            let outcome = engine.outcome(recv).and(engine.outcome(send));
            let released = engine.release(recv).and(engine.release(send));
            self.settle(&mut engine, released);
            self.watchdog.mind(&mut engine);
            outcome
        })
    }

    pub fn start_both(&self, send: CallId, recv: CallId) -> Result<()> {
        self.start_all(|engine| in_order(engine, send, recv))
    }
}
