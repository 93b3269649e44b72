//! Runs the library's own mailbox, shrunk to two cells and two tickets, in the interleavings and with the
//! stale reads that the memory model allows. Loom fails any access to an `UnsafeCell` that is not ordered.

#[path = "../../../core/transport/src/node/mailbox.rs"]
mod mailbox;

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;
use mailbox::{Ack, Mailbox, Reader, TICKETS, WORDS, Writer};

const CELLS: usize = 2;
/// The bytes of a packet that takes one cache line, and of one that takes both.
const SHORT: usize = 64;
const LONG: usize = 8 * WORDS;

/// Ordinary memory, such as a slot, that only the mailbox guards.
#[derive(Default)]
struct Plain(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time, and panics before any access that would race.
unsafe impl Sync for Plain {}

impl Plain {
    fn get(&self) -> usize {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    fn set(&self, new: usize) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { *value = new });
    }
}

struct Shared {
    mailbox: Mailbox,
    plain: [Plain; TICKETS],
}

fn check(write: fn(&Shared, &mut Writer), read: fn(&Shared, &mut Reader)) {
    loom::model(move || {
        let shared = Arc::new(Shared { mailbox: Mailbox::empty(), plain: Default::default() });
        let readers = shared.clone();
        let reader = thread::spawn(move || read(&readers, &mut Reader::default()));
        write(&shared, &mut Writer::default());
        reader.join().unwrap();
    });
}

fn wait_until(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        thread::yield_now();
    }
}

/// No two words of any packets are alike, and the first byte is left to the mailbox.
fn packet(number: usize) -> [u64; WORDS] {
    std::array::from_fn(|word| ((number * WORDS + word + 1) as u64) << 8)
}

fn post(shared: &Shared, writer: &mut Writer, number: usize, bytes: usize) {
    let packet = packet(number);
    let (header, body) = packet.split_first_chunk().unwrap();
    let body = Vec::from_iter(body.iter().flat_map(|word| word.to_le_bytes()).take(bytes - size_of_val(header)));
    wait_until(|| writer.post(&shared.mailbox, *header, &body));
}

fn expect(shared: &Shared, reader: &mut Reader, number: usize, bytes: usize) {
    let mut found = [0; WORDS];
    wait_until(|| reader.take(&shared.mailbox, &mut found));
    found[0] &= !0xff;
    assert_eq!(found[..bytes / 8], packet(number)[..bytes / 8], "a torn or misplaced packet");
}

#[test]
fn packets_arrive_whole_once_and_in_order_as_the_ring_wraps() {
    const LENGTHS: [usize; 2 * CELLS] = [LONG, SHORT, LONG, LONG];
    check(
        |shared, writer| (0..LENGTHS.len()).for_each(|number| post(shared, writer, number, LENGTHS[number])),
        |shared, reader| {
            (0..LENGTHS.len()).for_each(|number| expect(shared, reader, number, LENGTHS[number]));
            assert_eq!(reader.taken(), LENGTHS.len() as u64);
            assert!(!reader.take(&shared.mailbox, &mut [0; WORDS]));
        },
    );
}

/// Loom never lets a load see a later store, as a processor may. So plain memory stands in for the cell.
#[test]
fn a_cell_is_rewritten_only_after_it_was_taken() {
    check(
        |shared, writer| {
            (0..=CELLS).for_each(|number| post(shared, writer, number, SHORT));
            shared.plain[0].set(1);
        },
        |shared, reader| {
            assert_eq!(shared.plain[0].get(), 0);
            (0..=CELLS).for_each(|number| expect(shared, reader, number, SHORT));
        },
    );
}

#[test]
fn a_slot_is_read_after_its_packet_and_reused_after_its_ack() {
    const PACKETS: usize = TICKETS + 1;
    check(
        |shared, writer| {
            for number in 0..PACKETS {
                let ticket = number % TICKETS;
                wait_until(|| number < TICKETS || shared.mailbox.collect_ack(ticket as u16).is_some());
                shared.plain[ticket].set(number + 1);
                post(shared, writer, number, SHORT);
            }
            assert_eq!(writer.posted(), PACKETS as u64);
            // The reused ticket must be signed anew.
            wait_until(|| shared.mailbox.collect_ack(0) == Some(Ack::Read));
            shared.plain[0].set(0);
            assert_eq!(shared.mailbox.consumed(), PACKETS as u64);
        },
        |shared, reader| {
            for number in 0..PACKETS {
                expect(shared, reader, number, SHORT);
                assert_eq!(shared.plain[number % TICKETS].get(), number + 1);
                reader.consume(&shared.mailbox, Some((number % TICKETS) as u16), Ack::Read);
            }
        },
    );
}
