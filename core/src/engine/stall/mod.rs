//! Finds out why a call is not getting further.
//!
//! Messages expose most disagreements, but not those between ranks that all wait to receive. So a queue's
//! oldest call, once it has stalled, asks the peers that it waits for what they have called. A peer that is
//! stalled in the same call passes on whom it has found missing, so no rank has to ask everyone.
//!
//! Only evidence is taken for a disagreement, and never the time that has passed.
//! Awaited data will never come only if its sender has closed without making the call, or has ended the call and
//! all that it ever sent has arrived. Both ends count their messages for this.
//!
//! Each communicator's collectives are a queue. So are the messages to and from each peer, which are watched once
//! the program has tested or waited for one. Later calls may only be queueing behind the oldest.

mod audit;
mod watch;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_transport::{Member, Signature};

use self::watch::Due;
pub(crate) use self::watch::Patience;
pub(super) use self::watch::Watch;
use super::calls::StepId;
use super::queue::{Queue, Route, Standing};
use super::{CallId, Engine};

const QUESTIONS_PER_ROUND: usize = 16;
/// Each question takes a connection, so a rank with thousands of stalled queues spreads them out.
const TIME_FOR_A_QUESTION: Duration = Duration::from_millis(2);
/// A look visits every open call, and a program may test each of thousands in turn.
const TIME_BETWEEN_LOOKS: Duration = Duration::from_micros(500);
const NAMES_PER_ANSWER: usize = 8;

/// Something that the job has to do about a stalled call.
pub(crate) enum Stall {
    Ask {
        rank: usize,
        question: Vec<u8>,
    },
    /// `missing` has not arrived; where that is not known, the call waits for `awaited`. Job ranks.
    Report {
        call: String,
        idle: Duration,
        missing: Vec<usize>,
        awaited: Vec<usize>,
        is_fatal: bool,
    },
}

/// When this rank last moved anything. The clock is read only when someone wants to know.
#[derive(Default)]
pub(super) struct Motion {
    turns: u64,
    seen: Option<(u64, Instant)>,
}

impl Motion {
    #[inline]
    pub fn count(&mut self, has_moved: bool) {
        self.turns += u64::from(has_moved);
    }

    fn latest(&mut self, now: Instant) -> Instant {
        let seen = self.seen.filter(|(turns, _)| *turns == self.turns).unwrap_or((self.turns, now));
        self.seen.insert(seen).1
    }
}

