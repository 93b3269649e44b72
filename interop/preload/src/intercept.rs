//! Takes a collective call, or passes it on to the host MPI.

use std::cell::Cell;
use std::ffi::c_int;
use std::time::Instant;

use fabcoll::raw::{self, Call, Reduction};
use fabcoll::{Collective, Communicator};
use fabcoll_host_mpi::Shape;

use crate::arguments::{Arguments, Blocks, Side};
use crate::buffers::{Lists, Region};
use crate::communicators::{Latest, Recent};
use crate::datatypes::{LatestDatatype, NO_SHAPE};
use crate::layer::{self, Layer};
use crate::{INVALID, Reason, Result, SKIPPED, Stop, crosscheck, gpu, tell};

/// Makes the program's call on the host MPI.
pub type OnHost<'a> = &'a dyn Fn() -> c_int;

/// It has no destructor, so that collectives still work in a program's exit handlers.
struct PerThread {
    /// Set during a call: the collectives that a host's own are made of stay with the host.
    inside: Cell<bool>,
    recent: Recent,
}

thread_local! {
    static THREAD: PerThread = const { PerThread { inside: Cell::new(false), recent: Recent::new() } };
}

/// Completes the call one way or the other, and returns MPI's error code.
///
/// Each export gets its own copy of the usual path, in which the collective is a constant.
///
/// # Safety
/// The arguments keep MPI's rules, or break them in a way that MPI can detect.
#[inline(always)]
pub unsafe fn intercept(mut arguments: Arguments, on_host: OnHost) -> c_int {
    let Some(layer) = layer::running() else { return on_host() };
    arguments.mask_handles(layer.mpi.abi().handle_mask());
    // SAFETY: the state has no destructor, so it lasts as long as this thread.
    let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
    if thread.inside.replace(true) {
        return on_host();
    }
    // SAFETY: the caller vouches for the arguments.
    let outcome = unsafe { take(layer, &arguments, &thread.recent, on_host) };
    thread.inside.set(false);
    match outcome {
        Ok(()) => 0,
        Err(Stop::Pass(reason)) => pass(layer, &{ arguments }, reason, thread, on_host),
        Err(error) => fail(layer, &{ arguments }, error),
    }
}

#[cold]
fn fail(layer: &Layer, arguments: &Arguments, error: Stop) -> c_int {
    tell(format_args!("rank {}: {} failed: {error}", layer.rank, arguments.collective));
    layer.mpi.raise(arguments.comm)
}

#[inline(never)]
fn pass(layer: &Layer, arguments: &Arguments, reason: Reason, thread: &PerThread, on_host: OnHost) -> c_int {
    let started = layer.config.report.then(Instant::now);
    thread.inside.set(true);
    let code = on_host();
    thread.inside.set(false);
    if let Some(started) = started {
        let time = started.elapsed();
        let bytes = if code == 0 { rough_bytes(layer, arguments) } else { 0 };
        raw::note_passed(arguments.collective, reason, bytes, time);
    }
    code
}

/// The size of a passed call's vector or block, where an argument that surely counts gives it.
fn rough_bytes(layer: &Layer, arguments: &Arguments) -> usize {
    use Collective::{Bcast, Scatter, Scatterv};
    let Arguments { collective, send, recv, root, .. } = *arguments;
    let (usual, other) =
        if matches!(collective, Bcast | Scatter | Scatterv) { (recv, send) } else { (send, recv) };
    let side = if usual.address == layer.mpi.in_place() { other } else { usual };
    match side.blocks {
        Blocks::One(count) | Blocks::PerRank(count) if count > 0 && root >= 0 => layer
            .datatypes
            .describe(&layer.mpi, side.datatype)
            .map_or(0, |known| known.shape.size * count as usize),
        _ => 0,
    }
}

/// A call that the layer has taken, with its arguments checked.
#[derive(Clone, Copy)]
pub struct Taken<'a> {
    pub layer: &'static Layer,
    pub collective: Collective,
    pub root: usize,
    pub communicator: &'a Communicator,
    pub reduction: Option<&'a Reduction>,
    pub unit: usize,
    pub input: Option<Region<'a>>,
    pub output: Region<'a>,
    pub reads_output: bool,
    pub writes_output: bool,
}

