//! The libfabric of this process.

use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::sync::OnceLock;

use fabcoll_fabric_sys as sys;

use super::{Error, Result};

/// The loaded `libfabric.so.1`. `LD_LIBRARY_PATH` decides which one that is.
#[derive(Debug)]
pub struct Library {
    pub(super) api: sys::Api,
}

impl Library {
    /// Loads the library on first use, leaving the program's signal handlers as they were.
    pub fn load() -> Result<&'static Self> {
        static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
        let load = || sys::Api::load().map(|api| Self { api }).map_err(Error::Load);
        LIBRARY.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// The file that was loaded.
    pub fn path(&self) -> PathBuf {
        self.api.path()
    }

    /// The major and minor version.
    pub fn version(&self) -> (u32, u32) {
        let version = (self.api.version)();
        (version >> 16, version & 0xffff)
    }

    /// The version to ask for. 1.18 has the structs of 1.17 and lets efa use its adapter's RDMA;
    /// later versions write past the end of ours.
    pub(super) fn api_version(&self) -> u32 {
        (self.api.version)().min(1 << 16 | 18)
    }

    /// The error for a positive `FI_E...` code.
    #[cold]
    pub(super) fn error(&self, call: &'static str, provider: &str, code: i32) -> Error {
        // SAFETY: `fi_strerror` returns a C string for any number.
        let text = unsafe { text_at((self.api.strerror)(code)) };
        Error::Call { call, provider: provider.to_owned(), code, text, token: None, peer: None }
    }
}

/// Copies a C string; null gives an empty one.
///
/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn text_at(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}
