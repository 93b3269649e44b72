//! Element types, layouts and operators of the program's own.

use bytemuck::{Pod, Zeroable};
use fabcoll::raw::{self, Buffer, Call, Counts, Reduction, Strided};
use fabcoll::testing::{Ranks, run};
use fabcoll::{Collective, Config, Element, Op, UserOp, call};

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 3],
    id: u32,
}

#[test]
fn any_plain_struct_travels() {
    let particle = |id: usize| Particle { position: [id as f32, 0.5, -1.0], id: id as u32 };
    let gathered = run("2+1", |world| {
        let mut all = [Particle::zeroed(); 3];
        world.allgather(&[particle(world.rank())], &mut all).map(|()| all)
    });
    assert_eq!(gathered, [[0, 1, 2].map(particle); 3]);
}

#[test]
fn ranks_may_describe_moving_data_with_different_types() {
    let mut config = Config::default();
    config.segment = Some(1001);
    let sent: Vec<u64> = (0..5000).map(|index| index * 0x0101_0101_0101).collect();
    Ranks::new("2+1").config(config).run(|world| {
        let mut words = if world.rank() == 0 { sent.clone() } else { vec![0; sent.len()] };
        match world.rank() {
            0 => world.bcast(&mut words, 0)?,
            _ => world.bcast::<u8>(bytemuck::cast_slice_mut(&mut words), 0)?,
        }
        assert_eq!(words, sent);
        Ok(())
    });
}

#[test]
fn an_element_may_be_empty() {
    run("2+1", |world| {
        world.allreduce_in_place(&mut [(); 5], &UserOp::commutative(|(), ()| ()))?;
        world.allgather(&[(); 2], &mut [(); 6])?;
        world.alltoallv_in_place(&mut [(); 6], &[2; 3])
    });
}

#[test]
fn an_element_may_be_longer_than_a_segment() {
    let append =
        UserOp::ordered(|left: [u32; 5000], right| std::array::from_fn(|at| left[at] * 10 + right[at]));
    let mut config = Config::default();
    config.segment = Some(4096);
    Ranks::new("0,1,0").config(config).run(|world| {
        let mut digits = vec![[1 + world.rank() as u32; 5000]; 7];
        world.allreduce_in_place(&mut digits, &append)?;
        assert!(digits.as_flattened().iter().all(|number| *number == 123));
        Ok(())
    });
}

/// Freeing a shared buffer takes the engine's lock, so the engine must not be what drops the operator.
#[test]
fn an_operator_may_own_a_shared_buffer_and_be_dropped_in_flight() {
    let sums = run(2, |world| {
        let offset = world.alloc::<u32>(1)?;
        let add = UserOp::commutative(move |left: u32, right| left + right + offset[0]);
        let request = world.start(call::allreduce_in_place(vec![2], &add))?;
        drop(add);
        Ok(request.wait()?)
    });
    assert_eq!(sums, [[4], [4]]);
}

#[test]
fn an_average_leaves_the_holes_of_a_strided_buffer() {
    const COUNT: usize = 1000;
    let mut config = Config::default();
    config.segment = Some(256);
    Ranks::new("2+1").config(config).run(|world| {
        let mut pairs: Vec<_> = (0..COUNT).map(|index| [(index + world.rank().pow(2)) as f32, 6.0]).collect();
        let (average, layout) =
            (Reduction::builtin(f32::TYPE, Op::Average)?, Strided::run(4).repeat(COUNT, 8));
        let (start, counts) = (pairs.as_mut_ptr().cast(), Counts::Each(COUNT));
        let call = Call {
            collective: Collective::Allreduce,
            root: 0,
            element: 4,
            reduction: Some(&average),
            input: None,
            output: Buffer { start, length: None, counts, layout: Some(&layout) },
        };
        // SAFETY: the layout lies within `pairs`.
        unsafe { raw::run(world, &call)? };
        assert_eq!(pairs, Vec::from_iter((0..COUNT).map(|index| [(3 * index + 5) as f32 / 3.0, 6.0])));
        Ok(())
    });
}
