//! The three ABIs: how to tell them apart, and the constants in which they differ.

use std::ffi::{c_int, c_void};

use crate::{Error, Library, Result};

/// An `MPI_Comm`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Comm(pub usize);

/// An `MPI_Datatype`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Datatype(pub usize);

/// An `MPI_Op`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Op(pub usize);

/// An `MPI_Request`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Request(pub usize);

/// The classes of error that a layer above MPI raises by itself.
#[derive(Clone, Copy, Debug)]
pub enum ErrorClass {
    /// `MPI_ERR_OTHER`.
    Other,
    /// `MPI_ERR_REQUEST`.
    Request,
}

/// A family of MPI libraries that agree on handles and constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// Open MPI 3 to 5 and its derivatives.
    OpenMpi,
    /// MPICH, Intel MPI and MVAPICH.
    Mpich,
    /// The ABI of the MPI 5.0 standard.
    Standard,
}

/// A predefined handle: Open MPI's symbol without its usual prefix, MPICH's value and the standard's value.
pub(crate) type Spellings = (&'static str, usize, usize);

impl Abi {
    pub(crate) fn of(library: &Library) -> Result<Self> {
        // First, since a library of the standard ABI may be linked to its maker's native one.
        if standard_abi_version(library) > 0 {
            Ok(Self::Standard)
        } else if library.symbol("ompi_mpi_comm_world").is_some() {
            Ok(Self::OpenMpi)
        } else if library.symbol("MPIR_Dup_fn").is_some() {
            // MPICH's header defines MPI_DUP_FN as this symbol, so every library of its ABI has it.
            Ok(Self::Mpich)
        } else {
            Err(Error::UnknownAbi(library.path().to_owned()))
        }
    }

    /// The bits of a pointer-sized argument that hold a handle; the rest may be anything.
    #[inline]
    pub fn handle_mask(self) -> usize {
        if self == Self::Mpich { u32::MAX as usize } else { usize::MAX }
    }

    /// Entry `index` of the program's array of handles.
    #[inline]
    pub fn handle_at<H>(self, array: *mut H, index: usize) -> *mut H {
        array.wrapping_byte_add(index * self.choose(8, 4, 8))
    }

    /// Reads that entry.
    ///
    /// # Safety
    /// `array` has it.
    #[inline]
    pub unsafe fn read_handle<H>(self, array: *const H, index: usize) -> usize {
        let place = self.handle_at(array.cast_mut(), index);
        // SAFETY: each reads the width of its ABI's handles.
        unsafe {
            if self == Self::Mpich {
                place.cast::<u32>().read() as usize
            } else {
                place.cast::<usize>().read()
            }
        }
    }

    /// Writes that entry.
    ///
    /// # Safety
    /// `array` has it.
    #[inline]
    pub unsafe fn write_handle<H>(self, array: *mut H, index: usize, handle: usize) {
        let place = self.handle_at(array, index);
        // SAFETY: each writes the width of its ABI's handles.
        unsafe {
            if self == Self::Mpich {
                place.cast::<u32>().write(handle as u32)
            } else {
                place.cast::<usize>().write(handle)
            }
        }
    }

    /// Entry `index` of an array of statuses, unless the array is `MPI_STATUS(ES)_IGNORE`.
    #[inline]
    pub fn status(self, array: *mut c_void, index: usize) -> Option<*mut [u8]> {
        let (ignore, bytes) = self.choose((0, 24), (1, 20), (0, 32));
        let start = array.cast::<u8>().wrapping_add(index * bytes);
        (array.addr() != ignore).then(|| std::ptr::slice_from_raw_parts_mut(start, bytes))
    }

    /// `MPI_STATUS_IGNORE`.
    #[inline]
    pub fn status_ignore(self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.choose(0, 1, 0))
    }

    /// A peer as MPI names it: its rank, or `MPI_PROC_NULL` for none.
    #[inline]
    pub fn peer(self, rank: Option<usize>) -> c_int {
        rank.map_or(self.choose(-2, -1, -3), |rank| rank as c_int)
    }

    /// `MPI_IN_PLACE`.
    #[inline]
    pub fn in_place(self) -> *mut c_void {
        std::ptr::without_provenance_mut(if self == Self::Mpich { usize::MAX } else { 1 })
    }

    pub(crate) fn handle(self, library: &Library, (symbol, mpich, standard): Spellings) -> Option<usize> {
        match self {
            Self::OpenMpi if symbol.starts_with("ompi_") => library.object(symbol),
            Self::OpenMpi => library.object(&format!("ompi_mpi_{symbol}")),
            Self::Mpich => Some(mpich),
            Self::Standard => Some(standard),
        }
    }

    /// The error code of a class.
    pub fn error(self, class: ErrorClass) -> c_int {
        match class {
            ErrorClass::Other => self.choose(16, 15, 16),
            ErrorClass::Request => self.choose(7, 19, 7),
        }
    }

    /// This ABI's value of a constant.
    #[inline]
    pub(crate) fn choose<T>(self, open_mpi: T, mpich: T, standard: T) -> T {
        match self {
            Self::OpenMpi => open_mpi,
            Self::Mpich => mpich,
            Self::Standard => standard,
        }
    }
}

/// Native MPICH 5 and Intel MPI have the function too, and answer -1.
fn standard_abi_version(library: &Library) -> c_int {
    type GetVersion = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
    let (mut major, mut minor) = (-1, -1);
    // SAFETY: this is the standard's signature, and it may be called before MPI_Init.
    unsafe {
        if let Ok(get_version) = library.function::<GetVersion>("PMPI_Abi_get_version") {
            get_version(&mut major, &mut minor);
        }
    }
    major
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::path::{Path, PathBuf};
    use std::process::{Command, Stdio};

    use super::*;

    fn compile(path: PathBuf, source: &str, linked_to: &[&Path]) -> PathBuf {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wl,--no-as-needed", "-o"]).arg(&path).args(linked_to);
        let mut cc = cc.args(["-x", "c", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        cc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(cc.wait().unwrap().success());
        path
    }

    #[test]
    fn the_standard_abi_is_recognised_on_top_of_a_native_library() {
        let folder = std::env::temp_dir().join(format!("fabcoll-abi-{}", std::process::id()));
        std::fs::create_dir_all(&folder).unwrap();
        let core = compile(folder.join("core.so"), "int ompi_mpi_comm_world;", &[]);
        let abis = [1, -1].map(|major| {
            let source = format!("int PMPI_Abi_get_version(int *major) {{ *major = {major}; return 0; }}");
            let path = compile(folder.join(format!("{major}.so")), &source, &[&core]);
            Abi::of(&Library::open(path).unwrap()).unwrap()
        });
        std::fs::remove_dir_all(folder).unwrap();
        assert_eq!(abis, [Abi::Standard, Abi::OpenMpi]);
    }
}
