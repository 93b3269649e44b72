//! A client of PMIx, which Open MPI's `mpirun` and `srun --mpi=pmix` serve. The site's own library
//! is loaded at run time. The types below are those of the PMIx standard's ABI.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::time::Duration;
use std::{fs, ptr};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};

use super::Launcher;
use crate::bootstrap::startup_error;
use crate::overlay::Farewell;
use fabcoll_base::Result;

const LIBRARY: &str = "libpmix.so.2";
/// Open MPI 4 builds PMIx into a plug-in by default. Up to 4.0 it renames the functions too.
const EMBEDDED: &str = "mca_pmix_pmix3x.so";
const EMBEDDED_PREFIX: &str = "OPAL_MCA_PMIX3X_";

const SUCCESS: c_int = 0;
const TIMED_OUT: c_int = -24;
const GLOBAL_SCOPE: u8 = 3;
const ALL_RANKS: u32 = u32::MAX - 1;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT32: u16 = 14;

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [c_char; 256],
    rank: u32,
}

#[repr(C)]
union Data {
    flag: bool,
    int: c_int,
    uint32: u32,
    string: *const c_char,
    _largest: [usize; 3],
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn new(name: &str, kind: u16, data: Data) -> Self {
        let mut key = [0; 512];
        key[..name.len()].copy_from_slice(name.as_bytes());
        Self { key, flags: 0, value: Value { kind, data } }
    }
}

struct Functions {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Functions {
    fn load() -> Result<Self, libloading::Error> {
        Self::load_from(LIBRARY, RTLD_LOCAL).or_else(|error| {
            // An embedded PMIx has plug-ins of its own, which look for its functions in the whole process.
            launchers_library().map_or(Err(error), |path| Self::load_from(&path, RTLD_GLOBAL))
        })
    }

    fn load_from(path: &str, scope: c_int) -> Result<Self, libloading::Error> {
        // SAFETY: the signatures are the standard's. The library is never unloaded, so they stay valid.
        unsafe {
            let library = ManuallyDrop::new(Library::open(Some(path), RTLD_LAZY | scope)?);
            let is_renamed =
                library.get::<*const ()>(format!("{EMBEDDED_PREFIX}PMIx_Init").as_bytes()).is_ok();
            let name =
                |name| format!("{}PMIx_{name}", if is_renamed { EMBEDDED_PREFIX } else { "" }).into_bytes();
            Ok(Self {
                init: *library.get(&name("Init"))?,
                put: *library.get(&name("Put"))?,
                commit: *library.get(&name("Commit"))?,
                fence: *library.get(&name("Fence"))?,
                get: *library.get(&name("Get"))?,
                finalize: *library.get(&name("Finalize"))?,
                error_string: *library.get(&name("Error_string"))?,
            })
        }
    }
}

/// The PMIx that the nearest of this process's ancestors has loaded, which is the server's own.
fn launchers_library() -> Option<String> {
    let parent_of = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    std::iter::successors(parent_of(&"self".into()), parent_of).find_map(|process| {
        let mappings = fs::read_to_string(format!("/proc/{process}/maps")).ok()?;
        let mut paths = mappings.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        paths.find(|path| [LIBRARY, EMBEDDED].iter().any(|name| path.contains(name))).map(String::from)
    })
}

/// What a lookup found, of the kinds that we ask for.
enum Found {
    Number(u32),
    Text(Vec<u8>),
    Other,
}

pub(super) struct Client {
    pmix: Functions,
    me: Process,
    patience: Duration,
    round: usize,
}

impl Client {
    pub fn connect(patience: Duration) -> Result<Self> {
        let pmix = Functions::load().map_err(|cause| {
            startup_error(format_args!(
                "the launcher offers PMIx, but neither {LIBRARY} nor the launcher's own copy can be loaded: \
                 {cause}; install PMIx or add its folder to LD_LIBRARY_PATH, or use `srun --mpi=pmi2`"
            ))
        })?;
        let mut client = Self { pmix, me: Process { namespace: [0; 256], rank: 0 }, patience, round: 0 };
        // SAFETY: `me` is writable, and there are no directives.
        let status = unsafe { (client.pmix.init)(&mut client.me, ptr::null(), 0) };
        client.check("PMIx_Init", status).map(|()| client)
    }

