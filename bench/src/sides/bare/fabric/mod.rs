//! The bare exchange of two nodes, straight through libfabric's tagged messages.

mod link;
mod script;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use fabcoll::Collective;
use fabcoll::fabric::Limits;

use super::{HALVES_FROM, NAME, STREAMS_FROM};
use crate::method::{Buffer, Buffers, Contender, Shape};
use crate::sides::ours::Ours;
pub use link::Link;
use link::Registered;
use script::{Memory, Way};

const SEGMENTS: [usize; 3] = [128 << 10, 256 << 10, 512 << 10];
/// Beyond this many injected messages, one long message is surely faster.
const LONGEST_TRAIN: usize = 16;
const STREAMED_SEGMENT: usize = 256 << 10;

/// There are none if a rank cannot register its buffers.
///
/// # Safety
/// As for [`Bare::contenders`](super::Bare::contenders).
pub unsafe fn contenders<'a>(
    link: &'a RefCell<Link>,
    shape: &Shape,
    like: &Ours,
    buffers: &Buffers,
) -> Result<Vec<Contender<'a>>> {
    let (job, limits) = (link.borrow().job, link.borrow().limits);
    let ways = ways(shape.case.collective, shape.case.bytes(), &limits);
    if ways.is_empty() {
        return Ok(Vec::new());
    }
    let staging = Buffer::on_heap(2 * STREAMED_SEGMENT)?;
    // SAFETY: the caller keeps its buffers, and the contenders keep the staging buffer.
    let registered =
        [&buffers.input, &buffers.output, &staging].map(|buffer| unsafe { Registered::new(link, buffer) });
    let both_could = !job.any(registered.iter().any(Result::is_err))?;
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
            way: Some(way.to_string()),
            progress: Some(Box::new(|| link.borrow_mut().poll())),
            ..Contender::new(NAME, Some(like.op), call)
        }
    })))
}

fn ways(collective: Collective, bytes: usize, limits: &Limits) -> Vec<Way> {
    use Collective::*;
    if !matches!(collective, Allreduce | Bcast | Allgather | Allgatherv) {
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
