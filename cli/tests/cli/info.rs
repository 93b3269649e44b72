//! `fabcoll info`.

use crate::{fabcoll, stderr, stdout};

#[test]
fn it_shows_the_provider_that_was_asked_for() {
    let output = fabcoll("info").env("FABCOLL_PROVIDER", " Sockets").output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let text = stdout(&output);
    assert!(text.contains("libfabric.so") && text.contains("pretended nodes  sockets on lo"), "{text}");
    assert!(text.contains("(127.0.0.1)\n  because        FABCOLL_PROVIDER asks for sockets\n"), "{text}");
}

#[test]
fn it_fails_on_wrong_settings() {
    for (name, value, expected) in [
        ("FABCOLL_PROVIDER", "pigeon", "\"pigeon\""),
        ("FABCOLL_PROVDER", "tcp", "did you mean FABCOLL_PROVIDER?"),
        ("FABCOLL_IFACE", "nowhere0", "no interface \"nowhere0\""),
        ("FABCOLL_PROFILE", "/no/such/file", "cannot use the profile /no/such/file"),
    ] {
        let output = fabcoll("info").env(name, value).output().unwrap();
        let text = stdout(&output) + &stderr(&output);
        assert!(output.status.code() == Some(1) && text.contains(expected), "{text}");
    }
}
