//! A program for three ranks, written against the released Rust interface.

use std::sync::Arc;
use std::time::Duration;

use fabcoll::call::{self, Blocks, Failed, Persistent, Request, Running, Scope, ScopedRequest};
use fabcoll::fabric::{self, Access, Completion, Domain, Endpoint, Posting, Provider, Writes};
use fabcoll::{Collective, Communicator, Complex, Config, Counters, Error, ErrorKind, Loc, Op, Protocol};
use fabcoll::{Result, SharedBuffer, UserOp, bf16, f16, testing};

/// Makes the call both as a method and as a value, and checks how `output` then starts.
macro_rules! check {
    ($world:ident.$name:ident($($argument:expr),*), $output:ident from $start:expr, $wanted:expr) => {
        let wanted: &[i32] = &$wanted;
        $output = $start;
        $world.$name($($argument),*)?;
        assert_eq!(&$output[..wanted.len()], wanted, stringify!($name));
        $output = $start;
        $world.run(call::$name($($argument),*))?;
        assert_eq!(&$output[..wanted.len()], wanted, stringify!($name));
    };
}

#[rustfmt::skip]
fn collectives(w: &Communicator) -> Result<()> {
    let (rank, ones, zeros) = (w.rank() as i32, [1; 3], [0; 3]);
    let (own, back) = ([1, 2, 3].map(|n| 10 * rank + n), Blocks::displaced(&ones, &[2, 1, 0]));
    let at = |root: i32, values: &[i32]| if rank == root { values.to_vec() } else { Vec::new() };
    let (s, first, mut r): (&[i32], &[i32], [i32; 3]);
    (s, first) = (&own, &own[..1]);
    let at_root = if rank == 0 { 3 } else { 1 };
    check!(w.bcast(&mut r[..], 1), r from own, [11, 12, 13]);
    check!(w.reduce(s, &mut r[..], Op::Sum, 0), r from zeros, at(0, &[33, 36, 39]));
    check!(w.reduce_in_place(&mut r[..], Op::Max, 0), r from own, at(0, &[21, 22, 23]));
    check!(w.allreduce(s, &mut r[..], Op::Min), r from zeros, [1, 2, 3]);
    check!(w.allreduce_in_place(&mut r[..], Op::Sum), r from own, [33, 36, 39]);
    check!(w.allgather(first, &mut r[..]), r from zeros, [1, 11, 21]);
    check!(w.allgather_in_place(&mut r[..]), r from own, [1, 12, 23]);
    check!(w.allgatherv(first, &mut r[..], back), r from zeros, [21, 11, 1]);
    check!(w.allgatherv_in_place(&mut r[..], &ones), r from own, [1, 12, 23]);
    check!(w.gather(first, &mut r[..], 0), r from zeros, at(0, &[1, 11, 21]));
    check!(w.gather_in_place(&mut r[..at_root], 0), r from own, at(0, &[1, 11, 21]));
    check!(w.gatherv(first, &mut r[..], back, 0), r from zeros, at(0, &[21, 11, 1]));
    check!(w.gatherv_in_place(&mut r[..at_root], &ones, 0), r from own, at(0, &[1, 11, 21]));
    check!(w.scatter(s, &mut r[..1], 0), r from zeros, [1 + rank]);
    check!(w.scatter_in_place(&mut r[..at_root], 0), r from own, [1 + rank]);
    check!(w.scatterv(s, &mut r[..1], back, 0), r from zeros, [3 - rank]);
    check!(w.scatterv_in_place(&mut r[..at_root], &ones, 0), r from own, [1 + rank]);
    check!(w.alltoall(s, &mut r[..]), r from zeros, [1 + rank, 11 + rank, 21 + rank]);
    check!(w.alltoall_in_place(&mut r[..]), r from own, [1 + rank, 11 + rank, 21 + rank]);
    check!(w.alltoallv(s, &mut r[..], &ones, back), r from zeros, [21 + rank, 11 + rank, 1 + rank]);
    check!(w.alltoallv_in_place(&mut r[..], &ones), r from own, [1 + rank, 11 + rank, 21 + rank]);
    check!(w.reduce_scatter(s, &mut r[..1], Op::Sum), r from zeros, [33 + 3 * rank]);
    check!(w.reduce_scatter_in_place(&mut r[..], Op::Sum), r from own, [33 + 3 * rank]);
    check!(w.reduce_scatterv(s, &mut r[..1], &ones, Op::Min), r from zeros, [1 + rank]);
    check!(w.reduce_scatterv_in_place(&mut r[..], &ones, Op::Min), r from own, [1 + rank]);
    check!(w.scan(s, &mut r[..], Op::Min), r from zeros, [1, 2, 3]);
    check!(w.scan_in_place(&mut r[..], Op::Min), r from own, [1, 2, 3]);
    check!(w.exscan(s, &mut r[..], Op::Sum), r from zeros, at(2, &[12, 14, 16]));
    check!(w.exscan_in_place(&mut r[..], Op::Sum), r from own, at(2, &[12, 14, 16]));
    w.run(call::barrier())?;
    w.barrier()
}