    pub fn rank(&self) -> usize {
        self.me.rank as usize
    }

    pub fn size(&self) -> Result<usize> {
        match self.get(ALL_RANKS, c"pmix.job.size")? {
            Found::Number(size) => Ok(size as usize),
            _ => Err(startup_error("PMIx gave a job size that is not a number")),
        }
    }

    fn get(&self, rank: u32, key: &CStr) -> Result<Found> {
        let mut value = ptr::null_mut();
        // SAFETY: all arguments outlive the call.
        let status = unsafe {
            (self.pmix.get)(&Process { rank, ..self.me }, key.as_ptr(), ptr::null(), 0, &mut value)
        };
        self.check("PMIx_Get", status)?;
        // SAFETY: on success the value and its string come from `malloc` and are ours to free.
        // `kind` says which field of the union is set.
        unsafe {
            let found = match value.as_ref() {
                Some(Value { kind: UINT32, data }) => Found::Number(data.uint32),
                Some(Value { kind: STRING, data }) if !data.string.is_null() => {
                    let text = CStr::from_ptr(data.string).to_bytes().to_vec();
                    libc::free(data.string.cast_mut().cast());
                    Found::Text(text)
                }
                _ => Found::Other,
            };
            libc::free(value.cast());
            Ok(found)
        }
    }

    fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: the function returns a static string for any status.
        let cause = unsafe { CStr::from_ptr((self.pmix.error_string)(status)) }.to_string_lossy();
        let hint = match status {
            TIMED_OUT => "probably a rank died, or did not call `init` within FABCOLL_STARTUP_TIMEOUT",
            _ if self.round > 0 => "probably another rank died",
            _ => "check that the launcher is running and that this is a libpmix.so.2 it accepts",
        };
        Err(startup_error(format_args!("{call} failed: {cause} ({status}); {hint}")))
    }

    fn key(&self) -> CString {
        CString::new(format!("fabcoll-{}", self.round)).expect("a number holds no NUL")
    }
}

impl Launcher for Client {
    fn share(&mut self, value: &[u8]) -> Result<()> {
        self.round += 1;
        let text = CString::new(hex::encode(value)).expect("hexadecimal holds no NUL");
        let value = Value { kind: STRING, data: Data { string: text.as_ptr() } };
        let seconds = self.patience.as_secs().clamp(1, 1 << 30) as c_int;
        let everybody = Process { rank: ALL_RANKS, ..self.me };
        let directives = [
            Info::new("pmix.collect", BOOL, Data { flag: true }),
            Info::new("pmix.timeout", INT, Data { int: seconds }),
        ];
        // SAFETY: all arguments outlive the calls, which copy what they keep.
        unsafe {
            self.check("PMIx_Put", (self.pmix.put)(GLOBAL_SCOPE, self.key().as_ptr(), &value))?;
            self.check("PMIx_Commit", (self.pmix.commit)())?;
            self.check("PMIx_Fence", (self.pmix.fence)(&everybody, 1, directives.as_ptr(), directives.len()))
        }
    }

    fn read(&mut self, rank: usize) -> Result<Vec<u8>> {
        let bytes = match self.get(rank as u32, &self.key())? {
            Found::Text(text) => hex::decode(text).ok(),
            _ => None,
        };
        bytes.ok_or_else(|| startup_error(format_args!("PMIx garbled rank {rank}'s start-up data")))
    }

    fn into_farewell(self: Box<Self>) -> Option<Farewell> {
        // SAFETY: this ends the one `PMIx_Init` of this client, which is not used again.
        Some(Box::new(move || self.check("PMIx_Finalize", unsafe { (self.pmix.finalize)(ptr::null(), 0) })))
    }
}
