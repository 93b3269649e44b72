//! A wrong argument gives an error that names the cause and the remedy, and no rank is left waiting.

use fabcoll::call::{self, Blocks};
use fabcoll::testing::Ranks;
use fabcoll::{Communicator, Config, ErrorKind, ForcedAlgorithms, Op, Result, UserOp};

/// Rank 1 of 3 makes the wrong call, while the others wait for it.
#[track_caller]
fn refused(wrong: impl Fn(&Communicator) -> Result<()> + Sync, cause: &str, remedy: &str) {
    let outcomes = Ranks::new(3).try_run(|world| {
        if world.rank() != 1 {
            return world.barrier();
        }
        // Swallowed, so that it is the library that tells the peers and not the test harness.
        let error = wrong(world).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{message}");
        assert!(message.contains(cause) && message.contains(remedy), "{message}");
        Ok(())
    });
    for rank in [0, 2] {
        let error = outcomes[rank].as_ref().unwrap_err();
        assert_eq!((error.kind(), error.rank()), (ErrorKind::PeerFailed, Some(1)), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn wrong_lengths() {
    refused(|world| world.allreduce(&[0; 4], &mut [0; 5], Op::Sum), "has length 5", "exactly 4 elements");
    refused(|world| world.reduce(&[0; 4], &mut [], Op::Sum, 1), "has length 0", "exactly 4 elements");
    refused(|world| world.allgather(&[0; 2], &mut [0; 5]), "output has length 5", "exactly 6 elements");
    refused(|world| world.scatter(&[0; 7], &mut [0; 2], 1), "input has length 7", "exactly 6 elements");
    refused(|world| world.alltoall_in_place(&mut [0; 4]), "4 elements do not make 3", "use alltoallv");
    refused(|world| world.exact_dot(&[0.0; 2], &[0.0]).map(drop), "2 and 1 elements", "the same length");
}

#[test]
fn wrong_counts() {
    refused(|world| world.allgatherv(&[0], &mut [0; 2], &[1, 1]), "2 counts", "one for each of 3 ranks");
    refused(|world| world.allgatherv(&[0], &mut [0; 4], &[1, 2, 1]), "length 1 in the input and 2", "equal");
    refused(|world| world.allgatherv_in_place(&mut [0; 3], &[1, 1, usize::MAX]), "beyond any", "negative");
    refused(|world| world.reduce_scatterv(&[0; 2], &mut [0], &[1; 3], Op::Sum), "length 2", "exactly 3");
}

#[test]
fn wrong_displacements() {
    let gather = |starts: &'static [usize]| {
        move |world: &Communicator| world.allgatherv_in_place(&mut [0; 8], Blocks::displaced(&[2; 3], starts))
    };
    refused(gather(&[4, 0, 5]), "blocks for ranks 0 and 2 overlap", "keep them apart");
    refused(gather(&[0, 2, 7]), "has length 8", "at least 9 elements");
    refused(gather(&[0, 2]), "2 displacements", "one for each of 3 ranks");
    refused(gather(&[0, 2, usize::MAX]), "beyond any memory", "negative");
}

#[test]
fn blocks_that_are_only_read_may_overlap() {
    let received = Ranks::new(3).run(|world| {
        let mut mine = [0; 2];
        world.scatterv(&[1, 2, 3], &mut mine, Blocks::displaced(&[2; 3], &[0, 1, 0]), 0).map(|()| mine)
    });
    assert_eq!(received, [[1, 2], [2, 3], [1, 2]]);
    let received = Ranks::new(3).run(|world| {
        let mut buffer = if world.rank() == 0 { vec![1, 2, 3] } else { vec![0; 2] };
        world.scatterv_in_place(&mut buffer, Blocks::displaced(&[2; 3], &[0, 1, 0]), 0).map(|()| buffer)
    });
    assert_eq!(received, [&[1, 2, 3][..], &[2, 3], &[1, 2]]);
}

#[test]
fn a_root_out_of_range() {
    let (cause, remedy) = ("root 3 is out of range", "a rank below 3");
    refused(|world| world.bcast(&mut [0], 3), cause, remedy);
    refused(|world| world.bcast::<u8>(&mut [], 3), cause, remedy);
    refused(|world| world.gather_in_place(&mut [0], 3), cause, remedy);
    refused(|world| Ok(world.persistent(call::bcast(vec![0], 3)).map(drop)?), cause, remedy);
}

#[test]
fn a_wrong_list_of_ranks() {
    refused(|world| world.from_ranks(&[0, 3]).map(drop), "rank 3 is out of range", "ranks below 3");
    refused(|world| world.from_ranks(&[1, 1]).map(drop), "listed twice", "each rank once");
}

#[test]
fn an_operator_that_the_type_or_collective_lacks() {
    refused(|world| world.allreduce_in_place(&mut [0.0], Op::BitOr), "not defined for f64", "use one of");
    refused(|world| world.scan_in_place(&mut [0.0], Op::ExactSum), "scan", "use another operator");
    refused(|world| world.allreduce_in_place(&mut [0], Op::Average), "not defined for i32", "use one of");
    refused(|world| world.allreduce_in_place(&mut [true], Op::Average), "not defined for bool", "use one of");
    refused(
        |world| world.scan_in_place(&mut [fabcoll::f16::ONE], Op::Average),
        "scan",
        "use another operator",
    );
}

#[test]
fn an_unknown_algorithm() {
    let error = "allreduce=rong".parse::<ForcedAlgorithms>().unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(message.contains("no algorithm \"rong\"; choose from") && message.contains("ring"), "{message}");
}

#[test]
fn a_forced_algorithm_that_cannot_run_the_call() {
    let mut config = Config::default();
    config.algorithm = "allreduce=ring".parse().unwrap();
    let first = UserOp::ordered(|left: u8, _| left);
    for outcome in Ranks::new(3).config(config).try_run(|world| world.allreduce_in_place(&mut [0], &first)) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("needs a commutative operator; force another"), "{message}");
    }
}

#[test]
fn an_operator_that_panics() {
    let broken = UserOp::commutative(|_: u8, _| panic!("out of ideas"));
    for outcome in Ranks::new(3).try_run(|world| world.allreduce_in_place(&mut [0], &broken)) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("operator panicked: out of ideas"), "{message}");
    }
}

#[test]
fn bytes_that_are_not_valid_for_the_receivers_type() {
    Ranks::new(2).run(|world| {
        if world.rank() == 0 {
            return world.bcast(&mut [1_u8, 2], 0);
        }
        let mut flags = [false; 2];
        assert_eq!(world.bcast(&mut flags, 0).unwrap_err().kind(), ErrorKind::Mismatch);
        assert_eq!(flags, [true, false]);
        Ok(())
    });
}
