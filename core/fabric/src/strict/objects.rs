//! The layer's side of opening, binding and registering.
//!
//! Each function here is reached only through a proxy's table, with arguments as libfabric's
//! manual requires. That is what their `SAFETY` notes call "the table's promise".

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use fabcoll_fabric_sys::{self as sys, fid, fid_av, fid_cq, fid_domain, fid_ep, fid_eq, fid_fabric, fid_mr};

use super::ledger::{Class, Ledger, Registered};
use super::proxy::{Proxy, table};
use super::{broken, require, traffic};
use crate::info::Attributes;

fn common() -> fid {
    fid { ops: table!(fi_ops { close: Proxy::close, bind: bind, control: control }), ..Default::default() }
}

/// # Safety
/// `out` is writable.
pub(super) unsafe fn open_fabric(ledger: Ledger, out: *mut *mut fid_fabric) -> c_int {
    let (info, open) = (ledger.layer.real.raw(), ledger.layer.real.library.api.fabric);
    let face = fid_fabric {
        fid: common(),
        ops: table!(fi_ops_fabric { domain: open_domain, eq_open: open_events }),
        api_version: 0,
    };
    let shared = Rc::new(RefCell::new(ledger));
    // SAFETY: the caller's promise, and the ledger keeps `info` alive.
    unsafe {
        Proxy::open(&shared, Class::Fabric, face, out, |real| open((*info).fabric_attr, real, null_mut()))
    }
}

unsafe extern "C" fn open_domain(
    fabric: *mut fid_fabric,
    shown: *mut sys::fi_info,
    out: *mut *mut fid_domain,
    context: *mut c_void,
) -> c_int {
    let face = fid_domain {
        fid: common(),
        ops: table!(fi_ops_domain { av_open: open_addresses, cq_open: open_queue, endpoint: open_endpoint }),
        mr: table!(fi_ops_mr { reg: register }),
    };
    // SAFETY: the table's promise.
    unsafe {
        let fabric = Proxy::of(fabric);
        let (info, demands) = {
            let ledger = fabric.ledger();
            (ledger.layer.real.raw(), ledger.profile.on_opening)
        };
        let shown = Attributes::of(shown);
        if let Err(status) = demands.iter().try_for_each(|(duty, is_met)| require(is_met(&shown), duty)) {
            return status;
        }
        Proxy::open(&fabric.shared, Class::Domain, face, out, |real| {
            sys::fi_domain(fabric.real(), info, real, context)
        })
    }
}

unsafe extern "C" fn open_addresses(
    domain: *mut fid_domain,
    attributes: *mut sys::fi_av_attr,
    out: *mut *mut fid_av,
    context: *mut c_void,
) -> c_int {
    let face = fid_av { fid: common(), ops: table!(fi_ops_av { insert: insert }) };
    // SAFETY: the table's promise.
    unsafe {
        let domain = Proxy::of(domain);
        if (*attributes).type_ != domain.ledger().profile.address_vector_type {
            return broken("the address vector is of a type that it lacks");
        }
        let mut attributes = sys::fi_av_attr { type_: sys::FI_AV_TABLE, ..*attributes };
        let open = |real| sys::fi_av_open(domain.real(), &mut attributes, real, context);
        Proxy::open(&domain.shared, Class::AddressVector, face, out, open)
    }
}

unsafe extern "C" fn insert(
    av: *mut fid_av,
    names: *const c_void,
    count: usize,
    addresses: *mut sys::fi_addr_t,
    flags: u64,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the table's promise.
    unsafe {
        let av = Proxy::of(av);
        let ledger = &mut *av.ledger();
        if std::mem::replace(&mut ledger.has_addresses, true) && ledger.profile.copies_addresses {
            return broken("addresses are inserted in several calls");
        }
        sys::fi_av_insert(av.real(), names, count, addresses, flags, context)
    }
}

unsafe extern "C" fn open_queue(
    domain: *mut fid_domain,
    attributes: *mut sys::fi_cq_attr,
    out: *mut *mut fid_cq,
    context: *mut c_void,
) -> c_int {
    let face = fid_cq {
        fid: common(),
        ops: table!(fi_ops_cq { read: traffic::poll, readerr: traffic::read_error }),
    };
    // SAFETY: the table's promise.
    unsafe {
        let domain = Proxy::of(domain);
        domain.ledger().queue_size = (*attributes).size;
        let open = |real| sys::fi_cq_open(domain.real(), attributes, real, context);
        Proxy::open(&domain.shared, Class::Queue, face, out, open)
    }
}

