//! Descriptors that a forked child does not keep.
//!
//! Peers learn of a death when the rank's sockets close. A child that held copies would keep a dead
//! rank looking alive, and close-on-exec does not cover a child that never executes anything.

use std::cell::RefCell;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::{Mutex, MutexGuard, Once};

use super::lock;

static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The lock, while this thread forks, so that the child finds a consistent list.
    static HELD: RefCell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { RefCell::new(None) };
}

/// A descriptor that, in a forked child, refers to a harmless placeholder.
pub struct Uninherited<T: AsFd>(T);

impl<T: AsFd> Uninherited<T> {
    /// Takes charge of a descriptor.
    pub fn new(owner: T) -> Self {
        static HANDLERS: Once = Once::new();
        // SAFETY: the handlers take no arguments, and the child's makes only async-signal-safe calls.
        HANDLERS.call_once(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
        });
        lock(&DESCRIPTORS).push(owner.as_fd().as_raw_fd());
        Self(owner)
    }
}

impl<T: AsFd> Deref for Uninherited<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsFd> Drop for Uninherited<T> {
    fn drop(&mut self) {
        lock(&DESCRIPTORS).retain(|&descriptor| descriptor != self.0.as_fd().as_raw_fd());
    }
}

extern "C" fn before_fork() {
    let _ = HELD.try_with(|held| held.replace(Some(lock(&DESCRIPTORS))));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(RefCell::take);
}

extern "C" fn in_child() {
    let Ok(Some(descriptors)) = HELD.try_with(RefCell::take) else { return };
    // SAFETY: each listed descriptor belongs to a live `Uninherited`. It is replaced rather than
    // closed, so its number stays valid for that owner.
    unsafe {
        let placeholder = libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK);
        for &descriptor in descriptors.iter() {
            libc::dup3(placeholder, descriptor, libc::O_CLOEXEC);
        }
        libc::close(placeholder);
    }
}
