//! A non-blocking or persistent call, from its start to its end.

use fabcoll::{Communicator, raw};

use crate::arguments::{Form, Function, OnHost};
use crate::checked::Checked;
use crate::communicators::Identity;
use crate::crosscheck::Shadow;
use crate::outcome::{Result, Stop};
use crate::progress::{self, Backoff};
use crate::staging::Staging;
use crate::tick::Tick;

pub struct Pending {
    /// First, so that it lets go of the copies before they are dropped.
    request: raw::Request,
    copies: Option<Box<Copies>>,
    state: State,
    pub function: &'static Function,
    pub comm: Identity,
}

// SAFETY: its addresses are the program's buffers, which MPI lets any thread's wait or test use.
unsafe impl Send for Pending {}

struct Copies {
    staging: Staging,
    shadow: Option<Shadow>,
}

enum State {
    Inactive,
    Running,
    /// The program has not been told yet.
    Over(Option<Stop>),
}

/// How a call uses the program's buffers.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    Staged,
    Audited,
}

impl Pending {
    /// Prepares the call, and starts it unless it is persistent.
    ///
    /// # Safety
    /// The call's buffers stay as MPI demands; `on_host` makes the same call.
    #[inline(always)]
    pub unsafe fn new(
        call: &Checked,
        communicator: &Communicator,
        comm: Identity,
        route: Route,
        on_host: OnHost,
    ) -> Result<Self> {
        let function = call.arguments.function;
        let is_persistent = function.form == Form::Persistent;
        // SAFETY: the caller vouches for the buffers, and the copies outlive the request.
        let (request, copies) = unsafe {
            let mut copies =
                if route == Route::Direct { None } else { Some(Copies::new(&{ *call }, route)?) };
            let raw = match &mut copies {
                Some(copies) => copies.staging.raw(&{ *call }),
                None => call.raw(),
            };
            (raw::prepare(communicator, &raw, is_persistent)?, copies)
        };
        let mut pending = Self { request, copies, state: State::Inactive, function, comm };
        if !is_persistent {
            pending.start()?;
        }
        if let Some(shadow) = pending.copies.as_mut().and_then(|copies| copies.shadow.as_mut()) {
            shadow.make_requests(on_host)?;
        }
        Ok(pending)
    }

    /// Whether it has been started, and the program has not yet been told of its end.
    #[inline]
    pub fn is_active(&self) -> bool {
        !matches!(self.state, State::Inactive)
    }

    #[inline]
    pub fn start(&mut self) -> Result<()> {
        if let Some(copies) = &mut self.copies {
            copies.fill()?;
        }
        self.request.start()?;
        self.state = State::Running;
        Ok(())
    }

    /// Advances every open call, and says whether this one is over.
    #[inline]
    pub fn test(&mut self) -> bool {
        if matches!(self.state, State::Running) {
            let tested = self.request.test();
            self.note(tested);
            progress::keep_pace(Tick::now());
        }
        !matches!(self.state, State::Running)
    }

    #[inline]
    pub fn wait(&mut self) {
        let mut backoff = Backoff::default();
        while matches!(self.state, State::Running) {
            let waited = self.request.wait();
            self.note(waited.map(|()| true));
            backoff.pause();
        }
    }

    #[inline]
    fn note(&mut self, is_over: fabcoll::Result<bool>) {
        let is_over = match (is_over, &mut self.copies) {
            (Ok(true), Some(copies)) => copies.drain(),
            (is_over, _) => is_over.map_err(Stop::from),
        };
        if !matches!(is_over, Ok(false)) {
            self.state = State::Over(is_over.err());
        }
    }

    /// Makes a call that is over inactive, and gives its error if it failed.
    #[inline]
    pub fn conclude(&mut self) -> Option<Stop> {
        match std::mem::replace(&mut self.state, State::Inactive) {
            State::Over(error) => error,
            _ => None,
        }
    }
}

impl Copies {
    #[cold]
    unsafe fn new(call: &Checked, route: Route) -> Result<Box<Self>> {
        let is_audited = route == Route::Audited;
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            let shadow = is_audited.then(|| Shadow::new(call)).transpose()?;
            Ok(Box::new(Self { staging: Staging::new(call, is_audited)?, shadow }))
        }
    }

    #[cold]
    fn fill(&mut self) -> Result<()> {
        self.staging.fill()?;
        self.shadow.as_mut().map_or(Ok(()), |shadow| shadow.start(&self.staging))
    }

    /// Says whether the program has its result now.
    #[cold]
    fn drain(&mut self) -> Result<bool> {
        let is_over = self.shadow.as_mut().map_or(Ok(true), |shadow| shadow.finish(&self.staging))?;
        if is_over {
            self.staging.drain()?;
        }
        Ok(is_over)
    }
}
