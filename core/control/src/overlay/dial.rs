//! Reaching a rank that may have several addresses, of which some lead nowhere.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::connection::Connection;
use super::handshake::{Credentials, Identity, Purpose};
use fabcoll_base::system::sleep_on;
use fabcoll_base::{Error, ErrorKind as Kind, Result};

/// The time allowed in each pass over a rank's addresses, shared among them. The first is short, so
/// that a dead address costs little; the last lets TCP repeat a lost packet.
const PASSES: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(2), Duration::from_secs(5)];

/// How often a wait for the peer asks whether to go on.
pub(super) const TICK: Duration = Duration::from_millis(20);

/// A rank's listener.
pub(crate) struct Destination {
    pub listener: Identity,
    pub port: u16,
    /// Addresses, each with its interface's name, best first.
    pub addresses: Vec<(IpAddr, String)>,
}

/// Opens a connection to `peer` through the first address at which it proves to be there. A peer
/// that is slow to answer is waited for while `keep_waiting` allows.
pub(super) fn dial(
    peer: &Destination,
    purpose: Purpose,
    credentials: &Credentials,
    keep_waiting: &dyn Fn() -> bool,
) -> Result<Connection> {
    let mut failures = Vec::new();
    for allowance in PASSES {
        failures.clear();
        for &(address, _) in &peer.addresses {
            let timeout = allowance / peer.addresses.len() as u32;
            let attempt =
                Connection::open(SocketAddr::new(address, peer.port), timeout).and_then(|connection| {
                    introduce(connection, peer.listener.rank, purpose, credentials, keep_waiting)
                });
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(failure) if failure.raw_os_error() == Some(libc::EMFILE) => {
                    let action = format_args!("connect to {}", peer.listener);
                    return Err(Error::system(action, failure));
                }
                Err(failure) => failures.push(failure),
            }
        }
        if failures.iter().all(is_refusal) || !keep_waiting() {
            break;
        }
    }
    Err(unreachable_error(peer, &credentials.me, &failures))
}

/// Greets `peer` and waits for its welcome.
pub(crate) fn introduce(
    mut connection: Connection,
    peer: usize,
    purpose: Purpose,
    credentials: &Credentials,
    keep_waiting: &dyn Fn() -> bool,
) -> io::Result<Connection> {
    let welcome = credentials.greet(&mut connection, peer, purpose);
    while !welcome.has_arrived(&mut connection)? {
        if !keep_waiting() {
            return Err(io::Error::new(ErrorKind::TimedOut, "no answer within FABCOLL_STARTUP_TIMEOUT"));
        }
        sleep_on(&mut [connection.interest().source()], Some(TICK));
    }
    Ok(connection)
}

/// An address after its interface's name, if that is known.
pub(crate) fn describe((ip, name): &(IpAddr, String)) -> String {
    format!("{name} {ip}").trim_start().to_owned()
}

fn is_refusal(failure: &io::Error) -> bool {
    failure.kind() == ErrorKind::ConnectionRefused
}

fn unreachable_error(peer: &Destination, me: &Identity, failures: &[io::Error]) -> Error {
    let Destination { listener, addresses, .. } = peer;
    let attempts = addresses.iter().zip(failures);
    let attempts: Vec<_> =
        attempts.map(|(address, failure)| format!("{}: {failure}", describe(address))).collect();
    let attempts = attempts.join("; ");
    let remedy = "set FABCOLL_IFACE to an interface that joins the hosts, and let TCP through on it";
    let error = if failures.iter().any(is_refusal) {
        let doubt =
            if listener.host == me.host { String::new() } else { format!("; if it is alive, {remedy}") };
        let message = format!("{listener} died during start-up ({attempts}){doubt}");
        Error::new(Kind::PeerFailed, message)
    } else {
        Error::new(Kind::Startup, format!("{me} cannot reach {listener} ({attempts}); {remedy}"))
    };
    error.blaming(listener.rank)
}
