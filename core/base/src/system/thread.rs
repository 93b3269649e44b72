//! The library's own threads, which owe nothing to the state of the thread that starts them.
//!
//! A program may start fabcoll in a constructor, while `dlopen` holds the loader's lock. Registering a
//! thread-local destructor takes that lock, and every thread of `std::thread` does so first of all. So
//! these are plain POSIX threads, and what they run must use no thread-local value that has a destructor.

use std::ffi::{CString, c_void};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use nix::sys::signal::{SigSet, SigmaskHow};

use super::float;
use crate::{Error, Result};

/// A thread from [`spawn`]. It runs on if this is dropped.
pub struct JoinHandle {
    /// `None` once joined.
    id: Option<libc::pthread_t>,
    life: Arc<Life>,
}

#[derive(Default)]
struct Life {
    thread: OnceLock<Thread>,
    is_over: AtomicBool,
}

type Body = Box<dyn FnOnce() + Send>;

/// Starts a thread that takes none of the program's signals, and has the default floating-point modes.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle> {
    // Before glibc 2.35, whoever first uses a loaded library's thread-local values takes the loader's lock.
    let _ = std::thread::current();
    let life = Arc::new(Life::default());
    let (shared, title) = (life.clone(), CString::new(name).unwrap_or_default());
    let run = move || {
        shared.thread.get_or_init(std::thread::current);
        let _ = nix::sys::prctl::set_name(&title);
        // The panic hook has printed the message.
        let _ = catch_unwind(AssertUnwindSafe(body));
        shared.is_over.store(true, Ordering::Release);
    };
    // A thread inherits its creator's signal mask and floating-point modes.
    let start = || -> io::Result<_> {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let id = float::with_default_environment(|| create(Box::new(run)));
        mask.thread_set_mask()?;
        id
    };
    let id = start().map_err(|cause| Error::system(format_args!("start the thread {name}"), cause))?;
    Ok(JoinHandle { id: Some(id), life })
}

fn create(body: Body) -> io::Result<libc::pthread_t> {
    extern "C" fn enter(body: *mut c_void) -> *mut c_void {
        // SAFETY: this is the pointer from `into_raw` below, which only this thread has.
        unsafe { Box::from_raw(body.cast::<Body>())() };
        std::ptr::null_mut()
    }
    let (mut id, body) = (0, Box::into_raw(Box::new(body)));
    // SAFETY: the new thread takes over `body`. If there is none, it is still ours.
    unsafe {
        match libc::pthread_create(&mut id, std::ptr::null(), enter, body.cast()) {
            0 => Ok(id),
            code => {
                drop(Box::from_raw(body));
                Err(io::Error::from_raw_os_error(code))
            }
        }
    }
}

impl JoinHandle {
    /// The thread, for unparking it.
    pub fn thread(&self) -> &Thread {
        self.life.thread.wait()
    }

    /// Whether the body has returned.
    pub fn is_finished(&self) -> bool {
        self.life.is_over.load(Ordering::Acquire)
    }

    /// Waits for the thread to end, unless it is the calling one.
    pub fn join(mut self) {
        // SAFETY: the thread has been neither joined nor detached. Joining oneself only fails.
        self.id.take_if(|id| unsafe { libc::pthread_join(*id, std::ptr::null_mut()) } == 0);
    }
}

impl Drop for JoinHandle {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            // SAFETY: the thread has been neither joined nor detached.
            unsafe { libc::pthread_detach(id) };
        }
    }
}
