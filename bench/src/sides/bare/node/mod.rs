//! The bare exchange of two ranks on one node.

mod exchange;
mod lane;
mod single_copy;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use fabcoll::{Collective, raw};
use fabcoll_kernels::MemoryProfile;
use memmap2::{MmapOptions, MmapRaw};

use self::exchange::{Exchange, Part, Route, Way};
pub use self::lane::Lane;
use self::lane::{CELL_DATA, LONGEST_SLOT, RING_BYTES, Slots, slot_stride};
use super::{HALVES_FROM, NAME, STREAMS_FROM};
use crate::job::BenchJob;
use crate::method::{Blocks, Buffer, Buffers, Contender, Shape};
use crate::sides::ours::Ours;

const SEGMENTS: [usize; 3] = [16 << 10, 64 << 10, LONGEST_SLOT];
/// Beyond this length, the shortest segments only add flags.
const SHORT_SEGMENTS_UP_TO: usize = 256 << 10;
const WARM_SLOTS: u64 = 4;
/// Shorter data cannot pay for a system call.
const SINGLE_COPY_FROM: usize = 16 << 10;

/// # Safety
/// As for [`Bare::contenders`](super::Bare::contenders).
pub unsafe fn contenders<'a>(
    lane: &'a RefCell<Lane>,
    shape: &Shape,
    like: &Ours,
    buffers: &Buffers,
) -> Result<Vec<Contender<'a>>> {
    let (job, readable_peer) = (lane.borrow().job, lane.borrow().readable_peer);
    let Some(exchange) = describe(shape, job.rank(), like, buffers) else { return Ok(Vec::new()) };
    let mappings = Rc::new(map_peer(job, &exchange)?);
    let mapped = mappings
        .iter()
        .map(|[source, output]| Route::Mapped { source: source.as_ptr(), output: output.as_mut_ptr() });
    let source = job.allgather(&exchange.outgoing.start.addr())?[1 - job.rank()];
    let single_copy = readable_peer.map(|process| Route::SingleCopy { process, source });
    let reaching = Vec::from_iter(mapped.chain(single_copy));

    Ok(Vec::from_iter(ways(&exchange, shape.case.bytes(), &reaching).into_iter().map(|way| {
        let (exchange, mappings) = (exchange.clone(), mappings.clone());
        let call = move |_: &mut Buffers| {
            let _peer = &mappings;
            // SAFETY: both ranks list the same ways, which name only the buffers and the mappings.
            unsafe { exchange.run(&mut lane.borrow_mut(), way) }
        };
        Contender { way: Some(way.to_string()), ..Contender::new(NAME, Some(like.op), call) }
    })))
}

fn describe(
    shape: &Shape,
    rank: usize,
    like: &Ours,
    Buffers { input, output }: &Buffers,
) -> Option<Exchange> {
    let element = shape.case.element();
    let part = |buffer: &Buffer, range: Range<usize>| Part {
        start: buffer.start().wrapping_add(range.start * element),
        bytes: range.len() * element,
    };
    let block = |buffer, blocks: &Blocks, index| part(buffer, blocks.range(index));
    let (sent, received) =
        (|index| block(input, &shape.input, index), |index| block(output, &shape.output, index));
    let kept = |index| Some((sent(index).start.cast_const(), received(rank).start));
    let (outgoing, incoming, own_block) = match shape.case.collective {
        Collective::Bcast if shape.sends_output => (received(0), part(output, 0..0), None),
        Collective::Bcast => (part(output, 0..0), received(0), None),
        Collective::Allreduce => (sent(0), received(0), None),
        Collective::Allgather | Collective::Allgatherv => (sent(0), received(1 - rank), kept(0)),
        Collective::Alltoall => (sent(1 - rank), received(1 - rank), kept(rank)),
        _ => return None,
    };
    let reduction = shape.case.collective.reduces().then(|| like.reduction.clone());
    let is_one_way = shape.case.collective.has_root();
    Some(Exchange { rank, outgoing, incoming, own_block, reduction, is_one_way })
}

/// What the peer sends and where it receives, if its buffers come from `alloc`.
fn map_peer(job: &BenchJob, exchange: &Exchange) -> Result<Option<[MmapRaw; 2]>> {
    let places = [exchange.outgoing, exchange.incoming]
        .map(|part| raw::shared_place(&job.world, part.start).map(|place| (place, part.bytes)));
    let all = job.allgather(&places)?;
    let (&[Some(source), Some(output)], true) = (&all[1 - job.rank()], places.iter().all(Option::is_some))
    else {
        return Ok(None);
    };
    let [source, output] = [source, output].map(|((file, offset), bytes)| {
        file.open().and_then(|file| MmapOptions::new().offset(offset).len(bytes).map_raw(&file))
    });
    Ok(Some([source?, output?]))
}

/// The `reaching` routes lead into the peer's own memory.
fn ways(exchange: &Exchange, bytes: usize, reaching: &[Route]) -> Vec<Way> {
    let plain = |route, segment| Way { route, segment, by_halves: false, streams: false };
    if bytes <= CELL_DATA {
        let cell = |warms_next, pauses, delay| plain(Route::Cell { warms_next, pauses, delay }, bytes);
        let prompt = [false, true].map(|warms_next| [false, true].map(|pauses| cell(warms_next, pauses, 0)));
        let delayed =
            [1, 2, 3, 4].map(|halves| cell(true, false, halves * MemoryProfile::get().miss_ticks / 2));
        return [prompt.as_flattened(), if exchange.is_one_way { &[] } else { &delayed }].concat();
    }
    let mut segments = Vec::from(SEGMENTS.map(|segment| segment.min(bytes)));
    segments.dedup();
    segments.retain(|&segment| segment > SEGMENTS[0] || bytes <= SHORT_SEGMENTS_UP_TO);

    let mut ways = Vec::new();
    for segment in segments {
        let own = |count, are_streamed| Slots::Own { count, are_streamed };
        let ring = own((RING_BYTES / slot_stride(segment)) as u64, false);
        let mut kinds = vec![own(WARM_SLOTS, false), own(WARM_SLOTS, true)];
        kinds.extend((segment < LONGEST_SLOT).then_some(ring));
        kinds.extend((!exchange.is_one_way).then_some(Slots::Traded));
        ways.extend(kinds.into_iter().map(|slots| plain(Route::Slots(slots), segment)));
    }
    for &route in reaching {
        match route {
            Route::SingleCopy { .. } if bytes < SINGLE_COPY_FROM => {}
            Route::SingleCopy { .. } => ways.push(plain(route, bytes.min(LONGEST_SLOT))),
            _ => ways.push(plain(route, bytes)),
        }
    }
    if exchange.reduction.is_some() && bytes >= HALVES_FROM {
        let can_halve = |way: &Way| !matches!(way.route, Route::SingleCopy { .. });
        ways.extend(ways.clone().into_iter().filter(can_halve).map(|way| Way { by_halves: true, ..way }));
    }
    if bytes >= STREAMS_FROM {
        let can_stream = |way: &Way| match way.route {
            Route::SingleCopy { .. } => exchange.own_block.is_some(),
            _ => way.segment >= LONGEST_SLOT,
        };
        ways.extend(ways.clone().into_iter().filter(can_stream).map(|way| Way { streams: true, ..way }));
    }
    ways
}
