//! The control channel, with ranks as threads.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;

use super::door::STRANGERS;
use super::handshake::Hello;
use super::links::Message;
use super::*;
use crate::bootstrap::tests::{each, members};

/// Far longer than anything here takes. It only keeps a failing test from hanging.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn controls(size: usize) -> Vec<Control> {
    members(size).into_iter().map(|member| member.control).collect()
}

pub(super) fn credentials(rank: usize, host: &str) -> Credentials {
    Credentials { me: Identity { rank, host: host.into() }, secret: Secret([1; 16]) }
}

pub(super) fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match find() {
            Some(found) => return found,
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            None => panic!("waited in vain"),
        }
    }
}

fn close_all(controls: &[Control]) {
    each(controls, |control| {
        control.barrier(&mut || {}).unwrap();
        control.close().unwrap();
    });
    assert!(controls.iter().all(|control| !control.has_failed()));
}

#[test]
fn every_link_has_two_ends_and_no_rank_has_many() {
    for size in 1..200 {
        for rank in 0..size {
            let topology = Topology { rank, size };
            assert!(topology.outgoing().count() + topology.incoming().count() <= 11);
            for (peer, purpose) in topology.incoming() {
                assert!(Topology { rank: peer, size }.outgoing().any(|link| link == (rank, purpose)));
            }
        }
    }
}

#[test]
fn allgather_carries_any_lengths() {
    for size in [1, 2, 3, 9, 10, 75] {
        let block = |rank: usize| vec![rank as u8; if rank == 1 && size < 10 { 1 << 20 } else { rank * 3 }];
        let expected: Vec<_> = (0..size).map(block).collect();
        let controls = controls(size);
        each(controls.iter().enumerate(), |(rank, control)| {
            assert!(control.allgather(block(rank)).unwrap().rows().eq(&expected));
        });
        close_all(&controls);
    }
}

#[test]
fn a_table_reaches_every_rank_once_and_enters_every_node_once() {
    let layouts: [fn(u32) -> u32; 5] = [|_| 0, |rank| rank, |rank| rank / 128, |rank| rank % 70, u32::isqrt];
    for node_of in layouts {
        let nodes = Vec::from_iter((0..700).map(node_of));
        let (mut reached, mut entered) = (vec![0], vec![0]);
        for rank in 0..nodes.len() {
            let Heirs { leaders, neighbours } = Heirs::of(rank, &nodes);
            assert!(leaders.len() <= 8 && neighbours.len() <= 8);
            assert!(neighbours.iter().all(|heir| nodes[*heir] == nodes[rank]));
            assert!(leaders.iter().chain(&neighbours).all(|heir| *heir > rank));
            entered.extend(leaders.iter().map(|heir| nodes[*heir]));
            reached.extend(leaders.into_iter().chain(neighbours));
        }
        reached.sort_unstable();
        entered.sort_unstable();
        assert!(reached.into_iter().eq(0..nodes.len()));
        assert!(entered.into_iter().eq(0..=*nodes.iter().max().unwrap()));
    }
}

#[test]
fn a_barrier_holds_until_all_have_entered() {
    let entered = AtomicUsize::new(0);
    each(&controls(11), |control| {
        for round in 1..=20 {
            entered.fetch_add(1, Ordering::SeqCst);
            control.barrier(&mut || {}).unwrap();
            assert!(entered.load(Ordering::SeqCst) >= round * 11);
        }
    });
}

#[test]
fn a_sum_wraps_and_reaches_every_rank() {
    each(controls(11).iter().enumerate(), |(rank, control)| {
        assert_eq!(control.sum((rank as u64).wrapping_sub(4), &mut || {}).unwrap(), 11);
    });
}

#[test]
fn a_sum_does_not_pass_for_an_allgather() {
    each(controls(2).into_iter().enumerate(), |(rank, control)| {
        let outcome =
            if rank == 0 { control.allgather(vec![0; 8]).map(drop) } else { control.barrier(&mut || {}) };
        assert!(outcome.is_err());
    });
}

#[test]
fn every_survivor_names_the_dead_rank() {
    for (size, victim) in [(2, 0), (2, 1), (3, 1), (20, 0), (20, 1), (20, 19)] {
        let mut controls = controls(size);
        drop(controls.remove(victim));
        // Each survivor leaves as soon as it knows, which must not make the others blame it.
        each(controls, |control| {
            let error = control.barrier(&mut || {}).unwrap_err();
            assert_eq!((error.kind(), error.rank()), (ErrorKind::PeerFailed, Some(victim)));
            assert!(error.to_string().contains(&format!("rank {victim} on {}", control.host_of(victim))));
        });
    }
}

