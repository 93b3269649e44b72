//! What the layer knows of a datatype, and for how long.
//!
//! A description is kept only while the host is sure to tell of the handle's end. So a derived datatype is
//! watched from the call that commits or duplicates it, and never from a later one, by which time the host may
//! be destroying it. Any other is described anew in each call.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use fabcoll::Collective::{Allreduce, Bcast};
use fabcoll::raw::{ElementType, Strided};
use fabcoll_base::system::lock;
use fabcoll_host_mpi::{Basic, Datatype, Keyval, Mpi, Operator, Result, Shape};
use rustc_hash::FxHashMap;

use crate::flatten::{Flattened, flatten};
use crate::rehearsal::Trial;

#[derive(Default)]
pub struct Description {
    pub shape: Shape,
    /// Otherwise the host refuses it, as null or not committed, and the rest describes nothing.
    pub is_valid: bool,
    pub is_predefined: bool,
    /// `None` if only the host can pack it.
    pub layouts: Option<Layouts>,
    /// What fabcoll's own operators would take an element for.
    pub element: Option<ElementType>,
    /// For a pair with padding: how it reaches those operators, which take it with the padding.
    pub padded: Option<Arc<Description>>,
    /// Whether this is such a form, whose size is its extent.
    pub is_padded: bool,
    /// Whether the host takes each predefined operator for it.
    accepts: [OnceLock<bool>; 12],
}

pub struct Layouts {
    pub element: Strided,
    /// More elements than any buffer has.
    pub array: Strided,
}

enum Entry {
    /// Watched, but not yet used in a collective.
    Unused {
        is_committed: bool,
    },
    Described(Arc<Description>),
}

struct Host {
    keyval: Keyval,
    basics: FxHashMap<Datatype, Basic>,
}

static HOST: OnceLock<Host> = OnceLock::new();
static KNOWN: LazyLock<Mutex<FxHashMap<Datatype, Entry>>> = LazyLock::new(Mutex::default);
/// Grows whenever a described datatype ends, since the host reuses handles.
static GENERATION: AtomicU64 = AtomicU64::new(1);

pub fn start(mpi: &Mpi) -> Result<()> {
    let host = Host { keyval: mpi.datatype_keyval(on_free)?, basics: mpi.known_datatypes().collect() };
    HOST.get_or_init(|| host);
    Ok(())
}

/// Notes a datatype that the program has just committed, or duplicated.
pub fn watch(mpi: &Mpi, datatype: Datatype, is_committed: bool) {
    let Some(host) = HOST.get().filter(|_| !lock(&KNOWN).contains_key(&datatype)) else { return };
    if mpi.watch_datatype(datatype, host.keyval).is_ok() {
        lock(&KNOWN).insert(datatype, Entry::Unused { is_committed });
    }
}

unsafe extern "C-unwind" fn on_free(_: usize, _: c_int, handle: usize, _: *mut c_void) -> c_int {
    if let Some(Entry::Described(_)) = lock(&KNOWN).remove(&Datatype(handle)) {
        GENERATION.fetch_add(1, Release);
    }
    0
}

/// Says for which handle, and until when, something that was derived from a description holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Lease(Datatype, u64);

impl Lease {
    /// It equals the lease of `datatype`'s description as long as that holds.
    #[inline(always)]
    pub fn now(datatype: Datatype) -> Self {
        Self(datatype, GENERATION.load(Acquire))
    }
}

#[inline(never)]
pub fn describe(mpi: &Mpi, datatype: Datatype) -> Result<(Arc<Description>, Lease)> {
    let lease = Lease::now(datatype);
    let (is_watched, is_committed) = match lock(&KNOWN).get(&datatype) {
        Some(Entry::Described(known)) => return Ok((known.clone(), lease)),
        Some(Entry::Unused { is_committed }) => (true, *is_committed),
        None => (false, false),
    };
    let is_valid = is_committed || is_valid(mpi, datatype);
    let description =
        Arc::new(if is_valid { Description::new(flatten(mpi, datatype)?) } else { refused(datatype) });
    if !(is_valid && (is_watched || description.is_predefined)) {
        return Ok((description, Lease::default()));
    }
    lock(&KNOWN).insert(datatype, Entry::Described(description.clone()));
    Ok((description, lease))
}

pub fn is_null(mpi: &Mpi, datatype: Datatype) -> bool {
    datatype == mpi.null_datatype() || datatype.0 == 0
}

fn is_valid(mpi: &Mpi, datatype: Datatype) -> bool {
    !is_null(mpi, datatype) && Trial { datatype, ..Trial::of(mpi, Bcast) }.is_accepted(mpi)
}

