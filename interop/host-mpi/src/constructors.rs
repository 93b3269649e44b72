//! Decodes how a datatype was made, into the same few forms for every constructor and every ABI.

use std::ffi::c_int;
use std::slice::Iter;

use crate::{Abi, Datatype, Mpi, Result};

/// How a datatype's data is arranged from that of others. Its own bounds are in its [`Shape`](crate::Shape).
#[derive(Debug)]
pub enum Constructor {
    /// It is one of MPI's own, and is never freed.
    Predefined,
    /// `MPI_Type_dup`.
    Duplicate(Datatype),
    /// `count` copies of `block`, each `stride` bytes after the one before.
    Repeated {
        /// The number of copies.
        count: usize,
        /// The distance between two.
        stride: isize,
        /// The first.
        block: Block,
    },
    /// These blocks, in order.
    Listed(Vec<Block>),
    /// Part of an array of a datatype. The dimension whose index varies fastest comes first.
    Grid(Datatype, Vec<Dimension>),
    /// By a constructor that is newer than this code.
    Unknown,
}

/// Consecutive elements.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// The address of the first, in bytes.
    pub offset: isize,
    /// Their number.
    pub count: usize,
    /// Their type.
    pub datatype: Datatype,
}

/// Of the indices below `size`, `length` are taken from `start` on, and again every `period`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Dimension {
    pub size: usize,
    pub start: usize,
    pub length: usize,
    pub period: usize,
}

/// A constructor, whose datatypes stay valid until this is dropped.
pub struct Made<'a> {
    /// The constructor.
    pub by: Constructor,
    mpi: &'a Mpi,
    references: Vec<Datatype>,
}

#[derive(Clone, Copy, PartialEq)]
enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    Resized,
    Unknown,
}

impl Combiner {
    fn of(abi: Abi, value: c_int) -> Self {
        use Combiner::*;
        // The three `Named` after `Darray` are the types of `MPI_Type_create_f90_*`.
        const NATIVE: &[Combiner] = &[
            Named,
            Dup,
            Contiguous,
            Vector,
            Unknown,
            Hvector,
            Indexed,
            Unknown,
            Hindexed,
            IndexedBlock,
            Unknown,
            Struct,
            Subarray,
            Darray,
            Named,
            Named,
            Named,
            Resized,
            HindexedBlock,
        ];
        const STANDARD: &[Combiner] = &[
            Named,
            Dup,
            Contiguous,
            Vector,
            Hvector,
            Indexed,
            Hindexed,
            IndexedBlock,
            HindexedBlock,
            Struct,
            Subarray,
            Darray,
            Named,
            Named,
            Named,
            Resized,
        ];
        let (first, all) = abi.choose((0, NATIVE), (1, NATIVE), (101, STANDARD));
        all.get(value.wrapping_sub(first) as usize).copied().unwrap_or(Unknown)
    }
}

/// A constructor's arguments, read in order. One for large counts has its sizes in `large`.
struct Arguments<'a> {
    integers: Iter<'a, c_int>,
    addresses: Iter<'a, isize>,
    large: Option<Iter<'a, isize>>,
}

impl Arguments<'_> {
    fn integer(&mut self) -> isize {
        self.integers.next().map_or(0, |integer| *integer as isize)
    }

    fn count(&mut self) -> isize {
        match &mut self.large {
            Some(large) => large.next().copied().unwrap_or(0),
            None => self.integer(),
        }
    }

    fn address(&mut self) -> isize {
        self.large.as_mut().unwrap_or(&mut self.addresses).next().copied().unwrap_or(0)
    }

    fn list(&mut self, length: usize, read: fn(&mut Self) -> isize) -> Vec<isize> {
        (0..length).map(|_| read(self)).collect()
    }
}

impl Mpi {
    /// The combiner, and how many integers, addresses, large counts and datatypes it was given.
    fn envelope(&self, datatype: Datatype) -> Result<(Combiner, [i64; 4])> {
        let (mut combiner, mut lengths, mut classic) = (0, [0; 4], [0; 4]);
        // SAFETY: each call writes only the counts it is given.
        unsafe {
            if let Some(mpi) = &self.large_counts {
                let [integers, addresses, large, types] = &mut lengths;
                self.check((mpi.type_get_envelope)(
                    datatype,
                    integers,
                    addresses,
                    large,
                    types,
                    &mut combiner,
                ))?;
            } else {
                let [integers, addresses, _, types] = &mut classic;
                self.check((self.support.type_get_envelope)(
                    datatype,
                    integers,
                    addresses,
                    types,
                    &mut combiner,
                ))?;
                lengths = classic.map(i64::from);
            }
        }
        Ok((Combiner::of(self.abi(), combiner), lengths))
    }

