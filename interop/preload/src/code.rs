//! This library's own pages.

use std::ffi::{c_int, c_void};

/// Maps them all at once. Otherwise each kind of call meets page faults at its first use, which cost
/// more than hundreds of short calls. Before Linux 5.14 this does nothing.
pub fn map_now() {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, with that many headers.
        let (base, headers) = unsafe {
            let object = &*object;
            (object.dlpi_addr, std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
        };
        let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let segments = loaded.map(|header| base + header.p_vaddr..base + header.p_vaddr + header.p_filesz);
        let is_ours = segments.clone().any(|segment| segment.contains(&(map_now as *const () as u64)));
        for segment in segments.filter(|_| is_ours) {
            // SAFETY: neither call changes memory.
            unsafe {
                let start = segment.start - segment.start % libc::sysconf(libc::_SC_PAGESIZE) as u64;
                libc::madvise(start as *mut c_void, (segment.end - start) as usize, libc::MADV_POPULATE_READ);
            }
        }
        is_ours.into()
    }
    // SAFETY: the callback keeps nothing.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) };
}
