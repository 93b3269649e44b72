//! Values for the table's variables, on which some of a row's facts depend.

use std::ffi::CString;

use fabcoll_fabric_sys as sys;

/// The variables of the table that have a value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub values: Vec<(&'static str, String)>,
    /// Those whose value is the user's.
    pub given: Vec<&'static str>,
}

impl Settings {
    pub fn extend(&mut self, name: &'static str, value: Option<String>) {
        self.values.extend(value.map(|value| (name, value)));
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(known, _)| *known == name).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        number(self.value(name)?)
    }

    /// Calls into libfabric where it may read them. Afterwards they are gone, so no child inherits them.
    pub fn apply<T>(&self, call: impl FnOnce() -> T) -> T {
        sys::with_variables(&self.values, call)
    }
}

/// As libfabric reads it, with `strtol`: in any of C's bases, up to the first stray character.
pub(super) fn number(text: &str) -> Option<usize> {
    let text = CString::new(text).ok()?;
    // SAFETY: the text is a C string, and the place for its end may be null.
    Some(unsafe { libc::strtol(text.as_ptr(), std::ptr::null_mut(), 0) } as usize)
}