#[test]
fn news_goes_round_a_rank_that_is_stuck() {
    let mut controls = controls(20);
    let (stuck, is_stuck) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    controls[0].set_responder(Box::new(move |_, _| {
        stuck.send(()).unwrap();
        let _ = released.lock().unwrap().recv();
        Vec::new()
    }));
    controls[1].ask(0, Vec::new());
    is_stuck.recv_timeout(PATIENCE).unwrap();
    drop(controls.remove(5));
    for control in &controls[1..] {
        assert_eq!(eventually(|| control.failure()).rank(), Some(5));
    }
    drop(release);
}

#[test]
fn an_abort_reaches_everybody() {
    for (kind, remote_kind) in
        [(ErrorKind::Mismatch, ErrorKind::Mismatch), (ErrorKind::Fabric, ErrorKind::PeerFailed)]
    {
        let controls = controls(10);
        controls[9].abort(&Error::new(kind, "the reason"));
        assert_eq!(controls[9].failure().unwrap().kind(), kind);
        for control in &controls[..9] {
            let error = eventually(|| control.failure());
            assert_eq!(error.kind(), remote_kind);
            assert!(error.to_string().ends_with("the reason"));
            assert_eq!(error.to_string().starts_with("rank 9 on "), kind != remote_kind);
        }
    }
}

#[test]
fn any_rank_can_ask_any_other() {
    let controls = controls(20);
    for (rank, control) in controls.iter().enumerate() {
        control
            .set_responder(Box::new(move |asker, question| [&[rank as u8, asker as u8], question].concat()));
    }
    (1..20).for_each(|rank| controls[0].ask(rank, vec![7; 4094]));
    let mut answers = Vec::new();
    eventually(|| {
        answers.extend(controls[0].take_answers());
        (answers.len() == 19).then_some(())
    });
    answers.sort();
    let expected = (1..20).map(|rank| (rank, [vec![rank as u8, 0], vec![7; 4094]].concat()));
    assert!(answers.into_iter().eq(expected));
}

fn is_hung_up_on(mut stream: TcpStream) -> bool {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
        .read(&mut [0])
        .map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |count| count == 0)
}

#[test]
fn outsiders_are_turned_away_and_do_no_harm() {
    let controls = controls(3);
    let address = controls[0].contact(0).unwrap().address;
    assert!(address.ip().is_loopback());
    let mut idle: Vec<_> = (0..2 * STRANGERS).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert!(is_hung_up_on(idle.remove(0)));
    for garbage in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 64], &[0; 4], &[3, 0, 0, 0, 1, 2, 3]] {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(garbage).unwrap();
        assert!(is_hung_up_on(stream));
    }
    let other_job = credentials(1, "elsewhere");
    let connection = Connection::open(address, PATIENCE).unwrap();
    assert!(introduce(connection, 0, Purpose::Question, &other_job, &|| true).is_err());

    controls[0].set_responder(Box::new(|_, _| b"here".to_vec()));
    controls[2].ask(0, Vec::new());
    assert_eq!(eventually(|| controls[2].take_answers().pop()), (0, b"here".to_vec()));
    close_all(&controls);
}

proptest! {
    #![proptest_config(fabcoll_base::seeded(2000))]

    #[test]
    fn damaged_messages_are_refused_or_read(changes in vec((any::<usize>(), any::<u8>()), 0..6), cut in 0..80usize) {
        let parcel = Message::Parcel(vec![(3, vec![1; 20]), (300, vec![2; 9])]);
        let failure = Message::Failure((&Error::new(ErrorKind::Mismatch, "a reason").blaming(7)).into());
        for mut bytes in [encode(&parcel), encode(&failure)] {
            for &(place, byte) in &changes {
                let place = place % bytes.len();
                bytes[place] = byte;
            }
            bytes.truncate(cut);
            // Whatever is accepted says no more than the bytes could hold.
            if let Ok(message) = decode::<Message>(&bytes) {
                prop_assert!(encode(&message).len() <= bytes.len());
            }
            let me = credentials(0, "");
            prop_assert!(decode::<Hello>(&bytes).ok().and_then(|hello| me.welcome(&hello)).is_none());
        }
    }
}

proptest! {
    #![proptest_config(fabcoll_base::seeded(100))]

    #[test]
    fn the_door_admits_no_stream_of_bytes(length in 0..600u32, body in vec(any::<u8>(), 0..600), pause: usize) {
        let me = credentials(0, "");
        let mut door = Door::open(([127, 0, 0, 1], 0).into(), me).unwrap();
        let mut stream = TcpStream::connect(("127.0.0.1", door.port())).unwrap();
        let bytes = [&length.to_le_bytes()[..], &body].concat();
        let (first, rest) = bytes.split_at(pause % bytes.len());
        for part in [first, rest] {
            // The door may have hung up already.
            let _ = stream.write_all(part);
            door.admit(|_, _| panic!("admitted")).unwrap();
        }
    }
}
