//! Takes a collective call, or passes it on to the host MPI.

use std::ffi::c_int;
use std::time::Instant;

use fabcoll::Collective::{Bcast, Scatter, Scatterv};
use fabcoll::{Communicator, raw};

use crate::arguments::{Arguments, Blocks, Data, Form, Function, OnHost};
use crate::checked::Checked;
use crate::communicators::{self, Link, Twin};
use crate::layer::{self, Layer};
use crate::outcome::{
    INTERCOMMUNICATOR, INVALID, Reason, Result, SESSION, SKIPPED, Stop, UNKNOWN_COMMUNICATOR,
};
use crate::pending::{Pending, Route};
use crate::race::Turns;
use crate::staging::Staging;
use crate::tick::Tick;
use crate::{crosscheck, datatypes, gpu, progress, requests};

/// Completes or starts the call one way or the other, and returns MPI's error code.
///
/// Each export but the persistent ones gets its own copy of the usual path, in which the collective is a
/// constant. That holds only while no address of the arguments escapes, so whatever is not inlined gets a
/// copy of them: `&{ arguments }`.
///
/// # Safety
/// The arguments keep MPI's rules, or break them in a way that MPI can detect.
#[inline(always)]
pub unsafe fn intercept(mut arguments: Arguments, on_host: OnHost) -> c_int {
    let Some(layer) = layer::running() else { return on_host(arguments.request) };
    arguments.mask_handles(layer.mpi.abi().handle_mask());
    // SAFETY: the caller vouches for the arguments.
    let outcome = unsafe {
        match arguments.function.form {
            Form::Blocking | Form::NonBlocking => take(layer, &arguments, on_host),
            Form::Persistent => take_any(layer, &{ arguments }, on_host),
        }
    };
    match outcome {
        Ok(()) => 0,
        Err(Stop::Pass(reason)) => pass(layer, &{ arguments }, reason, on_host),
        Err(error) => layer.fail(arguments.function.reported(), arguments.comm, error),
    }
}

#[inline(never)]
unsafe fn take_any(layer: &Layer, arguments: &Arguments, on_host: OnHost) -> Result<()> {
    // SAFETY: the caller vouches for the arguments.
    unsafe { take(layer, arguments, on_host) }
}

#[inline(always)]
unsafe fn take(layer: &Layer, arguments: &Arguments, on_host: OnHost) -> Result<()> {
    let (Layer { mpi, config, .. }, &Arguments { function, comm, request, .. }) = (layer, arguments);
    if !layer.skipped.is_empty() && is_skipped(layer, function) {
        return Err(Stop::Pass(SKIPPED));
    }
    let _visit = if layer.reports { raw::time_visit(&layer.world) } else { None };
    // SAFETY: the twin is used for this one collective, for whose arguments the caller vouches.
    unsafe {
        let Twin { link, checker, identity, turns, may_outlive } = &mut *communicators::twin(comm)?;
        if let Link::Refused(reason) = link {
            return Err(Stop::Pass(reason));
        }
        if *may_outlive && function.form != Form::Blocking {
            return Err(Stop::Pass(SESSION));
        }
        // Before anything collective, since the other ranks need not be making an invalid call.
        let call = checker.check(mpi, arguments)?;
        let now = Tick::now();
        let route = match config.crosscheck {
            true => Route::Audited,
            false if call.needs_copies() || gpu::may_hold_buffers(now) => Route::Staged,
            false => Route::Direct,
        };
        let own;
        let communicator = match function.form {
            // Ranks may start their persistent calls in different orders, which one communicator cannot match.
            Form::Persistent => {
                own = communicators::establish(comm)?;
                &own
            }
            // A neighbourhood collective waits for no other rank than its neighbours.
            form => link.communicator(comm, form == Form::Blocking && call.graph.is_none())?,
        };
        if let Some(graph) = call.graph {
            graph.connect(communicator)?;
        }
        if layer.reports {
            raw::name_calls(communicator, function.reported());
        }
        if function.form == Form::Blocking {
            match route {
                Route::Direct => raw::run(communicator, &call.raw())?,
                Route::Staged => run_staged(&{ call }, communicator)?,
                Route::Audited => run_audited(&{ call }, communicator, turns, on_host)?,
            }
            // Before the call, the host's turn would hold up every peer.
            progress::keep_pace(now);
            return Ok(());
        }
        let pending = Pending::new(&call, communicator, *identity, route, on_host)?;
        progress::keep_pace(now);
        let add =
            if function.form == Form::Persistent { requests::add_persistent } else { requests::add_started };
        let handle = add(mpi, pending)?;
        mpi.abi().write_handle(request, 0, handle.0);
    }
    Ok(())
}

#[inline(never)]
fn is_skipped(layer: &Layer, function: &Function) -> bool {
    layer.skipped.iter().any(|name| name == function.family || name == function.reported())
}

#[inline(never)]
unsafe fn run_staged(call: &Checked, communicator: &Communicator) -> Result<()> {
    // SAFETY: the caller vouches for the buffers, and the copies outlive the call.
    unsafe {
        let mut staging = Staging::new(call, false)?;
        staging.fill()?;
        raw::run(communicator, &staging.raw(call))?;
        Ok(staging.drain()?)
    }
}

#[cold]
unsafe fn run_audited(
    call: &Checked,
    communicator: &Communicator,
    turns: &mut Turns,
    on_host: OnHost,
) -> Result<()> {
    let order = turns.next(call.arguments.function.collective);
    // SAFETY: the caller vouches for the call.
    unsafe { crosscheck::run(call, communicator, order, || run_staged(call, communicator), on_host) }
}

#[inline(never)]
fn pass(layer: &Layer, arguments: &Arguments, reason: Reason, on_host: OnHost) -> c_int {
    if !layer.reports {
        return on_host(arguments.request);
    }
    let started = Instant::now();
    let code = on_host(arguments.request);
    let time = started.elapsed();
    // The layer asks about the arguments only if the host has accepted them.
    let reason = match reason {
        UNKNOWN_COMMUNICATOR if code != 0 => INVALID,
        UNKNOWN_COMMUNICATOR if layer.mpi.is_inter(arguments.comm).unwrap_or(false) => INTERCOMMUNICATOR,
        reason => reason,
    };
    let bytes = if code == 0 { rough_bytes(layer, arguments) } else { 0 };
    raw::note_passed(arguments.function.collective, arguments.function.reported(), reason, bytes, time);
    code
}

/// The size of a passed call's vector or block, where an argument that surely counts gives it.
fn rough_bytes(layer: &Layer, arguments: &Arguments) -> usize {
    let Data { send, recv, root, .. } = arguments.data;
    let receives = matches!(arguments.function.collective, Bcast | Scatter | Scatterv);
    let (usual, other) = if receives { (recv, send) } else { (send, recv) };
    let side = if usual.address == layer.mpi.in_place() { other } else { usual };
    match side.blocks {
        Blocks::One(count) | Blocks::PerRank(count) if count > 0 && root >= 0 => {
            datatypes::describe(layer.mpi, side.datatype)
                .map_or(0, |(known, _)| known.shape.size * count as usize)
        }
        _ => 0,
    }
}
