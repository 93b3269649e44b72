//! The allgather through which ranks that are threads find each other.

use std::sync::{Condvar, Mutex, PoisonError};

use fabcoll_base::system::lock;

pub(super) struct Table {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// What each rank has offered, round by round.
    offers: Vec<Vec<Vec<u8>>>,
    /// Which ranks will offer no more.
    has_left: Vec<bool>,
}

impl Table {
    pub fn new(size: usize) -> Self {
        let state = State { offers: vec![Vec::new(); size], has_left: vec![false; size] };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn allgather(&self, rank: usize, mine: &[u8], all: &mut [u8]) -> Result<(), String> {
        let mut state = lock(&self.state);
        let round = state.offers[rank].len();
        state.offers[rank].push(mine.to_vec());
        self.changed.notify_all();
        for (peer, block) in all.chunks_mut(mine.len()).enumerate() {
            let is_due = |state: &mut State| state.offers[peer].len() <= round && !state.has_left[peer];
            state = self.changed.wait_while(state, is_due).unwrap_or_else(PoisonError::into_inner);
            block.copy_from_slice(state.offers[peer].get(round).ok_or(format!("rank {peer} has given up"))?);
        }
        Ok(())
    }

    pub fn leave(&self, rank: usize) {
        lock(&self.state).has_left[rank] = true;
        self.changed.notify_all();
    }
}
