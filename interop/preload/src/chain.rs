//! The definitions that this library's exports hide: a profiling tool's, or else the host's own.
//!
//! Each is found at its first use, since a program may load its MPI long after it starts, or never.
//!
//! A tool that comes after this library and finds the next definition with `dlsym` reaches the host directly. So
//! the collectives that it wraps are not taken, and it sees no waits for the layer's requests. Calls from Fortran
//! or by a `_c` name may go past it, and then meet no partner.

use std::ffi::c_int;
use std::sync::OnceLock;

use fabcoll_host_mpi::{Error, Library, Mpi};

use crate::objects;
use crate::outcome::tell;

/// The result of a function that the layer defines and the host lacks. Only a program that looks for
/// functions at run time can call one. mpi4py does, and this is its own code for a missing function.
pub const UNAVAILABLE: c_int = -1_431_655_766;

/// Runs `find` outside the cell, since it needs the loader's lock, whose holder may need the cell.
#[inline(always)]
fn remembered<T>(cell: &OnceLock<T>, find: impl FnOnce() -> T) -> &T {
    #[cold]
    fn fill<T>(cell: &OnceLock<T>, find: impl FnOnce() -> T) -> &T {
        let found = find();
        cell.get_or_init(|| found)
    }
    cell.get().unwrap_or_else(|| fill(cell, find))
}

struct Libraries {
    host: Option<Library>,
    /// A tool that was loaded privately with the MPI is visible only from here.
    private_user: Option<Library>,
}

fn libraries() -> &'static Libraries {
    static LIBRARIES: OnceLock<Libraries> = OnceLock::new();
    remembered(&LIBRARIES, || Libraries {
        host: Library::in_process().ok(),
        private_user: Library::private_user(),
    })
}

/// The host, if its ABI is known.
pub fn mpi() -> Result<&'static Mpi, &'static Error> {
    static MPI: OnceLock<Result<Mpi, Error>> = OnceLock::new();
    remembered(&MPI, || libraries().host.clone().ok_or(Error::NotLoaded).and_then(Mpi::bind)).as_ref()
}

fn address_in(library: Option<&Library>, name: &str) -> Option<usize> {
    Some(library?.symbol(name)?.as_ptr() as usize)
}

/// The address of the host's own definition.
pub fn in_host(name: &str) -> Option<usize> {
    // Open MPI 4 has MPI 4's persistent collectives as extensions.
    let host = libraries().host.as_ref();
    address_in(host, name).or_else(|| address_in(host, &name.replacen("MPI_", "MPIX_", 1)))
}

fn in_tool(name: &str) -> Option<usize> {
    let Libraries { host, private_user } = libraries();
    let in_host = address_in(host.as_ref(), name);
    let is_ours = |address| objects::holding(address, |object| object.holds(objects::here())) == Some(true);
    let later = [address_in(Some(&Library::NEXT), name), address_in(private_user.as_ref(), name)];
    later.into_iter().flatten().find(|&found| Some(found) != in_host && !is_ours(found))
}

/// The next definition of a function, of pointer type `F`.
pub struct Next<F> {
    name: &'static str,
    is_tool_only: bool,
    found: OnceLock<Option<F>>,
    comes_back: OnceLock<bool>,
}

impl<F: Copy> Next<F> {
    /// # Safety
    /// `F` is a pointer to a function with the signature of `name`.
    pub const unsafe fn named(name: &'static str) -> Self {
        Self { name, is_tool_only: false, found: OnceLock::new(), comes_back: OnceLock::new() }
    }

    /// Finds nothing where the next definition is the host's.
    ///
    /// # Safety
    /// As for [`Self::named`].
    pub const unsafe fn of_tool(name: &'static str) -> Self {
        Self { name, is_tool_only: true, found: OnceLock::new(), comes_back: OnceLock::new() }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        *remembered(&self.found, || {
            let address = find(self.name, self.is_tool_only)?;
            // SAFETY: the constructor was promised the signature.
            Some(unsafe { std::mem::transmute_copy(&address) })
        })
    }

    /// Ends the process if nothing defines the function, as the dynamic loader would have.
    #[inline(always)]
    pub fn required(&self) -> F {
        self.get().unwrap_or_else(|| lack(self.name))
    }

    /// Whether this tool hands calls on by their `PMPI_` name, which leads back to this library.
    /// Other tools look up the next definition themselves, which leads to the host.
    pub fn comes_back(&self) -> bool {
        *remembered(&self.comes_back, || comes_back(self.name))
    }
}

fn find(name: &str, is_tool_only: bool) -> Option<usize> {
    in_tool(name).or_else(|| in_host(name).filter(|_| !is_tool_only))
}

fn comes_back(name: &str) -> bool {
    let profiling = format!("P{name}");
    let names_it = |tool| objects::holding(tool, |object| object.names(&profiling));
    in_tool(&profiling).is_none() && in_tool(name).and_then(names_it) == Some(true)
}

#[cold]
fn lack(name: &str) -> ! {
    tell(format_args!("no shared MPI library in this process defines {name}"));
    std::process::exit(127)
}
