//! Messages from one rank to another.

use super::{Call, Input, Output};
use crate::Collective::Sendrecv;
use crate::raw::Counts;

/// Sends `input` to the rank `to`, whose [`recv`] must be as long. If `to` is `None`, nothing is sent.
///
/// A communicator's messages from one rank to another are received in the order in which they were started, whatever
/// other calls come between. A send may not end until its `recv` has started, so ranks that send to each other use
/// [`sendrecv`] or start their calls without waiting.
pub fn send<I: Input>(input: I, to: impl Into<Option<usize>>) -> Call<'static, (I,)> {
    between((input,), [to.into(), None])
}

/// Fills `output` with the next message of the rank `from`. If `from` is `None`, `output` does not change.
pub fn recv<O: Output>(output: O, from: impl Into<Option<usize>>) -> Call<'static, O> {
    between(output, [None, from.into()])
}

/// A [`send`] and a [`recv`] at once. Each pairs with a call of either kind. A rank may be both of its own peers.
pub fn sendrecv<I: Input<Item = O::Item>, O: Output>(
    input: I,
    to: impl Into<Option<usize>>,
    output: O,
    from: impl Into<Option<usize>>,
) -> Call<'static, (I, O)> {
    between((input, output), [to.into(), from.into()])
}

#[inline]
fn between<B: super::Buffers>(buffers: B, peers: [Option<usize>; 2]) -> Call<'static, B> {
    let mut call = Call::new(Sendrecv, buffers);
    call.arguments.peers = peers;
    call
}

/// Those of the input and the output, given their lengths.
#[inline]
pub(super) fn counts(peers: [Option<usize>; 2], lengths: [usize; 2]) -> [Counts<'static>; 2] {
    [0, 1].map(|side| {
        peers[side].map_or(Counts::Each(0), |peer| Counts::Message { count: lengths[side], peer })
    })
}
