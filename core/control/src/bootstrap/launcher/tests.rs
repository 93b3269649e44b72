//! Launcher detection, PMI-1 and the rendezvous.

use std::net::TcpListener;
use std::time::Duration;

use proptest::prelude::*;
use socket2::{Domain, Socket, Type};

use super::pmi::Client;
use super::rendezvous::{Master, Rendezvous};
use super::words::{Channel, Line};
use super::*;
use crate::bootstrap::join_through;
use crate::bootstrap::tests::each;

const PATIENCE: Duration = Duration::from_secs(30);

fn detected(environment: &str) -> Result<Detected> {
    detect(&|name| Line(environment.into()).get(name).map(String::from))
}

#[test]
fn the_innermost_launcher_is_found() {
    assert_eq!(detected("").unwrap(), Detected::Nothing);
    assert_eq!(detected("SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0").unwrap(), Detected::Nothing);
    assert_eq!(detected("WORLD_SIZE=1 RANK=0").unwrap(), Detected::Nothing);
    assert_eq!(detected("PMIX_RANK=1 PMIX_NAMESPACE=a SLURM_NTASKS=2").unwrap(), Detected::Pmix);
    let nested = detected("PMIX_RANK=1 PMIX_NAMESPACE=a PMI_FD=5 PMI_RANK=2 PMI_SIZE=3");
    assert_eq!(nested.unwrap(), Detected::Pmi { descriptor: 5, rank: 2, size: 3 });
}

