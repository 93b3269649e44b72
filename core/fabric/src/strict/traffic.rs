//! The layer's side of operations and completions. See `objects` for "the table's promise".

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::slice;

use fabcoll_base::system::protection::is_writable;
use fabcoll_fabric_sys::{self as sys, fi_cq_tagged_entry, fi_msg_rma, fi_msg_tagged, fid_cq, fid_ep};

use super::ledger::{InFlight, Ledger};
use super::loss::Losses;
use super::proxy::Proxy;
use super::require;

/// What the layer fills an operation's context with, as a provider would with its own state.
const SCRIBBLE: u8 = 0xc7;

/// The part that tagged and one-sided messages share.
struct Posted {
    buffers: *const sys::iovec,
    descriptors: *mut *mut c_void,
    count: usize,
    context: *mut c_void,
    peer: sys::fi_addr_t,
    flags: u64,
    /// `FI_SEND`, `FI_RECV`, `FI_WRITE` or `FI_READ`.
    access: u64,
}

pub(super) unsafe extern "C" fn send(
    endpoint: *mut fid_ep,
    message: *const fi_msg_tagged,
    flags: u64,
) -> isize {
    // SAFETY: the table's promise.
    unsafe { tagged(Proxy::of(endpoint), *message, flags, sys::FI_SEND) }
        .unwrap_or_else(|status| status as isize)
}

pub(super) unsafe extern "C" fn inject(
    endpoint: *mut fid_ep,
    data: *const c_void,
    bytes: usize,
    peer: sys::fi_addr_t,
    tag: u64,
) -> isize {
    // SAFETY: the table's promise.
    let endpoint = unsafe { Proxy::of(endpoint) };
    let ledger = &mut endpoint.ledger();
    let is_allowed = require(tag >> ledger.profile.tag_bits == 0, "a tag is too wide")
        .and_then(|()| require(bytes <= ledger.profile.max_inject, "too much is injected"))
        .and_then(|()| require(!ledger.profile.blocks_in_inject, "an injection may block"))
        .and_then(|()| ledger.check_attempt(peer, 0));
    match is_allowed {
        Err(status) => status as isize,
        Ok(()) if ledger.rng.u8(..6) == 0 => -sys::FI_EAGAIN as isize,
        Ok(()) => {
            // SAFETY: the table's promise.
            let status = unsafe { sys::fi_tinject(endpoint.real(), data, bytes, peer, tag) };
            if status == 0 {
                ledger.count_accepted(peer);
            }
            status
        }
    }
}

pub(super) unsafe extern "C" fn receive(
    endpoint: *mut fid_ep,
    message: *const fi_msg_tagged,
    flags: u64,
) -> isize {
    // SAFETY: the table's promise.
    unsafe { tagged(Proxy::of(endpoint), *message, flags, sys::FI_RECV) }
        .unwrap_or_else(|status| status as isize)
}

pub(super) unsafe extern "C" fn write(
    endpoint: *mut fid_ep,
    message: *const fi_msg_rma,
    flags: u64,
) -> isize {
    // SAFETY: the table's promise.
    unsafe { one_sided(Proxy::of(endpoint), *message, flags, sys::FI_WRITE) }
        .unwrap_or_else(|status| status as isize)
}

pub(super) unsafe extern "C" fn read(endpoint: *mut fid_ep, message: *const fi_msg_rma, flags: u64) -> isize {
    // SAFETY: the table's promise.
    unsafe { one_sided(Proxy::of(endpoint), *message, flags, sys::FI_READ) }
        .unwrap_or_else(|status| status as isize)
}

unsafe fn tagged(endpoint: &Proxy, message: fi_msg_tagged, flags: u64, access: u64) -> Result<isize, c_int> {
    let ledger = &mut endpoint.ledger();
    require((message.tag | message.ignore) >> ledger.profile.tag_bits == 0, "a tag is too wide")?;
    let fi_msg_tagged { msg_iov: buffers, desc: descriptors, iov_count: count, context, addr: peer, .. } =
        message;
    let names_a_source = access == sys::FI_RECV && peer != sys::FI_ADDR_UNSPEC;
    require(ledger.profile.matches_by_source || !names_a_source, "a receive's source would be ignored")?;
    require(!ledger.profile.misreads_descriptors || descriptors.is_null(), "descriptors would be misread")?;
    let call = if access == sys::FI_SEND { sys::fi_tsendmsg } else { sys::fi_trecvmsg };
    // SAFETY: the table's promise.
    unsafe {
        let posted = Posted { buffers, descriptors, count, context, peer, flags, access };
        let may_be_lost = ledger.profile.completes_early && access == sys::FI_SEND && count == 1;
        if !may_be_lost || (*buffers).iov_len > Losses::LONGEST {
            if access == sys::FI_SEND && ledger.losses.are_pending() {
                return Err(-sys::FI_EAGAIN);
            }
            return post(ledger, posted, |desc| {
                call(endpoint.real(), &fi_msg_tagged { desc, ..message }, flags)
            });
        }
        post(ledger, posted, |_| 0)?;
        ledger.losses.lose(
            slice::from_raw_parts((*buffers).iov_base.cast(), (*buffers).iov_len),
            peer,
            message.tag,
        );
        ledger.held.push(fi_cq_tagged_entry {
            op_context: context,
            flags: sys::FI_SEND,
            ..Default::default()
        });
        Ok(0)
    }
}

