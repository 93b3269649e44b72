//! Mistakes give errors that say what was wrong.

use fabcoll::fabric::{Access, Error, Posting, Result};

use crate::pair::{Pair, choose, on_each_provider, pattern};

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn buffers_must_lie_in_a_region_that_allows_their_use() {
    on_each_provider(|mut pair| {
        let (endpoint, peer) = (&mut pair.near.endpoint, pair.near.peer);
        let source = endpoint.allocate(64, Access::Source).unwrap();
        assert_refused(
            endpoint.send(peer, 0, source.buffer(60..65), 0),
            "5 bytes at offset 60 exceed a region of 64",
        );
        assert_refused(endpoint.send(peer, 0, source.buffer(0..usize::MAX), 0), "");
        assert_refused(endpoint.load(source, usize::MAX, &mut [0]), "exceed a region");
        assert_refused(endpoint.receive(0, source.buffer(0..8), 0), "only a source");
        assert_refused(endpoint.allocate(0, Access::Local), "at least one byte");
        assert_refused(endpoint.write(peer, source.buffer(0..0), source.remote(), 0), "0 bytes");
        endpoint.deregister(source).unwrap();
        assert_refused(endpoint.send(peer, 0, source.buffer(0..8), 0), "not registered");
    });
}

#[test]
fn a_receive_that_names_its_sender_refuses_the_highest_bit_of_a_tag() {
    let mut pair = Pair::open(&choose("tcp;ofi_rxm").unwrap());
    let (endpoint, peer) = (&mut pair.near.endpoint, pair.near.peer);
    let into = endpoint.allocate(8, Access::Local).unwrap().buffer(0..8);
    assert_refused(endpoint.receive_from(peer, u64::MAX, into, 0), "at most 63 bits");
    assert_eq!(endpoint.receive_from(peer, u64::MAX >> 1, into, 0).unwrap(), Posting::Accepted);
}

#[test]
fn a_released_region_does_not_stand_for_the_next_one() {
    on_each_provider(|mut pair| {
        let endpoint = &mut pair.near.endpoint;
        let old = endpoint.allocate(64, Access::Local).unwrap();
        endpoint.deregister(old).unwrap();
        let new = endpoint.allocate(64, Access::Local).unwrap();
        assert_refused(endpoint.store(old, 0, &[1]), "not registered");
        assert_refused(endpoint.receive(0, old.buffer(0..8), 0), "not registered");
        assert_refused(endpoint.deregister(old), "not registered");
        endpoint.deregister(new).unwrap();
    });
}

#[test]
fn an_endpoint_refuses_the_regions_and_peers_of_another() {
    on_each_provider(|mut pair| {
        let (near, far) = (&mut pair.near.endpoint, &mut pair.far.endpoint);
        let (foreign, own) =
            (near.allocate(64, Access::Local).unwrap(), far.allocate(64, Access::Local).unwrap());
        assert_refused(far.deregister(foreign), "not registered with this endpoint");
        assert_refused(far.receive(0, foreign.buffer(0..8), 0), "not registered with this endpoint");
        assert_refused(far.send(pair.near.peer, 0, own.buffer(0..8), 0), "belongs to another endpoint");
        assert_refused(far.inject(pair.near.peer, 0, &[1]), "belongs to another endpoint");
        far.deregister(own).unwrap();
    });
}

#[test]
fn a_region_in_use_stays_registered() {
    on_each_provider(|mut pair| {
        let endpoint = &mut pair.near.endpoint;
        let region = endpoint.allocate(64, Access::Local).unwrap();
        assert_eq!(endpoint.receive(0, region.buffer(0..64), 0).unwrap(), Posting::Accepted);
        assert_refused(endpoint.deregister(region), "in use");
    });
}

#[test]
fn a_failed_operation_is_named_with_call_provider_and_token() {
    on_each_provider(|mut pair| {
        let from = pair.near.region_with(&pattern(100), Access::Local);
        let into = pair.far.endpoint.allocate(10, Access::Local).unwrap();
        assert_eq!(pair.far.endpoint.receive(5, into.buffer(0..10), 77).unwrap(), Posting::Accepted);
        pair.post(|endpoint, peer| endpoint.send(peer, 5, from.buffer(0..100), 0));
        let error = pair.poll_until(|_| false).unwrap_err();
        assert!(matches!(error, Error::Call { call: "fi_trecvmsg", token: Some(77), .. }), "{error:?}");
        assert_refused::<()>(Err(error), &format!("{}: Truncation", pair.far.endpoint.provider().name()));
        pair.far.endpoint.deregister(into).unwrap();
    });
}

#[test]
fn keys_that_we_choose_cannot_be_counted_up_to() {
    let mut pair = crate::pair::Pair::open(&crate::pair::choose("tcp").unwrap());
    let keys = [(); 4].map(|()| pair.near.endpoint.allocate(1, Access::RemoteWrite).unwrap().remote().key);
    assert!(keys.windows(2).all(|keys| keys[0].abs_diff(keys[1]) > 1 << 16), "{keys:?}");
}
