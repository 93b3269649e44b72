//! How a whole job comes by its provider, and what that does to its processes.

use std::fs;
use std::os::fd::BorrowedFd;

use fabcoll::testing::Ranks;
use fabcoll::{Config, Op, Protocol, Result};
use socket2::SockRef;

use crate::collectives::{ranks_on, run_all};
use crate::pair::providers;
use crate::process::{folder_without_libfabric, signal_handlers};

fn join_and_sum(config: Config) -> Result<fabcoll::Communicator> {
    let world = fabcoll::init_with(config)?;
    let mut ones = vec![1; 100_000];
    world.allreduce_in_place(&mut ones, Op::Sum)?;
    assert!(ones.iter().all(|sum| *sum == world.size()));
    Ok(world)
}

/// Starts a rank on each of as many nodes as there are `providers`, and expects all to fail with `words`.
#[track_caller]
fn assert_all_say(providers: &[&str], variables: &[(&str, &str)], words: &[&str]) {
    let main = |rank: usize, mut config: Config| {
        config.provider = Some(providers[rank].to_owned());
        join_and_sum(config)?.close()
    };
    let Some(mut job) = Ranks::new(format!("{}x1", providers.len())).spawn(variables, main) else { return };
    for rank in 0..providers.len() {
        assert_eq!(job.wait(rank).code(), Some(1), "{}", job.transcript());
        assert!(words.iter().all(|word| job.output(rank).contains(word)), "{}", job.transcript());
    }
}

#[test]
fn ranks_with_different_providers_all_say_so() {
    assert_all_say(&["tcp", "sockets", "tcp"], &[], &["rank 1 chose", "sockets", "set FABCOLL_PROVIDER"]);
}

#[test]
fn ranks_whose_providers_would_misread_each_other_all_say_so() {
    let settings = [
        ("BUFFER_SIZE", "4096"),
        ("EAGER_LIMIT", "65536"),
        ("USE_RNDV_WRITE", "1"),
        ("ENABLE_PASSTHRU", "1"),
        ("ENABLE_DYN_RBUF", "0"),
    ];
    for (name, value) in settings {
        let main = |rank, mut config: Config| {
            if rank == 1 {
                // SAFETY: no other thread of this rank uses the environment yet.
                unsafe { std::env::set_var(format!("FI_OFI_RXM_{name}"), value) };
            }
            config.provider = Some("tcp;ofi_rxm".to_owned());
            join_and_sum(config)?.close()
        };
        let Some(mut job) = Ranks::new("2x1").spawn(&[], main) else { continue };
        for rank in 0..2 {
            assert!(
                job.wait(rank).code() == Some(1) && job.output(rank).contains(name),
                "{}",
                job.transcript()
            );
        }
    }
}

/// libfabric reads `16k` as 16.
#[test]
fn a_provider_that_its_variables_have_made_too_small_is_refused() {
    let rxm = ["tcp;ofi_rxm"; 2];
    assert_all_say(&rxm, &[("FI_OFI_RXM_BUFFER_SIZE", "16k")], &["SIZE=16k) has 16 bytes", "plain numbers"]);
    assert_all_say(&rxm, &[("FI_OFI_RXM_RX_SIZE", "2k")], &["has 2 receives", "plain numbers"]);
}

#[test]
fn all_ranks_hear_of_one_ranks_unknown_provider() {
    let words = ["no usable provider \"infiniband\"", "set FABCOLL_PROVIDER to one of"];
    assert_all_say(&["tcp", "tcp", "infiniband"], &[], &words);
}

#[test]
fn a_misspelt_provider_is_refused_on_one_node_too() {
    let mut config = Config::default();
    config.provider = Some("vrebs".to_owned());
    for outcome in Ranks::new(2).config(config).try_run(|world| world.barrier()) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("\"vrebs\"") && message.contains("to one of"), "{message}");
    }
}

