//! Carries the ranks' reports up the overlay's tree, once. They travel apart from the sweeps, since a signal may ask
//! for them while a sweep is under way.

use std::time::{Duration, Instant};

use super::Control;

/// Each level of the tree gets this share of its parent's patience, so that one missing rank costs only its subtree.
const SHARE_PER_LEVEL: f64 = 0.8;

impl Control {
    /// What this rank's children have passed up. It waits for them until the job fails, and at rank 0 for `patience`
    /// at most; the lower ranks give up earlier.
    pub fn collect_findings(&self, patience: Option<Duration>) -> Vec<Vec<u8>> {
        let share = SHARE_PER_LEVEL.powi(self.topology.depth() as i32);
        let deadline = patience.map(|patience| Instant::now() + patience.mul_f64(share));
        let from = |child| loop {
            let left =
                deadline.map_or(Duration::from_secs(1), |at| at.saturating_duration_since(Instant::now()));
            match self.shared.watch(left, |links| links.take_findings(child)) {
                None if !left.is_zero() => {}
                findings => return findings.flatten(),
            }
        };
        self.topology.children().filter_map(from).collect()
    }

    /// Hands this rank's findings, which include its children's, to its parent. It does not wait.
    pub fn pass_findings_up(&self, findings: Vec<u8>) {
        if let Some(parent) = self.topology.parent() {
            self.shared.update(|links| links.send_findings(parent, findings));
        }
    }
}
