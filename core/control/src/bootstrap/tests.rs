//! Start-up with ranks as threads.

use std::sync::{Barrier, Mutex};

use super::{Joined, Source, join};
use crate::Settings;
use fabcoll_base::{ErrorKind, Result};

/// Starts `size` ranks, each with the settings that `configure` gives it.
pub(crate) fn start(size: usize, configure: impl Fn(usize, &mut Settings) + Sync) -> Vec<Result<Joined>> {
    let (blocks, barrier) = (Mutex::new(vec![Vec::new(); size]), Barrier::new(size));
    each(0..size, |rank| {
        let mut exchange = |mine: &[u8], all: &mut [u8]| {
            blocks.lock().unwrap()[rank] = mine.to_vec();
            barrier.wait();
            all.copy_from_slice(&blocks.lock().unwrap().concat());
            barrier.wait();
            Ok(())
        };
        let mut settings = Settings::default();
        configure(rank, &mut settings);
        join(&settings, Source::Allgather { rank, size, exchange: &mut exchange })
    })
}

pub(crate) fn members(size: usize) -> Vec<Joined> {
    start(size, |_, _| {}).into_iter().map(Result::unwrap).collect()
}

/// Runs `body` on all items at once.
pub(crate) fn each<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    body: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| body(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn errors(outcomes: Vec<Result<Joined>>) -> Vec<fabcoll_base::Error> {
    outcomes.into_iter().map(|outcome| outcome.err().expect("start-up should fail")).collect()
}

#[test]
fn through_the_root_a_rank_receives_as_much_in_a_large_job_as_in_a_small_one() {
    let received = [1, 2, 20].map(|size| {
        let (blocks, barrier) = (Mutex::new(vec![Vec::new(); size]), Barrier::new(size));
        let all = each(0..size, |rank| {
            let share = |mine: &[u8]| {
                blocks.lock().unwrap()[rank] = mine.to_vec();
                barrier.wait();
                let all = blocks.lock().unwrap().concat();
                barrier.wait();
                all
            };
            let mut received = 0;
            let mut gather = |mine: &[u8], all: &mut [u8]| {
                all.copy_from_slice(&share(mine)[..all.len()]);
                Ok(())
            };
            let mut scatter = |all: &[u8], mine: &mut [u8]| {
                mine.copy_from_slice(&share(all)[rank * mine.len()..][..mine.len()]);
                received += mine.len();
                Ok(())
            };
            let source = Source::Root { rank, size, gather: &mut gather, scatter: &mut scatter };
            let joined = join(&Settings::default(), source).unwrap();
            assert_eq!(joined.locations.len(), size);
            (received, joined)
        });
        all[size - 1].0
    });
    assert_eq!(received, [0, 3456, 3456]);
}

#[test]
fn ranks_learn_the_layout_and_share_a_secret() {
    let members = start(5, |rank, settings| settings.node = Some(["b", "a", "b", "c", "a"][rank].into()));
    let members: Vec<_> = members.into_iter().map(Result::unwrap).collect();
    for (rank, member) in members.iter().enumerate() {
        assert_eq!((member.rank, member.size), (rank, 5));
        assert_eq!(
            member.locations.iter().map(|location| location.node).collect::<Vec<_>>(),
            [0, 1, 0, 2, 1]
        );
        assert_eq!(member.job_key, members[0].job_key);
        assert_eq!(member.most_ranks_per_core, members[0].ranks_per_core);
        assert!(member.address.is_loopback());
    }
    assert_ne!(members[0].job_key, self::members(2)[0].job_key);
}

#[test]
fn conflicting_settings_fail_every_rank() {
    for error in errors(start(12, |rank, settings| {
        settings.agreed = vec![("FABCOLL_SEGMENT", if rank == 10 { "4096" } else { "" }.into())]
    })) {
        assert_eq!(error.kind(), ErrorKind::Config);
        let message = error.to_string();
        assert!(
            message.contains("FABCOLL_SEGMENT is unset at rank 0") && message.contains("4096 at rank 10")
        );
    }
}

#[test]
fn one_ranks_bad_setting_fails_the_others() {
    let errors = errors(start(11, |rank, settings| settings.iface = (rank == 1).then(|| "nowhere0".into())));
    for (rank, error) in errors.iter().enumerate() {
        assert!(error.to_string().contains("FABCOLL_IFACE: no interface \"nowhere0\""), "{error}");
        assert_eq!(error.rank(), (rank != 1).then_some(1));
    }
}

#[test]
fn the_callers_mistakes_are_errors() {
    let attempt =
        |rank, size, exchange| join(&Settings::default(), Source::Allgather { rank, size, exchange }).err();
    let (mut idle, mut silent) = (|_: &[u8], _: &mut [u8]| Ok(()), |_: &[u8], _: &mut [u8]| Ok(()));
    let mut failing = |_: &[u8], _: &mut [u8]| Err("no route".to_owned());
    assert_eq!(attempt(2, 2, &mut idle).unwrap().kind(), ErrorKind::InvalidArgument);
    assert!(attempt(0, 2, &mut failing).unwrap().to_string().contains("no route"));
    assert_eq!(attempt(1, 2, &mut silent).unwrap().kind(), ErrorKind::Startup);
}
