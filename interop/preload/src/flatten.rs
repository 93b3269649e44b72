//! Turns a datatype into nested strides, by asking the host how it was made.

use fabcoll::raw::Strided;
use fabcoll_host_mpi::{Basic, Block, Constructor, Datatype, Dimension, Mpi, Result, Shape};
use rustc_hash::FxHashMap;

/// Flattening and copying recurse, on stacks that may be small. The host packs what is nested deeper.
const DEEPEST: usize = 64;

pub struct Flattened {
    pub shape: Shape,
    /// One element. `None` if only the host knows its layout.
    pub layout: Option<Strided>,
    /// The predefined datatype that it is, or is a duplicate of.
    pub original: Option<Datatype>,
}

pub fn flatten(mpi: &Mpi, datatype: Datatype) -> Result<Flattened> {
    let mut flattened = flatten_at(mpi, datatype, 0)?;
    let Shape { size, first_byte, span, .. } = flattened.shape;
    // Where the host reads a constructor's arguments in its own way, its way is the one that counts.
    flattened.layout.take_if(|layout| {
        layout.bytes() != size
            || layout
                .bounds()
                .is_some_and(|bounds| bounds.start < first_byte || bounds.end > first_byte + span as isize)
    });
    Ok(flattened)
}

fn flatten_at(mpi: &Mpi, datatype: Datatype, depth: usize) -> Result<Flattened> {
    let (shape, made) = (mpi.shape(datatype)?, mpi.constructor(datatype)?);
    let inner = |datatype| flatten_at(mpi, datatype, depth + 1);
    let (mut layout, mut original) = (None, None);
    match &made.by {
        Constructor::Predefined => (layout, original) = (predefined(mpi, &shape), Some(datatype)),
        _ if depth == DEEPEST => {}
        Constructor::Unknown => {}
        Constructor::Duplicate(of) => Flattened { layout, original, .. } = inner(*of)?,
        Constructor::Repeated { count, stride, block } => {
            layout = inner(block.datatype)?.block(block).map(|block| block.repeat(*count, *stride));
        }
        Constructor::Listed(blocks) => {
            let mut known = FxHashMap::default();
            for block in blocks {
                if let std::collections::hash_map::Entry::Vacant(entry) = known.entry(block.datatype) {
                    entry.insert(inner(block.datatype)?);
                }
            }
            if known.values().all(|element| element.layout.is_some()) {
                layout = Some(Strided::sequence(
                    blocks.iter().filter_map(|block| known[&block.datatype].block(block)),
                ));
            }
        }
        Constructor::Grid(of, dimensions) => {
            let element = inner(*of)?;
            layout = element.layout.map(|layout| grid(layout, element.shape.extent, dimensions));
        }
    }
    Ok(Flattened { shape, layout, original })
}

impl Flattened {
    fn block(&self, block: &Block) -> Option<Strided> {
        Some(self.layout.clone()?.repeat(block.count, self.shape.extent).shifted(block.offset))
    }
}

/// Only `MPI_SHORT_INT` is known to have a hole inside it.
fn predefined(mpi: &Mpi, shape: &Shape) -> Option<Strided> {
    if shape.datatype == mpi.datatype(Basic::ShortInt) {
        return Some(Strided::sequence([Strided::run(2), Strided::run(4).shifted(4)]));
    }
    (shape.span == shape.size).then(|| Strided::run(shape.size))
}

fn grid(mut layout: Strided, mut stride: isize, dimensions: &[Dimension]) -> Strided {
    for &Dimension { size, start, length, period } in dimensions {
        let indices = size.saturating_sub(start);
        let whole = (indices + period).saturating_sub(length).checked_div(period).unwrap_or(0);
        let rest = indices.saturating_sub(whole * period).min(length);
        let distance = |indices: usize| stride.wrapping_mul(indices as isize);
        let blocks = layout.clone().repeat(length, stride).repeat(whole, distance(period));
        let last = layout.repeat(rest, stride).shifted(distance(whole * period));
        layout = Strided::sequence([blocks, last]).shifted(distance(start));
        stride = distance(size);
    }
    layout
}
