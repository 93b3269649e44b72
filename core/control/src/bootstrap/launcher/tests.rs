//! Launcher detection, PMI-1 and the rendezvous.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use proptest::prelude::*;
use socket2::{Domain, Socket, Type};

use super::master::Master;
use super::pmi::Client;
use super::rendezvous::Rendezvous;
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
    let socket = inherited_socket();
    let descriptor = socket.as_raw_fd();
    let nested = detected(&format!("PMIX_RANK=1 PMIX_NAMESPACE=a PMI_FD={descriptor} PMI_RANK=2 PMI_SIZE=3"));
    assert_eq!(nested.unwrap(), Detected::Pmi { descriptor, rank: 2, size: 3 });
}

fn inherited_socket() -> Socket {
    let (socket, _) = socket_pair();
    socket.set_cloexec(false).unwrap();
    socket
}

#[test]
fn a_stale_pmi_descriptor_gives_way() {
    let (file, (own_socket, _)) = (std::fs::File::open("/dev/null").unwrap(), socket_pair());
    for descriptor in [1 << 24, file.as_raw_fd(), own_socket.as_raw_fd()] {
        let with = |others| detected(&format!("PMI_FD={descriptor} PMI_RANK=0 PMI_SIZE=4 {others}"));
        let mpirun = "PMIX_RANK=1 PMIX_NAMESPACE=a OMPI_COMM_WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=4";
        assert_eq!(with(mpirun).unwrap(), Detected::Pmix);
        let by_hand = with("RANK=1 WORLD_SIZE=2 MASTER_ADDR=node0 MASTER_PORT=1").unwrap();
        assert!(matches!(by_hand, Detected::Rendezvous { rank: 1, size: 2, .. }));
        let hydra_in_srun = with("PMIX_RANK=0 PMIX_NAMESPACE=a SLURM_STEP_NUM_TASKS=2").unwrap_err();
        assert!(hydra_in_srun.to_string().contains("but PMI_SIZE=4; keep PMI_FD open"));
    }
    let with = |size| detected(&format!("PMI_FD=16777216 PMI_RANK=0 PMI_SIZE={size}"));
    assert_eq!(with(1).unwrap(), Detected::Nothing);
    assert!(with(2).unwrap_err().to_string().contains("is not an open socket"));
}

#[test]
fn torchrun_is_inside_whatever_started_it() {
    let srun = "PMIX_RANK=0 PMIX_NAMESPACE=a SLURM_STEP_NUM_TASKS=2 PALS_APINFO=/nowhere";
    let torchrun = "TORCHELASTIC_RUN_ID=none RANK=5 WORLD_SIZE=8 MASTER_ADDR=node0 MASTER_PORT=1";
    let with = |store| detected(&format!("{srun} {torchrun} TORCHELASTIC_USE_AGENT_STORE={store}")).unwrap();
    assert!(matches!(with("True"), Detected::Torchrun { rank: 5, size: 8, .. }));
    assert!(matches!(with("False"), Detected::Rendezvous { rank: 5, size: 8, .. }));
}

/// A file of version 5 for three ranks, of which rank 0 is on the second of two nodes.
fn apinfo() -> Vec<u8> {
    let header: [u64; 20] = [5, 332, 0, 0, 0, 0, 0, 0, 12, 160, 3, 68, 196, 2, 0, 0, 0, 0, 0, 0];
    let ranks: [u32; 9] = [0, 0, 1, 0, 0, 0, 1, 0, 0];
    let node = |name: &str| format!("\0\0\0\0{name:\0<64}").into_bytes();
    [header.map(u64::to_ne_bytes).concat(), ranks.map(u32::to_ne_bytes).concat(), node("nid7"), node("nid9")]
        .concat()
}

fn detected_under_pals(apinfo: &[u8], others: &str) -> Result<Detected> {
    let mut file = std::fs::File::from(memfd_create("apinfo", MFdFlags::MFD_CLOEXEC).unwrap());
    file.write_all(apinfo).unwrap();
    detected(&format!("PALS_APINFO=/proc/self/fd/{} PALS_RANKID=2 PMI_RANK=2 {others}", file.as_raw_fd()))
}

