//! Looks for packets that no call will claim. That is how ranks that only sent learn of a disagreement.

use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_transport::{Label, MESSAGE_CHANNEL, Unclaimed};

use crate::engine::Engine;
use crate::engine::queue::{Route, Standing};

impl Engine {
    #[cold]
    pub fn audit(&mut self) -> Result<()> {
        self.tools.transport.take_in_passed_over().map_err(|error| self.explain(error))?;
        if self.life.is_closing() {
            self.tools.transport.sweep()?;
        }
        for Unclaimed { peer, label: Label { key, signature }, is_reply } in self.tools.transport.unclaimed()
        {
            let route = match key.channel {
                MESSAGE_CHANNEL if is_reply => Route::To(peer),
                MESSAGE_CHANNEL => Route::From(peer),
                _ => Route::Collectives,
            };
            let (rank, peer) = (self.rank, peer as usize);
            let (ours, is_running) = match self.groups.standing(key.group, route, key.sequence) {
                Standing::NotMade if !self.life.is_closing() => continue,
                Standing::Running(id) => (Some(self.calls[id].binding.signature), true),
                Standing::Ended(ours) => (Some(ours), false),
                Standing::NotMade | Standing::Forgotten => (None, false),
            };
            let unexpected = || {
                let message = format!(
                    "ranks differ in their calls: rank {peer} sent rank {rank} data that it never took"
                );
                Error::new(ErrorKind::Mismatch, message).blaming(peer)
            };
            let difference = ours.and_then(|ours| ours.difference(rank, &signature.shared(), peer));
            if let Some(error) = difference.or_else(|| (!is_running).then(unexpected)) {
                let name = match route {
                    Route::Collectives => signature.name(),
                    Route::To(_) => "recv",
                    Route::From(_) => "send",
                };
                return Err(error.within(format_args!("a {name} of rank {peer}'s")));
            }
        }
        Ok(())
    }
}
