//! One rank's part in a case: lays out its buffers, makes the call and checks every byte afterwards.

use std::ops::Range;

use fabcoll::Collective::*;
use fabcoll::call::{self, Blocks, Buffers, Call};
use fabcoll::{Communicator, Operator, Result, SharedBuffer};

use super::case::{Case, Side};
use super::sample::Sample;
use fastrand::Rng;

const GUARD_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Blocking,
    Scoped,
    Started,
    Polled,
    Persistent,
    /// Persistent, and run twice. All ranks must choose it together.
    Repeated,
}

impl Mode {
    pub const ALL: &[Mode] = &[Self::Blocking, Self::Scoped, Self::Started, Self::Polled, Self::Persistent];
    /// Those that leave the call open, so that another can start meanwhile.
    pub const OPEN: &[Mode] = &[Self::Started, Self::Polled, Self::Persistent];
}

/// What is left to do once a call has been made.
pub type Finish<T = ()> = Box<dyn FnOnce() -> T>;

/// The choices that each rank makes for itself.
pub struct Trial<'a> {
    pub communicator: &'a Communicator,
    pub case: Case,
    pub mode: Mode,
    pub random: Rng,
    /// Describes the settings in a failure.
    pub label: String,
}

/// Elements amid guards, in private memory or in memory from `alloc`.
struct Guarded<T> {
    _private: Vec<u128>,
    _shared: Option<SharedBuffer<u128>>,
    all: *mut [T],
    used: Range<usize>,
    /// What `all` should hold after the call; `None` where anything may.
    expected: Vec<Option<T>>,
}

impl<T: Sample> Guarded<T> {
    fn new(trial: &mut Trial, length: usize) -> Self {
        let guard = GUARD_BYTES.div_ceil(size_of::<T>());
        let start = guard + trial.random.usize(..guard);
        let bytes = (start + length + guard) * size_of::<T>();
        let mut private = vec![0; bytes.div_ceil(16)];
        let mut shared =
            (trial.random.u8(..3) == 0).then(|| trial.communicator.alloc(private.len()).unwrap());
        let words: &mut [u128] = shared.as_deref_mut().unwrap_or(&mut private);
        let all: &mut [T] =
            bytemuck::checked::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(words)[..bytes]);
        all.fill_with(|| T::from_bits(trial.random.u64(..), trial.case.op));
        let expected = all.iter().copied().map(Some).collect();
        Self { all, used: start..start + length, expected, _private: private, _shared: shared }
    }

    /// Calls that own their buffers take only slices that are borrowed for ever.
    fn lend(&mut self) -> &'static mut [T] {
        // SAFETY: a trial uses one loan at a time, and ends its call before it checks or drops `self`.
        let all = unsafe { &mut *self.all };
        &mut all[self.used.clone()]
    }

    fn give(&mut self, blocks: &[Range<usize>], value: impl Fn(usize, usize) -> T) {
        let elements = self.lend();
        for (block, range) in blocks.iter().enumerate() {
            range.clone().for_each(|at| elements[at] = value(block, at - range.start));
        }
        self.expect(blocks, |block, index| Some(value(block, index)));
    }

    fn expect(&mut self, blocks: &[Range<usize>], value: impl Fn(usize, usize) -> Option<T>) {
        for (block, range) in blocks.iter().enumerate() {
            for (index, slot) in self.expected[self.used.start..][range.clone()].iter_mut().enumerate() {
                *slot = value(block, index).or(*slot);
            }
        }
    }

    fn check(&self, what: &str) {
        // SAFETY: the call is over.
        for (at, (found, expected)) in unsafe { &*self.all }.iter().zip(&self.expected).enumerate() {
            let index = at as isize - self.used.start as isize;
            let right = expected.is_none_or(|expected| expected == *found);
            assert!(right, "{what}: element {index} of {} is {found:?}, not {expected:?}", self.used.len());
        }
    }
}

/// A side's blocks as the calls take them.
struct Description(Vec<usize>, Option<Vec<usize>>);

impl Description {
    fn of(side: &Side) -> Self {
        let starts = side.blocks.iter().map(|block| block.start).collect();
        Self(side.blocks.iter().map(Range::len).collect(), side.displaced.then_some(starts))
    }

    fn blocks(&self) -> Blocks<'_> {
        self.1.as_ref().map_or(Blocks::from(&self.0), |starts| Blocks::displaced(&self.0, starts))
    }
}

