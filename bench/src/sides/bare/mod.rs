//! The bare exchange: a collective of two ranks straight through libfabric's tagged messages, with no
//! header, no checks and no flow control. It is the floor for a library that uses those messages.
//!
//! Connecting, registering and working out what to post all happen before the clock starts. Which way
//! of cutting the data is fastest depends on the provider and the size, so every plausible one is offered.

mod link;
mod script;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use fabcoll::Collective;
use fabcoll::fabric::Limits;

use super::ours::Ours;
use crate::method::{Buffer, Buffers, Contender, Shape};
pub use link::Link;
use link::Registered;
use script::{Memory, Way};

const SEGMENTS: [usize; 3] = [128 << 10, 256 << 10, 512 << 10];
/// Beyond this many injected messages, one long message is surely faster.
const LONGEST_TRAIN: usize = 16;
/// A shorter allreduce cannot win back a second exchange by reducing less.
const HALVES_FROM: usize = 4 << 10;
/// A shorter output is better left in the cache.
const STREAMS_FROM: usize = 2 << 20;
const STREAMED_SEGMENT: usize = 256 << 10;

/// Every way to make a call `like` that one; none if it has no bare form, or if a rank cannot register its buffers.
/// Both ranks call this together.
///
/// # Safety
/// The contenders are called on `buffers` alone, and are dropped before them.
pub unsafe fn contenders<'a>(
    link: &'a RefCell<Link>,
    shape: &Shape,
    like: &Ours,
    buffers: &Buffers,
) -> Result<Vec<Contender<'a>>> {
    let (job, limits) = (link.borrow().job, link.borrow().limits);
    let ways = ways(shape.case.collective, shape.case.bytes(), &limits);
    if ways.is_empty() || shape.case.in_place {
        return Ok(Vec::new());
    }
    let staging = Buffer::on_heap(2 * STREAMED_SEGMENT)?;
    // SAFETY: the caller keeps its buffers, and the contenders keep the staging buffer.
    let registered =
        [&buffers.input, &buffers.output, &staging].map(|buffer| unsafe { Registered::new(link, buffer) });
    let both_could = !job.allgather(&registered.iter().all(Result::is_ok))?.contains(&false);
    let ([Ok(input), Ok(output), Ok(staged)], true) = (registered, both_could) else { return Ok(Vec::new()) };
    let kept = Rc::new((Memory { input, output, staging: staged }, staging));

    Ok(Vec::from_iter(ways.into_iter().map(|way| {
        let script = script::write(way, shape, job.rank(), &kept.0);
        let (kept, reduction) = (kept.clone(), like.reduction.clone());
        let call = move |_: &mut Buffers| {
            let _memory = &kept;
            // SAFETY: the script names only that memory, which the call has borrowed.
            unsafe { link.borrow_mut().play(&script, &reduction) }
        };
        Contender {
            progress: Some(Box::new(|| link.borrow_mut().poll())),
            ..Contender::new("bare exchange", Some(like.op), call)
        }
    })))
}

fn ways(collective: Collective, bytes: usize, limits: &Limits) -> Vec<Way> {
    use Collective::*;
    if bytes == 0 || !matches!(collective, Allreduce | Bcast | Allgather | Allgatherv) {
        return Vec::new();
    }
    let whole = Way {
        segment: bytes,
        message: limits.max_message,
        max_inject: limits.max_inject,
        by_halves: false,
        streams: false,
    };
    let mut ways = vec![whole];
    ways.extend(
        SEGMENTS.into_iter().filter(|&segment| segment < bytes).map(|segment| Way { segment, ..whole }),
    );
    if (limits.max_inject + 1..=LONGEST_TRAIN * limits.max_inject).contains(&bytes) {
        ways.push(Way { message: limits.max_inject, ..whole });
    }
    if collective == Allreduce && bytes >= HALVES_FROM {
        ways.extend(ways.clone().into_iter().map(|way| Way { by_halves: true, ..way }));
    }
    if collective != Bcast && bytes >= STREAMS_FROM {
        ways.push(Way { segment: STREAMED_SEGMENT, streams: true, ..whole });
    }
    ways
}
