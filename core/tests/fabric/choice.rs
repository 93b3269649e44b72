//! Which provider is chosen, and what is said when there is none.

use fabcoll::fabric::{Library, Provider, Request};

use crate::misuse::assert_refused;
use crate::pair::choose;

/// Keeps `ci/checks/libfabric-2` from passing on the system's library.
#[test]
fn the_library_has_the_version_under_test() {
    let least = std::env::var("FABRIC_TEST_MAJOR_VERSION").map_or(1, |major| major.parse().unwrap());
    assert!(Library::load().unwrap().version() >= (least, 0));
}

#[test]
fn the_default_is_the_fastest_tcp_on_loopback() {
    let version = Library::load().unwrap().version();
    let fastest = match version {
        (1, ..16) => "tcp;ofi_rxm",
        (1, 16..18) => "net",
        _ => "tcp",
    };
    for provider in [Provider::choose(&Request::default()), choose(" TCP\r\n"), choose("")] {
        let provider = provider.unwrap();
        assert_eq!(provider.to_string(), format!("{fastest} on lo (127.0.0.1)"));
        assert!(!provider.is_hardware());
    }
}

#[test]
fn an_unknown_provider_is_answered_with_the_known_ones() {
    assert_refused(choose("infiniband"), "no usable provider \"infiniband\"");
    assert_refused(choose("infiniband"), "set FABCOLL_PROVIDER to one of");
    assert_refused(choose("infiniband"), "\"sockets\"");
}

#[test]
fn shared_memory_joins_only_pretended_nodes_and_only_by_name() {
    assert_eq!(choose("SHM").unwrap().name(), "shm");
    let mut request = Request::default();
    request.address = [192, 0, 2, 1].into();
    // A host with an adapter takes that, whatever its address.
    assert_ne!(Provider::choose(&request).ok().as_ref().map(Provider::name), Some("shm"));
    request.provider = Some("tcp".to_owned());
    assert_refused(Provider::choose(&request), "no usable provider on 192.0.2.1");
    request.provider = Some("shm".to_owned());
    assert_refused(Provider::choose(&request), "cannot reach other nodes");
}

#[test]
fn an_unknown_interface_is_answered_with_the_known_ones() {
    let mut request = Request::default();
    request.iface = Some("absent0".to_owned());
    assert_refused(Provider::choose(&request), "on \"absent0\"; set FABCOLL_IFACE to one of");
    request.iface = Some(" LO".to_owned());
    assert_eq!(Provider::choose(&request).unwrap().address(), Some(request.address));
}

#[test]
#[ignore = "needs the adapter of ci/hosts/rdma-guest"]
fn a_real_adapter_is_found_through_its_interface() {
    let mut request = Request::default();
    (request.iface, request.address) = (Some("d0".to_owned()), [10, 9, 0, 1].into());
    let provider = Provider::choose(&request).unwrap();
    assert_eq!(provider.to_string(), "verbs;ofi_rxm on rxe0 (10.9.0.1)");
    assert!(provider.protocol().ends_with(", Ethernet)"), "{}", provider.protocol());
    let reasons = &provider.explanation().reasons;
    assert!(reasons[1].ends_with("Gb/s Ethernet): taken, as FABCOLL_IFACE names it"), "{reasons:?}");
}

/// `ci/checks/libfabric-2` sees the other side.
#[test]
fn rxm_on_tcp_has_another_protocol_before_libfabric_1_18() {
    let protocol = choose("tcp;ofi_rxm").unwrap().protocol();
    let is_early = Library::load().unwrap().version() < (1, 18);
    assert_eq!(protocol.contains("of libfabric before 1.18"), is_early, "{protocol}");
}
