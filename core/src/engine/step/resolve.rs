//! Works out, ahead of a step's run, all that does not depend on timing or on where the buffers are.

use fabcoll_algorithms::plan::{Operand, Step, Transfer, Widths};
use fabcoll_transport::{Envelope, Key, Label, MESSAGE_CHANNEL, ReceiveId};

use super::series::Alike;
use super::{Source, Stage, Task};
use crate::engine::binding::{Binding, Position, View};
use crate::engine::plan_cache::Program;

impl Task {
    /// Makes it this step's, keeping the room that its lists have grown to.
    pub fn resolve(&mut self, step: &Step, view: View, program: &Program, alike: Alike) {
        let Self { mut sources, mut targets, mut peers, .. } = std::mem::take(self);
        sources.clear();
        targets.clear();
        peers.clear();
        let bytes = view.bytes(step.extent());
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

        let widths = Some(step.widths(view.scratch)).filter(|widths| {
            *widths != Widths::PLAIN && (sources.len() > 1 || widths.sources != widths.destinations)
        });
        let kept = match (&sources[..], widths) {
            ([Source::Contiguous(position)], None) => Some(*position),
            _ => None,
        };
        let stored = targets.first().copied();
        let has_scattered_operand = has_scattered_target
            || widths.is_some()
            || sources.iter().any(|source| matches!(source, Source::Scattered(_)));
        let destination = match &sources[..] {
            [_] => stored.map(|position| (0, position)),
            _ if has_scattered_operand => None,
            _ => stored.and_then(|position| Some((operand_for(position, &sources)?, position))),
        };
        let is_void = !view.binding.geometry.travels(bytes, view.segment);
        *self = Self {
            blockers: step.waits_for,
            stage: Stage::Idle,
            waits: 0,
            bytes,
            widths,
            lasting: kept.or(stored),
            is_contended: false,
            destination,
            stride: alike.stride,
            is_void,
            receives: !is_void && sources.iter().any(|source| matches!(source, Source::Peer(..))),
            has_scattered_operand,
            is_final: stored.is_some_and(|position| position.is_output())
                && step.unblocks.is_empty()
                && !has_scattered_target
                && !view.binding.divides(),
            has_scattered_target,
            held: None,
            shortcut: None,
            is_bypassed: false,
            sources,
            targets,
            peers,
        };
    }

    /// Notes whether the `next` step combines what this one sends to one rank of the node.
    pub fn find_contention(&mut self, next: &Self) {
        let is_sent =
            |source: &Source| matches!(source, Source::Contiguous(read) if Some(*read) == self.lasting);
        self.is_contended = matches!(self.peers[..], [only] if only.peer.on_node.is_some())
            && next.sources.len() > 1
            && next.sources.iter().any(is_sent);
    }
}

/// Which of a reduction's sources can arrive in its target, and be combined there. That spares a landing block.
/// Those on the node are read where they lie.
fn operand_for(target: Position, sources: &[Source]) -> Option<usize> {
    let is_read = sources.iter().any(|source| matches!(source, Source::Contiguous(read) if *read == target));
    let is_remote = |source: &Source| matches!(source, Source::Peer(from, _) if from.peer.on_node.is_none());
    sources.iter().position(is_remote).filter(|_| !is_read)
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
        channel: if program.is_message { MESSAGE_CHANNEL } else { transfer.channel },
    };
    Label { key, signature }
}
