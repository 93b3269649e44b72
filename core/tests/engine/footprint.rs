//! What open calls and shared buffers hold, and that it goes back. Each rank is a process, so that it is measured alone.

use fabcoll::testing::Ranks;
use fabcoll::{Op, Result, call};

use crate::{MIB, memory};

const PAGE: usize = 4096;

/// The root opens them all before its peer opens any.
#[test]
fn a_hundred_thousand_calls_may_be_open_and_their_memory_goes_back() {
    const CALLS: usize = 100_000;
    for layout in ["2", "1+1"] {
        Ranks::new(layout).run_processes(|world| {
            let (other, is_root) = (world.dup()?, world.rank() == 0);
            let before = memory("VmRSS");
            if !is_root {
                other.barrier()?;
            }
            let start = |index| Ok(world.start(call::bcast(vec![if is_root { index } else { 0 }], 0))?);
            let requests: Vec<_> = (0..CALLS).map(start).collect::<Result<_>>()?;
            if is_root {
                other.barrier()?;
            }
            let open = memory("VmRSS") - before;
            for (index, request) in requests.into_iter().enumerate() {
                assert_eq!(request.wait()?, [index]);
            }
            let left = memory("VmRSS").saturating_sub(before);
            println!("{CALLS} open calls hold {open} bytes, and leave {left}");
            assert!(open < CALLS * PAGE);
            assert!(left < 8 * MIB);
            Ok(())
        });
    }
}

#[test]
fn freed_persistent_calls_give_their_memory_back() {
    Ranks::new(2).run_processes(|world| {
        let before = memory("VmRSS");
        let prepare = |_| world.persistent(call::allreduce_in_place(vec![1_u64], Op::Sum));
        let calls = (0..100_000).map(prepare).collect::<Result<Vec<_>, _>>()?;
        let held = memory("VmRSS") - before;
        drop(calls);
        let kept = memory("VmRSS").saturating_sub(before);
        assert!(kept < 16 * MIB && kept < held / 4, "{kept} of {held} bytes are kept");
        Ok(())
    });
}

#[test]
fn a_small_shared_buffer_takes_a_page_and_gives_it_back() {
    const BUFFERS: usize = 4096;
    Ranks::new(1).run_processes(|world| {
        let before = memory("RssShmem");
        let mut buffers: Vec<_> = (0..BUFFERS).map(|_| world.alloc::<usize>(1)).collect::<Result<_>>()?;
        buffers.iter_mut().enumerate().for_each(|(index, buffer)| buffer[0] = index);
        assert!(buffers.iter().map(|buffer| buffer[0]).eq(0..BUFFERS));
        // The kernel's count lags by some pages for each processor.
        let held = memory("RssShmem").saturating_sub(before);
        assert!((BUFFERS * PAGE / 2..BUFFERS * PAGE + MIB).contains(&held), "{held} bytes");
        drop(buffers);
        assert!(memory("RssShmem") < before + MIB);
        Ok(())
    });
}
