//! What loading libfabric does to a process, and what its absence does. Each test needs a new one.

use std::process::Command;
use std::{env, fs};

use fabcoll::fabric::{Access, Posting, Provider, Request};
use fabcoll::{Op, Protocol};

use crate::collectives::ranks_on;
use crate::misuse::assert_refused;
use crate::pair::{Pair, choose, pattern};

/// Says whether this is the new process. If not, runs `test` in one with `variables`.
fn is_fresh(test: &str, variables: &[(&str, &str)]) -> bool {
    if env::var_os("FABRIC_TEST_IS_FRESH").is_some() {
        return true;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test]).env("FABRIC_TEST_IS_FRESH", "1").envs(variables.iter().copied());
    let report = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    false
}

pub fn signal_handlers() -> Vec<usize> {
    // SAFETY: without a new action, the call only fills the zeroed one.
    let handler_of = |signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    (1..32).map(handler_of).collect()
}

#[test]
fn signal_handlers_and_our_settings_are_put_back() {
    if is_fresh("process::signal_handlers_and_our_settings_are_put_back", &[("FI_UNIVERSE_SIZE", "99")]) {
        let before = signal_handlers();
        Provider::choose(&Request::default()).unwrap();
        assert_eq!(signal_handlers(), before);
        assert_eq!(env::var("FI_UNIVERSE_SIZE").as_deref(), Ok("99"));
        assert_eq!(env::var_os("FI_TCP_STAGING_SBUF_SIZE"), None);
    }
}

/// `setenv` would move or change the array under a thread that is in `getenv`.
#[test]
fn the_environment_that_another_thread_is_reading_stays_untouched() {
    unsafe extern "C" {
        static environ: *const usize;
    }
    if is_fresh("process::the_environment_that_another_thread_is_reading_stays_untouched", &[]) {
        // SAFETY: this process runs one test. The C library keeps the array until the next `setenv`.
        let array = unsafe {
            env::set_var("FABRIC_TEST_PUTS_THE_ARRAY_ON_THE_HEAP", "1");
            std::slice::from_raw_parts(environ, env::vars_os().count() + 1)
        };
        let (entries, variables) = (array.to_vec(), Vec::from_iter(env::vars_os()));
        crate::pair::on_each_provider(Pair::close);
        assert_eq!(std::hint::black_box(array), entries);
        assert_eq!(Vec::from_iter(env::vars_os()), variables);
    }
}

/// As `LD_LIBRARY_PATH`, this hides the real library behind an empty file.
pub fn folder_without_libfabric() -> &'static str {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/no-libfabric");
    fs::create_dir_all(folder).unwrap();
    fs::write(format!("{folder}/libfabric.so.1"), "").unwrap();
    folder
}

#[test]
fn an_unloadable_library_is_named_with_the_remedy() {
    let folder = folder_without_libfabric();
    if is_fresh("process::an_unloadable_library_is_named_with_the_remedy", &[("LD_LIBRARY_PATH", folder)]) {
        assert_refused(Provider::all(), "no-libfabric/libfabric.so.1");
        assert_refused(Provider::all(), "install it");
    }
}

#[test]
fn fi_provider_is_honoured() {
    if is_fresh("process::fi_provider_is_honoured", &[("FI_PROVIDER", "sockets")]) {
        assert_eq!(Provider::choose(&Request::default()).unwrap().name(), "sockets");
        assert_refused(choose("tcp"), "FI_PROVIDER=\"sockets\" hides all others");
    }
}

/// As in a process where an MPI has initialised libfabric before us.
const STAGED: [(&str, &str); 2] =
    [("FI_TCP_STAGING_SBUF_SIZE", "9000"), ("FI_NET_STAGING_SBUF_SIZE", "9000")];

#[test]
fn done_sends_arrive_even_if_tcp_stages_them() {
    assert!(!is_fresh("transfers::a_send_that_is_done_arrives_without_its_sender", &STAGED));
}

#[test]
fn collectives_work_even_if_tcp_stages_sends() {
    if is_fresh("process::collectives_work_even_if_tcp_stages_sends", &STAGED) {
        for protocol in [Protocol::Auto, Protocol::Tagged] {
            ranks_on("tcp;ofi_rxm", protocol).run(|world| {
                for length in [1, 1000, 1 << 20] {
                    let mut ones = vec![1_u32; length];
                    world.allreduce_in_place(&mut ones, Op::Sum)?;
                    assert_eq!(ones, vec![world.size() as u32; length]);
                }
                Ok(())
            });
        }
    }
}

/// A send is staged only if the socket fills exactly at its start, which a test cannot arrange.
#[test]
fn sends_that_tcp_might_stage_are_done_only_once_the_peer_has_them() {
    const BYTES: usize = 4000;
    const SENDS: usize = 100;
    if !is_fresh("process::sends_that_tcp_might_stage_are_done_only_once_the_peer_has_them", &STAGED) {
        return;
    }
    for name in ["tcp", "tcp;ofi_rxm"] {
        let mut pair = Pair::open(&choose(name).unwrap());
        let from = pair.near.region_with(&pattern(BYTES), Access::Local).buffer(0..BYTES);
        let into = pair.far.endpoint.allocate(BYTES, Access::Local).unwrap().buffer(0..BYTES);
        (0..=SENDS)
            .for_each(|_| assert_eq!(pair.far.endpoint.receive(0, into, 0).unwrap(), Posting::Accepted));
        pair.post(|endpoint, peer| endpoint.send(peer, 0, from, 0));
        pair.poll_until(|pair| pair.near.seen.len() == 1 && pair.far.seen.len() == 1).unwrap();

        for _ in 0..SENDS {
            assert_eq!(pair.near.endpoint.send(pair.near.peer, 0, from, 0).unwrap(), Posting::Accepted);
            pair.near.poll().unwrap();
        }
        assert!(pair.near.seen.len() * BYTES <= 64 << 10, "{} are done on {name}", pair.near.seen.len());
        pair.poll_until(|pair| pair.near.seen.len() > SENDS && pair.far.seen.len() > SENDS).unwrap();
        pair.close();
    }
}

#[test]
fn efa_can_fork_when_huge_pages_are_turned_off() {
    if is_fresh("process::efa_can_fork_when_huge_pages_are_turned_off", &[("FI_EFA_USE_HUGE_PAGE", "0")]) {
        ranks_on("strict:efa:0", Protocol::Auto).run(|world| world.barrier());
    }
}

/// As in a process where an MPI has loaded libfabric before us, and left its cache on.
#[test]
#[ignore = "needs the adapter of ci/hosts/rdma-guest"]
fn a_cache_that_was_on_before_us_is_bypassed() {
    // The adapter's queues are too short for libfabric's own guess at the job's size.
    let loaded = [("LD_PRELOAD", "libfabric.so.1"), ("FI_UNIVERSE_SIZE", "16")];
    assert!(!is_fresh(
        "transfers::memory_that_is_remapped_and_registered_again_has_its_new_contents",
        &loaded
    ));
    assert!(!is_fresh("transfers::nothing_lands_in_an_abandoned_endpoint", &loaded));
}
