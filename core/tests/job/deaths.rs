//! A dead rank is an error for all others, and a slow one is not.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fabcoll::testing::{Processes, Ranks};
use fabcoll::{Communicator, Config, Error, ErrorKind, Protocol, Result, call};
use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGUSR1};

use crate::work::{self, ROOM};

/// What a survivor fills its buffers with once it has them back.
const MINE_AGAIN: u64 = 0x5a5a_5a5a_5a5a_5a5a;

/// What the ranks do until the kill.
#[derive(Clone, Copy, Debug)]
enum Work {
    /// Every collective in turn.
    Rounds,
    /// Alltoalls of `block` elements for each peer, `open` at a time. One alone is a blocking call.
    Alltoalls { block: usize, open: usize },
}

/// One job in which one rank is killed.
#[derive(Debug)]
struct Trial {
    seed: u64,
    layout: &'static str,
    size: usize,
    provider: String,
    work: Work,
    protocol: Protocol,
    has_shared_buffers: bool,
    victim: usize,
    /// The kill comes `delay` after all ranks have printed this.
    cue: &'static str,
    delay: Duration,
    /// Whether survivors stay to watch their buffers. Otherwise they exit, and must not be blamed for it.
    stays: bool,
    /// A rank that is stopped in mid-call, and goes on only when the others have their buffers back.
    sleeper: Option<usize>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let layouts = [("2", 2), ("4", 4), ("10", 10), ("1+1", 2), ("2+2", 4), ("3+2", 5), ("0,1,2,0", 4)];
        let (layout, size) = rng.choice(layouts).unwrap();
        let (victim, other) = (rng.usize(..size), rng.usize(..size));
        let cue = rng.choice(["starting", "started", "started"]).unwrap();
        let stays = rng.usize(..3) > 0;
        // Evenly over the orders of magnitude, since start-up has short phases and long ones.
        let longest = 100 << rng.usize(..11);
        Self {
            seed,
            layout,
            size,
            provider: rng.choice(["tcp", "tcp", "tcp;ofi_rxm", "sockets"]).unwrap().to_owned(),
            work: Work::Rounds,
            protocol: rng.choice([Protocol::Tagged, Protocol::Write]).unwrap(),
            has_shared_buffers: rng.usize(..2) == 0,
            victim,
            cue,
            delay: Duration::from_micros((longest + rng.usize(..longest)) as u64),
            stays,
            sleeper: Some(other).filter(|other| *other != victim && stays && cue == "started"),
        }
    }

    /// Every rank is a node, and the kill cuts transfers short between all of them.
    fn in_alltoalls(seed: u64, provider: &str) -> Self {
        let mut rng = fastrand::Rng::with_seed(!seed);
        let open = rng.choice([1, 1, 4, 64]).unwrap();
        // Inside one of rxm's buffers, cut into several, and fetched by the receiver.
        let block = rng.choice([500, 5000, 20_000, 125_000]).unwrap().min(1_280_000 / open);
        let (victim, other) = (rng.usize(..4), rng.usize(..16));
        let any = Self::new(seed);
        Self {
            layout: "4x1",
            size: 4,
            provider: provider.to_owned(),
            work: Work::Alltoalls { block, open },
            protocol: rng.choice([Protocol::Auto, Protocol::Tagged, Protocol::Write]).unwrap(),
            victim,
            cue: rng.choice(["started", "connected", "connected", "connected"]).unwrap(),
            delay: Duration::from_micros(rng.u64(100..50_000)),
            sleeper: Some(other).filter(|other| *other < 4 && *other != victim && any.stays),
            ..any
        }
    }

    /// Returns how long the slowest survivor took to return its error, and whether any was still starting.
    fn run(&self) -> Option<(Duration, bool)> {
        let ranks = Ranks::new(self.layout).time_limit(Duration::from_secs(60));
        let mut job = ranks.spawn(&[], |_, config| self.rank(config))?;
        println!("{self:?}");
        (0..self.size).for_each(|rank| job.await_output(rank, self.cue));
        sleep(self.delay);
        self.sleeper.inspect(|sleeper| job.signal(*sleeper, SIGSTOP));
        job.signal(self.victim, SIGKILL);
        let killed = Instant::now();

        let survivors = || (0..self.size).filter(|rank| *rank != self.victim);
        let awake = survivors().filter(|rank| Some(*rank) != self.sleeper);
        awake.for_each(|rank| job.await_output(rank, "returned"));
        let latency = killed.elapsed();
        if let Some(sleeper) = self.sleeper {
            job.signal(sleeper, SIGCONT);
            job.await_output(sleeper, "returned");
        }
        survivors().for_each(|rank| job.signal(rank, SIGUSR1));
        assert!(survivors().all(|rank| job.wait(rank).success()), "{}", job.transcript());
        Some((latency, survivors().any(|rank| !job.output(rank).contains("started"))))
    }

    fn rank(&self, mut config: Config) -> Result<()> {
        (config.provider, config.protocol) = (Some(self.provider.clone()), self.protocol);
        let may_go = catch_sigusr1();
        let room = match self.work {
            Work::Rounds => ROOM,
            Work::Alltoalls { block, open } => block * self.size * open,
        };
        println!("starting");
        let joined = fabcoll::init_with(config).and_then(|world| {
            println!("started");
            Ok((world.alloc(room)?, world.alloc(room)?, world))
        });
        let (mut shared_input, mut shared_output, world) = match joined {
            Ok(joined) => joined,
            Err(error) => {
                self.check(&error);
                println!("returned");
                return Ok(());
            }
        };
        let (mut own_input, mut own_output) = (vec![0; room], vec![0; room]);
        let (input, output): (&mut [u64], &mut [u64]) = if self.has_shared_buffers {
            (&mut shared_input, &mut shared_output)
        } else {
            (&mut own_input, &mut own_output)
        };
        let mut rounds = (0..).map(|round| match self.work {
            Work::Rounds => work::round(&world, self.seed << 32 | round, input, output),
            Work::Alltoalls { open, .. } => {
                if round == 0 {
                    world.alltoall(&input[..self.size], &mut output[..self.size])?;
                    println!("connected");
                }
                alltoalls(&world, open, input, output)
            }
        });
        self.check(&rounds.find_map(Result::err).unwrap());
        input.fill(MINE_AGAIN);
        output.fill(MINE_AGAIN);
        self.check(&world.barrier().unwrap_err());
        println!("returned");
        while self.stays && !may_go.load(Ordering::Relaxed) {
            sleep(Duration::from_millis(2));
        }
        let mut all = std::hint::black_box(input).iter().chain(std::hint::black_box(output).iter());
        assert!(all.all(|value| *value == MINE_AGAIN), "a buffer changed after its call had returned");
        Ok(())
    }

    fn check(&self, error: &Error) {
        assert_names(error, self.victim);
    }
}