#[test]
fn only_a_job_on_several_nodes_needs_libfabric() {
    let variables = [("LD_LIBRARY_PATH", folder_without_libfabric())];
    assert_all_say(&["tcp", "tcp"], &variables, &["cannot load libfabric", "install it"]);
    let main = |_, mut config: Config| {
        config.provider = Some("verbs".to_owned());
        join_and_sum(config)?.close()
    };
    if let Some(mut job) = Ranks::new(2).spawn(&variables, main) {
        job.expect_success();
    }
}

#[test]
#[ignore = "needs the adapter of ci/hosts/rdma-guest"]
fn a_fall_back_to_tcp_beside_an_adapter_is_mentioned_once() {
    let main = |_, mut config: Config| {
        config.iface = Some("d0".to_owned());
        join_and_sum(config)?.close()
    };
    let mut job = Ranks::new("3x1").spawn(&[("FI_PROVIDER", "^verbs")], main).unwrap();
    job.expect_success();
    assert_eq!(job.transcript().matches("although this host has rxe0").count(), 1, "{}", job.transcript());
}

/// Start-up's sockets need an interface, which an adapter is not.
#[test]
#[ignore = "needs the adapter of ci/hosts/rdma-guest"]
fn an_adapter_may_be_named_alone_or_before_an_interface() {
    for names in ["RXE0", "rxe0, d0"] {
        let main = |_, mut config: Config| {
            config.iface = Some(names.to_owned());
            join_and_sum(config)?.close()
        };
        let Some(mut job) = Ranks::new("2x1").spawn(&[], main) else { continue };
        job.expect_success();
    }
}

/// Providers have crashed on the connection that a dead peer leaves behind.
#[test]
fn survivors_outlive_a_rank_that_is_killed_in_mid_transfer() {
    let main = |_, config| -> Result<()> {
        let world = join_and_sum(config)?;
        println!("started");
        let mut data = vec![0_u64; 1 << 17];
        loop {
            world.allreduce_in_place(&mut data, Op::Sum)?;
        }
    };
    for provider in providers() {
        let Some(mut job) = ranks_on(&provider, Protocol::Auto).spawn(&[], main) else { continue };
        (0..4).for_each(|rank| job.await_output(rank, "started"));
        job.signal(2, libc::SIGKILL);
        for rank in [0, 1, 3] {
            assert_eq!(job.wait(rank).code(), Some(1), "{}", job.transcript());
            assert!(job.output(rank).contains("rank 2 on "), "{}", job.transcript());
        }
    }
}

fn assert_all_sockets_are_on_loopback() {
    let names = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().file_name());
    let addresses = names.filter_map(|name| {
        // SAFETY: if it has been closed meanwhile, the one call made on it fails.
        let descriptor = unsafe { BorrowedFd::borrow_raw(name.to_str()?.parse().ok()?) };
        SockRef::from(&descriptor).local_addr().ok()?.as_socket()
    });
    let bound: Vec<_> = addresses.filter(|address| address.port() != 0).collect();
    assert!(bound.len() >= 2 && bound.iter().all(|address| address.ip().is_loopback()), "{bound:?}");
}

#[test]
fn a_job_on_one_machine_stays_on_loopback_and_keeps_its_signal_handlers() {
    for provider in providers() {
        let main = |_, config| {
            let before = signal_handlers();
            let world = join_and_sum(config)?;
            assert_all_sockets_are_on_loopback();
            assert_eq!(signal_handlers(), before);
            world.close()
        };
        if let Some(mut job) = ranks_on(&provider, Protocol::Auto).spawn(&[], main) {
            job.expect_success();
        }
    }
}

#[test]
fn pretended_nodes_can_be_joined_by_libfabrics_shared_memory() {
    for protocol in [Protocol::Auto, Protocol::Write] {
        ranks_on("shm", protocol).run_processes(|world| run_all(world, protocol));
    }
}
