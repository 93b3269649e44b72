//! Datatypes' shapes and lives, and MPI's own operators.

use std::ffi::{c_int, c_void};
use std::ptr::without_provenance_mut;

use crate::{Datatype, Keyval, Mpi, OnFree, Op, Result};

/// How the elements of a datatype lie in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The datatype.
    pub datatype: Datatype,
    /// The bytes of data in one element.
    pub size: usize,
    /// The distance from one element to the next.
    pub extent: isize,
    /// The offset of an element's first byte of data from its address.
    pub first_byte: isize,
    /// The distance from an element's first byte of data to the end of its last.
    pub span: usize,
}

impl Mpi {
    /// Measures a datatype.
    pub fn shape(&self, datatype: Datatype) -> Result<Shape> {
        let (mut size, mut extent, mut first_byte, mut span) = (0, 0, 0, 0);
        // SAFETY: each call writes only the counts it is given.
        unsafe {
            self.check((self.support.type_size)(datatype, &mut size))?;
            self.check((self.support.type_get_extent)(datatype, &mut 0, &mut extent))?;
            self.check((self.support.type_get_true_extent)(datatype, &mut first_byte, &mut span))?;
        }
        let (size, span) = (size as usize, span as usize);
        Ok(Shape { datatype, size, extent: extent as isize, first_byte: first_byte as isize, span })
    }

    /// Makes and commits a datatype of `count` elements at `offset`. Unlike a duplicate, it runs no
    /// attribute callbacks.
    pub fn block_of(&self, element: Datatype, count: c_int, offset: isize) -> Result<Datatype> {
        let mut datatype = Datatype::default();
        // SAFETY: there is one length and one offset for the one block.
        unsafe {
            self.check((self.support.type_create_hindexed)(1, &count, &offset, element, &mut datatype))?;
            self.check((self.support.type_commit)(&mut datatype))?;
        }
        Ok(datatype)
    }

    /// `MPI_Type_free`.
    pub fn free_datatype(&self, mut datatype: Datatype) -> Result<()> {
        // SAFETY: it writes one handle.
        self.check(unsafe { (self.support.type_free)(&mut datatype) })
    }

    /// Makes a key for [`Self::watch_datatype`].
    pub fn datatype_keyval(&self, on_free: OnFree) -> Result<Keyval> {
        self.create_keyval(self.support.type_create_keyval, on_free)
    }

    /// As [`Self::watch_comm`], for a datatype.
    pub fn watch_datatype(&self, datatype: Datatype, keyval: Keyval) -> Result<()> {
        // SAFETY: MPI only hands the value back.
        self.check(unsafe {
            (self.support.type_set_attr)(datatype, keyval.0, without_provenance_mut(datatype.0))
        })
    }

    /// `MPI_Op_commutative`.
    pub fn is_commutative(&self, op: Op) -> Result<bool> {
        let mut flag = 0;
        // SAFETY: it writes one flag.
        self.check(unsafe { (self.support.op_commutative)(op, &mut flag) })?;
        Ok(flag != 0)
    }

    /// `MPI_Reduce_local`: `right[i] = left[i] op right[i]`.
    ///
    /// # Safety
    /// Both are the addresses of `count` elements of `datatype`, and do not overlap.
    pub unsafe fn reduce_local(
        &self,
        left: *const c_void,
        right: *mut c_void,
        count: c_int,
        datatype: Datatype,
        op: Op,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the buffers.
        self.check(unsafe { (self.support.reduce_local)(left, right, count, datatype, op) })
    }
}
