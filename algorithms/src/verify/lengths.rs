//! In every segment, a step's operands are equally long, and so are the two ends of a transfer.

use crate::job::{Flaw, FlawKind, Wiring};
use crate::plan::Operand;

pub(super) fn check(wiring: &Wiring) -> Result<(), Flaw> {
    let parts = &wiring.job.parts;
    // A rank with short blocks runs fewer segments than its peer, and must then be sent nothing.
    let segments = parts.iter().map(|part| part.geometry.segments()).max().unwrap_or(0);
    for segment in 0..segments {
        let lengths: Vec<usize> = (0..wiring.nodes.len()).map(|node| wiring.bytes(node, segment)).collect();
        for (node, &bytes) in wiring.nodes.iter().zip(&lengths) {
            let local = node.step.sources.iter().chain(&node.step.destinations).filter_map(Operand::local);
            let mut others = local.skip(1).map(|spans| wiring.bytes_of(node, spans, segment));
            if let Some(other) = others.find(|&other| other != bytes) {
                let detail = format!("operands of {bytes} and {other} bytes in segment {segment}");
                return Err(FlawKind::Length.at(node, detail));
            }
        }
        if let Some(link) = wiring.links.iter().find(|link| lengths[link.from] != lengths[link.to]) {
            let (sent, received, receiver) = (lengths[link.from], lengths[link.to], &wiring.nodes[link.to]);
            let detail = format!("it sends {sent} bytes in segment {segment}; {receiver} takes {received}");
            return Err(FlawKind::Length.at(&wiring.nodes[link.from], detail));
        }
    }
    Ok(())
}
