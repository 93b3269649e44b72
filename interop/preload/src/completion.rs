//! Waits for, tests, starts and frees arrays of requests in which the layer's and the host's are mixed.
//!
//! The host gets the program's array as it is. It passes over the layer's handles, and gives them empty statuses.

use std::ffi::{c_int, c_void};

use fabcoll::raw;
use fabcoll_host_mpi::{ErrorClass, Request};
use smallvec::SmallVec;

use crate::arguments::Form;
use crate::layer::{self, Layer};
use crate::progress::Backoff;
use crate::requests::{self, Ours};

/// `MPI_UNDEFINED` in every ABI.
const UNDEFINED: c_int = -32766;

/// Makes the program's call, or the test that matches its wait, on the host.
type OnHost<'a> = &'a dyn Fn() -> c_int;

/// An array of the program's requests.
pub struct Batch {
    layer: &'static Layer,
    handles: *mut Request,
    count: usize,
    /// The layer's, with their indices.
    ours: SmallVec<[(usize, Ours); 4]>,
    /// Whether requests that are over stay active, as in `MPI_Request_get_status`.
    only_looks: bool,
}

impl Batch {
    /// Finds the layer's active requests, unless the host can have the call to itself.
    ///
    /// # Safety
    /// `handles` is null or holds `count` requests that this thread may use. The pointers given to the methods
    /// are those of the same call, and are not null where they are written.
    #[inline(always)]
    pub unsafe fn of_active(count: c_int, handles: *mut Request) -> Option<Self> {
        // SAFETY: the caller's promise.
        requests::any_is_active().then(|| unsafe { Self::find(count, handles, true) })?
    }

    /// Finds all the layer's requests, if there are any.
    ///
    /// # Safety
    /// As for [`Self::of_active`].
    #[inline(always)]
    pub unsafe fn of_all(count: c_int, handles: *mut Request) -> Option<Self> {
        // SAFETY: the caller's promise.
        requests::any_exists()
            .then(|| unsafe { Self::find(count, handles, false) })?
            .filter(|batch| !batch.ours.is_empty())
    }

    unsafe fn find(count: c_int, handles: *mut Request, must_be_active: bool) -> Option<Self> {
        let (layer, count) = (layer::running()?, usize::try_from(count).ok().filter(|_| !handles.is_null())?);
        let mut ours = SmallVec::new();
        // SAFETY: the caller's promise.
        unsafe {
            requests::find(layer.mpi, handles, count, |index, mut found| {
                if !must_be_active || found.pending().is_active() {
                    ours.push((index, found));
                }
            });
        }
        Some(Self { layer, handles, count, ours, only_looks: false })
    }

    pub fn only_looking(self) -> Self {
        Self { only_looks: true, ..self }
    }

    /// Advances the layer's calls in a wait or test for the host's alone, and says whether any is running.
    fn advance(&self) -> bool {
        raw::advance(&self.layer.world)
    }

    /// Polls with `test` until it reports an end in `done`, for as long as the layer has work. Then only the
    /// host has any, and may block in `wait`.
    fn poll(&mut self, done: *mut c_int, test: impl Fn(&mut Self) -> c_int, wait: OnHost) -> c_int {
        let mut backoff = Backoff::default();
        while !self.ours.is_empty() || self.advance() {
            let code = test(self);
            // SAFETY: a test that succeeds has written the flag.
            if code != 0 || unsafe { *done } != 0 {
                return code;
            }
            backoff.pause();
        }
        wait()
    }

    /// `MPI_Wait` and `MPI_Waitall`.
    #[inline]
    pub fn wait_all(
        mut self,
        statuses: *mut c_void,
        test: impl Fn(*mut c_int) -> c_int,
        wait: OnHost,
    ) -> c_int {
        let mut code = 0;
        if self.ours.len() == self.count {
            (0..self.count).for_each(|index| self.clear_status(statuses, index));
        } else {
            let mut done = 0;
            let done = &raw mut done;
            // An array with a handle of the layer's is only ever tested, even once its call is over: beside
            // such a handle, Open MPI 5's `MPI_Waitall` can lose another request's error.
            let turn = |batch: &mut Self| {
                if !batch.ours.is_empty() {
                    batch.advance();
                }
                test(done)
            };
            code = self.poll(done, turn, wait);
        }
        self.ours.iter_mut().for_each(|(_, ours)| ours.pending().wait());
        self.conclude(self.ours.iter().copied(), code)
    }

    /// `MPI_Test` and `MPI_Testall`.
    pub fn test_all(mut self, done: *mut c_int, test: OnHost) -> c_int {
        if self.ours.is_empty() {
            self.advance();
        }
        // SAFETY: `of_active` was promised the flag.
        unsafe {
            if !self.ours.iter_mut().all(|(_, ours)| ours.pending().test()) {
                *done = 0;
                return 0;
            }
            let (code, over) = (test(), std::mem::take(&mut self.ours));
            if *done == 0 { code } else { self.conclude(over, code) }
        }
    }

