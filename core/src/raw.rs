//! Calls without types: the layer under the typed API, the C API, the MPI preload and the benchmark.
//!
//! It is outside the compatibility promise.

pub use crate::engine::{Buffer, Call, Counts};
pub use fabcoll_algorithms::{Choice, Layout, Selector};

use fabcoll_base::system::memory_file::FileName;

use crate::engine::CallId;
pub use crate::init::init_through_root;
use crate::job::Halves;
pub use crate::observe::{UNRECORDED, Verdict, Visit, note_passed, note_timed, note_verdict, note_waiting};
use crate::{Collective, Communicator, Error, Neighbors, Result};
pub use fabcoll_kernels::{ElementType, Reduction, Strided};

/// Makes a blocking call.
///
/// # Safety
/// The call's buffers are valid for all the elements that its counts name, and until it returns nothing
/// else writes the input or touches the output. Elements are valid for the reduction.
#[inline]
pub unsafe fn run(communicator: &Communicator, call: &Call) -> Result<()> {
    match call.collective {
        // SAFETY: the caller's promise.
        Collective::Sendrecv => unsafe { run_messages(communicator, call) },
        // SAFETY: the caller's promise.
        _ => unsafe { communicator.job().run(communicator.group(), call) },
    }
}

#[inline(never)]
unsafe fn run_messages(communicator: &Communicator, call: &Call) -> Result<()> {
    let (job, group) = (communicator.job(), communicator.group());
    match halves(communicator, call)? {
        // SAFETY: the promise of `run`.
        Halves::One(only) => unsafe { job.run(group, &only) },
        // SAFETY: the promise of `run`.
        Halves::Both { send, recv } => unsafe { job.run_both(group, &send, &recv) },
    }
}

fn halves<'a>(communicator: &Communicator, call: &Call<'a>) -> Result<Halves<'a>> {
    Halves::of(call, communicator.rank(), communicator.size()).map_err(|cause| communicator.reject(cause))
}

/// Checks and plans a call without starting it. This is local, and copies the call's count arrays.
///
/// A `persistent` call keeps its buffers registered from one start to the next.
///
/// # Safety
/// The buffers stay mapped until the request is dropped, and whenever it is running they are held as for
/// [`run`].
pub unsafe fn prepare(communicator: &Communicator, call: &Call, persistent: bool) -> Result<Request> {
    // SAFETY: the caller's promise, and dropping the request releases the call.
    let prepare = |call| unsafe { communicator.job().prepare(communicator.group(), call, persistent) };
    let request = |id| Request { communicator: communicator.share(), id, send: None };
    if call.collective != Collective::Sendrecv {
        return prepare(call).map(request);
    }
    match &halves(communicator, call)? {
        Halves::One(only) => prepare(only).map(request),
        Halves::Both { send, recv } => {
            let mut both = request(prepare(recv)?);
            both.send = Some(prepare(send)?);
            Ok(both)
        }
    }
}

/// A prepared call, which may be started any number of times. Dropping it waits for it.
///
/// Once `test` or `wait` has reported the end or an error, nothing touches the buffers any more.
pub struct Request {
    communicator: Communicator,
    id: CallId,
    /// The other half of a sendrecv.
    send: Option<CallId>,
}

impl Request {
    /// Starts the call. It is an error if it is still running.
    pub fn start(&mut self) -> Result<()> {
        match self.send {
            None => self.communicator.job().start(self.id),
            Some(send) => self.communicator.job().start_both(send, self.id),
        }
    }

    /// Advances every open call, and says whether this one is not running.
    pub fn test(&mut self) -> Result<bool> {
        self.is_over()
    }

    /// [`test`](Self::test), for a request that several threads share.
    pub fn is_over(&self) -> Result<bool> {
        let job = self.communicator.job();
        Ok(job.test(self.id)? && self.send.map_or(Ok(true), |send| job.test(send))?)
    }

    /// Advances every open call, for a caller that only tidies up. Unlike a test, it does not have a message that stands
    /// open watched for stalls.
    pub fn is_running(&self) -> bool {
        let job = self.communicator.job();
        job.advance() && self.send.into_iter().chain([self.id]).any(|id| job.is_running(id))
    }

    /// Advances every open call until this one is not running.
    pub fn wait(&mut self) -> Result<()> {
        let job = self.communicator.job();
        job.wait(self.id).and(self.send.map_or(Ok(()), |send| job.wait(send)))
    }

    /// Waits until the call is not running, and returns true, or until `gives_up`, and returns false. That is asked
    /// whenever nothing moves, with no lock held, and is told for how long nothing has.
    pub fn wait_unless(&self, mut gives_up: impl FnMut(std::time::Duration) -> bool) -> Result<bool> {
        let mut wait = |id| self.communicator.job().wait_unless(id, &mut gives_up);
        Ok(wait(self.id)? && self.send.map_or(Ok(true), wait)?)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.send.into_iter().chain([self.id]).for_each(|id| self.communicator.job().release(id));
    }
}

