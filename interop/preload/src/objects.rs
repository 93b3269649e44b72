//! The executable and the shared libraries that the process has loaded.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

pub struct Object<'a>(&'a libc::dl_phdr_info);

/// The first answer that `ask` gives for an object. It runs under a lock of the loader's.
pub fn find<T>(mut ask: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&Object) -> bool;
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and the variable below.
        unsafe { (*visitor.cast::<Visitor>())(&Object(&*object)).into() }
    }
    let mut answer = None;
    let mut visitor: Visitor = &mut |object| {
        answer = ask(object);
        answer.is_some()
    };
    // SAFETY: the callback keeps nothing.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
    answer
}

/// Asks the object that holds `address`.
pub fn holding<T>(address: usize, ask: impl Fn(&Object) -> T) -> Option<T> {
    find(|object| object.holds(address).then(|| ask(object)))
}

/// An address in this library.
pub fn here() -> usize {
    here as *const () as usize
}

impl Object<'_> {
    /// Its file's name, without the folder.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the loader gives every object a name.
        let path = unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes();
        path.rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }

    /// How many objects the process has loaded so far.
    pub fn loads(&self) -> u64 {
        self.0.dlpi_adds
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the record has that many headers.
        let headers = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_filesz as usize
        })
    }

    /// Maps all its pages at once. Before Linux 5.14 this does nothing.
    pub fn map_now(&self) {
        for segment in self.segments(libc::PT_LOAD) {
            // SAFETY: neither call changes memory.
            unsafe {
                let start = segment.start - segment.start % libc::sysconf(libc::_SC_PAGESIZE) as usize;
                libc::madvise(start as *mut c_void, segment.end - start, libc::MADV_POPULATE_READ);
            }
        }
    }

    /// Whether it defines or imports a dynamic symbol of this name.
    pub fn names(&self, symbol: &str) -> bool {
        const STRINGS: usize = 5;
        const STRINGS_LENGTH: usize = 10;
        let Some(dynamic) = self.segments(libc::PT_DYNAMIC).next() else { return false };
        // SAFETY: the dynamic section is mapped, and is pairs of a tag and a value.
        let entries =
            unsafe { std::slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16) };
        let value = |tag| entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);
        let Some((start, length)) = value(STRINGS).zip(value(STRINGS_LENGTH)) else { return false };
        // Most loaders relocate this address, but not all.
        let start = if self.holds(start) { start } else { start + self.0.dlpi_addr as usize };
        // SAFETY: the string table is mapped.
        let strings = unsafe { std::slice::from_raw_parts(start as *const u8, length) };
        strings.split(|byte| *byte == 0).any(|name| name == symbol.as_bytes())
    }
}
