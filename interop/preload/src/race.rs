//! Times a blocking call in both libraries, for `FABCOLL_CROSSCHECK`.
//!
//! Each library starts from a barrier of its own, so neither waits for a late rank or finds the other's code in the
//! caches. They take turns at going first, since the second finds the input there.

use std::time::{Duration, Instant};

use fabcoll::{Collective, Communicator, raw};

use crate::checked::Checked;
use crate::outcome::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Fabcoll,
    Host,
}

/// How often a communicator has raced each collective, which is the same on all its ranks.
#[derive(Default)]
pub struct Turns(Vec<u32>);

impl Turns {
    /// The order is the Thue-Morse sequence, which stays fair if the program's calls alternate too.
    pub fn next(&mut self, collective: Collective) -> [Library; 2] {
        self.0.resize(Collective::ALL.len(), 0);
        let turn = &mut self.0[collective as usize];
        *turn = turn.wrapping_add(1);
        match turn.count_ones() % 2 {
            0 => [Library::Host, Library::Fabcoll],
            _ => [Library::Fabcoll, Library::Host],
        }
    }
}

pub struct Race<'a> {
    call: &'a Checked<'a>,
    communicator: &'a Communicator,
    /// When this rank arrived.
    began: Instant,
    /// The time of the first barrier, less that of one for which no rank was late.
    waiting: Duration,
    /// By [`Library`].
    times: [Duration; 2],
}

impl<'a> Race<'a> {
    /// Waits for the late ranks, as the call itself would have.
    pub fn begin(call: &'a Checked, communicator: &'a Communicator) -> Result<Self> {
        let race = Self {
            call,
            communicator,
            began: Instant::now(),
            waiting: Duration::ZERO,
            times: Default::default(),
        };
        race.line_up(Library::Fabcoll)?;
        let first = race.began.elapsed();
        race.line_up(Library::Fabcoll)?;
        let second = race.began.elapsed() - first;
        Ok(Self { waiting: first.saturating_sub(second), ..race })
    }

    pub fn time(&mut self, library: Library, run: impl FnOnce() -> Result<()>) -> Result<()> {
        self.line_up(library)?;
        let started = Instant::now();
        run()?;
        self.times[library as usize] = started.elapsed();
        Ok(())
    }

    /// All the time but the waiting and fabcoll's own is the cross-check's cost.
    pub fn finish(self) {
        let [fabcoll, host] = self.times;
        raw::note_waiting(self.waiting);
        raw::note_timed(
            self.call.arguments.function.reported(),
            fabcoll,
            host,
            self.began.elapsed() - self.waiting - fabcoll,
        );
    }

    /// A neighbourhood collective goes on waiting for its neighbours only.
    fn line_up(&self, library: Library) -> Result<()> {
        let (&Checked { mpi, graph, arguments, blocks: [_, sources], .. }, ours) =
            (self.call, self.communicator);
        if library == Library::Host {
            let comm = arguments.comm;
            return graph.map_or_else(|| Ok(mpi.barrier(comm)?), |graph| graph.await_sources(mpi, comm));
        }
        raw::name_calls(ours, raw::UNRECORDED);
        let met = match graph {
            Some(_) => ours.neighbor_allgather(&[0_u8], &mut vec![0; sources]),
            None => ours.barrier(),
        };
        raw::name_calls(ours, arguments.function.reported());
        Ok(met?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_library_goes_first_equally_often_in_calls_that_alternate() {
        let mut turns = Turns::default();
        let firsts = Vec::from_iter((0..1024).map(|_| {
            turns.next(Collective::Bcast);
            turns.next(Collective::Allreduce)[0]
        }));
        for parity in 0..2 {
            let ours = firsts.iter().skip(parity).step_by(2).filter(|first| **first == Library::Fabcoll);
            assert!(ours.count().abs_diff(256) <= 1);
        }
    }
}
