//! Questions between any two ranks, each on a short connection of its own.
//!
//! They stay off the overlay, where a stopped rank would hold up those passing through it.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connection::{Connection, Interest};
use super::handshake::{Credentials, Purpose, Welcome};

/// The longest question or answer, with room for its length.
const MESSAGE_LIMIT: usize = 4096 + 8;
pub(super) const ASKING_AT_ONCE: usize = 8;
const ANSWERING_AT_ONCE: usize = 32;
/// Questions not yet sent, and answers not yet taken. One more displaces the oldest.
const BACKLOG: usize = 256;
/// A question that is not answered by then is dropped. That proves nothing, and the asker may repeat it.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

pub(super) type Responder = Arc<dyn Fn(usize, &[u8]) -> Vec<u8> + Send + Sync>;

pub(super) struct Question {
    pub peer: usize,
    pub address: SocketAddr,
    pub text: Vec<u8>,
}

/// What the control thread and the program's threads hand each other.
#[derive(Default)]
pub(super) struct Desk {
    pub responder: Option<Responder>,
    pub unsent: VecDeque<Question>,
    pub answers: VecDeque<(usize, Vec<u8>)>,
}

impl Desk {
    pub fn leave_question(&mut self, question: Question) {
        self.unsent.retain(|waiting| (waiting.peer, &waiting.text) != (question.peer, &question.text));
        push_bounded(&mut self.unsent, question, BACKLOG);
    }

    pub fn leave_answer(&mut self, peer: usize, answer: Vec<u8>) {
        push_bounded(&mut self.answers, (peer, answer), BACKLOG);
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() == limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

struct Conversation {
    peer: usize,
    connection: Connection,
    /// The welcome that must come before the peer is believed.
    pending: Option<Welcome>,
    deadline: Instant,
}

impl Conversation {
    fn new(peer: usize, connection: Connection, pending: Option<Welcome>, now: Instant) -> Self {
        Self { peer, connection, pending, deadline: now + PATIENCE }
    }

    fn listen(&mut self) -> io::Result<Option<Vec<u8>>> {
        if let Some(welcome) = self.pending
            && !welcome.has_arrived(&mut self.connection)?
        {
            return Ok(None);
        }
        self.pending = None;
        self.connection.receive(MESSAGE_LIMIT)
    }

    /// Hands the peer's message, if it is there, to `hear`. Returns whether to go on waiting.
    fn advance(&mut self, now: Instant, hear: impl FnOnce(&mut Self, Vec<u8>)) -> bool {
        match self.listen() {
            Ok(None) => return now < self.deadline,
            Ok(Some(message)) => hear(self, message),
            Err(_) => {}
        }
        false
    }
}

/// The open conversations of the control thread.
#[derive(Default)]
pub(super) struct Conversations {
    asking: Vec<Conversation>,
    answering: VecDeque<Conversation>,
}

impl Conversations {
    pub fn accept(&mut self, peer: usize, connection: Connection, now: Instant) {
        push_bounded(&mut self.answering, Conversation::new(peer, connection, None, now), ANSWERING_AT_ONCE);
    }

    pub fn answer(&mut self, responder: Option<&Responder>, now: Instant) {
        self.answering.retain_mut(|conversation| {
            conversation.advance(now, |conversation, question| {
                if let Some(responder) = responder {
                    conversation.connection.send(&responder(conversation.peer, &question));
                }
            })
        });
    }

    pub fn ask(&mut self, desk: &mut Desk, credentials: &Credentials, now: Instant) {
        self.asking.retain_mut(|conversation| {
            conversation.advance(now, |conversation, answer| desk.leave_answer(conversation.peer, answer))
        });
        while self.asking.len() < ASKING_AT_ONCE
            && let Some(Question { peer, address, text }) = desk.unsent.pop_front()
        {
            if let Ok(mut connection) = Connection::begin(address) {
                let welcome = credentials.greet(&mut connection, peer, Purpose::Question);
                connection.send(&text);
                self.asking.push(Conversation::new(peer, connection, Some(welcome), now));
            }
        }
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest> {
        self.asking.iter().chain(&self.answering).map(|conversation| conversation.connection.interest())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.asking.iter().chain(&self.answering).map(|conversation| conversation.deadline).min()
    }
}
