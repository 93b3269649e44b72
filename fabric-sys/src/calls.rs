//! The functions that libfabric's headers define inline, as calls through operation tables.
//!
//! Tables only grow at the end, and every slot used here is as old as the tables, so none needs a
//! check of the table's size.

use std::ffi::{c_char, c_int, c_void};

use crate::bindings::*;

/// Defines `name(object, arguments)` as `object.table.slot(object, arguments)`.
macro_rules! calls {
    ($($name:ident($object:ty $(, $argument:ident: $kind:ty)*) -> $result:ty
        = $table:ident.$slot:ident;)*) => {$(
        #[doc = concat!("`", stringify!($name), "`. An empty slot gives `-FI_ENOSYS`.")]
        ///
        /// # Safety
        /// `object` is open, and the arguments are as libfabric's manual requires.
        #[inline]
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name(object: *mut $object $(, $argument: $kind)*) -> $result {
            // SAFETY: the caller's promise. Every object starts with its `fid`.
            unsafe {
                match (*(*object).$table).$slot {
                    Some(function) => function(object.cast() $(, $argument)*),
                    None => -FI_ENOSYS as $result,
                }
            }
        }
    )*};
}

calls! {
    fi_close(fid) -> c_int = ops.close;
    fi_bind(fid, other: *mut fid, flags: u64) -> c_int = ops.bind;
    fi_control(fid, command: c_int, argument: *mut c_void) -> c_int = ops.control;

    fi_domain(fid_fabric, info: *mut fi_info, domain: *mut *mut fid_domain, context: *mut c_void)
        -> c_int = ops.domain;
    fi_eq_open(fid_fabric, attr: *mut fi_eq_attr, eq: *mut *mut fid_eq, context: *mut c_void)
        -> c_int = ops.eq_open;
    fi_av_open(fid_domain, attr: *mut fi_av_attr, av: *mut *mut fid_av, context: *mut c_void)
        -> c_int = ops.av_open;
    fi_cq_open(fid_domain, attr: *mut fi_cq_attr, cq: *mut *mut fid_cq, context: *mut c_void)
        -> c_int = ops.cq_open;
    fi_endpoint(fid_domain, info: *mut fi_info, ep: *mut *mut fid_ep, context: *mut c_void)
        -> c_int = ops.endpoint;
    fi_mr_reg(fid_domain, start: *const c_void, bytes: usize, access: u64, offset: u64, key: u64,
        flags: u64, mr: *mut *mut fid_mr, context: *mut c_void) -> c_int = mr.reg;

    fi_av_insert(fid_av, names: *const c_void, count: usize, addresses: *mut fi_addr_t, flags: u64,
        context: *mut c_void) -> c_int = ops.insert;
    fi_getname(fid_ep, name: *mut c_void, bytes: *mut usize) -> c_int = cm.getname;

    fi_tsendmsg(fid_ep, message: *const fi_msg_tagged, flags: u64) -> isize = tagged.sendmsg;
    fi_tinject(fid_ep, data: *const c_void, bytes: usize, peer: fi_addr_t, tag: u64) -> isize = tagged.inject;
    fi_trecvmsg(fid_ep, message: *const fi_msg_tagged, flags: u64) -> isize = tagged.recvmsg;
    fi_writemsg(fid_ep, message: *const fi_msg_rma, flags: u64) -> isize = rma.writemsg;
    fi_readmsg(fid_ep, message: *const fi_msg_rma, flags: u64) -> isize = rma.readmsg;

    fi_cq_read(fid_cq, entries: *mut c_void, count: usize) -> isize = ops.read;
    fi_cq_readerr(fid_cq, entry: *mut fi_cq_err_entry, flags: u64) -> isize = ops.readerr;
    fi_eq_readerr(fid_eq, entry: *mut fi_eq_err_entry, flags: u64) -> isize = ops.readerr;
}

/// `fi_enable` and `fi_mr_enable`.
///
/// # Safety
/// `object` is an open endpoint or region.
pub unsafe fn fi_enable(object: *mut fid) -> c_int {
    // SAFETY: the caller's promise; this command takes no argument.
    unsafe { fi_control(object, FI_ENABLE as c_int, std::ptr::null_mut()) }
}

/// `fi_cq_strerror` for an error entry, with `text` as room to write in. The result may be null.
///
/// # Safety
/// `cq` is open, and `entry` is the last thing that was read from it.
pub unsafe fn fi_cq_strerror(cq: *mut fid_cq, entry: &fi_cq_err_entry, text: &mut [c_char]) -> *const c_char {
    // SAFETY: the caller's promise.
    unsafe {
        (*(*cq).ops).strerror.map_or(std::ptr::null(), |describe| {
            describe(cq, entry.prov_errno, entry.err_data, text.as_mut_ptr(), text.len())
        })
    }
}
