//! Shows libfabric the settings that it takes only from the environment.
//!
//! `setenv` moves and frees the array that `getenv` may be walking on another thread. Here no array is
//! ever changed or freed: `environ` is pointed at a new one, in one store.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

unsafe extern "C" {
    static environ: AtomicPtr<*mut c_char>;
}

/// Everything that was ever published. A reader may be on any of it, and libfabric keeps the values.
struct Published {
    arrays: Vec<Vec<*mut c_char>>,
    entries: Vec<CString>,
}

// SAFETY: the pointers are only kept.
unsafe impl Send for Published {}

static PUBLISHED: Mutex<Published> = Mutex::new(Published { arrays: Vec::new(), entries: Vec::new() });

/// Runs `action` with those of `defaults` in the environment that are unset. Other threads may read
/// the environment meanwhile. Calls take turns, so `action` must not call this again.
pub fn with_variables<T>(defaults: &[(&str, String)], action: impl FnOnce() -> T) -> T {
    let mut published = PUBLISHED.lock().unwrap_or_else(PoisonError::into_inner);
    let unset = defaults.iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let entries = unset.filter_map(|(name, value)| CString::new(format!("{name}={value}")).ok());
    let ours: Vec<_> = entries.map(|entry| published.keep(entry)).collect();
    if ours.is_empty() {
        return action();
    }
    published.publish(current_entries().chain(ours.iter().copied()));
    let result = action();
    // The old array will not do, since a provider may have set a variable of its own.
    published.publish(current_entries().filter(|entry| !ours.contains(entry)));
    result
}

impl Published {
    fn keep(&mut self, entry: CString) -> *mut c_char {
        let position = self.entries.iter().position(|kept| *kept == entry).unwrap_or_else(|| {
            self.entries.push(entry);
            self.entries.len() - 1
        });
        CStr::as_ptr(&self.entries[position]).cast_mut()
    }

    fn publish(&mut self, entries: impl Iterator<Item = *mut c_char>) {
        let mut array: Vec<_> = entries.chain([null_mut()]).collect();
        // SAFETY: POSIX lets a program replace the array, and this one and its entries last for ever.
        unsafe { environ.store(array.as_mut_ptr(), Ordering::Release) };
        self.arrays.push(array);
    }
}

fn current_entries() -> impl Iterator<Item = *mut c_char> {
    // SAFETY: the array is null or ends in null. Whoever calls `setenv` promises that nobody reads it.
    unsafe {
        let array = environ.load(Ordering::Acquire);
        (0..).map_while(move |index| (!array.is_null()).then(|| *array.add(index)).filter(|at| !at.is_null()))
    }
}

#[cfg(test)]
mod tests {
    use std::env::var;

    use super::*;

    #[test]
    fn defaults_come_and_go_while_every_array_stays_as_its_reader_found_it() {
        // SAFETY: it only reads.
        let snapshot = || (unsafe { environ.load(Ordering::Acquire) }, Vec::from_iter(current_entries()));
        let (path, before) = (var("PATH"), snapshot());
        let defaults = [("FI_TEST_DEFAULT", "1".to_owned()), ("PATH", "ours".to_owned())];
        let during = with_variables(&defaults, || {
            assert_eq!((var("FI_TEST_DEFAULT"), var("PATH")), (Ok("1".to_owned()), path));
            snapshot()
        });
        with_variables(&[("FI_TEST_OTHER", "2".to_owned())], || assert!(var("FI_TEST_DEFAULT").is_err()));
        assert_eq!(snapshot().1, before.1);
        for (array, entries) in [before, during] {
            // SAFETY: this is what a slow `getenv` would read.
            let read = unsafe { std::slice::from_raw_parts(array, entries.len() + 1) };
            assert_eq!(read, [entries, vec![null_mut()]].concat());
        }
    }
}
