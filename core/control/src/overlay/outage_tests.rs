//! What the overlay makes of a network that falls silent, on a virtual clock.

use std::io;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use super::connection::OUTAGE_LIMIT;
use super::notice::Notice;
use super::questions::{ASKING_AT_ONCE, Conversations, Desk, PATIENCE, Question};
use super::tests::{controls, credentials, eventually};
use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// When Linux gives up an idle connection with the options of `socket`, which last heard its peer at time 0.
fn verdict(socket: &socket2::Socket, outage: std::ops::Range<Duration>) -> Option<Duration> {
    let (idle, interval) = (socket.tcp_keepalive_time().unwrap(), socket.tcp_keepalive_interval().unwrap());
    let (mut now, mut unanswered) = (idle, 0);
    while unanswered < socket.tcp_keepalive_retries().unwrap() {
        if now >= outage.end {
            return None;
        }
        (now, unanswered) =
            if now < outage.start { (now + idle, 0) } else { (now + interval, unanswered + 1) };
    }
    Some(now)
}

#[test]
fn the_probes_outlast_the_limit_whenever_an_outage_begins() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connection = Connection::open(listener.local_addr().unwrap(), 30 * SECOND).unwrap();
    assert!(connection.socket().keepalive().unwrap());
    for start in (0..100).map(|tenths| SECOND * tenths / 10) {
        assert_eq!(verdict(connection.socket(), start..start + OUTAGE_LIMIT + SECOND), None);
        let lost_after = verdict(connection.socket(), start..Duration::MAX).unwrap() - start;
        assert!((14 * SECOND..=17 * SECOND).contains(&lost_after));
    }
}

#[test]
fn unanswered_questions_make_room_for_others_in_time() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut conversations, mut desk, start) = (Conversations::default(), Desk::default(), Instant::now());
    for peer in 0..=ASKING_AT_ONCE {
        desk.leave_question(Question { peer, address: silent.local_addr().unwrap(), text: Vec::new() });
    }
    let mut state_after = |time| {
        conversations.ask(&mut desk, &credentials(99, "a"), start + time);
        (conversations.interests().count(), desk.unsent.len(), conversations.next_deadline())
    };
    assert_eq!(state_after(Duration::ZERO), (ASKING_AT_ONCE, 1, Some(start + PATIENCE)));
    assert_eq!(state_after(PATIENCE - SECOND / 1000), (ASKING_AT_ONCE, 1, Some(start + PATIENCE)));
    assert_eq!(state_after(PATIENCE), (1, 0, Some(start + 2 * PATIENCE)));
    assert_eq!(state_after(OUTAGE_LIMIT), (0, 0, None));
    assert!(desk.answers.is_empty());
}

fn loss(witness: &Identity, peer: &Identity, code: i32) -> Notice {
    Notice::of_loss(witness, peer, &io::Error::from_raw_os_error(code))
}

#[test]
fn each_side_of_a_silence_names_the_other() {
    let [witness, its_neighbour, silent, neighbour, third] =
        [(0, "a"), (1, "a"), (2, "b"), (3, "b"), (4, "c")].map(|(rank, host)| credentials(rank, host).me);
    let notice = loss(&witness, &silent, libc::ETIMEDOUT);
    for error in [&witness, &its_neighbour, &third].map(|me| notice.to_error(me)) {
        assert!(error.rank() == Some(2) && error.to_string().starts_with("rank 2 on b is unreachable"));
    }
    for error in [&silent, &neighbour].map(|me| notice.to_error(me)) {
        assert!(error.rank() == Some(0) && error.to_string().starts_with("rank 0 on a lost contact with b"));
    }
    let reset = loss(&silent, &witness, libc::ECONNRESET).to_error(&silent);
    assert_eq!(reset.to_string(), "rank 0 on a died, or lost contact with b");
}

#[test]
fn news_of_its_own_silence_reaches_a_rank_as_the_witnesss_loss() {
    let controls = controls(5);
    let [witness, silent] = [1, 3].map(|rank| &controls[rank].shared.credentials.me);
    let notice = loss(witness, silent, libc::EHOSTUNREACH);
    controls[1].shared.update(|links| links.fail(notice.to_error(witness), notice));
    let blamed = controls.iter().map(|control| eventually(|| control.failure()).rank().unwrap());
    assert!(blamed.eq([3, 3, 3, 1, 3]));
}