#[inline(always)]
unsafe fn take(layer: &'static Layer, arguments: &Arguments, recent: &Recent, on_host: OnHost) -> Result<()> {
    let Layer { mpi, config, .. } = layer;
    if config.mpi_skip.contains(&arguments.collective) {
        return Err(Stop::Pass(SKIPPED));
    }
    // SAFETY: the twin is used for this one collective.
    let twin = unsafe { layer.communicators.twin(mpi, arguments.comm, recent)? };
    if arguments.root as usize >= twin.size {
        return Err(Stop::Pass(INVALID));
    }
    let Latest { operators, datatypes: [input_type, output_type], lists: [input_lists, output_lists] } =
        &mut twin.latest;
    let bound = match arguments.collective.reduces() {
        true => Some(operators.bind(layer, arguments.op, arguments.send.datatype)?),
        false => None,
    };
    let reduced = bound.map(|bound| &bound.shape);
    // SAFETY: the lists that count on this rank have an entry per rank, and describe the program's buffers.
    unsafe {
        let roles = arguments.roles(twin.rank, mpi.in_place());
        // An in-place call of one rank changes nothing, so it has nothing to pack.
        let moves_data = twin.size > 1 || roles.input.is_some();
        let call = Taken {
            layer,
            collective: arguments.collective,
            root: arguments.root as usize,
            communicator: &twin.communicator,
            reduction: bound.map(|bound| &bound.reduction),
            unit: reduced.map_or(1, |shape| shape.size),
            input: match roles.input {
                Some(side) => Some(region(layer, side, reduced, twin.size, input_type, input_lists)?),
                None => None,
            },
            output: region(layer, roles.output, reduced, twin.size, output_type, output_lists)?,
            reads_output: roles.reads_output && moves_data,
            writes_output: roles.writes_output && moves_data,
        };
        if call.packs_input() || !call.output.is_dense() || config.crosscheck || gpu::may_hold_buffers() {
            return with_copies(&{ call }, &{ *arguments }, on_host);
        }
        Ok(call.run_on(None, None)?)
    }
}

/// # Safety
/// As for [`Region::new`].
#[inline(always)]
unsafe fn region<'a>(
    layer: &Layer,
    side: Side,
    reduced: Option<&'a Shape>,
    ranks: usize,
    datatype: &'a mut LatestDatatype,
    lists: &'a mut Lists,
) -> Result<Region<'a>> {
    let shape = match (reduced, side.blocks) {
        (Some(shape), _) => shape,
        (None, Blocks::Unused) => &NO_SHAPE,
        (None, _) => datatype.shape_of(layer, side.datatype)?,
    };
    // SAFETY: the caller vouches for the lists.
    unsafe { Region::new(&side, shape, reduced.is_some(), ranks, lists) }
}

/// # Safety
/// As for [`crosscheck::run`].
#[inline(never)]
unsafe fn with_copies(call: &Taken, arguments: &Arguments, on_host: OnHost) -> Result<()> {
    // SAFETY: the caller vouches for the call.
    let outcome = unsafe {
        if call.layer.config.crosscheck { crosscheck::run(call, arguments, on_host) } else { call.run() }
    };
    if let Err(Stop::Host(error)) = &outcome {
        // The peers may be waiting for this rank.
        raw::reject(call.communicator, error);
    }
    outcome
}

impl Taken<'_> {
    #[inline(always)]
    fn packs_input(&self) -> bool {
        matches!(&self.input, Some(input) if !input.is_dense() || input.overlaps(&self.output))
    }

    /// Runs the call on fabcoll, packing what needs it.
    ///
    /// # Safety
    /// The regions are the program's buffers for this call.
    pub unsafe fn run(&self) -> Result<()> {
        let (mpi, output) = (&self.layer.mpi, &self.output);
        // The peers cannot know of a runtime loaded since the communicator's first call, so this rank
        // stays with them, and lets the host reach its buffers.
        let maybe_on_gpu = gpu::may_hold_buffers();
        // SAFETY: the caller vouches for the regions, and the packed copies are made from them.
        unsafe {
            let mut packed_input = match &self.input {
                Some(input) if maybe_on_gpu || self.packs_input() => Some(input.pack(mpi)?),
                _ => None,
            };
            let mut packed_output = match maybe_on_gpu || !output.is_dense() {
                true if self.reads_output => Some(output.pack(mpi)?),
                true => Some(vec![0; output.bytes]),
                false => None,
            };
            self.run_on(packed_input.as_mut(), packed_output.as_mut())?;
            match packed_output {
                Some(packed) if self.writes_output => output.unpack(mpi, &packed),
                _ => Ok(()),
            }
        }
    }

    /// # Safety
    /// Each region is a dense buffer of the program's, or has its packed copy given here.
    #[inline(always)]
    unsafe fn run_on(
        &self,
        input: Option<&mut Vec<u8>>,
        output: Option<&mut Vec<u8>>,
    ) -> fabcoll::Result<()> {
        let call = Call {
            collective: self.collective,
            root: self.root,
            element: self.unit,
            reduction: self.reduction,
            input: self.input.as_ref().map(|region| region.buffer(input)),
            output: self.output.buffer(output),
        };
        // SAFETY: the caller vouches for the buffers.
        unsafe { raw::run(self.communicator, &call) }
    }
}
