//! As much of a PMI-1 server as our client uses, for `fabcoll run` and the rendezvous.
//!
//! Unlike other servers, it fails a barrier that a dead rank can never enter, and says which.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use socket2::Socket;

use super::words::{Channel, Line};
use fabcoll_base::Result;
use fabcoll_base::system::{self, JoinHandle, lock};

/// Bounds the memory that clients can take.
const KEYS_PER_RANK: usize = 16;

/// The keys and barriers of one job.
pub struct Store {
    state: Mutex<State>,
    changed: Condvar,
    patience: Duration,
}

#[derive(Default)]
struct State {
    values: HashMap<String, String>,
    /// How many barriers each rank has entered.
    entered: Vec<usize>,
    waiting: usize,
    completed: usize,
    /// The words that explain why no more barriers can complete.
    failure: Option<String>,
}

impl Store {
    /// A store for `size` ranks, whose barriers fail after `patience`.
    pub fn new(size: usize, patience: Duration) -> Arc<Self> {
        let state = State { entered: vec![0; size], ..State::default() };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new(), patience })
    }

    /// Answers `rank` on a thread of its own, until `socket` is closed.
    pub fn serve(self: &Arc<Self>, rank: usize, host: String, socket: Socket) -> Result<JoinHandle> {
        self.serve_channel(rank, host, Arc::new(Channel::new(socket)))
    }

    pub(super) fn serve_channel(
        self: &Arc<Self>,
        rank: usize,
        host: String,
        channel: Arc<Channel>,
    ) -> Result<JoinHandle> {
        let store = self.clone();
        system::spawn("fabcoll-pmi", move || {
            while channel.receive().and_then(|request| channel.send(&store.reply(rank, &request))).is_ok() {}
            let why = format!("rank {rank} on {host} died or exited during start-up");
            store.record_failure(format!("dead={rank} why={}", hex::encode(why)));
        })
    }

    /// Fails every barrier that has not completed.
    pub(super) fn fail(&self, why: String) {
        self.record_failure(format!("why={}", hex::encode(why)));
    }

    fn record_failure(&self, words: String) {
        lock(&self.state).failure.get_or_insert(words);
        self.changed.notify_all();
    }

    pub(super) fn reply(&self, rank: usize, request: &Line) -> String {
        match (request.get("cmd"), request.get("key"), request.get("value")) {
            (Some("init"), ..) => "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1".into(),
            (Some("get_my_kvsname"), ..) => "cmd=my_kvsname rc=0 kvsname=job".into(),
            (Some("put"), Some(key), Some(value)) => {
                let mut state = lock(&self.state);
                if state.values.len() >= KEYS_PER_RANK * state.entered.len() {
                    return "cmd=put_result rc=1 msg=too_many_keys".into();
                }
                state.values.insert(key.into(), value.into());
                "cmd=put_result rc=0".into()
            }
            (Some("get"), Some(key), _) => match lock(&self.state).values.get(key) {
                Some(value) => format!("cmd=get_result rc=0 value={value}"),
                None => "cmd=get_result rc=1 msg=no_such_key".into(),
            },
            (Some("barrier_in"), ..) => format!("cmd=barrier_out {}", self.barrier(rank)),
            (Some("finalize"), ..) => "cmd=finalize_ack rc=0".into(),
            _ => "cmd=error rc=1 msg=this_launcher_starts_only_fabcoll_programs".into(),
        }
    }

    fn barrier(&self, rank: usize) -> String {
        let mut state = lock(&self.state);
        let round = state.completed + 1;
        if state.entered[rank] < round {
            state.entered[rank] = round;
            state.waiting += 1;
        }
        if state.waiting == state.entered.len() {
            (state.waiting, state.completed) = (0, round);
            self.changed.notify_all();
        }
        let is_open = |state: &mut State| state.completed < round && state.failure.is_none();
        let waited = self.changed.wait_timeout_while(state, self.patience, is_open);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if state.completed >= round {
            return "rc=0".into();
        }
        let late = format!("why={}", hex::encode(self.name_latecomers(&state, round)));
        format!("rc=1 {}", state.failure.get_or_insert(late))
    }

    fn name_latecomers(&self, state: &State, round: usize) -> String {
        let late: Vec<_> = (0..state.entered.len()).filter(|&rank| state.entered[rank] < round).collect();
        let shown = late.iter().take(16).map(usize::to_string).collect::<Vec<_>>().join(", ");
        let more = if late.len() > 16 { format!(" and {} more", late.len() - 16) } else { String::new() };
        let ranks = if late.len() == 1 { "rank" } else { "ranks" };
        format!("{ranks} {shown}{more} did not arrive within FABCOLL_STARTUP_TIMEOUT ({:?})", self.patience)
    }
}