#[test]
fn pals_names_a_place_to_meet() {
    let found = detected_under_pals(
        &apinfo(),
        "PMI_CONTROL_PORT=63001,63002 PMI_CONTROL_FD=7,8 PMI_SHARED_SECRET=42",
    );
    let Ok(Detected::Rendezvous { master, rank: 2, size: 3 }) = found else { panic!("{found:?}") };
    assert_eq!(master.to_string(), "nid9 port 63001");
    assert_eq!((master.listener, master.secret.as_deref()), (Some(7), Some("42")));
    assert!(detected_under_pals(&apinfo(), "").unwrap_err().to_string().contains("--resv-ports"));
}

#[test]
fn an_apinfo_is_refused_if_it_ends_before_the_first_hosts_name() {
    let whole = apinfo();
    for length in 0..whole.len() {
        let error = detected_under_pals(&whole[..length], "PMI_CONTROL_PORT=1").unwrap_err();
        assert!(error.to_string().contains("PALS_APINFO"), "{error}");
    }
}

#[test]
fn an_apinfo_with_any_one_byte_damaged_is_read_or_refused_by_name() {
    const RANK_COUNT: std::ops::Range<usize> = 80..84;
    for (place, byte) in (0..apinfo().len()).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
        let mut bytes = apinfo();
        bytes[place] = byte;
        let has_one_rank = bytes[RANK_COUNT] == 1_u32.to_ne_bytes();
        let culprit = if has_one_rank { "PMI_RANK=2" } else { "PALS_APINFO" };
        match detected_under_pals(&bytes, "PMI_CONTROL_PORT=1") {
            Ok(found) => assert!(!has_one_rank && matches!(found, Detected::Rendezvous { rank: 2, .. })),
            Err(error) => assert!(error.to_string().contains(culprit), "{byte} at {place}: {error}"),
        }
    }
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

fn free_port() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn master_at(listener: &TcpListener) -> Master {
    Master::new("localhost", listener.local_addr().unwrap().port().try_into().unwrap())
}

fn join_at(master: &Master, rank: usize, size: usize) -> Result<crate::Joined> {
    let (topology, settings) =
        (Topology { rank, size }, Settings { patience: PATIENCE, ..Settings::default() });
    join_through(Box::new(Rendezvous::attend(master, topology, &settings)?), topology, &settings)
}

#[test]
fn rank_0_listens_on_the_socket_that_its_launcher_has_bound() {
    let reserved = free_port();
    let master = Master { listener: Some(reserved.as_raw_fd()), ..master_at(&reserved) };
    let members = each(0..3, |rank| join_at(&master, rank, 3).unwrap());
    assert!(members.iter().all(|member| member.job_key == members[0].job_key));
}

#[test]
fn a_proxy_may_hang_up_until_rank_0_listens() {
    let (proxy, reserved) = (free_port(), free_port());
    let (front, back) =
        (master_at(&proxy), Master { listener: Some(reserved.as_raw_fd()), ..master_at(&reserved) });
    std::thread::scope(|scope| {
        let second = scope.spawn(|| join_at(&front, 1, 2).unwrap());
        proxy.set_nonblocking(true).unwrap();
        let accept = || loop {
            assert!(!second.is_finished(), "rank 1 has given up");
            match proxy.accept() {
                Ok((caller, _)) => break caller,
                Err(_) => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        (0..=rendezvous::REJECTIONS).for_each(|_| drop(accept()));
        let (caller, callee) = (accept(), TcpStream::connect(reserved.local_addr().unwrap()).unwrap());
        for (mut from, mut to) in
            [(caller.try_clone().unwrap(), callee.try_clone().unwrap()), (callee, caller)]
        {
            scope.spawn(move || {
                let _ = std::io::copy(&mut from, &mut to);
                let _ = to.shutdown(std::net::Shutdown::Both);
            });
        }
        assert_eq!(join_at(&back, 0, 2).unwrap().job_key, second.join().unwrap().job_key);
    });
}

#[test]
fn a_rendezvous_admits_only_those_who_know_the_secret() {
    let master = master_at(&free_port());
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
    assert!(members.iter().all(|member| member.job_key == members[0].job_key));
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
