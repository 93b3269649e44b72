//! How an engine ends: by failing, or by closing.

use super::network::NetworkLink;
use super::{CallId, Engine};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) enum Life {
    #[default]
    Open,
    /// It makes no more calls, and tells peers that wait for one so.
    Closing,
    Closed,
    Failed {
        error: Error,
        /// Whether the program has been given the error.
        is_reported: bool,
    },
}

impl Life {
    #[inline]
    pub fn is_usable(&self) -> bool {
        matches!(self, Self::Open | Self::Closing)
    }

    pub fn is_closing(&self) -> bool {
        matches!(self, Self::Closing)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    #[cold]
    fn report(&mut self) -> Error {
        let Self::Failed { error, is_reported } = self else {
            return Error::new(ErrorKind::InvalidArgument, "the job has been closed");
        };
        *is_reported = true;
        error.clone()
    }
}

impl Engine {
    pub fn is_usable(&self) -> bool {
        self.life.is_usable()
    }

    /// Whether a new call may be made.
    #[inline]
    pub fn check_usable(&mut self) -> Result<()> {
        if matches!(self.life, Life::Open) { Ok(()) } else { Err(self.life.report()) }
    }

    /// The job's failure, if it ended the call.
    #[inline]
    pub fn outcome(&mut self, id: CallId) -> Result<()> {
        if self.calls[id.0].has_failed { Err(self.life.report()) } else { Ok(()) }
    }

    /// The job's failure, unless the program has been given it before.
    pub fn take_unreported(&mut self) -> Option<Error> {
        matches!(self.life, Life::Failed { is_reported: false, .. }).then(|| self.life.report())
    }

    /// Ends every running call. Afterwards nothing, here or elsewhere, writes to their buffers.
    #[cold]
    pub fn fail(&mut self, error: Error) {
        self.life = Life::Failed { error, is_reported: false };
        self.links.node.abort();
        let mut taken_back = self.close_network();
        for id in self.running.drain(..) {
            let call = &mut self.calls[id.0];
            (call.is_running, call.has_failed) = (false, true);
            taken_back = taken_back.and(self.links.withdraw(&call.binding.output));
        }
        if let Err(error) = taken_back {
            // Returning would hand the program memory that may still be written to.
            fabcoll_base::system::warn(error.within("cannot take back the buffers of a failed call"));
            std::process::abort();
        }
    }

    /// Says whether the engine was open until now.
    pub fn begin_closing(&mut self) -> bool {
        let was_open = matches!(self.life, Life::Open);
        if was_open {
            self.life = Life::Closing;
        }
        was_open
    }

    /// Messages sent over the fabric less those received, wrapping. The job's sum is those in flight.
    pub fn message_balance(&self) -> u64 {
        self.links.network.as_ref().map_or(0, |network| network.message_balance)
    }

    /// Closes the endpoint, once no peer needs it any more.
    pub fn close(&mut self) -> Result<()> {
        self.close_network()?;
        self.life = Life::Closed;
        Ok(())
    }

    fn close_network(&mut self) -> Result<()> {
        self.links.network.as_mut().map_or(Ok(()), NetworkLink::close)
    }
}
