//! A halo exchange made of MPI's messages: one to and one from the neighbours of each direction.

use std::ffi::{c_int, c_void};

use anyhow::Result;
use fabcoll::Op;
use fabcoll_host_mpi::{Comm, Datatype, Library, Mpi, Request};

use super::basic;
use super::collective::narrow;
use super::requests::Requests;
use crate::method::{Buffers, Contender, Mode, Shape};

/// `MPI_Isend`, `MPI_Irecv` and their persistent forms.
type Post = unsafe extern "C" fn(*mut c_void, c_int, Datatype, c_int, c_int, Comm, *mut Request) -> c_int;

/// One end of a message.
#[derive(Clone, Copy)]
struct End {
    offset: usize,
    count: c_int,
    peer: c_int,
}

/// The functions that it calls, which name it in the results.
pub fn way(mode: Mode) -> &'static str {
    match mode {
        Mode::Blocking => "Sendrecv",
        Mode::NonBlocking => "Isend",
        Mode::Persistent => "Send_init",
    }
}

/// Without blocking, all receives are posted before the sends, and one call waits for them all.
pub fn contender<'a>(
    mpi: &'a Mpi,
    library: &Library,
    comm: Comm,
    name: &str,
    shape: &Shape,
) -> Result<Contender<'a>> {
    let (mode, datatype) = (shape.case.mode, mpi.datatype(basic(shape.case.element_type)?));
    let mut shifts = Vec::new();
    for shift in shape.shifts() {
        let end = |range: std::ops::Range<usize>, peer| -> Result<End> {
            Ok(End {
                offset: range.start * shape.case.element(),
                count: narrow(range.len())?,
                peer: narrow(peer)?,
            })
        };
        shifts.push([end(shift.sent, shift.to)?, end(shift.received, shift.from)?]);
    }
    let names = if mode == Mode::Persistent {
        ["PMPI_Send_init", "PMPI_Recv_init"]
    } else {
        ["PMPI_Isend", "PMPI_Irecv"]
    };
    // SAFETY: the signatures are the standard's.
    let (send, receive): (Post, Post) = unsafe { (library.function(names[0])?, library.function(names[1])?) };
    let mut requests = Requests::new(mpi, library, 2 * shifts.len(), mode)?;
    let places = Vec::from_iter((0..2 * shifts.len()).map(|index| requests.place(index)));
    let ignored = mpi.abi().status_ignore();
    Ok(Contender::new(name, Some(Op::Sum), move |buffers: &mut Buffers| {
        let (input, output) = (buffers.input.start(), buffers.output.start());
        let at = |start: *mut u8, end: End| start.wrapping_add(end.offset).cast();
        // SAFETY: each end lies within its buffer. The buffers are the same for every call and outlast the contender,
        // and a request is active only while they are borrowed.
        requests.complete(|| unsafe {
            if mode == Mode::Blocking {
                return (0..).zip(&shifts).try_for_each(|(tag, &[out, back])| {
                    let (from, to) = (at(input, out), at(output, back));
                    Ok(mpi.check((mpi.collectives.sendrecv)(
                        from, out.count, datatype, out.peer, tag, to, back.count, datatype, back.peer, tag,
                        comm, ignored,
                    ))?)
                });
            }
            let receives = (0..).zip(&shifts).map(|(tag, ends)| (receive, output, ends[1], tag));
            let sends = (0..).zip(&shifts).map(|(tag, ends)| (send, input, ends[0], tag));
            receives.chain(sends).zip(&places).try_for_each(|((post, start, end, tag), &place)| {
                Ok(mpi.check(post(at(start, end), end.count, datatype, end.peer, tag, comm, place))?)
            })
        })
    }))
}