#[test]
fn several_tasks_without_a_launcher_are_an_error() {
    for (environment, cause) in [
        ("SLURM_NTASKS=4 SLURM_PROCID=0", "SLURM_NTASKS=4"),
        ("SLURM_PROCID=3", "SLURM_PROCID=3"),
        ("OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_SIZE=2"),
        ("PMI_SIZE=2 PMI_RANK=0", "PMI_SIZE=2"),
        ("PMI_FD=5 PMI_RANK=0", "PMI_SIZE is not"),
        ("WORLD_SIZE=2 RANK=0", "MASTER_ADDR is not"),
        ("WORLD_SIZE=two", "WORLD_SIZE=\"two\""),
        ("WORLD_SIZE=2 RANK=0 MASTER_ADDR=localhost MASTER_PORT=0", "MASTER_PORT=\"0\""),
    ] {
        let message = detected(environment).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn two_launchers_must_agree_on_the_number_of_ranks() {
    let pmix = "PMIX_RANK=0 PMIX_NAMESPACE=job SLURM_STEP_NUM_TASKS=2";
    let with = |size| detected(&format!("{pmix} WORLD_SIZE={size} RANK=0 MASTER_ADDR=node0"));
    assert_eq!(with(2).unwrap(), Detected::Pmix);
    assert!(with(8).unwrap_err().to_string().contains("SLURM_STEP_NUM_TASKS=2, but WORLD_SIZE=8"));
}

#[test]
fn a_master_address_with_a_port_is_refused_at_once() {
    let with = |host| detected(&format!("WORLD_SIZE=2 RANK=1 MASTER_PORT=29500 MASTER_ADDR={host}"));
    for host in ["node0:29500", "tcp://node0"] {
        assert!(with(host).unwrap_err().to_string().contains("the port in MASTER_PORT"));
    }
    assert!(with("[fd00::1]").is_ok());
}

fn socket_pair() -> (Socket, Socket) {
    Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap()
}

/// A client of a server that gives `replies` in turn, whatever it is asked.
fn scripted(replies: Vec<String>) -> Result<Client> {
    let (ours, theirs) = socket_pair();
    std::thread::spawn(move || {
        let channel = Channel::new(theirs);
        replies.iter().try_for_each(|reply| channel.receive().and_then(|_| channel.send(reply)))
    });
    Client::new(ours, "the launcher".into(), 0, PATIENCE)
}

fn after_greeting(reply: &str) -> Client {
    let greeting = ["pmi_subversion=2 cmd=response_to_init tag=0", "cmd=my_kvsname kvsname=kvs_1_0 rc=0"];
    scripted(greeting.into_iter().chain([reply]).map(String::from).collect()).unwrap()
}

#[test]
fn replies_are_read_by_key() {
    assert_eq!(after_greeting("value=0aff msg=success cmd=get_result rc=0").read(1).unwrap(), [10, 255]);
    assert_eq!(after_greeting("cmd=get_result value=01").read(1).unwrap(), [1]);
    for reply in ["cmd=get_result rc=-1 value=unknown", "cmd=get_result rc=1", "", &"x".repeat(20_000)] {
        assert!(after_greeting(reply).read(1).is_err());
    }
}

fn clients(store: &std::sync::Arc<Store>, ranks: usize) -> Vec<Client> {
    let connect = |rank| {
        let (ours, theirs) = socket_pair();
        store.serve(rank, "host".into(), theirs).unwrap();
        Client::new(ours, "the launcher".into(), rank, PATIENCE).unwrap()
    };
    (0..ranks).map(connect).collect()
}

#[test]
fn the_store_names_a_dead_rank() {
    let mut clients = clients(&Store::new(3, PATIENCE), 3);
    drop(clients.remove(1));
    for error in each(clients, |mut client| client.share(b"x").unwrap_err()) {
        assert_eq!((error.kind(), error.rank()), (ErrorKind::PeerFailed, Some(1)));
        assert!(error.to_string().starts_with("rank 1 on host died"));
    }
}

#[test]
fn the_store_names_late_ranks() {
    let error = clients(&Store::new(3, Duration::from_millis(20)), 1)[0].share(b"x").unwrap_err();
    assert!(error.to_string().starts_with("ranks 1, 2 did not arrive"), "{error}");
}

fn local_master() -> Master {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    Master { host: "localhost".into(), port: port.try_into().unwrap(), hosts_all_ranks: false }
}

#[test]
fn a_rendezvous_admits_only_those_who_know_the_secret() {
    let master = local_master();
    let attend = |rank, secret: &str| {
        let settings = Settings { secret: Some(secret.into()), patience: PATIENCE, ..Settings::default() };
        Rendezvous::attend(&master, Topology { rank, size: 4 }, &settings)
    };
    let first = attend(0, "ours").unwrap();
    assert!(attend(1, "theirs").err().unwrap().to_string().contains("FABCOLL_SECRET"));
    assert!(attend(0, "ours").err().unwrap().to_string().contains("MASTER_PORT"));
    let attendees = [first].into_iter().chain((1..4).map(|rank| attend(rank, "ours").unwrap()));
    let members = each(attendees.enumerate(), |(rank, attendee)| {
        join_through(Box::new(attendee), Topology { rank, size: 4 }, &Settings::default()).unwrap()
    });
    assert!(members.iter().all(|member| member.job_secret == members[0].job_secret));
}

proptest! {
    #![proptest_config(fabcoll_base::seeded(300))]

    #[test]
    fn the_store_answers_any_line_with_one_line(line in "((cmd|key|value|rc|=| |put|get|init|\\PC)){0,12}") {
        let reply = Store::new(1, PATIENCE).reply(0, &Line(line));
        prop_assert!(reply.starts_with("cmd=") && !reply.contains('\n'));
    }

    #[test]
    fn any_environment_is_understood_or_refused_by_name(
        environment in "((PMI_(FD|RANK|SIZE)|RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|SLURM_NTASKS)=(-?[0-9]{1,21}|[0-3]|\\PC) ){0,9}"
    ) {
        if let Err(error) = detected(&environment) {
            prop_assert!(["PMI_", "RANK", "WORLD_SIZE", "MASTER_"].iter().any(|name| error.to_string().contains(name)));
        }
    }

    #[test]
    fn the_client_accepts_only_a_value(reply in "(cmd=get_result |value=|rc=|why=|dead=|[0-9a-f]{2}| |\\PC){0,8}") {
        if let Ok(value) = after_greeting(&reply).read(1) {
            let word = format!("value={}", hex::encode(value));
            prop_assert!(reply.contains("cmd=get_result") && reply.to_lowercase().contains(&word));
        }
    }
}