unsafe extern "C" fn open_events(
    fabric: *mut fid_fabric,
    attributes: *mut sys::fi_eq_attr,
    out: *mut *mut fid_eq,
    context: *mut c_void,
) -> c_int {
    let face = fid_eq { fid: common(), ops: table!(fi_ops_eq { readerr: read_failed_event }) };
    // SAFETY: the table's promise.
    unsafe {
        let fabric = Proxy::of(fabric);
        let open = |real| sys::fi_eq_open(fabric.real(), attributes, real, context);
        Proxy::open(&fabric.shared, Class::EventQueue, face, out, open)
    }
}

unsafe extern "C" fn read_failed_event(
    queue: *mut fid_eq,
    entry: *mut sys::fi_eq_err_entry,
    flags: u64,
) -> isize {
    // SAFETY: the table's promise.
    unsafe { sys::fi_eq_readerr(Proxy::of(queue).real(), entry, flags) }
}

unsafe extern "C" fn open_endpoint(
    domain: *mut fid_domain,
    _: *mut sys::fi_info,
    out: *mut *mut fid_ep,
    context: *mut c_void,
) -> c_int {
    let face = fid_ep {
        fid: common(),
        cm: table!(fi_ops_cm { getname: name }),
        tagged: table!(fi_ops_tagged {
            sendmsg: traffic::send,
            recvmsg: traffic::receive,
            inject: traffic::inject
        }),
        rma: table!(fi_ops_rma { writemsg: traffic::write, readmsg: traffic::read }),
        ..Default::default()
    };
    // SAFETY: the table's promise.
    unsafe {
        let domain = Proxy::of(domain);
        let info = domain.ledger().layer.real.raw();
        let open = |real| sys::fi_endpoint(domain.real(), info, real, context);
        let status = Proxy::open(&domain.shared, Class::Endpoint, face, out, open);
        if status == 0 {
            domain.ledger().real_endpoint = Proxy::of(*out).real();
        }
        status
    }
}

unsafe extern "C" fn name(endpoint: *mut fid, name: *mut c_void, bytes: *mut usize) -> c_int {
    // SAFETY: the table's promise.
    unsafe { sys::fi_getname(Proxy::of(endpoint).real(), name, bytes) }
}

unsafe extern "C" fn register(
    domain: *mut fid,
    start: *const c_void,
    bytes: usize,
    access: u64,
    offset: u64,
    requested_key: u64,
    _flags: u64,
    out: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the table's promise.
    unsafe {
        let domain = Proxy::of(domain);
        let Ok(key) = domain.ledger().key_for(requested_key, access) else { return -sys::FI_EINVAL };
        let is_enabled = !domain.ledger().profile.demands(sys::FI_MR_ENDPOINT);
        let face =
            fid_mr { fid: common(), mem_desc: null_mut(), key: if is_enabled { key } else { u64::MAX } };
        let open = |real| sys::fi_mr_reg(domain.real(), start, bytes, access, offset, key, 0, real, context);
        let status = Proxy::open(&domain.shared, Class::Region, face, out, open);
        if status == 0 {
            (**out).mem_desc = (*out).cast();
            let real_descriptor = (*Proxy::of(*out).real::<fid_mr>()).mem_desc;
            let addresses = start.addr()..start.addr() + bytes;
            let region = Registered { addresses, access, real_descriptor, is_bound: false, is_enabled };
            domain.ledger().regions.insert((*out).cast(), region);
        }
        status
    }
}

unsafe extern "C" fn bind(object: *mut fid, other: *mut fid, flags: u64) -> c_int {
    // SAFETY: the table's promise.
    unsafe {
        let proxy = Proxy::of(object);
        // Only the disguise needs it, and not every TCP provider takes one.
        if Proxy::of(other).class == Class::EventQueue {
            proxy.ledger().has_bound_event_queue = true;
            return 0;
        }
        match proxy.ledger().regions.get_mut(&object.cast()) {
            None => sys::fi_bind(proxy.real(), Proxy::of(other).real(), flags),
            Some(region) if region.is_enabled => broken("a region is bound although it is enabled"),
            Some(region) => {
                region.is_bound = true;
                0
            }
        }
    }
}

unsafe extern "C" fn control(object: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
    // SAFETY: the table's promise.
    unsafe {
        let proxy = Proxy::of(object);
        let ledger = &mut *proxy.ledger();
        match ledger.regions.get_mut(&object.cast()) {
            None if ledger.profile.needs_event_queue && !ledger.has_bound_event_queue => {
                broken("a failed handshake would abort")
            }
            None => sys::fi_control(proxy.real(), command, argument),
            Some(region) if !region.is_bound => broken("a region is enabled before it is bound"),
            Some(region) => {
                region.is_enabled = true;
                (*object.cast::<fid_mr>()).key = (*proxy.real::<fid_mr>()).key;
                0
            }
        }
    }
}