impl Trial<'_> {
    /// Makes the call.
    pub fn begin<T: Sample>(mut self, op: impl Operator<T>) -> Finish {
        let (case, rank) = (self.case, self.communicator.rank());
        let (input, output) = (case.input(rank, &mut self.random), case.output(rank, &mut self.random));
        let (buffers, wait) = match case.is_in_place(rank) {
            true => self.in_place(input, output, op),
            false => self.out_of_place(input.unwrap_or_default(), output.unwrap_or_default(), op),
        };
        let (Self { mode, label, .. }, name) = (self, std::any::type_name::<T>());
        let what = format!("rank {rank}, {mode:?}, {label}, {name}, {case:?}");
        Box::new(move || {
            wait().unwrap_or_else(|error| panic!("{what}: {error}"));
            for (buffer, name) in buffers.iter().zip(["output", "input"]) {
                buffer.check(&format!("{what}: {name}"));
            }
        })
    }

    fn out_of_place<T: Sample>(
        &mut self,
        from: Side,
        to: Side,
        op: impl Operator<T>,
    ) -> (Vec<Guarded<T>>, Finish<Result<()>>) {
        let (case, rank, root) = (self.case, self.communicator.rank(), self.case.root);
        let (mut input, mut output) = (Guarded::new(self, from.length), Guarded::new(self, to.length));
        input.give(&from.blocks, |block, index| case.given(rank, block, index));
        output.expect(&to.blocks, |block, index| case.expected(rank, block, index));
        let (a, b, from, to) = (&*input.lend(), output.lend(), Description::of(&from), Description::of(&to));
        let call = match case.collective {
            Barrier => return (vec![], self.make(call::barrier())),
            Reduce => call::reduce(a, b, op, root),
            Allreduce => call::allreduce(a, b, op),
            Allgather => call::allgather(a, b),
            Allgatherv => call::allgatherv(a, b, to.blocks()),
            Gather => call::gather(a, b, root),
            Gatherv => call::gatherv(a, b, to.blocks(), root),
            Scatter => call::scatter(a, b, root),
            Scatterv => call::scatterv(a, b, from.blocks(), root),
            Alltoall => call::alltoall(a, b),
            Alltoallv => call::alltoallv(a, b, from.blocks(), to.blocks()),
            ReduceScatter => call::reduce_scatter(a, b, op),
            ReduceScatterv => call::reduce_scatterv(a, b, &from.0, op),
            Scan => call::scan(a, b, op),
            Exscan => call::exscan(a, b, op),
            other => panic!("{other} is not covered"),
        };
        (vec![output, input], self.make(call))
    }

    fn in_place<T: Sample>(
        &mut self,
        from: Option<Side>,
        to: Option<Side>,
        op: impl Operator<T>,
    ) -> (Vec<Guarded<T>>, Finish<Result<()>>) {
        let (case, rank, root) = (self.case, self.communicator.rank(), self.case.root);
        let (side, given, results) = match (case.collective, from, to) {
            (_, from, None) => (from.clone().unwrap_or_default(), from.unwrap_or_default().blocks, vec![]),
            (_, None, Some(to)) => (to.clone(), vec![], to.blocks),
            (Scatter | Scatterv, Some(from), _) => (from.clone(), from.blocks, vec![]),
            (ReduceScatter | ReduceScatterv, Some(from), Some(to)) => (from.clone(), from.blocks, to.blocks),
            (Allgather | Allgatherv | Gather | Gatherv, _, Some(to)) => {
                (to.clone(), vec![to.blocks[rank].clone()], to.blocks)
            }
            (_, _, Some(to)) => (to.clone(), to.blocks.clone(), to.blocks),
        };
        let mut buffer = Guarded::new(self, side.length);
        buffer.give(&given, |block, index| case.given(rank, block, index));
        if matches!(case.collective, ReduceScatter | ReduceScatterv) {
            buffer.expected[buffer.used.clone()].fill(None);
        }
        buffer.expect(&results, |block, index| case.expected(rank, block, index));
        let (b, side) = (buffer.lend(), Description::of(&side));
        let call = match case.collective {
            Barrier => return (vec![], self.make(call::barrier())),
            Bcast => call::bcast(b, root),
            Reduce => call::reduce_in_place(b, op, root),
            Allreduce => call::allreduce_in_place(b, op),
            Allgather => call::allgather_in_place(b),
            Allgatherv => call::allgatherv_in_place(b, side.blocks()),
            Gather => call::gather_in_place(b, root),
            Gatherv => call::gatherv_in_place(b, side.blocks(), root),
            Scatter => call::scatter_in_place(b, root),
            Scatterv => call::scatterv_in_place(b, side.blocks(), root),
            Alltoall => call::alltoall_in_place(b),
            Alltoallv => call::alltoallv_in_place(b, side.blocks()),
            ReduceScatter => call::reduce_scatter_in_place(b, op),
            ReduceScatterv => call::reduce_scatterv_in_place(b, &side.0, op),
            Scan => call::scan_in_place(b, op),
            Exscan => call::exscan_in_place(b, op),
            other => panic!("{other} is not covered"),
        };
        (vec![buffer], self.make(call))
    }

    fn make<B: Buffers + 'static>(&self, call: Call<'_, B>) -> Finish<Result<()>> {
        let communicator = self.communicator;
        let begin = || -> Result<Finish<Result<()>>> {
            Ok(match self.mode {
                Mode::Blocking => communicator.run(call).map(|_| Box::new(|| Ok(())))?,
                Mode::Scoped => {
                    communicator.scope(|scope| Ok(scope.start(call).map(drop)?))?;
                    Box::new(|| Ok(()))
                }
                Mode::Started | Mode::Polled => {
                    let (mut request, polled) =
                        (communicator.start(call)?, matches!(self.mode, Mode::Polled));
                    Box::new(move || {
                        while polled && !request.test() {
                            std::thread::yield_now();
                        }
                        Ok(request.wait().map(drop)?)
                    })
                }
                Mode::Persistent => {
                    let mut persistent = communicator.persistent(call)?;
                    drop(persistent.start()?);
                    // A wrong result shows an error, which only another start would report.
                    Box::new(move || {
                        drop(persistent);
                        Ok(())
                    })
                }
                Mode::Repeated => {
                    let mut persistent = communicator.persistent(call)?;
                    let before = persistent.output().to_vec();
                    persistent.run()?;
                    persistent.output().copy_from_slice(&before);
                    persistent.run()?;
                    Box::new(|| Ok(()))
                }
            })
        };
        begin().unwrap_or_else(|error| Box::new(|| Err(error)))
    }
}