    /// Asks how a datatype was made.
    pub fn constructor(&self, datatype: Datatype) -> Result<Made<'_>> {
        let (combiner, [i, a, l, t]) = self.envelope(datatype)?;
        let mut made = Made { by: Constructor::Unknown, mpi: self, references: Vec::new() };
        if matches!(combiner, Combiner::Named | Combiner::Unknown) {
            if combiner == Combiner::Named {
                made.by = Constructor::Predefined;
            }
            return Ok(made);
        }
        let (mut integers, mut handles) = (vec![0; i as usize], vec![Datatype::default(); t as usize]);
        let (mut addresses, mut large) = (vec![0; a as usize], vec![0; l as usize]);
        let to = (integers.as_mut_ptr(), addresses.as_mut_ptr(), large.as_mut_ptr(), handles.as_mut_ptr());
        // SAFETY: each array has the length that MPI asked for.
        unsafe {
            self.check(match &self.large_counts {
                Some(mpi) => (mpi.type_get_contents)(datatype, i, a, l, t, to.0, to.1, to.2, to.3),
                None => (self.support.type_get_contents)(datatype, i as _, a as _, t as _, to.0, to.1, to.3),
            })?;
            made.references
                .extend((0..t as usize).map(|index| Datatype(self.abi().read_handle(to.3, index))));
        }
        let large = (l > 0).then(|| large.iter());
        let arguments = Arguments { integers: integers.iter(), addresses: addresses.iter(), large };
        made.by = self.decode(combiner, arguments, &made.references)?;
        Ok(made)
    }

    fn decode(&self, combiner: Combiner, mut given: Arguments, types: &[Datatype]) -> Result<Constructor> {
        use Combiner::*;
        // Only a struct of no blocks is made of no type.
        let Some(&datatype) = types.first() else { return Ok(Constructor::Listed(Vec::new())) };
        let extent = self.shape(datatype)?.extent;
        let distance = |given: &mut Arguments| match combiner {
            Vector | Indexed | IndexedBlock => given.count().wrapping_mul(extent),
            _ => given.address(),
        };
        let block = |offset, count: isize, datatype| Block { offset, count: count as usize, datatype };
        Ok(match combiner {
            Dup => Constructor::Duplicate(datatype),
            Resized => Constructor::Listed(vec![block(0, 1, datatype)]),
            Contiguous => Constructor::Listed(vec![block(0, given.count(), datatype)]),
            Vector | Hvector => {
                let (count, block) = (given.count() as usize, block(0, given.count(), datatype));
                Constructor::Repeated { count, stride: distance(&mut given), block }
            }
            Indexed | Hindexed | IndexedBlock | HindexedBlock | Struct => {
                let blocks = given.count() as usize;
                let counts = match combiner {
                    IndexedBlock | HindexedBlock => vec![given.count(); blocks],
                    _ => given.list(blocks, Arguments::count),
                };
                let blocks = counts.into_iter().zip(types.iter().cycle());
                Constructor::Listed(
                    blocks.map(|(count, of)| block(distance(&mut given), count, *of)).collect(),
                )
            }
            Subarray | Darray => {
                let mut dimensions =
                    if combiner == Subarray { subarray(&mut given) } else { darray(self.abi(), &mut given) };
                let c_order = self.abi().choose(0, 56, 12);
                if given.integer() == c_order {
                    dimensions.reverse();
                }
                Constructor::Grid(datatype, dimensions)
            }
            Named | Unknown => Constructor::Unknown,
        })
    }
}

fn subarray(given: &mut Arguments) -> Vec<Dimension> {
    let dimensions = given.integer() as usize;
    let [sizes, lengths, starts] = [(); 3].map(|()| given.list(dimensions, Arguments::count));
    let dimension = |index: usize| {
        let [size, start, length] = [&sizes, &starts, &lengths].map(|list| list[index] as usize);
        Dimension { size, start, length, period: size }
    };
    (0..dimensions).map(dimension).collect()
}

/// Every distribution is a cyclic one, and the ranks form a grid in C's order.
fn darray(abi: Abi, given: &mut Arguments) -> Vec<Dimension> {
    let (block, cyclic, default) = abi.choose((0, 1, -1), (121, 122, -49767), (17, 18, 19));
    let [mut ranks, rank, dimensions] = [(); 3].map(|()| given.integer() as usize);
    let sizes = given.list(dimensions, Arguments::count);
    let [distributions, lengths, grid] = [(); 3].map(|()| given.list(dimensions, Arguments::integer));
    let dimension = |index: usize| {
        let (size, parts, distribution) =
            (sizes[index] as usize, grid[index].max(1) as usize, distributions[index]);
        ranks = (ranks / parts).max(1);
        let length = match lengths[index] {
            _ if distribution != block && distribution != cyclic => size,
            length if length != default => length as usize,
            _ if distribution == block => size.div_ceil(parts),
            _ => 1,
        };
        Dimension { size, start: rank / ranks % parts * length, length, period: parts * length }
    };
    (0..dimensions).map(dimension).collect()
}

impl Drop for Made<'_> {
    fn drop(&mut self) {
        for &datatype in &self.references {
            if self.mpi.envelope(datatype).is_ok_and(|(combiner, _)| combiner != Combiner::Named) {
                self.mpi.free_datatype(datatype).ok();
            }
        }
    }
}
