//! What the layer knows of a datatype. Derived ones are looked at anew in each call, since programs
//! make and free them all the time.

use std::sync::OnceLock;

use fabcoll::raw::ElementType;
use fabcoll_host_mpi::{Basic, Datatype, Mpi, Shape};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::layer::Layer;

#[derive(Clone, Copy)]
pub struct Description {
    pub shape: Shape,
    /// What fabcoll's own operators would take an element for.
    pub element: Option<ElementType>,
    /// Whether its handle will always stand for it.
    pub is_lasting: bool,
}

/// The datatype that a buffer had in its communicator's latest call.
pub struct LatestDatatype(Description);

/// The predefined datatypes, each described at its first use: asking about one that the host was
/// built without would be fatal.
pub struct Datatypes(FxHashMap<Datatype, (Basic, OnceLock<Description>)>);

/// The shape of `MPI_DATATYPE_NULL`, which some hosts accept with a count of zero.
pub const NO_SHAPE: Shape =
    Shape { datatype: Datatype(0), size: 0, extent: 0, first_byte: 0, span: 0, dense: true };

const NO_DATATYPE: Description = Description { shape: NO_SHAPE, element: None, is_lasting: false };

impl Default for LatestDatatype {
    fn default() -> Self {
        Self(NO_DATATYPE)
    }
}

impl LatestDatatype {
    #[inline(always)]
    pub fn shape_of(&mut self, layer: &Layer, datatype: Datatype) -> Result<&Shape> {
        if self.0.shape.datatype != datatype || !self.0.is_lasting {
            self.0 = layer.datatypes.describe(&layer.mpi, datatype)?;
        }
        Ok(&self.0.shape)
    }
}

impl Datatypes {
    pub fn new(mpi: &Mpi) -> Self {
        Self(mpi.known_datatypes().map(|(datatype, basic)| (datatype, (basic, OnceLock::new()))).collect())
    }

    #[inline(never)]
    pub fn describe(&self, mpi: &Mpi, datatype: Datatype) -> Result<Description> {
        match self.0.get(&datatype).and_then(|(_, description)| description.get()) {
            Some(&known) => Ok(known),
            None => self.ask_host(mpi, datatype),
        }
    }

    #[cold]
    fn ask_host(&self, mpi: &Mpi, datatype: Datatype) -> Result<Description> {
        if datatype == mpi.null_datatype() || datatype.0 == 0 {
            return Ok(NO_DATATYPE);
        }
        let shape = mpi.shape(datatype)?;
        let Some((basic, known)) = self.0.get(&datatype) else {
            return Ok(Description { shape, ..NO_DATATYPE });
        };
        // An MPI built with wider Fortran kinds keeps its own arithmetic for them.
        let element = element_type(*basic).filter(|element| element.size() as isize == shape.extent);
        Ok(*known.get_or_init(|| Description { shape, element, is_lasting: true }))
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
        Basic::Opaque => return None,
    })
}
