//! What a function that runs during `exit` needs to know.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: *mut c_int) -> usize;
}

/// Whether a signal handler has called this, directly or not. The code that the signal interrupted may
/// hold any lock, ours or `malloc`'s.
///
/// It reads the stack, so it misses a handler that was compiled without unwind tables.
pub fn is_in_signal_handler() -> bool {
    extern "C" fn visit(frame: *mut c_void, found: *mut c_void) -> c_int {
        // SAFETY: the unwinder gives a frame of its own and the pointer below. Any result but 0 stops it.
        unsafe {
            _Unwind_GetIPInfo(frame, found.cast());
            *found.cast()
        }
    }
    let mut found: c_int = 0;
    // SAFETY: `found` outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut found).cast()) };
    found != 0
}

/// Keeps `dlclose` from unmapping this code, which may be linked into a plug-in. A job leaves a thread and
/// an exit handler behind.
pub fn stay_loaded() {
    // SAFETY: `dladdr` fills the zeroed struct, whose name is that of a loaded file. Nothing new is loaded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(stay_loaded as *const c_void, &mut found) != 0 {
            libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
            // The program itself is not found in this way, and must not hear of that.
            libc::dlerror();
        }
    }
}