fn calls_that_do_not_block(world: &Communicator) -> Result<()> {
    let mut shared: SharedBuffer<u64> = world.alloc(100_000)?;
    shared.fill(2);
    let mut request: Request<_> =
        world.start(call::allreduce(Arc::from(&shared[..]), shared, Op::Product))?;
    while !request.test() {}
    let (_, mut shared): (Arc<[u64]>, _) = request.wait()?;
    world.scope(|scope: &Scope| {
        let mut request: ScopedRequest<_> =
            scope.start(call::allreduce_in_place(&mut shared[..], Op::Sum))?;
        request.test();
        Ok(request.wait().map(drop)?)
    })?;
    let output = Box::<[u64]>::from(&shared[..]);
    let mut repeated: Persistent<_> = world.persistent(call::allreduce(shared, output, Op::Sum))?;
    repeated.run()?;
    repeated.input()[0] = 1;
    let mut running: Running<_> = repeated.start()?;
    running.test();
    running.wait()?;
    assert_eq!(repeated.output()[..2], [3, 72]);
    drop(repeated.into_buffers());
    Ok(())
}

fn operators(world: &Communicator) -> Result<()> {
    let (mut highest, mut ranks) = ([Loc::new(world.rank() as f64, world.rank() as i32)], [world.rank() + 1]);
    world.allreduce_in_place(&mut highest, Op::MaxLoc)?;
    world.allreduce_in_place(&mut ranks, &UserOp::ordered(|_, right| right))?;
    world.allreduce_in_place(&mut ranks, &UserOp::commutative(|left: usize, right| left + right))?;
    assert_eq!((highest[0].value, highest[0].index, ranks[0]), (2.0, 2, 9));
    world.allreduce_in_place(&mut [f16::ONE], Op::Sum)?;
    world.allreduce_in_place(&mut [bf16::ONE], Op::Max)?;
    world.allreduce_in_place(&mut [Complex::new(1.0_f32, 0.0)], Op::Product)?;
    world.allreduce_in_place(&mut [1.0_f32], Op::ExactSum)?;
    for op in [Op::BitAnd, Op::BitOr, Op::BitXor, Op::LogicalAnd, Op::LogicalOr, Op::LogicalXor] {
        assert!(Op::ALL.contains(&op) && op.name() == op.to_string());
        world.allreduce_in_place(&mut [true], op)?;
    }
    assert_eq!((world.exact_sum(&[1e16, 1.0, -1e16])?, world.exact_dot(&[2.0_f32], &[3.0])?), (3.0, 18.0));
    Ok(())
}

