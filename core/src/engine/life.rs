//! How an engine ends: by failing, or by closing.

use std::time::Instant;

use super::{CallId, Engine};
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
#[repr(u8)]
pub(super) enum Life {
    #[default]
    Open,
    /// It makes no more calls, and tells peers that wait for one so.
    Closing,
    Closed,
    /// It has met an error that may only follow from a peer's failure, and waits a moment for news of that.
    /// Nothing moves meanwhile.
    Failing {
        symptom: Error,
        since: Instant,
    },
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

    pub fn is_closing(&self) -> bool {
        self.life.is_closing()
    }

    #[inline]
    pub fn is_failing(&self) -> bool {
        matches!(self.life, Life::Failing { .. })
    }

    pub fn begin_failing(&mut self, symptom: Error) {
        self.life = Life::Failing { symptom, since: Instant::now() };
    }

    /// What a failing engine has met, and when.
    pub fn symptom(&self) -> Option<(&Error, Instant)> {
        if let Life::Failing { symptom, since } = &self.life { Some((symptom, *since)) } else { None }
    }

    /// Whether a new call may be made.
    #[inline]
    pub fn check_usable(&mut self) -> Result<()> {
        if matches!(self.life, Life::Open) { Ok(()) } else { Err(self.life.report()) }
    }

    /// The job's failure, if it ended the call.
    #[inline]
    pub fn outcome(&mut self, id: CallId) -> Result<()> {
        if self.calls[id].has_failed { Err(self.life.report()) } else { Ok(()) }
    }

    /// The job's failure, unless the program has been given it before.
    pub fn take_unreported(&mut self) -> Option<Error> {
        matches!(self.life, Life::Failed { is_reported: false, .. }).then(|| self.life.report())
    }

    /// Ends every running call. Afterwards nothing, here or elsewhere, writes to their buffers.
    #[cold]
    pub fn fail(&mut self, error: Error) {
        self.leave_express();
        self.life = Life::Failed { error, is_reported: false };
        for call in self.calls.iter_mut().filter(|call| call.is_running) {
            (call.is_running, call.has_failed) = (false, true);
        }
        let outputs = self.active.drain(..).map(|id| self.calls[id].binding.output.span);
        let taken_back = self.tools.transport.abort(outputs);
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

    /// Frees a shared buffer. After a failure it is left, since a peer may yet write to its pages of the file.
    pub fn free(&mut self, start: *mut u8) -> Result<()> {
        if matches!(self.life, Life::Failing { .. } | Life::Failed { .. }) {
            Ok(())
        } else {
            self.tools.transport.deallocate(start)
        }
    }

    /// Closes the endpoint, once no peer needs it any more.
    pub fn close(&mut self) -> Result<()> {
        self.tools.transport.close()?;
        self.life = Life::Closed;
        Ok(())
    }
}
