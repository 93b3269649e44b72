//! An order in which a small plan's steps can run one at a time.

use super::{Operand, Phase};

fn has_peer(operands: &[Operand]) -> bool {
    operands.iter().any(|operand| operand.transfer().is_some())
}

impl Phase {
    /// Whether no send waits for another step or for a peer, so that there is no pipeline to keep full.
    pub fn is_one_round(&self) -> bool {
        let mut sends = self.steps.iter().filter(|step| has_peer(&step.destinations));
        sends.all(|step| step.waits_for == 0 && !has_peer(&step.sources))
    }

    /// An order of the steps in which waiting for one's sources never holds up a send that could have left.
    ///
    /// It is free of deadlock as long as sends need not wait. There is none for more than 64 steps.
    pub fn serial_order(&self) -> Option<Vec<u8>> {
        let count = Some(self.steps.len()).filter(|count| *count <= u64::BITS as usize)?;
        let mut ancestors = vec![0_u64; count];
        for (index, step) in self.steps.iter().enumerate() {
            for &next in &step.unblocks {
                ancestors[next as usize] |= ancestors[index] | 1 << index;
            }
        }
        let (mut order, mut done, mut receives_done) = (Vec::new(), 0_u64, 0_u64);
        while order.len() < count {
            let ready = (0..count).filter(|index| done >> index & 1 == 0 && ancestors[*index] & !done == 0);
            let index = ready.min_by_key(|index| has_peer(&self.steps[*index].sources))?;
            let step = &self.steps[index];
            if has_peer(&step.destinations) && receives_done & !ancestors[index] != 0 {
                return None;
            }
            done |= 1 << index;
            receives_done |= u64::from(has_peer(&step.sources)) << index;
            order.push(index as u8);
        }
        Some(order)
    }
}
