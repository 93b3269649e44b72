//! An object that the wrapper takes for the provider's, and that forwards to the real one.

use std::cell::{RefCell, RefMut};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

use fabcoll_fabric_sys as sys;

use super::ledger::{Class, Ledger};

/// One thread at a time uses a domain's objects, and they move between threads together.
pub(super) type Shared = Rc<RefCell<Ledger>>;

/// `face` comes last, so that the rest can be found from a `fid` of any class.
#[repr(C)]
struct Allocation<T> {
    proxy: Proxy,
    face: T,
}

pub(super) struct Proxy {
    real: *mut sys::fid,
    pub class: Class,
    pub shared: Shared,
    free: unsafe fn(*mut Proxy),
}

impl Proxy {
    /// Opens a real object with `open` and stores a proxy for it in `out`.
    ///
    /// # Safety
    /// `T` is a libfabric object type, `out` is writable, and `open` stores an object on success.
    pub unsafe fn open<T>(
        shared: &Shared,
        class: Class,
        face: T,
        out: *mut *mut T,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> c_int {
        let mut real = null_mut();
        let status = open(&mut real);
        if status == 0 {
            shared.borrow_mut().open.push(class);
            // SAFETY: it is given only the start of this allocation.
            let free = |start: *mut Self| drop(unsafe { Box::from_raw(start.cast::<Allocation<T>>()) });
            let proxy = Self { real: real.cast(), class, shared: Rc::clone(shared), free };
            // SAFETY: the caller's promise.
            unsafe { *out = &raw mut (*Box::into_raw(Box::new(Allocation { proxy, face }))).face };
        }
        status
    }

    /// # Safety
    /// `face` came from `open` and is not closed while the result is in use.
    pub unsafe fn of<'a, T>(face: *mut T) -> &'a Self {
        // SAFETY: the caller's promise; faces are aligned as pointers, so nothing lies between.
        unsafe { &*face.cast::<Self>().sub(1) }
    }

    pub fn real<T>(&self) -> *mut T {
        self.real.cast()
    }

    pub fn ledger(&self) -> RefMut<'_, Ledger> {
        self.shared.borrow_mut()
    }

    /// `fi_close` for every class.
    pub unsafe extern "C" fn close(face: *mut sys::fid) -> c_int {
        // SAFETY: only proxies have this function in their table, and nothing uses one after it.
        unsafe {
            let proxy = Self::of(face);
            if proxy.ledger().close(proxy.class, face.cast()).is_err() {
                return -sys::FI_EBUSY;
            }
            let (status, free) = (sys::fi_close(proxy.real), proxy.free);
            free(face.cast::<Self>().sub(1));
            status
        }
    }
}

/// A pointer to a constant operation table in which only the named slots are filled.
macro_rules! table {
    ($table:ident { $($slot:ident: $function:expr),* $(,)? }) => {{
        // SAFETY: a table holds a size and optional functions, for which zeros are valid.
        const EMPTY: sys::$table = unsafe { std::mem::zeroed() };
        static TABLE: sys::$table = sys::$table { size: size_of::<sys::$table>(), $($slot: Some($function),)* ..EMPTY };
        (&raw const TABLE).cast_mut()
    }};
}
pub(super) use table;