/// Reports an argument error that a layer above found. The peers fail too, instead of waiting for ever.
pub fn reject(communicator: &Communicator, message: impl std::fmt::Display) -> Error {
    communicator.reject(message)
}

/// Fails the whole job, and takes back the buffers of its open calls.
pub fn abort(any: &Communicator, error: Error) -> Error {
    any.job().abort(error)
}

/// Has a successful exit close a job that did not come from a launcher, as it does the others.
pub fn close_at_exit(any: &Communicator) {
    any.weak_job().upgrade().inspect(crate::job::close_at_exit);
}

/// A second handle to the same communicator.
pub fn share(communicator: &Communicator) -> Communicator {
    communicator.share()
}

/// Makes a communicator of some of the job's ranks, with no call on `any`, which only names the job. Its
/// `members` alone take part. `allgather` exchanges equal blocks among them, and so gives them their order.
pub fn communicator_of(
    any: &Communicator,
    members: usize,
    allgather: impl FnOnce(&[u8], &mut [u8]) -> Result<(), String>,
) -> Result<Communicator> {
    any.of_job_ranks(members, allgather)
}

/// Gives a communicator that has none this rank's `neighbors`, and returns a second handle to it. This is local, so
/// nothing checks that the two ends of an edge agree.
pub fn with_neighbors(communicator: &Communicator, neighbors: Neighbors) -> Result<Communicator> {
    communicator.connect(neighbors, None).map(|()| communicator.share())
}

/// How many more communicators this rank can have.
pub fn spare_communicators(any: &Communicator) -> usize {
    any.job().lock().groups.spare()
}

/// Has the report count the communicator's calls from now on under `name`.
pub fn name_calls(communicator: &Communicator, name: &'static str) {
    communicator.job().lock().name_calls(communicator.group(), name);
}

/// Has the report count the time until the result is dropped as spent in collectives.
#[inline]
pub fn time_visit(any: &Communicator) -> Option<Visit<'_>> {
    any.job().time_visit()
}

/// Has the report count all the time since `began` as start-up.
pub fn end_start_up(any: &Communicator, began: std::time::Instant) {
    any.job().observer().inspect(|observer| observer.end_start_up(began));
}

/// Leaves what report and trace there are, if the job has failed. The caller may then end the process at once.
pub fn publish_if_failed(any: &Communicator) {
    any.job().publish_if_failed();
}

/// Advances every open call once, and says whether any is still running. An error shows in those calls.
pub fn advance(any: &Communicator) -> bool {
    any.job().advance()
}

/// Closes the job now, however many of its communicators remain. Collective over the whole job.
pub fn end_job(any: Communicator) -> Result<()> {
    any.job().close()
}

/// Has every wait of the job call `hook`, with no lock held, once it has been idle for some microseconds.
/// Only the first hook counts.
pub fn set_idle_hook(any: &Communicator, hook: fn()) {
    any.job().set_idle_hook(hook);
}

/// Sets up now the shared memory whose page faults would otherwise delay early calls.
pub fn warm_up(any: &Communicator) -> Result<()> {
    any.job().enter()?.transport().warm_up()
}

/// The file and offset at which the node's other processes find an address in a buffer from `alloc`.
pub fn shared_place(any: &Communicator, address: *const u8) -> Option<(FileName, u64)> {
    any.job().lock().transport().shared_place(address)
}

/// What this rank's latest call ran as, if it moved any data.
pub fn last_choice(any: &Communicator) -> Option<Choice> {
    any.job().lock().last_choice()
}

/// How the communicator's ranks lie on nodes.
pub fn layout(communicator: &Communicator) -> Layout {
    communicator.job().lock().groups.layout(communicator.group()).clone()
}

/// The libfabric provider between the job's nodes, if it has several.
pub fn provider(any: &Communicator) -> Option<&str> {
    any.job().provider()
}

/// The adapters that this rank uses, if the job has several nodes.
pub fn adapters(any: &Communicator) -> &[String] {
    &any.job().adapters
}

/// The address at which the other ranks reach this one.
pub fn address(any: &Communicator) -> std::net::IpAddr {
    any.job().address
}

/// Fails once a rank of the job has died or aborted. It is cheap enough to spin on.
#[inline]
pub fn check_peers(any: &Communicator) -> Result<()> {
    any.job().check_peers()
}

/// What chooses the job's algorithms.
pub fn selector(any: &Communicator) -> Selector {
    (*any.job().lock().selector).clone()
}

/// Changes how the job chooses algorithms. Every rank must make the same change between the same calls.
pub fn set_selector(any: &Communicator, selector: Selector) {
    any.job().lock().set_selector(selector);
}