fn alltoalls(world: &Communicator, open: usize, input: &[u64], output: &mut [u64]) -> Result<()> {
    if open == 1 {
        return world.alltoall(input, output);
    }
    let each = input.len() / open;
    world.scope(|scope| {
        let calls =
            input.chunks(each).zip(output.chunks_mut(each)).map(|(from, to)| call::alltoall(from, to));
        let requests = calls.map(|call| Ok(scope.start(call)?)).collect::<Result<Vec<_>>>()?;
        requests.into_iter().try_for_each(|request| Ok(request.wait().map(drop)?))
    })
}

#[track_caller]
fn assert_names(error: &Error, victim: usize) {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_eq!((error.kind(), error.rank()), (ErrorKind::PeerFailed, Some(victim)), "{error}");
    assert!(error.to_string().contains(&format!("rank {victim} on {}", host.trim())), "{error}");
}

fn catch_sigusr1() -> &'static AtomicBool {
    static CAUGHT: AtomicBool = AtomicBool::new(false);
    extern "C" fn catch(_: i32) {
        CAUGHT.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::signal(SIGUSR1, catch as *const () as libc::sighandler_t) };
    &CAUGHT
}

fn number_in(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |number| number.parse().unwrap())
}

fn kill_at_random(seeds: Range<u64>) -> Vec<(Duration, bool)> {
    seeds.filter_map(|seed| Trial::new(seed).run()).collect()
}

#[test]
fn survivors_name_the_dead_rank_and_keep_their_buffers() {
    assert_eq!(kill_at_random(0..12).len(), 12);
}

