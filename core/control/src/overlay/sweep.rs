//! Gather, sum and barrier: one sweep up the overlay's tree, and for the last two one down.

use std::time::Duration;

use super::Control;
use super::links::Parcel;
use fabcoll_base::{Error, ErrorKind, Result};

/// The longest pause between two calls of a barrier's `poll`.
const POLL_INTERVAL: Duration = Duration::from_micros(500);
const LONG_NAP: Duration = Duration::from_secs(1);
/// Stands in a parcel where a gather has a rank.
const SUBTOTAL: usize = usize::MAX;

impl Control {
    /// Every rank's bytes, of any lengths, in rank order. Only rank 0 gets them, and the others do not wait.
    pub fn gather(&self, mine: Vec<u8>) -> Result<Option<Vec<Vec<u8>>>> {
        let mut parcel = self.collect(LONG_NAP, &mut || {})?;
        parcel.push((self.topology.rank, mine));
        self.pass_up(&parcel);
        self.topology.parent().is_none().then(|| self.in_rank_order(parcel)).transpose()
    }

    fn in_rank_order(&self, mut all: Parcel) -> Result<Vec<Vec<u8>>> {
        all.sort_unstable_by_key(|&(rank, _)| rank);
        if !all.iter().map(|&(rank, _)| rank).eq(0..self.topology.size) {
            return Err(out_of_step());
        }
        Ok(all.into_iter().map(|(_, bytes)| bytes).collect())
    }

    /// Waits for every rank without using the fabric, and calls `poll` meanwhile.
    pub fn barrier(&self, poll: &mut dyn FnMut()) -> Result<()> {
        self.sum(0, poll).map(drop)
    }

    /// A barrier that also gives the wrapping sum of the ranks' values.
    pub fn sum(&self, mine: u64, poll: &mut dyn FnMut()) -> Result<u64> {
        let below = total(&self.collect(POLL_INTERVAL, poll)?)?;
        let parcel = vec![(SUBTOTAL, below.wrapping_add(mine).to_le_bytes().to_vec())];
        self.pass_up(&parcel);
        total(&self.pass_down(parcel, poll)?)
    }

    /// The children's parcels, joined.
    fn collect(&self, nap: Duration, poll: &mut dyn FnMut()) -> Result<Parcel> {
        self.check_usable()?;
        let mut parcel = Parcel::new();
        for child in self.topology.children() {
            parcel.extend(self.receive(child, nap, poll)?);
        }
        Ok(parcel)
    }

    fn pass_up(&self, parcel: &Parcel) {
        if let Some(parent) = self.topology.parent() {
            self.shared.update(|links| links.send_parcel(parent, parcel));
        }
    }

    /// Gives every rank the root's `parcel`.
    fn pass_down(&self, mut parcel: Parcel, poll: &mut dyn FnMut()) -> Result<Parcel> {
        if let Some(parent) = self.topology.parent() {
            parcel = self.receive(parent, POLL_INTERVAL, poll)?;
        }
        self.shared
            .update(|links| self.topology.children().for_each(|child| links.send_parcel(child, &parcel)));
        Ok(parcel)
    }

    fn receive(&self, peer: usize, nap: Duration, poll: &mut dyn FnMut()) -> Result<Parcel> {
        loop {
            match self.shared.watch(nap, |links| links.take_parcel(peer)) {
                Some(outcome) => return outcome,
                None => poll(),
            }
        }
    }
}

fn total(parcel: &Parcel) -> Result<u64> {
    parcel.iter().try_fold(0, |sum: u64, (label, bytes)| match (*label, bytes[..].try_into()) {
        (SUBTOTAL, Ok(bytes)) => Ok(sum.wrapping_add(u64::from_le_bytes(bytes))),
        _ => Err(out_of_step()),
    })
}

fn out_of_step() -> Error {
    Error::new(ErrorKind::Mismatch, "some ranks are closing while others are starting")
}
