//! Starts the ranks of a job on this machine: the body of `fabcoll run` and `fabcoll-bench -n`.

mod event;
mod keeper;
mod output;
mod pinning;
mod rank;
mod signals;
mod supervisor;

use std::ffi::OsString;
use std::sync::mpsc;
use std::time::Duration;

use fabcoll_algorithms::Layout;

use self::keeper::Keeper;
use self::output::{Loss, Relay};
use self::rank::{Rank, Seat};
use self::signals::Signals;
use self::supervisor::Supervisor;
use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_control::Store;

/// The most ranks that are started on one machine.
const MAX_RANKS: usize = 4096;

/// A job to start.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// The program that every rank runs.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Variables for the ranks, beyond this process's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Whether to divide the processors among the ranks, if each can have one. On by default.
    pub pin: bool,
    /// Whether the other ranks are left running when one fails. Off by default.
    pub keep_going: bool,
    ranks: usize,
    /// Each rank's pretended node.
    nodes: Option<Vec<usize>>,
}

impl Launch {
    /// A job of `ranks` ranks, or laid out as `nodes` (`2+2`, `0,1,0,1`, `4x2`), or both if they agree.
    pub fn new(program: impl Into<OsString>, ranks: Option<usize>, nodes: Option<&str>) -> Result<Self> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidArgument, message);
        let layout = nodes
            .map(str::parse::<Layout>)
            .transpose()
            .map_err(|error| invalid(format!("--nodes: {error}")))?;
        let ranks = match (ranks, layout.as_ref().map(Layout::ranks)) {
            (Some(ranks), Some(laid_out)) if ranks != laid_out => {
                return Err(invalid(format!("-n asks for {ranks} ranks, but --nodes lays out {laid_out}")));
            }
            (ranks, laid_out) => ranks.or(laid_out).ok_or_else(|| invalid("give -n or --nodes".into()))?,
        };
        if !(1..=MAX_RANKS).contains(&ranks) {
            return Err(invalid(format!(
                "cannot start {ranks} ranks; the number must be from 1 to {MAX_RANKS}"
            )));
        }
        Ok(Self {
            program: program.into(),
            arguments: Vec::new(),
            environment: Vec::new(),
            pin: true,
            keep_going: false,
            ranks,
            nodes: layout.map(|layout| (0..ranks).map(|rank| layout.node_of(rank)).collect()),
        })
    }

    /// Runs the job to its end, passing on its output and the signals that reach this thread.
    ///
    /// Returns 0, or the status of the first rank that failed: its exit code, or 128 plus its signal.
    /// Output that could not be written is an error.
    /// No process of the job outlives this call, or this process if it is killed.
    pub fn run(&self) -> Result<u8> {
        let (events, received) = mpsc::channel();
        let signals = Signals::forward_to(events.clone())?;
        let keeper = Keeper::start(self.ranks)?;
        let store = Store::new(self.ranks, Duration::MAX);
        let mut shares = if self.pin { pinning::shares(self.ranks) } else { Vec::new() }.into_iter();
        let (mut pipes, loss) = (Vec::new(), Loss::default());
        let mut ranks = Vec::new();
        for number in 0..self.ranks {
            let seat = Seat {
                number,
                cpus: shares.next(),
                mask: signals.earlier_mask(),
                keeper: &keeper,
                store: &store,
                loss: &loss,
            };
            ranks.push(Rank::start(self, seat, events.clone(), &mut pipes)?);
        }
        let relay = Relay::start(pipes)?;
        let verdict = Supervisor::new(&ranks, self.keep_going).watch(&received);
        ranks.iter().for_each(Rank::kill);
        // The keeper goes first: once the ranks are reaped, their ids may be other processes'.
        drop(keeper);
        drop(ranks);
        relay.finish();
        let status = verdict.announce();
        loss.get().cloned().map_or(Ok(status), Err)
    }
}
