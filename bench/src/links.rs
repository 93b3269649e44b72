//! What `links` measured between nodes, as the results file holds it.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Links {
    /// A name for each node.
    pub hosts: Vec<String>,
    /// The length of the messages that measured bandwidth.
    pub bytes: usize,
    pub usual: Usual,
    pub pairs: Vec<Pair>,
    pub slow: Vec<Slow>,
    /// How many more stood out, but could not be measured often enough.
    #[serde(default)]
    pub unconfirmed: usize,
}

/// The medians over the pairs of sound hosts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usual {
    pub latency_us: f64,
    pub mb_per_s: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub nodes: [usize; 2],
    /// Half of a round trip.
    pub latency_us: f64,
    /// What each of the two sends to the other.
    pub mb_per_s: [f64; 2],
    /// How often it was measured. Each figure is the best of those.
    pub tries: usize,
}

/// A host, or a pair, that stands out.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Slow {
    pub nodes: Vec<usize>,
    pub text: String,
}

impl Links {
    pub fn validate(&self) -> Result<()> {
        let mut nodes = self
            .pairs
            .iter()
            .flat_map(|pair| &pair.nodes)
            .chain(self.slow.iter().flat_map(|slow| &slow.nodes));
        ensure!(!self.pairs.is_empty(), "its links have no pairs");
        ensure!(
            nodes.all(|&node| node < self.hosts.len()),
            "its links name a node that is not among the hosts"
        );
        let figures =
            self.pairs.iter().flat_map(|pair| [pair.latency_us, pair.mb_per_s[0], pair.mb_per_s[1]]);
        ensure!(
            figures
                .chain([self.usual.latency_us, self.usual.mb_per_s])
                .all(|figure| (1e-9..1e15).contains(&figure)),
            "its links have a latency or a bandwidth outside 1e-9 to 1e15"
        );
        Ok(())
    }
}
