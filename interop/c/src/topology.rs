//! Communicators whose ranks have neighbours.

use std::ffi::c_int;

use fabcoll::{Communicator, Grid, Neighbors, raw};

use crate::communicator::{communicator, derive, fabcoll_comm, unsigned};
use crate::status::{Failure, Result, array, fabcoll_status, guard, is_null};

/// The neighbour beyond the edge of a grid. As the peer of a message, it leaves that message out.
pub const FABCOLL_NO_RANK: c_int = -1;

/// Makes a communicator of the same ranks, in which this one receives from `sources` and sends to
/// `destinations`. Both ends must list an edge; repeated ones pair up in order. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_with_graph(
    comm: *mut fabcoll_comm,
    sources: *const c_int,
    source_count: usize,
    destinations: *const c_int,
    destination_count: usize,
    graph: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        derive(comm, graph, |comm| {
            let sources = unsigned(comm, sources, source_count, "sources")?;
            let destinations = unsigned(comm, destinations, destination_count, "destinations")?;
            comm.with_graph(&sources, &destinations).map(Some)
        })
    }
}

/// Makes a communicator of the same ranks on a grid, with `dims[i]` of them along dimension `i`; lengths
/// of 0 are chosen. The last coordinate changes fastest, as in MPI. If `periodic` is NULL, no dimension
/// is. For each dimension in turn, a rank's neighbours are the one below and the one above. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_with_grid(
    comm: *mut fabcoll_comm,
    dims: *const c_int,
    periodic: *const c_int,
    dimensions: usize,
    grid: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        derive(comm, grid, |comm| {
            let dims = unsigned(comm, dims, dimensions, "dims")?;
            let periodic = match periodic.is_null() {
                true => vec![false; dims.len()],
                false => {
                    let flags = array(periodic, dimensions, "periodic");
                    flags
                        .map_err(|message| raw::reject(comm, message))?
                        .iter()
                        .map(|flag| *flag != 0)
                        .collect()
                }
            };
            comm.with_grid(&dims, &periodic).map(Some)
        })
    }
}

/// How many blocks this rank receives in a neighbour collective; or 0 if `comm` has no graph or grid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_source_count(comm: *const fabcoll_comm) -> c_int {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { count(comm, |comm| Some(comm.neighbors()?.sources().len())) }
}

/// To how many neighbours it sends; or 0. Both counts include each `FABCOLL_NO_RANK` of a grid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_destination_count(comm: *const fabcoll_comm) -> c_int {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { count(comm, |comm| Some(comm.neighbors()?.destinations().len())) }
}

/// The dimensions of the grid; or 0 if `comm` has none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_dimensions(comm: *const fabcoll_comm) -> c_int {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { count(comm, |comm| Some(comm.grid()?.dims().len())) }
}

/// Lists this rank's neighbours in the order of their blocks, in arrays with room for so many entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_neighbors(
    comm: *const fabcoll_comm,
    sources: *mut c_int,
    source_room: usize,
    destinations: *mut c_int,
    destination_room: usize,
) -> fabcoll_status {
    let number = |rank: &Option<usize>| rank.map_or(FABCOLL_NO_RANK, |rank| rank as c_int);
    // SAFETY: the caller's pointers are null or valid.
    guard(|| unsafe {
        let neighbors = neighbors(communicator(comm)?)?;
        fill(sources, source_room, "sources", neighbors.sources().iter().map(number))?;
        fill(destinations, destination_room, "destinations", neighbors.destinations().iter().map(number))
    })
}

/// Gives the grid's lengths and, unless `periodic` is NULL, its flags, in arrays of `room` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_grid(
    comm: *const fabcoll_comm,
    dims: *mut c_int,
    periodic: *mut c_int,
    room: usize,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    guard(|| unsafe {
        let grid = grid(communicator(comm)?)?;
        let needed = grid.dims().len();
        if room < needed {
            return Err(Failure::argument(format_args!(
                "the arrays have room for {room} entries; give each {needed}"
            )));
        }
        fill(dims, room, "dims", grid.dims().iter().map(|length| *length as c_int))?;
        let flags = grid.periodic().iter().map(|flag| c_int::from(*flag));
        if periodic.is_null() { Ok(()) } else { fill(periodic, room, "periodic", flags) }
    })
}

/// Says where `rank` lies along each dimension of the grid, from 0, in an array of `room` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_coordinates(
    comm: *const fabcoll_comm,
    rank: c_int,
    coordinates: *mut c_int,
    room: usize,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    guard(|| unsafe {
        let comm = communicator(comm)?;
        let size = comm.size();
        let rank = usize::try_from(rank).ok().filter(|rank| *rank < size).ok_or_else(|| {
            Failure::argument(format_args!("rank {rank} is out of range: ranks go from 0 to {}", size - 1))
        })?;
        let place = grid(comm)?.coordinates(rank);
        fill(coordinates, room, "coordinates", place.into_iter().map(|coordinate| coordinate as c_int))
    })
}

unsafe fn count(comm: *const fabcoll_comm, of: impl FnOnce(&Communicator) -> Option<usize>) -> c_int {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { comm.as_ref() }.and_then(|comm| of(&comm.0)).unwrap_or(0) as c_int
}

fn neighbors(comm: &Communicator) -> Result<&Neighbors> {
    comm.neighbors().ok_or_else(|| {
        Failure::argument("`comm` has no neighbours; use one from fabcoll_comm_with_graph or _with_grid")
    })
}

fn grid(comm: &Communicator) -> Result<&Grid> {
    comm.grid().ok_or_else(|| Failure::argument("`comm` has no grid; use one from fabcoll_comm_with_grid"))
}

/// Writes `values` to the caller's array, which is null or valid for `room` entries.
unsafe fn fill(
    start: *mut c_int,
    room: usize,
    name: &str,
    values: impl ExactSizeIterator<Item = c_int>,
) -> Result<()> {
    let needed = values.len();
    if room < needed {
        return Err(Failure::argument(format_args!(
            "`{name}` has room for {room} entries; give it {needed}"
        )));
    }
    if start.is_null() && needed > 0 {
        return Err(Failure::argument(is_null(name)));
    }
    // SAFETY: the caller's promise, and the checks above.
    values.enumerate().for_each(|(index, value)| unsafe { start.add(index).write(value) });
    Ok(())
}
