//! A bound MPI: its life cycle, constants and errors.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use crate::functions::{LargeCounts, Support};
use crate::predefined::{self, C_TYPES, NON_REDUCING, OPERATORS, OTHER_TYPES};
use crate::{
    Abi, Basic, Collectives, Comm, Datatype, Error, ErrorClass, Library, Op, Operator, Request, Result,
};

/// The largest `MPI_MAX_LIBRARY_VERSION_STRING` or `MPI_MAX_ERROR_STRING` of any ABI.
const LONGEST_TEXT: usize = 8192;

/// An MPI library, ready to be called.
///
/// As in C, MPI must be running for most methods, and handles must be live ones of this library.
#[derive(Clone)]
pub struct Mpi {
    /// The blocking collectives.
    pub collectives: Collectives,
    pub(crate) support: Support,
    pub(crate) large_counts: Option<LargeCounts>,
    pub(crate) library: Library,
    abi: Abi,
    world: Comm,
    alone: Comm,
    null_comm: Comm,
    null_datatype: Datatype,
    null_request: Request,
    pub(crate) null_info: usize,
    datatypes: Vec<Datatype>,
    operators: Vec<Op>,
    non_reducing: Vec<Op>,
}

impl Mpi {
    /// Recognises the library's ABI and looks up its functions. MPI need not have been started.
    pub fn bind(library: Library) -> Result<Self> {
        let abi = Abi::of(&library)?;
        let handle = |spellings| abi.handle(&library, spellings).ok_or_else(|| library.lacks(spellings.0));
        Ok(Self {
            collectives: Collectives::bind(&library)?,
            support: Support::bind(&library)?,
            large_counts: LargeCounts::bind(&library).ok(),
            world: Comm(handle(predefined::COMM_WORLD)?),
            alone: Comm(handle(predefined::COMM_SELF)?),
            null_comm: Comm(handle(predefined::COMM_NULL)?),
            null_datatype: Datatype(handle(predefined::DATATYPE_NULL)?),
            null_request: Request(handle(predefined::REQUEST_NULL)?),
            null_info: handle(predefined::INFO_NULL)?,
            datatypes: C_TYPES.iter().map(|entry| handle(entry.1).map(Datatype)).collect::<Result<_>>()?,
            operators: OPERATORS.iter().map(|entry| handle(entry.1).map(Op)).collect::<Result<_>>()?,
            non_reducing: NON_REDUCING.iter().map(|&entry| handle(entry).map(Op)).collect::<Result<_>>()?,
            abi,
            library,
        })
    }

    /// `MPI_Init`.
    pub fn init(&self) -> Result<()> {
        // SAFETY: MPI accepts null for both arguments.
        self.check(unsafe { (self.support.init)(null_mut(), null_mut()) })
    }

    /// `MPI_Finalize`.
    pub fn finalize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        self.check(unsafe { (self.support.finalize)() })
    }

    /// Whether MPI has been initialised and not yet finalised.
    pub fn is_running(&self) -> bool {
        let (mut initialized, mut finalized) = (0, 0);
        // SAFETY: both may be called at any time.
        unsafe {
            (self.support.initialized)(&mut initialized);
            (self.support.finalized)(&mut finalized);
        }
        initialized != 0 && finalized == 0
    }

    /// The library's name and version, such as "Open MPI v4.1.4" or "MPICH 5.0.1".
    pub fn version(&self) -> String {
        // SAFETY: `read_text` gives room for the longest version string.
        let text = read_text(|text, length| unsafe { (self.support.get_library_version)(text, length) });
        let headline = text.split(['\n', ',']).next().unwrap_or_default();
        let words = headline.split_whitespace().filter(|word| !matches!(*word, "Version:" | "Version" | ":"));
        words.take_while(|word| *word != "for").collect::<Vec<_>>().join(" ")
    }

    /// Turns the result of an MPI call into a `Result`.
    #[inline]
    pub fn check(&self, code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.describe(code)) }
    }

    #[cold]
    fn describe(&self, code: c_int) -> Error {
        // SAFETY: `read_text` gives room for the longest error string.
        let text = read_text(|text, length| unsafe { (self.support.error_string)(code, text, length) });
        Error::Call { code, text }
    }

    /// Calls the communicator's error handler with `class`, and returns its code if the handler returns.
    pub fn raise(&self, comm: Comm, class: ErrorClass) -> c_int {
        let code = self.abi.error(class);
        // SAFETY: it takes no pointers.
        unsafe { (self.support.comm_call_errhandler)(comm, code) };
        code
    }

    /// The library's ABI.
    #[inline]
    pub fn abi(&self) -> Abi {
        self.abi
    }

    /// `MPI_COMM_WORLD`.
    #[inline]
    pub fn world(&self) -> Comm {
        self.world
    }

    /// `MPI_COMM_SELF`.
    pub fn alone(&self) -> Comm {
        self.alone
    }

    /// `MPI_COMM_NULL`.
    pub fn null_comm(&self) -> Comm {
        self.null_comm
    }

    /// `MPI_DATATYPE_NULL`.
    pub fn null_datatype(&self) -> Datatype {
        self.null_datatype
    }

    /// `MPI_INFO_NULL`.
    pub fn null_info(&self) -> usize {
        self.null_info
    }

    /// `MPI_REQUEST_NULL`.
    #[inline]
    pub fn null_request(&self) -> Request {
        self.null_request
    }

    /// `MPI_IN_PLACE`.
    #[inline]
    pub fn in_place(&self) -> *mut c_void {
        self.abi.in_place()
    }

    /// The C datatype of such elements. It panics for those that only Fortran has.
    #[inline]
    pub fn datatype(&self, basic: Basic) -> Datatype {
        self.datatypes[basic as usize]
    }

    /// The predefined datatypes whose meaning is known, with what they hold under default Fortran kinds.
    pub fn known_datatypes(&self) -> impl Iterator<Item = (Datatype, Basic)> {
        let all = C_TYPES.iter().chain(&OTHER_TYPES);
        all.filter_map(|&(basic, names)| Some((Datatype(self.abi.handle(&self.library, names)?), basic)))
    }

    /// The handle of a predefined operator.
    #[inline]
    pub fn op(&self, operator: Operator) -> Op {
        self.operators[operator as usize]
    }

    /// Which predefined operator a handle is, if any.
    #[inline]
    pub fn operator(&self, op: Op) -> Option<Operator> {
        self.operators.iter().position(|&known| known == op).map(|index| OPERATORS[index].0)
    }

    /// Whether a collective may be given this operator.
    pub fn reduces(&self, op: Op) -> bool {
        // MPICH's handles are all integers, in which these bits tell what kind of object they name.
        let is_operator = self.abi() != Abi::Mpich || op.0 & 0x3c00_0000 == 0x1800_0000;
        is_operator && op.0 != 0 && !self.non_reducing.contains(&op)
    }
}

fn read_text(fill: impl FnOnce(*mut c_char, *mut c_int) -> c_int) -> String {
    let mut text = vec![0_u8; LONGEST_TEXT + 1];
    fill(text.as_mut_ptr().cast(), &mut 0);
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}