unsafe fn one_sided(endpoint: &Proxy, message: fi_msg_rma, flags: u64, access: u64) -> Result<isize, c_int> {
    let ledger = &mut endpoint.ledger();
    let fi_msg_rma { msg_iov: buffers, desc: descriptors, iov_count: count, context, addr: peer, .. } =
        message;
    let call = if access == sys::FI_WRITE { sys::fi_writemsg } else { sys::fi_readmsg };
    // SAFETY: the table's promise.
    unsafe {
        ledger.check_remote(&*message.rma_iov, flags)?;
        let forward = |desc| call(endpoint.real(), &fi_msg_rma { desc, ..message }, flags);
        post(ledger, Posted { buffers, descriptors, count, context, peer, flags, access }, forward)
    }
}

/// Checks an operation, and passes it on with the real descriptors unless it is to be refused.
unsafe fn post(
    ledger: &mut Ledger,
    posted: Posted,
    forward: impl FnOnce(*mut *mut c_void) -> isize,
) -> Result<isize, c_int> {
    ledger.check_attempt(posted.peer, posted.flags)?;
    require(posted.count <= 1, "an operation has several buffers")?;
    let (buffer, descriptor) = match posted.count {
        0 => (sys::iovec::default(), null_mut()),
        // SAFETY: the table's promise.
        _ => unsafe { (*posted.buffers, posted.descriptors.as_ref().copied().unwrap_or_default()) },
    };
    if ledger.profile.needs_writable_sources && buffer.iov_len > ledger.profile.max_inject {
        // SAFETY: the table's promise.
        require(unsafe { is_writable(buffer.iov_base.cast(), buffer.iov_len) }, "a buffer is read-only")?;
    }
    let start = buffer.iov_base.addr();
    let mut real_descriptor = ledger.check_local(start..start + buffer.iov_len, descriptor, posted.access)?;
    require(!posted.context.is_null(), "an operation has no context")?;
    require(!ledger.in_flight.contains_key(&posted.context), "a context is reused while in flight")?;
    ledger.check_room(1)?;

    let is_receive = posted.access == sys::FI_RECV;
    let queued = ledger.in_flight.values().filter(|other| other.is_receive == is_receive).count();
    if queued >= ledger.profile.depth || ledger.rng.u8(..6) == 0 {
        return Err(-sys::FI_EAGAIN);
    }
    let status = forward(&raw mut real_descriptor);
    if status == 0 {
        // SAFETY: the mode bits oblige the caller to lend this much.
        unsafe { posted.context.cast::<u8>().write_bytes(SCRIBBLE, ledger.profile.scratch_bytes()) };
        ledger.in_flight.insert(posted.context, InFlight { descriptor, is_receive });
        ledger.count_accepted(posted.peer);
    }
    Ok(status)
}

/// Empties the real queue, then reports a random few of all that are held.
pub(super) unsafe extern "C" fn poll(queue: *mut fid_cq, entries: *mut c_void, room: usize) -> isize {
    // SAFETY: the table's promise.
    unsafe {
        let queue = Proxy::of(queue);
        let ledger = &mut *queue.ledger();
        if let Err(status) = collect(ledger, queue.real()) {
            return status as isize;
        }
        let mut count = 0;
        while count < room && ledger.spoiled.is_none() && !ledger.held.is_empty() && ledger.rng.u8(..3) > 0 {
            let entry = ledger.held.swap_remove(ledger.rng.usize(..ledger.held.len()));
            ledger.reported += 1;
            if Some(ledger.reported) == ledger.layer.failing_completion {
                ledger.spoiled = Some(entry);
            } else {
                retire(ledger, entry.op_context);
                entries.cast::<fi_cq_tagged_entry>().add(count).write(entry);
                count += 1;
            }
        }
        match count {
            0 if ledger.spoiled.is_some() => -sys::FI_EAVAIL as isize,
            0 => -sys::FI_EAGAIN as isize,
            _ => count as isize,
        }
    }
}

unsafe fn collect(ledger: &mut Ledger, real: *mut fid_cq) -> Result<(), c_int> {
    ledger.check_callable()?;
    // Only once the wrapper has seen that they are complete.
    if ledger.held.is_empty() && !ledger.real_endpoint.is_null() {
        // SAFETY: the endpoint is open, and holds the ledger until it closes.
        unsafe { ledger.losses.resend(ledger.real_endpoint) };
    }
    let mut entry = fi_cq_tagged_entry::default();
    loop {
        // SAFETY: the queue is open, and the wrapper gave it this format.
        match unsafe { sys::fi_cq_read(real, (&raw mut entry).cast(), 1) } as c_int {
            1 if ledger.losses.absorb(&entry) => {}
            1 => ledger.held.push(entry),
            status if status == 0 || status == -sys::FI_EAGAIN => return ledger.check_room(0),
            status => return Err(status),
        }
    }
}

pub(super) unsafe extern "C" fn read_error(
    queue: *mut fid_cq,
    entry: *mut sys::fi_cq_err_entry,
    flags: u64,
) -> isize {
    // SAFETY: the table's promise.
    unsafe {
        let queue = Proxy::of(queue);
        let ledger = &mut *queue.ledger();
        let status = match ledger.spoiled.take() {
            Some(spoiled) => {
                *entry = sys::fi_cq_err_entry { op_context: spoiled.op_context, err: sys::FI_EIO, ..*entry };
                1
            }
            None => sys::fi_cq_readerr(queue.real(), entry, flags),
        };
        retire(ledger, (*entry).op_context);
        status
    }
}

/// Ends an operation's loan.
unsafe fn retire(ledger: &mut Ledger, context: *mut c_void) {
    if ledger.in_flight.remove(&context).is_some() {
        // SAFETY: the context was lent until now.
        let scratch = unsafe { slice::from_raw_parts(context.cast::<u8>(), ledger.profile.scratch_bytes()) };
        let _ =
            require(scratch.iter().all(|&byte| byte == SCRIBBLE), "a context was written while in flight");
    }
}
