//! Works out, ahead of a step's run, all that does not depend on timing or on where the buffers are.

use fabcoll_algorithms::plan::{Operand, Step, Transfer};
use fabcoll_transport::{Envelope, Key, Label, ReceiveId};

use super::series::Alike;
use super::{Operands, Source, Stage, Task};
use crate::engine::binding::{Binding, View};
use crate::engine::plan_cache::Program;

impl Task {
    /// Appends the step's operands to `operands`.
    pub fn new(step: &Step, view: View, program: &Program, alike: Alike, operands: &mut Operands) -> Self {
        let Operands { sources, targets, peers } = operands;
        let (bytes, first) = (view.bytes(step.extent()), (sources.len(), targets.len(), peers.len()));
        let still_alike = alike.segments.saturating_sub(view.segment).min(u32::MAX as usize) as u32;
        let envelope = |transfer: Transfer| {
            Envelope::new(
                view.binding.members[transfer.peer as usize],
                label(step, transfer, view, program),
                bytes as u32,
                still_alike,
            )
        };
        sources.extend(step.sources.iter().map(|operand| match operand {
            Operand::Local(spans) => view.locate(spans).map_or(Source::Scattered(None), Source::Contiguous),
            Operand::Peer(transfer) => Source::Peer(envelope(*transfer), ReceiveId::default()),
        }));
        let mut has_scattered_target = false;
        for operand in &step.destinations {
            match operand {
                Operand::Local(spans) => match view.locate(spans) {
                    Some(position) => targets.push(position),
                    None => has_scattered_target = true,
                },
                Operand::Peer(transfer) => peers.push(envelope(*transfer)),
            }
        }

        let own_sources = &sources[first.0..];
        let kept = if let [Source::Contiguous(position)] = own_sources { Some(*position) } else { None };
        let stored = targets.get(first.1).copied();
        let is_void = bytes == 0 && view.segment > 0;
        Self {
            blockers: step.waits_for,
            stage: Stage::Idle,
            waits: 0,
            bytes,
            lasting: kept.or(stored),
            destination: stored.filter(|_| own_sources.len() == 1),
            stride: alike.stride,
            is_void,
            receives: !is_void && own_sources.iter().any(|source| matches!(source, Source::Peer(..))),
            has_scattered_operand: has_scattered_target
                || own_sources.iter().any(|source| matches!(source, Source::Scattered(_))),
            is_final: stored.is_some_and(|position| position.is_output())
                && step.unblocks.is_empty()
                && !has_scattered_target,
            has_scattered_target,
            held: None,
            sources: first.0..sources.len(),
            targets: first.1..targets.len(),
            peers: first.2..peers.len(),
        }
    }
}

/// Its sequence number is filled in when it is used.
fn label(step: &Step, transfer: Transfer, view: View, program: &Program) -> Label {
    let Binding { members, rank, geometry, signature, .. } = view.binding;
    let signature = match program.has_private_counts {
        true => signature.with_bytes(geometry.whole_bytes(view.scratch, step.extent())),
        false => *signature,
    };
    let key = Key {
        sequence: 0,
        group: members[*rank].group,
        segment: view.segment as u16,
        channel: transfer.channel,
    };
    Label { key, signature }
}
