//! One thread plays all the ranks of a node.

use std::collections::VecDeque;

use bytemuck::Zeroable;
use fabcoll_kernels::{ElementType, Op, Reduction};

use super::*;
use crate::context::Peek;
use crate::envelope::{Envelope, Key, Label, Member, Waker};
use crate::memory::Pool;
use crate::node::Policy;
use crate::span::{AreaId, Pass};
use crate::transport::{ReceiveId, Transport};

struct Ranks {
    all: Vec<Transport>,
    sent: u32,
}

#[derive(Clone, Copy)]
struct Message {
    from: usize,
    to: usize,
    number: u32,
    bytes: usize,
}

impl Message {
    fn envelope(self, peer: usize) -> Envelope {
        let member = Member { job_rank: peer as u32, group: 0, on_node: Some(peer as u16) };
        let label = Label { key: Key { sequence: self.number, ..Key::zeroed() }, ..Label::zeroed() };
        Envelope::new(member, label, self.bytes as u32, 0)
    }

    fn data(self) -> Vec<u8> {
        self.number.to_le_bytes().repeat(self.bytes / 4)
    }
}

impl Ranks {
    fn new(ranks: usize, credits: usize) -> Self {
        Self::with_policy(ranks, credits, Policy::forced(SlotKind::Cached, false))
    }

    fn with_policy(ranks: usize, credits: usize, policy: Policy) -> Self {
        let arenas = Vec::from_iter((0..ranks).map(|_| Node::new_arena(ranks).unwrap()));
        let names = Vec::from_iter(arenas.iter().map(|arena| arena.name().unwrap()).enumerate());
        let open = |rank: usize| Node::open(&arenas[rank], rank, &names, credits, policy).unwrap();
        let nodes = Vec::from_iter((0..ranks).map(open));
        let all = arenas.into_iter().zip(nodes).enumerate();
        Self {
            all: all.map(|(rank, (arena, node))| Transport::new(rank, arena, node, None)).collect(),
            sent: 0,
        }
    }

    fn send(&mut self, from: usize, to: usize, bytes: usize) -> Message {
        self.sent += 1;
        let message = Message { from, to, number: self.sent, bytes };
        let (mut data, mut pass, peers) = (message.data(), Pass::default(), &mut [message.envelope(to)]);
        pass.begin(bytes);
        // SAFETY: the vector outlives the pass, and is not lent.
        pass.read(unsafe { Span::new(data.as_mut_ptr(), bytes, AreaId::NONE) });
        let payload = self.all[from].reserve(&mut pass, peers, None).unwrap();
        pass.run(None).unwrap();
        self.all[from].send(peers, payload, Waker(0)).unwrap();
        message
    }

    /// The data, and its receive unless it was found by a peek.
    fn find(rank: &mut Transport, envelope: &Envelope, prefers_express: bool) -> (Span, Option<ReceiveId>) {
        if prefers_express && let Peek::Here(data) = rank.peek(envelope, 1).unwrap() {
            return (data, None);
        }
        let id = rank.receive(envelope, None, None, Waker(1)).unwrap();
        rank.poll().unwrap();
        assert!(rank.woken().drain(..).any(|waker| waker == Waker(1)));
        (rank.data(id).unwrap(), Some(id))
    }

    fn finish(rank: &mut Transport, envelope: &Envelope, id: Option<ReceiveId>) {
        match id {
            Some(id) => _ = rank.release(id, Waker(1)).unwrap(),
            None => rank.consume(envelope).unwrap(),
        }
    }

    /// Checks the data, and says whose arena it lay in.
    fn receive(&mut self, message: Message, prefers_express: bool) -> usize {
        self.all[message.from].sweep().unwrap();
        let (rank, envelope) = (&mut self.all[message.to], message.envelope(message.from));
        let (data, id) = Self::find(rank, &envelope, prefers_express);
        assert!(data.read() == message.data(), "message {}", message.number);
        Self::finish(rank, &envelope, id);
        if data.area == AreaId::NONE { message.from } else { message.to }
    }

    /// Receives a message in a step that combines it into an answer. Says whether that went into the slot that was read.
    fn answer(&mut self, message: Message, prefers_express: bool) -> (Message, bool) {
        self.all[message.from].sweep().unwrap();
        self.sent += 1;
        let answer = Message { from: message.to, to: message.from, number: self.sent, ..message };
        let mut own = Message { number: answer.number - message.number, ..message }.data();
        let (rank, peers) = (&mut self.all[answer.from], &mut [answer.envelope(answer.to)]);
        let (envelope, mut pass) = (message.envelope(message.from), Pass::default());
        let (read, id) = Self::find(rank, &envelope, prefers_express);
        pass.begin(message.bytes);
        pass.read(read);
        // SAFETY: the vector outlives the pass, and is not lent.
        pass.read(unsafe { Span::new(own.as_mut_ptr(), own.len(), AreaId::NONE) });
        let payload = rank.reserve(&mut pass, peers, None).unwrap();
        pass.run(Some(&Reduction::builtin(ElementType::U32, Op::Sum).unwrap())).unwrap();
        let is_in_place = read.read() == answer.data();
        Self::finish(rank, &envelope, id);
        rank.send(peers, payload, Waker(0)).unwrap();
        (answer, is_in_place)
    }

    fn exchange(&mut self, pair: [usize; 2], bytes: usize, prefers_express: bool) -> [usize; 2] {
        [self.send(pair[0], pair[1], bytes), self.send(pair[1], pair[0], bytes)]
            .map(|message| self.receive(message, prefers_express))
    }
}