fn communicators_and_errors(world: &Communicator) -> Result<()> {
    let reversed = world.from_ranks(&[2, 1, 0])?.unwrap().dup()?;
    assert_eq!((reversed.rank(), world.split_by_node()?.size() < 3), (2 - world.rank(), true));
    let alone = world.split(Some(world.rank()), 0)?.unwrap();
    let Failed { error, buffers, .. } = alone.run(call::bcast(vec![1], 1)).unwrap_err();
    assert_eq!((error.kind(), error.rank(), buffers), (ErrorKind::InvalidArgument, None, vec![1]));
    let Counters { shared_memory_bytes, tagged_bytes, written_bytes, plans_built, .. } = world.counters();
    let Counters { staged_bytes: _, shared_memory_receives: _, widest_window: _, .. } = world.counters();
    assert!(shared_memory_bytes + tagged_bytes + written_bytes > 0 && plans_built > 0);
    Ok(())
}

fn jobs_of_its_own() -> Result<()> {
    let mut config = Config::default();
    (config.provider, config.iface, config.node, config.secret) =
        (Some("tcp".into()), None, None, Some("a".into()));
    (config.algorithm, config.protocol) = ("allreduce=ring".parse()?, Protocol::Tagged);
    (config.segment, config.window, config.credits) = (Some(4096), Some(2), Some(8));
    (config.timeout, config.stall_warning) = (Some(Duration::from_secs(100)), Duration::from_secs(50));
    (config.startup_timeout, config.profile, config.trace) = (Duration::from_secs(100), None, None);
    (config.progress_thread, config.report, config.crosscheck) = (true, false, false);
    config.mpi_skip = Collective::ALL.to_vec();
    let ranks = testing::Ranks::new("1+1").config(config.clone()).time_limit(Duration::from_secs(100));
    assert_eq!(ranks.run(|world| world.exact_sum(&[1.0])), [2.0; 2]);
    assert!(ranks.try_run(Communicator::barrier).iter().all(Result::is_ok));
    assert_eq!(testing::run(2, |world| Ok(world.rank())), [0, 1]);
    fabcoll::init_with_allgather(config, 0, 1, |own, all| Ok(all.copy_from_slice(own)))?.close()
}

fn the_fabric_wrapper() -> fabric::Result<()> {
    let mut request = fabric::Request::default();
    (request.provider, request.peers, request.index_on_node, request.job_key) =
        (Some("tcp".into()), 2, 0, None);
    let provider = Provider::choose(&request)?;
    assert!(!provider.is_hardware() && provider.limits().writes != Writes::Unsupported);
    assert!(fabric::Library::load()?.version().0 > 0 && !Provider::all()?.is_empty());
    let open = || Endpoint::open(Domain::open(provider.clone())?, 2);
    let (mut near, mut far) = (open()?, open()?);
    let (peer, _) = (near.add_peer(far.name())?, far.add_peer(near.name())?);
    let (from, into) = (near.allocate(1, Access::Local)?, far.allocate(1, Access::RemoteWrite)?);
    near.store(from, 0, &[7])?;
    assert_eq!(far.receive(5, into.buffer(0..1), 1)?, Posting::Accepted);
    let (mut is_posted, mut done, mut byte) = (false, 0, [0]);
    while done < 2 {
        is_posted = is_posted || near.send(peer, 5, from.buffer(0..1), 1)? == Posting::Accepted;
        for endpoint in [&mut near, &mut far] {
            endpoint.poll(|completion| {
                done += i32::from(matches!(completion, Completion::Done { token: 1, .. }))
            })?;
        }
    }
    far.load(into, 0, &mut byte)?;
    assert_eq!(byte, [7]);
    far.deregister(into)?;
    near.close().and(far.close())
}

fn is_shareable<T: Send + Sync + 'static>() {}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let _ = [is_shareable::<Communicator>, is_shareable::<Error>, is_shareable::<SharedBuffer<u8>>];
    let world = fabcoll::init_with(Config::from_env()?)?;
    for part in [collectives, calls_that_do_not_block, operators, communicators_and_errors] {
        part(&world)?;
    }
    if world.rank() == 0 {
        jobs_of_its_own()?;
        the_fabric_wrapper()?;
    }
    world.close()?;
    println!("finished");
    Ok(())
}
