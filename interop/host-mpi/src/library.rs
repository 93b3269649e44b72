//! Finding and opening an MPI's shared library.

use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use crate::{Error, Result};

/// Every MPI defines this, and no interposing layer has a reason to.
const MARK_OF_AN_MPI: &CStr = c"PMPI_Comm_rank";

/// An MPI's shared library. It stays loaded for the life of the process.
#[derive(Clone, Debug)]
pub struct Library {
    handle: NonNull<c_void>,
    path: String,
}

// SAFETY: the loader's handles are process-wide, and its functions are thread-safe.
unsafe impl Send for Library {}
// SAFETY: as for `Send`.
unsafe impl Sync for Library {}

impl Library {
    /// Whichever libraries the loader searches after the one that holds this code.
    pub const NEXT: Self = Self { handle: NonNull::new(libc::RTLD_NEXT).unwrap(), path: String::new() };

    /// The MPI that the process has already loaded, even privately, as Python's modules do.
    pub fn in_process() -> Result<Self> {
        let global = look_up(libc::RTLD_DEFAULT, MARK_OF_AN_MPI);
        let mark = global.or_else(|| look_up(Self::private_user()?.handle.as_ptr(), MARK_OF_AN_MPI));
        mark.and_then(file_holding).and_then(|file| Self::already_loaded(&file)).ok_or(Error::NotLoaded)
    }

    /// The plug-in or module through which an MPI was loaded, if the rest of the process cannot see that MPI.
    /// Its functions are those that its own calls would reach.
    pub fn private_user() -> Option<Self> {
        if look_up(libc::RTLD_DEFAULT, MARK_OF_AN_MPI).is_some() {
            return None;
        }
        let objects = loaded_objects();
        let mut loaded = objects.iter().filter_map(|name| Self::already_loaded(name));
        loaded.find(|object| look_up(object.handle.as_ptr(), MARK_OF_AN_MPI).is_some())
    }

    fn already_loaded(name: &CStr) -> Option<Self> {
        Self::load(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    /// Loads the library at `path`; a bare name is searched for as the dynamic loader does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = CString::new(path.as_ref().as_os_str().as_bytes())
            .map_err(|error| Error::Load(error.to_string()))?;
        // Global, because Open MPI's plug-ins expect to find its symbols.
        Self::load(&name, libc::RTLD_LAZY | libc::RTLD_GLOBAL)
    }

    fn load(name: &CStr, flags: c_int) -> Result<Self> {
        // SAFETY: `name` is a C string, and an MPI's initialisers are fit to run.
        match NonNull::new(unsafe { libc::dlopen(name.as_ptr(), flags) }) {
            Some(handle) => Ok(Self { handle, path: name.to_string_lossy().into_owned() }),
            None => Err(Error::Load(loader_error())),
        }
    }

    /// The name under which the library was opened.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The library's own definition of a function, whatever interposes on that name.
    ///
    /// # Safety
    /// `F` is a function pointer type with that function's signature.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        let address = self.symbol(name).ok_or_else(|| self.lacks(name))?;
        // SAFETY: the caller vouches for the type.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }

    /// The address of the library's own definition of `name`, or of that in a library which it needs.
    pub fn symbol(&self, name: &str) -> Option<NonNull<c_void>> {
        look_up(self.handle.as_ptr(), &CString::new(name).ok()?)
    }

    /// The address by which the program knows an object: an executable holds its own copies.
    pub(crate) fn object(&self, name: &str) -> Option<usize> {
        let copy = look_up(libc::RTLD_DEFAULT, &CString::new(name).ok()?);
        copy.or_else(|| self.symbol(name)).map(|address| address.as_ptr() as usize)
    }

    pub(crate) fn lacks(&self, symbol: &str) -> Error {
        Error::Missing { library: self.path.clone(), symbol: symbol.to_owned() }
    }
}

fn look_up(scope: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: `scope` is RTLD_DEFAULT or a handle that is never closed.
    NonNull::new(unsafe { libc::dlsym(scope, name.as_ptr()) })
}

fn loader_error() -> String {
    // SAFETY: the text, if there is one, stays valid until this thread's next loader call.
    unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()) }
        .unwrap_or_default()
}

fn file_holding(address: NonNull<c_void>) -> Option<CString> {
    // SAFETY: zero is a valid `Dl_info`, and a successful `dladdr` sets its name to a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address.as_ptr(), &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

fn loaded_objects() -> Vec<CString> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and `names` is the vector below.
        unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).to_owned()) };
        0
    }
    let mut names = Vec::new();
    // SAFETY: `note` uses the vector only during this call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut names).cast()) };
    names
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Mpi;

    #[test]
    fn a_process_without_mpi_says_so() {
        assert!(matches!(Library::in_process(), Err(Error::NotLoaded)));
    }

    #[test]
    fn a_missing_file_is_named() {
        let error = Library::open("/nowhere/libmpi.so").unwrap_err();
        assert!(error.to_string().contains("/nowhere/libmpi.so"), "{error}");
    }

    #[test]
    fn another_library_is_not_taken_for_an_mpi() {
        let library = Library::open("libc.so.6").unwrap();
        assert!(matches!(Mpi::bind(library), Err(Error::UnknownAbi(_))));
    }
}