#[test]
fn two_ranks_that_exchange_take_turns_in_the_same_slots() {
    for (bytes, prefers_express) in [(SHORT_BYTES, true), (SHORT_BYTES, false), (KEPT_BYTES / 2, false)] {
        let mut ranks = Ranks::new(2, 32);
        let owners = [(); 5].map(|()| ranks.exchange([0, 1], bytes, prefers_express));
        assert_eq!(owners, [[0, 1], [0, 1], [1, 0], [0, 1], [1, 0]]);
        assert!(ranks.all.iter().all(|rank| rank.node.trades.loans.is_empty()));
    }
}

#[test]
fn a_result_goes_back_in_the_slot_that_it_was_made_from_whoever_owns_that() {
    let mut ranks = Ranks::new(2, 32);
    let mut message = ranks.send(0, 1, 64 << 10);
    let in_place = [(); 8].map(|()| {
        let (answer, is_in_place) = ranks.answer(message, ranks.sent.is_multiple_of(3));
        message = answer;
        is_in_place
    });
    // Trading starts once each has had a slot from the other.
    assert_eq!(in_place, [false, false, false, true, true, true, true, true]);
    ranks.receive(message, false);
    assert!(ranks.all.iter().map(|rank| rank.node.trades.loans.len()).sum::<usize>() <= 1);
}

/// Only some processors measure this policy. Until its distance has been timed, a peer counts as far.
#[test]
fn a_long_result_is_streamed_to_a_far_peer_where_the_policy_says_so() {
    const LONG: usize = 64 << 10;
    let policy =
        Policy { slots: None, streams_results_from: LONG, ..Policy::forced(SlotKind::Cached, false) };
    let is_streamed = [LONG / 2, LONG].map(|bytes| {
        let mut ranks = Ranks::with_policy(2, 32, policy);
        let message = ranks.send(0, 1, bytes);
        let (answer, _) = ranks.answer(message, false);
        ranks.receive(answer, false);
        let Transport { node, context, .. } = &mut ranks.all[1];
        node.reclaim(&mut context.memory);
        context.memory.next_free(Pool::StreamedSlots, bytes).is_some()
    });
    assert_eq!(is_streamed, [false, true]);
}

#[test]
fn a_slot_that_was_only_looked_at_is_not_overwritten_by_another_result() {
    let mut ranks = Ranks::new(2, 32);
    (0..2).for_each(|_| _ = ranks.exchange([0, 1], SHORT_BYTES, true));
    let unread = ranks.send(0, 1, SHORT_BYTES);
    let rank = &mut ranks.all[1];
    let (data, _) = Ranks::find(rank, &unread.envelope(0), true);
    assert!(rank.node.trades.reading.is_some());
    let (mut own, mut pass) = (vec![1; SHORT_BYTES], Pass::default());
    pass.begin(SHORT_BYTES);
    // SAFETY: the vector outlives the pass, and is not lent.
    (0..2).for_each(|_| pass.read(unsafe { Span::new(own.as_mut_ptr(), SHORT_BYTES, AreaId::NONE) }));
    let _payload = rank.reserve(&mut pass, &mut [unread.envelope(0)], None).unwrap();
    pass.run(Some(&Reduction::builtin(ElementType::U32, Op::Sum).unwrap())).unwrap();
    assert!(data.read() == unread.data());
}

#[test]
fn a_one_way_flow_loans_nothing() {
    let mut ranks = Ranks::new(2, 32);
    for _ in 0..20 {
        let message = ranks.send(0, 1, 64 << 10);
        ranks.receive(message, false);
        assert!(ranks.all[0].node.trades.loans.is_empty());
    }
}

#[test]
fn slots_that_are_given_up_go_back_to_their_owners() {
    const PEERS: usize = 12;
    let mut ranks = Ranks::new(1 + PEERS, 32);
    for peer in 1..=PEERS {
        (0..2).for_each(|_| _ = ranks.exchange([0, peer], KEPT_BYTES / 2, false));
    }
    let mut is_loaning = |peer: usize| {
        let Transport { node, context, .. } = &mut ranks.all[peer];
        node.reclaim_loans(&mut context.memory);
        !node.trades.loans.is_empty()
    };
    assert_eq!(Vec::from_iter((1..=PEERS).filter(|peer| is_loaning(*peer))), [PEERS - 1, PEERS]);
}

#[test]
fn no_order_of_sends_and_reads_spoils_data_or_exceeds_the_limits() {
    let (mut returned, mut answered_in_place) = (0, 0);
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut ranks, mut unread) = (Ranks::new(3, [1, 32][seed as usize % 2]), VecDeque::new());
        for _ in 0..900 {
            if unread.len() < rng.usize(1..20) {
                let (from, longest) = (rng.usize(..3), 1 << rng.usize(10..18));
                unread.push_back(ranks.send(
                    from,
                    (from + rng.usize(1..3)) % 3,
                    4 * rng.usize(longest / 2..=longest),
                ));
            } else {
                let message = unread.remove(rng.usize(..unread.len()).saturating_sub(8)).unwrap();
                if rng.bool() {
                    returned += usize::from(ranks.receive(message, rng.bool()) == message.to);
                } else {
                    let (answer, is_in_place) = ranks.answer(message, rng.bool());
                    unread.push_back(answer);
                    answered_in_place += usize::from(is_in_place);
                }
            }
            for Trades { loans, loaned_bytes, kept, kept_bytes, .. } in
                ranks.all.iter().map(|rank| &rank.node.trades)
            {
                assert!(*loaned_bytes <= LOANED_BYTES && *kept_bytes <= KEPT_BYTES);
                assert_eq!(*loaned_bytes, loans.iter().map(|loan| loan.bytes).sum());
                assert_eq!(*kept_bytes, kept.iter().map(|kept| kept.bytes).sum());
            }
        }
    }
    assert!(returned > 100 && answered_in_place > 100, "{returned} and {answered_in_place}");
}