    /// `MPI_Waitany`.
    pub fn wait_any(
        mut self,
        index: *mut c_int,
        status: *mut c_void,
        test: impl Fn(*mut c_int) -> c_int,
        wait: OnHost,
    ) -> c_int {
        let mut done = 0;
        let done = &raw mut done;
        self.poll(done, |batch| batch.test_any(index, done, status, &|| test(done)), wait)
    }

    /// `MPI_Testany`.
    pub fn test_any(
        &mut self,
        index: *mut c_int,
        done: *mut c_int,
        status: *mut c_void,
        test: OnHost,
    ) -> c_int {
        if self.ours.is_empty() {
            self.advance();
        }
        // SAFETY: `of_active` was promised the index and the flag.
        unsafe {
            if let Some(at) = self.ours.iter_mut().position(|(_, ours)| ours.pending().test()) {
                (*index, *done) = (self.ours[at].0 as c_int, 1);
                self.clear_status(status, 0);
                return self.conclude([self.ours[at]], 0);
            }
            let code = test();
            // To the host, an array whose only active requests are the layer's has none.
            if code == 0 && *index == UNDEFINED && !self.ours.is_empty() {
                *done = 0;
            }
            code
        }
    }

    /// `MPI_Waitsome`.
    pub fn wait_some(
        mut self,
        count: *mut c_int,
        indices: *mut c_int,
        statuses: *mut c_void,
        test: OnHost,
        wait: OnHost,
    ) -> c_int {
        self.poll(count, |batch| batch.test_some(count, indices, statuses, test), wait)
    }

    /// `MPI_Testsome`.
    pub fn test_some(
        &mut self,
        count: *mut c_int,
        indices: *mut c_int,
        statuses: *mut c_void,
        test: OnHost,
    ) -> c_int {
        let code = test();
        if self.ours.is_empty() || code != 0 {
            self.advance();
            return code;
        }
        let mut over = self.ours.clone();
        over.retain(|(_, ours)| ours.pending().test());
        // SAFETY: `of_active` was promised the count, and room for an index for each request.
        unsafe {
            let first = (*count).max(0) as usize;
            for (at, (index, _)) in (first..).zip(&over) {
                *indices.add(at) = *index as c_int;
                self.clear_status(statuses, at);
            }
            *count = (first + over.len()) as c_int;
        }
        self.conclude(over, 0)
    }

    /// `MPI_Start` and `MPI_Startall`.
    pub fn start(self, start_on_host: impl Fn(*mut Request) -> c_int) -> c_int {
        let mut ours = self.ours.iter().copied().peekable();
        let start = |index| match ours.next_if(|(at, _)| *at == index) {
            None => start_on_host(self.layer.mpi.abi().handle_at(self.handles, index)),
            Some((_, mut ours)) if { ours }.pending().is_active() => self.refuse(&mut ours),
            Some((_, mut ours)) => match ours.start() {
                Ok(()) => 0,
                Err(error) => {
                    self.layer.fail(ours.pending().function.reported(), ours.pending().comm.or_world(), error)
                }
            },
        };
        (0..self.count).map(start).find(|code| *code != 0).unwrap_or(0)
    }

    /// `MPI_Request_free`. MPI forbids it while a collective is running.
    pub fn free(self, free_on_host: OnHost) -> c_int {
        let (_, mut ours) = self.ours[0];
        let is_persistent = ours.pending().function.form == Form::Persistent;
        if !ours.pending().test() {
            return self.refuse(&mut ours);
        }
        let code = if ours.pending().is_active() { self.conclude([(0, ours)], 0) } else { 0 };
        if code != 0 || !is_persistent {
            return code;
        }
        ours.forget();
        free_on_host()
    }

    /// `MPI_Cancel`, which MPI forbids for collectives.
    pub fn cancel(self) -> c_int {
        self.refuse(&mut { self.ours[0].1 })
    }

    fn refuse(&self, ours: &mut Ours) -> c_int {
        self.layer.mpi.raise(ours.pending().comm.or_world(), ErrorClass::Request)
    }

    #[inline]
    fn clear_status(&self, statuses: *mut c_void, index: usize) {
        if let Some(status) = self.layer.mpi.abi().status(statuses, index).filter(|_| !statuses.is_null()) {
            // SAFETY: `of_active` was promised the statuses.
            unsafe { self.layer.mpi.clear_status(status) };
        }
    }

    /// Tells the program that these calls are over. It gets `code`, unless one of them failed.
    #[inline]
    fn conclude(&self, over: impl IntoIterator<Item = (usize, Ours)>, code: c_int) -> c_int {
        let (mpi, mut failure) = (self.layer.mpi, None);
        for (index, mut ours) in over.into_iter().filter(|_| !self.only_looks) {
            let pending = ours.pending();
            if let Some(error) = pending.conclude() {
                failure = Some((pending.function.reported(), pending.comm.or_world(), error));
            }
            if ours.deactivate(mpi) {
                // SAFETY: `of_active` was promised the array.
                unsafe { mpi.abi().write_handle(self.handles, index, mpi.null_request().0) };
            }
        }
        failure.map_or(code, |(name, comm, error)| self.layer.fail(name, comm, error))
    }
}