#[test]
#[ignore = "takes minutes, and its time limit needs an idle machine; ci/checks/deaths runs it"]
fn two_hundred_kills() {
    let first = number_in("FABCOLL_TEST_SEED", 0);
    let mut trials = kill_at_random(first..first + 200);
    trials.sort();
    let in_start_up = trials.iter().filter(|(_, was_starting)| *was_starting).count();
    let (median, longest) = (trials[100].0, trials[199].0);
    println!(
        "200 kills, {in_start_up} in start-up: all knew after {median:?} (median), {longest:?} (longest)"
    );
    assert!(longest < Duration::from_secs(2));
}

#[test]
fn survivors_outlive_transfers_that_are_cut_short() {
    (0..8).for_each(|seed| _ = Trial::in_alltoalls(seed, "tcp;ofi_rxm").run());
}

#[test]
#[ignore = "takes minutes; ci/checks/deaths runs it on each provider"]
fn kills_in_alltoalls() {
    let provider = std::env::var("FABRIC_TEST_PROVIDER").unwrap_or_else(|_| "tcp;ofi_rxm".to_owned());
    let (first, kills) = (number_in("FABCOLL_TEST_SEED", 0), number_in("FABCOLL_TEST_KILLS", 500));
    let trials = (first..first + kills).filter_map(|seed| Trial::in_alltoalls(seed, &provider).run());
    let longest = trials.map(|(latency, _)| latency).max().unwrap();
    println!("{kills} kills on {provider}: all knew after {longest:?} (longest)");
}

#[test]
fn a_rank_that_dies_before_init_is_named() {
    let job = Ranks::new(3).spawn(&[], |rank, config| {
        if rank != 1 {
            assert_names(&fabcoll::init_with(config).unwrap_err(), 1);
        }
        Ok(())
    });
    job.unwrap().expect_success();
}

#[test]
fn a_death_while_the_others_close_is_named() {
    let job = Ranks::new("2+1").spawn(&[], |rank, config| {
        let world = fabcoll::init_with(config)?;
        if rank == 0 {
            // Long enough for the others to have started, though nothing depends on that.
            sleep(Duration::from_millis(200));
            std::process::exit(3);
        }
        assert_names(&world.close().unwrap_err(), 0);
        Ok(())
    });
    let mut job = job.unwrap();
    assert!(job.wait(1).success() && job.wait(2).success(), "{}", job.transcript());
}

/// Rounds until rank 0 gets SIGUSR1.
fn work_until_told(world: &Communicator) -> Result<()> {
    let (is_told, mut is_over) = (catch_sigusr1(), [false]);
    let (mut input, mut output) = (vec![0; ROOM], vec![0; ROOM]);
    println!("started");
    for seed in 0.. {
        work::round(world, seed, &mut input, &mut output)?;
        is_over[0] = is_told.load(Ordering::Relaxed);
        world.bcast(&mut is_over, 0)?;
        if is_over[0] {
            break;
        }
    }
    Ok(())
}

fn stop_a_rank_for(pause: Duration, stall_warning: Duration) -> Processes {
    let ranks = Ranks::new("2+2").time_limit(pause + Duration::from_secs(120));
    let job = ranks.spawn(&[], |_, mut config| {
        config.stall_warning = stall_warning;
        let world = fabcoll::init_with(config)?;
        work_until_told(&world).and_then(|()| world.close())
    });
    let mut job = job.unwrap();
    (0..4).for_each(|rank| job.await_output(rank, "started"));
    job.signal(2, SIGSTOP);
    sleep(pause);
    job.await_output(0, "no progress");
    job.signal(2, SIGCONT);
    job.signal(0, SIGUSR1);
    job.expect_success();
    job
}

#[test]
fn a_stopped_rank_is_waited_for() {
    stop_a_rank_for(Duration::from_secs(1), Duration::from_millis(500));
}

#[test]
#[ignore = "takes over a minute; ci/checks/deaths runs it"]
fn a_rank_stopped_for_a_minute_is_waited_for() {
    let job = stop_a_rank_for(Duration::from_secs(65), Config::default().stall_warning);
    println!("{}", job.transcript());
    assert!(job.transcript().contains("rank 2 on "));
}

#[test]
fn watching_takes_few_sockets() {
    Ranks::new(30).run_processes(|_| {
        let targets = std::fs::read_dir("/proc/self/fd").unwrap().flat_map(|entry| entry?.path().read_link());
        let sockets = targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count();
        // At most eleven links, the listener and the launcher's.
        assert!((4..=13).contains(&sockets), "{sockets} sockets");
        Ok(())
    });
}
