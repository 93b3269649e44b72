//! One set of tests for every [`Wire`]: in memory, on real providers, and under the strict layer.

use std::time::{Duration, Instant};

use super::fabric_wire::{Directory, OpenEndpoint};
use super::memory_wire::MemoryNetwork;
use super::rails::join_rails;
use super::wire::{Access, Event, LocalBuffer, Posting, Registration, Remote, Wire, Writes};
use fabcoll_algorithms::Model;
use fabcoll_base::{ErrorKind, Result};

const STRICT: [&str; 6] = ["cxi", "efa", "psm3", "opx", "lnx", "cramped"];
const PIECES: usize = 100;
const PIECE: usize = 10_000;

/// Connects one rank for each provider name.
fn connect_all(providers: &[&str]) -> Vec<Result<Box<dyn Wire>>> {
    let open = |(rank, provider): (usize, &&str)| {
        let mut request = fabcoll_fabric::Request::default();
        (request.provider, request.peers, request.index_on_node) =
            (Some(provider.to_string()), providers.len(), rank);
        request.job_key = Some([7; 16]);
        OpenEndpoint::open(&request, 1).unwrap()
    };
    let endpoints = Vec::from_iter(providers.iter().enumerate().map(open));
    let records = Vec::from_iter(endpoints.iter().map(OpenEndpoint::record));
    let directory = Directory::new(records.len(), move |rank| records[rank].clone());
    endpoints.into_iter().enumerate().map(|(rank, endpoint)| endpoint.connect(rank, &directory)).collect()
}

struct Rank {
    wire: Box<dyn Wire>,
    memory: Vec<u8>,
    region: Registration,
    events: Vec<Event>,
}

impl Rank {
    fn new(mut wire: Box<dyn Wire>, mut memory: Vec<u8>) -> Self {
        // SAFETY: the wire is dropped before the memory.
        let region = unsafe { wire.register(memory.as_mut_ptr(), memory.len(), Access::Remote) }.unwrap();
        Self { wire, memory, region, events: Vec::new() }
    }

    fn piece(&mut self, index: usize) -> LocalBuffer {
        LocalBuffer {
            start: self.memory.as_mut_ptr().wrapping_add(index * PIECE),
            bytes: PIECE,
            region: Some(self.region.id),
        }
    }
}

/// Rank 0 holds a pattern, which is to reach rank 1 piece by piece.
struct Transfer {
    source: Rank,
    sink: Rank,
    started: Instant,
}

impl Transfer {
    fn new([source, sink]: [Box<dyn Wire>; 2]) -> Self {
        let pattern = (0..PIECES * PIECE).map(|i| (i % 251) as u8).collect();
        let (source, sink) = (Rank::new(source, pattern), Rank::new(sink, vec![0; PIECES * PIECE]));
        Self { source, sink, started: Instant::now() }
    }

    fn over(provider: &str) -> Self {
        println!("on {provider}");
        let mut wires = connect_all(&[provider; 2]).into_iter().map(Result::unwrap);
        Self::new([(); 2].map(|()| wires.next().unwrap()))
    }

    fn poll(&mut self) -> Result<()> {
        assert!(self.started.elapsed() < Duration::from_secs(60), "stuck");
        self.source.wire.poll(&mut self.source.events)?;
        self.sink.wire.poll(&mut self.sink.events)
    }

    fn post(&mut self, mut operation: impl FnMut(&mut Self) -> Result<Posting>) -> Result<()> {
        while operation(self)? == Posting::Later {
            self.poll()?;
        }
        Ok(())
    }

