//! The address at which ranks meet when their launcher has no server on each host.

use std::fmt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use socket2::Socket;

use crate::bootstrap::{interfaces, startup_error};
use crate::overlay::Connection;
use fabcoll_base::system::descriptors;
use fabcoll_base::{Error, Result};

pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Where rank 0, or torchrun's store, listens.
#[derive(Debug, PartialEq)]
pub(crate) struct Master {
    pub host: String,
    pub port: NonZeroU16,
    pub hosts_all_ranks: bool,
    /// The variables that gave the host and the port, for messages.
    pub variables: [&'static str; 2],
    /// A socket that the launcher may have bound to the port for us.
    pub listener: Option<RawFd>,
    /// What the launcher tells only this job.
    pub secret: Option<String>,
}

impl Master {
    pub fn new(host: &str, port: NonZeroU16) -> Self {
        let (host, variables) = (host.to_owned(), ["MASTER_ADDR", "MASTER_PORT"]);
        Self { host, port, hosts_all_ranks: false, variables, listener: None, secret: None }
    }

    /// The loopback address to use, if the whole job is known to be on this machine. A host name
    /// proves nothing, since many hosts resolve their own name to loopback.
    fn loopback(&self) -> Option<SocketAddr> {
        let literal = self.host.parse().ok().filter(IpAddr::is_loopback);
        let is_local = self.hosts_all_ranks || self.host.eq_ignore_ascii_case("localhost");
        let ip = literal.or(is_local.then_some(Ipv4Addr::LOCALHOST.into()))?;
        Some(SocketAddr::new(ip, self.port.get()))
    }

    /// `MASTER_ADDR` may be a proxy's address, so rank 0 listens on all of its own.
    pub(super) fn listening_address(&self) -> Result<SocketAddr> {
        let has_ipv6 = interfaces::all()?.iter().any(|(ip, _)| ip.is_ipv6() && !ip.is_loopback());
        let any: IpAddr = if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        Ok(self.loopback().unwrap_or(SocketAddr::new(any, self.port.get())))
    }

    /// Calls until `greet` accepts or rejects a connection. The master may start late, and its name may not
    /// resolve until then. `greet` is told the deadline.
    pub(super) fn call(
        &self,
        patience: Duration,
        mut greet: impl FnMut(Connection, Instant) -> io::Result<Result<Connection>>,
    ) -> Result<Socket> {
        let deadline = Instant::now() + patience;
        let cannot_connect = |cause| Error::system(format_args!("connect to {self}"), cause);
        loop {
            descriptors::check_free(1).map_err(cannot_connect)?;
            match self.connect().and_then(|connection| greet(connection, deadline)) {
                Ok(greeted) => return greeted?.socket().try_clone().map_err(cannot_connect),
                Err(_) if Instant::now() < deadline => std::thread::sleep(RETRY_INTERVAL),
                Err(cause) => {
                    let [host, port] = self.variables;
                    return Err(startup_error(format_args!(
                        "cannot reach rank 0 on {self} within FABCOLL_STARTUP_TIMEOUT ({patience:?}): {cause}; \
                         check {host}, and that no other program uses {port}"
                    )));
                }
            }
        }
    }

    fn connect(&self) -> io::Result<Connection> {
        if let Some(address) = self.loopback() {
            return Connection::open(address, CONNECT_TIMEOUT);
        }
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (self.host.as_str(), self.port.get()).to_socket_addrs()? {
            outcome = outcome.or_else(|_| Connection::open(address, CONNECT_TIMEOUT));
        }
        outcome
    }
}

impl fmt::Display for Master {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.host, self.port)
    }
}
