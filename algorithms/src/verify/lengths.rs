//! In every segment, a step's operands have equally many elements, and the two ends of a transfer equally many bytes.

use crate::job::{Flaw, FlawKind, Wiring};
use crate::plan::Operand;

pub(super) fn check(wiring: &Wiring) -> Result<(), Flaw> {
    let parts = &wiring.job.parts;
    // A rank with short blocks runs fewer segments than its peer, and must then be sent nothing.
    let segments = parts.iter().map(|part| part.geometry.segments()).max().unwrap_or(0);
    for segment in 0..segments {
        let lengths: Vec<usize> = (0..wiring.nodes.len()).map(|node| wiring.bytes(node, segment)).collect();
        for (node, &bytes) in wiring.nodes.iter().zip(&lengths) {
            let result_bytes = node.step.widths(&parts[node.rank].plan.scratch).result_bytes(bytes);
            for (operands, wanted) in [(&node.step.sources, bytes), (&node.step.destinations, result_bytes)] {
                let length = |operand: &Operand| {
                    operand.local().map_or(bytes, |spans| wiring.bytes_of(node, spans, segment))
                };
                if let Some(other) = operands.iter().map(length).find(|&other| other != wanted) {
                    let detail = format!("operands of {wanted} and {other} bytes in segment {segment}");
                    return Err(FlawKind::Length.at(node, detail));
                }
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