    fn wait_for(&mut self, at_source: usize, at_sink: usize) -> Result<()> {
        while self.source.events.len() < at_source || self.sink.events.len() < at_sink {
            self.poll()?;
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        for index in 0..PIECES {
            let (from, into) = (self.source.piece(index), self.sink.piece(index));
            let (tag, token) = ((1 << 48) - 1 - index as u64, index as u32);
            let source = (index % 2 == 0 && self.sink.wire.abilities().matches_by_source).then_some(0);
            // SAFETY: the wires are dropped before the memory.
            unsafe {
                self.post(|both| both.sink.wire.receive(source, tag, into, token))?;
                self.post(|both| both.source.wire.send(1, tag, from, token))?;
            }
        }
        self.wait_for(PIECES, PIECES)
    }

    fn write(&mut self) -> Result<()> {
        let abilities = self.source.wire.abilities();
        let notices = |pieces: usize| if abilities.writes == Writes::WithNotice { pieces } else { 0 };
        for index in 0..PIECES {
            let (from, remote) = (self.source.piece(index), self.sink.region.remote);
            let to = Remote { address: remote.address + (index * PIECE) as u64, ..remote };
            self.wait_for(0, notices((index + 1).saturating_sub(abilities.max_notices)))?;
            // SAFETY: the wires are dropped before the memory.
            self.post(|both| unsafe {
                both.source.wire.write(1, from, to, (notices(1) > 0).then_some(index as u32), index as u32)
            })?;
        }
        self.wait_for(PIECES, notices(PIECES))?;
        // Without a notice, only a message after the writes shows that they have landed.
        let into = LocalBuffer { bytes: 0, ..self.sink.piece(0) };
        // SAFETY: the wires are dropped before the memory.
        self.post(|both| unsafe { both.sink.wire.receive(None, 1, into, u32::MAX) })?;
        self.post(|both| both.source.wire.inject(1, 1, &[]))?;
        self.wait_for(PIECES, notices(PIECES) + 1)?;
        self.sink.events.retain(|event| *event != Event::Done { token: u32::MAX, bytes: 0 });
        Ok(())
    }

    /// Checks data and events, and readies both ranks for another transfer.
    fn check(&mut self, at_sink: impl Fn(u32) -> Option<Event>) {
        assert!(self.sink.memory == self.source.memory);
        let number = |event: &Event| match *event {
            Event::Done { token: number, .. } | Event::Landed(number) => number,
        };
        self.source.events.sort_by_key(number);
        self.sink.events.sort_by_key(number);
        assert!(self.source.events.drain(..).map(|event| number(&event)).eq(0..PIECES as u32));
        assert!(self.sink.events.drain(..).eq((0..PIECES as u32).filter_map(at_sink)));
        self.sink.memory.fill(0);
    }

    fn exercise(mut self) -> Writes {
        let writes = self.source.wire.abilities().writes;
        self.send().unwrap();
        self.check(|token| Some(Event::Done { token, bytes: PIECE }));
        if writes != Writes::Unsupported {
            self.write().unwrap();
            self.check(|notice| (writes == Writes::WithNotice).then_some(Event::Landed(notice)));
        }

        // Closing takes a posted receive back, and everything after it is harmless.
        let into = self.sink.piece(0);
        // SAFETY: the wire is dropped before the memory.
        self.post(|both| unsafe { both.sink.wire.receive(None, 0, into, 0) }).unwrap();
        for Rank { wire, region, events, .. } in [&mut self.source, &mut self.sink] {
            wire.close().and_then(|()| wire.deregister(*region)).and_then(|()| wire.close()).unwrap();
            assert!(wire.poll(events).is_err());
        }
        writes
    }
}

fn in_memory(seed: u64) -> Transfer {
    let network = MemoryNetwork::new(2, seed);
    Transfer::new([0, 1].map(|rank| network.wire(rank)))
}

#[test]
fn the_memory_wire_carries_data_with_every_kind_of_write() {
    let kinds: Vec<_> = (0..24).map(|seed| in_memory(seed).exercise()).collect();
    assert_eq!(kinds[..3], [Writes::WithNotice, Writes::ThenSend, Writes::Unsupported]);
}

#[test]
fn the_memory_wire_catches_misuse() {
    let Transfer { mut source, mut sink, .. } = in_memory(3);
    let (piece, outside) = (source.piece(0), source.piece(PIECES));
    let stray = Remote { key: !sink.region.remote.key, ..sink.region.remote };
    let assert_refused =
        |result: Result<()>, words| assert!(result.unwrap_err().to_string().contains(words), "{words}");
    // SAFETY: the wire refuses these buffers, or is dropped before them.
    unsafe {
        assert_refused(source.wire.send(1, 0, outside, 0).map(drop), "leave their region");
        assert_refused(
            source.wire.send(1, 0, LocalBuffer { region: None, ..piece }, 0).map(drop),
            "names no region",
        );
        assert_refused(source.wire.send(1, 1 << 48, piece, 0).map(drop), "wider than 48 bits");
        while source.wire.write(1, piece, stray, None, 0).unwrap() == Posting::Later {}
    }
    assert_refused(source.wire.deregister(source.region), "under an operation");
    let mut poll_both = |_| source.wire.poll(&mut source.events).and(sink.wire.poll(&mut sink.events));
    assert_refused((0..100).try_for_each(&mut poll_both), "opens no region");
}

#[test]
fn real_providers_carry_data() {
    let kinds = ["tcp", "tcp;ofi_rxm", "sockets"].map(|provider| Transfer::over(provider).exercise());
    // On rxm, a notice would crash the target if the writer died.
    assert_eq!(kinds, [Writes::WithNotice, Writes::ThenSend, Writes::WithNotice]);
}

#[test]
fn strict_providers_carry_data() {
    use Writes::{ThenSend, Unsupported, WithNotice};
    let kinds = STRICT.map(|profile| Transfer::over(&format!("strict:{profile}:1")).exercise());
    assert_eq!(kinds, [ThenSend, WithNotice, ThenSend, ThenSend, Unsupported, WithNotice]);
}

#[test]
fn stripes_of_uneven_length_reach_their_places() {
    let whole = |rank: &mut Rank| LocalBuffer { bytes: PIECES * PIECE, ..rank.piece(0) };
    for provider in ["tcp", "tcp;ofi_rxm", "strict:cxi:1", "strict:efa:1"] {
        let pair = |_| {
            let mut wires = connect_all(&[provider; 2]).into_iter().flatten();
            (wires.next().unwrap(), wires.next().unwrap())
        };
        let (sources, sinks) = (0..3).map(pair).unzip();
        let mut transfer = Transfer::new([sources, sinks].map(join_rails));
        let (from, into) = (whole(&mut transfer.source), whole(&mut transfer.sink));
        // SAFETY: the wires are dropped before the memory.
        unsafe {
            transfer.post(|both| both.sink.wire.receive(Some(0), 5, into, 1)).unwrap();
            transfer.post(|both| both.source.wire.send(1, 5, from, 2)).unwrap();
        }
        transfer.wait_for(1, 1).unwrap();
        assert_eq!(transfer.sink.events, [Event::Done { token: 1, bytes: PIECES * PIECE }], "{provider}");
        assert!(transfer.sink.memory == transfer.source.memory && transfer.source.events.len() == 1);
    }
}

#[test]
fn a_failed_operation_is_an_error_and_the_wire_still_closes() {
    for (seed, profile) in STRICT.into_iter().enumerate() {
        let mut transfer = Transfer::over(&format!("strict:{profile}:{seed}:40"));
        let error = transfer.send().unwrap_err().to_string();
        assert!(
            error.contains(&format!("failed on libfabric provider {profile}: Input/output error")),
            "{error}"
        );
        let beginnings =
            ["cannot reach rank 1: fi_tsendmsg", "cannot reach rank 0: fi_trecvmsg", "fi_trecvmsg"];
        assert!(beginnings.iter().any(|beginning| error.starts_with(beginning)), "{error}");
        transfer.source.wire.close().and(transfer.sink.wire.close()).unwrap();
    }
}

#[test]
fn ranks_with_different_providers_all_say_so() {
    for wire in connect_all(&["tcp;ofi_rxm", "tcp;ofi_rxm", "sockets"]) {
        let error = wire.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(
            ["rank 2 chose", "sockets", "tcp;ofi_rxm"].iter().all(|words| error.to_string().contains(words)),
            "{error}"
        );
    }
}

#[test]
fn the_models_that_explain_offers_are_those_of_real_jobs() {
    for (provider, model) in [("tcp", Model::tcp()), ("strict:verbs;ofi_rxm:0", Model::infiniband())] {
        assert_eq!(connect_all(&[provider])[0].as_ref().unwrap().costs(), model, "{provider}");
    }
}