fn refused(datatype: Datatype) -> Description {
    let (shape, layouts) = (Shape { datatype, ..Shape::default() }, Some(Layouts::new(Strided::run(0), 0)));
    Description { shape, layouts, ..Description::default() }
}

impl Layouts {
    fn new(element: Strided, extent: isize) -> Self {
        let most = isize::MAX as usize / element.bytes().max(1);
        Self { array: element.clone().repeat(most, extent), element }
    }
}

impl Description {
    fn new(Flattened { shape, layout, original }: Flattened) -> Self {
        let basic = original.and_then(|original| HOST.get()?.basics.get(&original).copied());
        // An MPI built with wider Fortran kinds keeps its own arithmetic for them.
        let element = basic.and_then(element_type).filter(|element| element.size() as isize == shape.extent);
        let padded = element.filter(|element| element.size() != shape.size).map(|element| {
            let (shape, layouts) =
                (Shape { size: element.size(), ..shape }, Layouts::new(padded(element), shape.extent));
            Arc::new(Self {
                shape,
                is_valid: true,
                layouts: Some(layouts),
                is_padded: true,
                ..Self::default()
            })
        });
        let (is_predefined, layouts) =
            (original == Some(shape.datatype), layout.map(|one| Layouts::new(one, shape.extent)));
        Self { shape, is_valid: true, is_predefined, layouts, element, padded, ..Self::default() }
    }

    /// Whether the host would take a predefined operator for this datatype, which is predefined or a duplicate.
    pub fn accepts(&self, mpi: &Mpi, operator: Operator) -> bool {
        let trial =
            Trial { datatype: self.shape.datatype, op: mpi.op(operator), ..Trial::of(mpi, Allreduce) };
        *self.accepts[operator as usize].get_or_init(|| trial.is_accepted(mpi))
    }

    /// Packs as many elements from `from` as fill `packed`.
    ///
    /// # Safety
    /// `from` is the address of that many readable elements. Without `layouts`, the handle is still alive.
    pub unsafe fn pack(&self, mpi: &Mpi, from: *mut c_void, packed: &mut [u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(layouts) = &self.layouts else { return mpi.pack(&self.shape, from, packed) };
            layouts.array.at(from.cast(), 0).pack(packed.as_mut_ptr(), packed.len(), false);
        }
        Ok(())
    }

    /// The reverse of [`Self::pack`].
    ///
    /// # Safety
    /// As for [`Self::pack`], and the elements are writable.
    pub unsafe fn unpack(&self, mpi: &Mpi, packed: &[u8], to: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(layouts) = &self.layouts else { return mpi.unpack(&self.shape, packed, to) };
            layouts.array.at(to.cast(), 0).unpack(packed.as_ptr(), packed.len(), false);
        }
        Ok(())
    }
}

/// A value and an `int`, with what C leaves between or after them.
fn padded(pair: ElementType) -> Strided {
    match pair {
        ElementType::ShortInt => {
            Strided::sequence([Strided::run(2), Strided::padding(2), Strided::run(4).shifted(4)])
        }
        _ => Strided::sequence([Strided::run(12), Strided::padding(4)]),
    }
}

/// The datatype that a buffer had in its communicator's latest call.
#[derive(Default)]
pub struct LatestDatatype(Arc<Description>, Lease);

impl LatestDatatype {
    #[inline(always)]
    pub fn describe(&mut self, mpi: &Mpi, datatype: Datatype) -> Result<&Arc<Description>> {
        if self.1 != Lease::now(datatype) {
            (self.0, self.1) = describe(mpi, datatype)?;
        }
        Ok(&self.0)
    }
}

fn element_type(basic: Basic) -> Option<ElementType> {
    Some(match basic {
        Basic::I8 => ElementType::I8,
        Basic::I16 => ElementType::I16,
        Basic::I32 => ElementType::I32,
        Basic::I64 => ElementType::I64,
        Basic::U8 | Basic::Byte => ElementType::U8,
        Basic::U16 => ElementType::U16,
        Basic::U32 => ElementType::U32,
        Basic::U64 => ElementType::U64,
        Basic::F32 => ElementType::F32,
        Basic::F64 => ElementType::F64,
        Basic::Complex32 => ElementType::Complex32,
        Basic::Complex64 => ElementType::Complex64,
        Basic::Bool => ElementType::Bool,
        Basic::FloatInt => ElementType::FloatInt,
        Basic::DoubleInt => ElementType::DoubleInt,
        Basic::LongInt => ElementType::LongInt,
        Basic::TwoInt => ElementType::TwoInt,
        Basic::ShortInt => ElementType::ShortInt,
        Basic::TwoF32 => ElementType::TwoReal,
        Basic::TwoF64 => ElementType::TwoDouble,
        Basic::Opaque => return None,
    })
}