/// When this rank may next do each thing about its stalled calls.
#[derive(Default)]
pub(super) struct Pace {
    look: Option<Instant>,
    question: Option<Instant>,
    warning: Option<Instant>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Question {
    /// The low bits of the call's number.
    sequence: u32,
    asker_group: u16,
    group: u16,
    /// How much the asker had received from the rank that it asks.
    received: u32,
    /// What the asker does in the call.
    part: u32,
}

const IN_COLLECTIVE: u32 = 0;
const SENDS: u32 = 1;
const RECEIVES: u32 = 2;

impl Question {
    /// The call's queue at the asker or at the rank that it asks. `peer` is the other of the two.
    fn route(&self, is_asker: bool, peer: u32) -> Route {
        match self.part {
            IN_COLLECTIVE => Route::Collectives,
            part if (part == SENDS) == is_asker => Route::To(peer),
            _ => Route::From(peer),
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Answer {
    question: Question,
    signature: Signature,
    verdict: u32,
    /// How much it has sent to the asker.
    sent: u32,
    /// For how many milliseconds it has known of nothing that moved.
    still: u32,
    names: u32,
    missing: [u32; NAMES_PER_ANSWER],
}

const NOT_ARRIVED: u32 = 0;
const RUNNING: u32 = 1;
const ENDED: u32 = 2;
/// It ended so long ago that its signature is not known.
const FORGOTTEN: u32 = 3;
const CLOSED: u32 = 4;

impl Engine {
    /// Records whether the program has turned to other things, or wants the call to end.
    #[inline]
    pub fn leave_alone(&mut self, id: CallId, is_left_alone: bool) {
        self.calls[id].is_left_alone = is_left_alone;
    }

    /// For a program that waits for all its calls.
    pub fn leave_none_alone(&mut self) {
        self.calls.iter_mut().for_each(|call| call.is_left_alone = false);
    }

    /// Looks at each queue's oldest call, and says what to do about those that have stalled.
    pub fn watch(&mut self, now: Instant, patience: Patience) -> Result<Vec<Stall>> {
        if self.pace.look > Some(now) {
            return Ok(Vec::new());
        }
        self.pace.look = Some(now + TIME_BETWEEN_LOOKS);
        self.leave_express();
        let (mut stalls, moved_at) = (Vec::new(), self.motion.latest(now));
        for place in 0..self.active.len() {
            let id = self.active[place];
            let Queue { running, route, .. } = self.groups.queue(self.calls[id].queue);
            let is_message = *route != Route::Collectives;
            // A recv may stand open for a whole run, as for a signal to stop.
            if running.oldest() != Some(id)
                || is_message && running.all().all(|id| self.calls[id].is_left_alone)
            {
                continue;
            }
            let advances = running.admitted().map(|id| self.calls[id].advances).sum();
            let call = &mut self.calls[id];
            let mark = (call.binding.sequence, advances);
            let Some(watch) = call.watch.as_mut().filter(|watch| watch.mark == mark) else {
                call.watch = Some(Watch::new(mark, now));
                continue;
            };
            let Due { questions, warning, timeout } = watch.look(now, moved_at, patience);
            let (idle, missing) = (watch.stalled(), watch.missing());
            if questions && self.pace.question <= Some(now) {
                let before = stalls.len();
                self.question(id, &mut stalls)?;
                self.pace.question = Some(now + TIME_FOR_A_QUESTION * (stalls.len() - before) as u32);
            }
            // One late peer can stall a message to and from every rank.
            let warning = warning && !(is_message && self.pace.warning > Some(now));
            if warning {
                self.pace.warning = now.checked_add(patience.warning);
            }
            if warning || timeout {
                let (missing, awaited) =
                    (Vec::from_iter(missing), Vec::from_iter(self.awaited_by(id).into_keys()));
                stalls.push(Stall::Report {
                    call: self.describe(id),
                    idle,
                    missing,
                    awaited,
                    is_fatal: timeout,
                });
            }
        }
        Ok(stalls)
    }

    /// The job ranks that a call waits for, and whether it waits for something that they have to send.
    fn awaited_by(&self, id: CallId) -> BTreeMap<usize, bool> {
        let mut ranks = BTreeMap::new();
        for awaited in self.tools.transport.awaited().filter(|awaited| StepId::from(awaited.waker).call == id)
        {
            *ranks.entry(awaited.peer as usize).or_default() |= awaited.needs_word;
        }
        ranks
    }

    fn question(&mut self, id: CallId, stalls: &mut Vec<Stall>) -> Result<()> {
        let awaited = self.awaited_by(id);
        let call = &mut self.calls[id];
        let Some(watch) = &mut call.watch else { return Ok(()) };
        let peers =
            call.binding.members.iter().filter(|member| awaited.contains_key(&(member.job_rank as usize)));
        let skipped = watch.rounds * QUESTIONS_PER_ROUND % awaited.len().max(1);
        let asked = Vec::from_iter(peers.cycle().skip(skipped).take(awaited.len().min(QUESTIONS_PER_ROUND)));
        let part = match self.groups.queue(call.queue).route {
            Route::Collectives => IN_COLLECTIVE,
            Route::To(_) => SENDS,
            Route::From(_) => RECEIVES,
        };
        for peer in &asked {
            let (sequence, received) =
                (call.binding.sequence as u32, self.tools.transport.traffic(**peer).received);
            let question = Question { sequence, asker_group: call.group, group: peer.group, received, part };
            stalls.push(Stall::Ask {
                rank: peer.job_rank as usize,
                question: bytemuck::bytes_of(&question).to_vec(),
            });
        }
        watch.ask(asked.iter().map(|peer| peer.job_rank as usize).collect());
        self.audit()
    }

    /// Answers the question of a stalled peer.
    pub fn answer(&mut self, asker: Member, question: &[u8], now: Instant) -> Option<Vec<u8>> {
        let question: Question =
            bytemuck::try_pod_read_unaligned(question).ok().filter(|_| self.life.is_usable())?;
        self.leave_express();
        let mut answer =
            Answer { question, sent: self.tools.transport.traffic(asker).sent, ..Answer::zeroed() };
        // Even if it has all our packets, it may lack the provider's own, such as efa's acknowledgement of a read.
        if asker.on_node.is_none() {
            self.tools.transport.doubt_delivery();
        }
        match self.groups.standing(question.group, question.route(false, asker.job_rank), question.sequence) {
            Standing::Running(id) => {
                (answer.verdict, answer.signature) = (RUNNING, self.calls[id].binding.signature);
                // A call that waits its turn is held up by what holds up the oldest.
                let oldest = &self.calls[self.groups.queue(self.calls[id].queue).running.oldest()?];
                let watch = oldest.watch.as_ref().filter(|watch| watch.mark.0 == oldest.binding.sequence);
                let moved_at =
                    watch.iter().map(|watch| watch.moved_at).fold(self.motion.latest(now), Instant::max);
                answer.still =
                    now.saturating_duration_since(moved_at).as_millis().try_into().unwrap_or(u32::MAX);
                for (name, rank) in answer.missing.iter_mut().zip(watch.into_iter().flat_map(Watch::missing))
                {
                    *name = rank as u32;
                    answer.names += 1;
                }
            }
            Standing::Ended(signature) => (answer.verdict, answer.signature) = (ENDED, signature),
            Standing::Forgotten => answer.verdict = FORGOTTEN,
            Standing::NotMade if self.life.is_closing() => answer.verdict = CLOSED,
            Standing::NotMade => answer.verdict = NOT_ARRIVED,
        }
        Some(bytemuck::bytes_of(&answer).to_vec())
    }

    /// Takes in what `peer` has answered. It is an error if that shows a disagreement.
    pub fn hear(&mut self, peer: usize, answer: &[u8]) -> Result<()> {
        self.leave_express();
        let Ok(answer) = bytemuck::try_pod_read_unaligned::<Answer>(answer) else { return Ok(()) };
        let route = answer.question.route(true, peer as u32);
        let Standing::Running(id) =
            self.groups.standing(answer.question.asker_group, route, answer.question.sequence)
        else {
            return Ok(());
        };
        if let Some(error) = self.disagreement(id, peer, &answer)? {
            return Err(error.within(self.describe(id)));
        }
        let names = answer.missing.iter().take(answer.names as usize).map(|name| *name as usize);
        let missing = match answer.verdict {
            NOT_ARRIVED => vec![peer],
            _ => names.filter(|name| ![self.rank, peer].contains(name)).collect(),
        };
        if let Some(watch) = &mut self.calls[id].watch {
            watch.hear(
                peer,
                missing,
                (answer.verdict == RUNNING).then_some(Duration::from_millis(answer.still.into())),
            );
        }
        Ok(())
    }

    fn disagreement(&mut self, id: CallId, peer: usize, answer: &Answer) -> Result<Option<Error>> {
        let rank = self.rank;
        let never_made = |what: &str| {
            let message =
                format!("ranks differ in their calls: rank {rank} waits for rank {peer}, which {what}");
            Error::new(ErrorKind::Mismatch, message).blaming(peer)
        };
        let difference = self.calls[id].binding.signature.difference(rank, &answer.signature, peer);
        Ok(match answer.verdict {
            CLOSED => Some(never_made("has closed without making this call")),
            RUNNING | ENDED if difference.is_some() => difference,
            // All that it has ever sent was here before the question, so what is still awaited will never come.
            ENDED | FORGOTTEN if answer.sent == answer.question.received => {
                self.tools.transport.sweep().map_err(|error| self.explain(error))?;
                let is_in_vain = self.awaited_by(id).get(&peer) == Some(&true);
                is_in_vain.then(|| never_made("has left this call or its communicator behind"))
            }
            _ => None,
        })
    }
}
