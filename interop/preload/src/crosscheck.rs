//! `FABCOLL_CROSSCHECK`: runs each call on the host MPI too, and compares. The program gets fabcoll's result.
//!
//! Two orders of adding `p` terms differ by less than `p` epsilon times the sum of the terms' magnitudes
//! (Higham, "Accuracy and Stability of Numerical Algorithms", chapter 4); products obey a relative bound.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fabcoll::Collective::{ReduceScatter, ReduceScatterv};
use fabcoll::Communicator;
use fabcoll::raw::{self, ElementType, Verdict};
use fabcoll_base::system::float::with_default_environment;
use fabcoll_host_mpi::{Comm, Mpi, Operator, Request};

use crate::arguments::{Form, OnHost};
use crate::checked::Checked;
use crate::datatypes;
use crate::outcome::{Result, tell};
use crate::race::{Library, Race};
use crate::staging::{Packed, Staging};

/// How many differences a rank describes; later ones are only counted.
const DESCRIBED: u64 = 10;

static DIFFERED: AtomicU64 = AtomicU64::new(0);

/// Makes a blocking call in both libraries in this `order`, each in the program's buffers.
///
/// # Safety
/// As for [`Staging::new`]; `on_fabcoll` and `on_host` make that call.
#[cold]
pub unsafe fn run(
    call: &Checked,
    communicator: &Communicator,
    order: [Library; 2],
    on_fabcoll: impl Fn() -> Result<()>,
    on_host: OnHost,
) -> Result<()> {
    let mut race = Race::begin(call, communicator)?;
    // SAFETY: the caller's promise.
    let (mut judge, mut before) = unsafe { (Judge::new(call)?, Staging::new(call, true)?) };
    before.fill()?;
    judge.weigh(&before);
    // The output may hold input, whether or not fabcoll reads it there.
    let original = judge.read_output()?.to_vec();
    let put = |judge: &Judge, bytes: &[u8]| {
        if call.roles.writes_output { judge.output.write(bytes) } else { Ok(()) }
    };
    let is_in_place = call.arguments.data.send.address == call.mpi.in_place();
    let mut results = [Vec::new(), Vec::new()];
    for library in order {
        // A reduce-scatter in place may use all of its input as scratch.
        if let Some(input) = before.input.as_ref().filter(|_| is_in_place) {
            input.write(&input.bytes)?;
        }
        put(&judge, &original)?;
        race.time(library, || match library {
            Library::Fabcoll => on_fabcoll(),
            Library::Host => Ok(call.mpi.check(on_host(std::ptr::null_mut()))?),
        })?;
        results[library as usize] = judge.read_output()?.to_vec();
    }
    let [ours, theirs] = results;
    call.mpi.sum_in_place(call.arguments.comm, &mut judge.magnitudes)?;
    judge.compare(&ours, &theirs)?;
    put(&judge, &ours)?;
    // Freeing long copies takes time too, and is not the call's.
    drop((judge, before, original, ours, theirs));
    race.finish();
    Ok(())
}

/// The host's side of a call that outlives its function. The two libraries run at once, so the host has the
/// program's buffers, and fabcoll has copies of both.
pub struct Shadow {
    judge: Judge,
    comm: Comm,
    is_persistent: bool,
    /// The call itself, and the sum of the magnitudes.
    requests: Vec<Request>,
}

impl Shadow {
    /// # Safety
    /// As for [`Staging::new`].
    pub unsafe fn new(call: &Checked) -> Result<Self> {
        let (comm, is_persistent) = (call.arguments.comm, call.arguments.function.form == Form::Persistent);
        // SAFETY: the caller's promise.
        Ok(Self { judge: unsafe { Judge::new(call)? }, comm, is_persistent, requests: Vec::new() })
    }

    /// Makes the host's requests: before the first start if they are persistent, and otherwise after it.
    pub fn make_requests(&mut self, on_host: OnHost) -> Result<()> {
        let (Judge { mpi, magnitudes, .. }, mut request) = (&mut self.judge, Request::default());
        mpi.check(on_host(&mut request))?;
        self.requests.push(request);
        if !magnitudes.is_empty() {
            // SAFETY: the values never move, and are used only between the requests' runs.
            self.requests
                .push(unsafe { mpi.request_sum(self.comm, &raw mut magnitudes[..], self.is_persistent)? });
        }
        Ok(())
    }

    pub fn start(&mut self, filled: &Staging) -> Result<()> {
        self.judge.weigh(filled);
        Ok(self.requests.iter().try_for_each(|request| self.judge.mpi.start(*request))?)
    }

    /// Compares the host's result with fabcoll's, which is complete, unless the host is still at work.
    pub fn finish(&mut self, ours: &Staging) -> Result<bool> {
        for request in &mut self.requests {
            if !self.judge.mpi.test(request)? {
                return Ok(false);
            }
        }
        self.judge.read_output()?;
        self.judge
            .compare(ours.output.as_ref().map_or(&[], |output| &output.bytes), &self.judge.output.bytes)?;
        Ok(true)
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        if self.is_persistent {
            self.requests.iter().for_each(|request| drop(self.judge.mpi.free_request(*request)));
        } else if self.requests.iter().any(|request| *request != self.judge.mpi.null_request()) {
            // After a failure, the host may still write them.
            std::mem::take(&mut self.judge.magnitudes).leak();
        }
    }
}

/// Knows how far one call's results may differ.
struct Judge {
    mpi: &'static Mpi,
    name: &'static str,
    ranks: usize,
    output: Packed,
    kind: Kind,
    /// Of the input's numbers, and then their sums over the ranks. Empty unless they are floating-point.
    magnitudes: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Kind {
    Exact,
    Unreadable,
    /// `parts` numbers make an element, and the output stems from the input's numbers from `first` on.
    Rounded {
        float: Float,
        parts: usize,
        first: usize,
        operator: Option<Operator>,
    },
}

impl Judge {
    unsafe fn new(call: &Checked) -> Result<Self> {
        use ElementType::*;
        let (mpi, function, data) = (call.mpi, call.arguments.function, call.arguments.data);
        let scatters = matches!(function.collective, ReduceScatter | ReduceScatterv);
        // SAFETY: the caller vouches for the lists.
        let (output, own_start) = unsafe {
            (
                Packed::new(call, call.roles.output, call.blocks[1])?,
                if scatters { data.send.start_of(call.rank) } else { 0 },
            )
        };
        let rounded = |float, parts| Kind::Rounded {
            float,
            parts,
            first: own_start as usize * parts,
            operator: mpi.operator(data.op),
        };
        let kind = match call.bound.map(|_| datatypes::describe(mpi, data.send.datatype)).transpose()? {
            None => Kind::Exact,
            Some((datatype, _)) => match datatype.element {
                Some(F32) => rounded(Float::Single, 1),
                Some(F64) => rounded(Float::Double, 1),
                Some(Complex32) => rounded(Float::Single, 2),
                Some(Complex64) => rounded(Float::Double, 2),
                Some(_) => Kind::Exact,
                None => Kind::Unreadable,
            },
        };
        let numbers = match kind {
            Kind::Rounded { float, .. } => call.input.unwrap_or(call.output).bytes / float as usize,
            _ => 0,
        };
        Ok(Self {
            mpi,
            name: function.reported(),
            ranks: call.ranks,
            output,
            kind,
            magnitudes: vec![0.0; numbers],
        })
    }

    /// Notes the magnitudes of what the call is about to read.
    fn weigh(&mut self, filled: &Staging) {
        if let (Kind::Rounded { float, .. }, Some(input)) =
            (self.kind, filled.input.as_ref().or(filled.output.as_ref()))
        {
            self.magnitudes
                .iter_mut()
                .zip(float.read(&input.bytes))
                .for_each(|(to, number)| *to = number.abs());
        }
    }

    fn read_output(&mut self) -> Result<&[u8]> {
        self.output.fill()?;
        Ok(&self.output.bytes)
    }

    fn compare(&self, ours: &[u8], theirs: &[u8]) -> Result<()> {
        let difference = with_default_environment(|| self.first_difference(ours, theirs));
        raw::note_verdict(match (&difference, self.kind) {
            (Some(_), _) => Verdict::Differed,
            (None, Kind::Unreadable) if ours != theirs => Verdict::Undecided,
            (None, _) => Verdict::Agreed,
        });
        if let Some(difference) = difference
            && DIFFERED.fetch_add(1, Relaxed) < DESCRIBED
        {
            let (rank, name, bytes) = (self.mpi.rank(self.mpi.world())?, self.name, ours.len());
            tell(format_args!("crosscheck: rank {rank}: {name} of {bytes} bytes differs at {difference}"));
        }
        Ok(())
    }

    fn first_difference(&self, ours: &[u8], theirs: &[u8]) -> Option<String> {
        let at = ours.iter().zip(theirs).position(|(ours, theirs)| ours != theirs)?;
        let Kind::Rounded { float, parts, first, operator } = self.kind else {
            return matches!(self.kind, Kind::Exact)
                .then(|| format!("byte {at}: fabcoll {:#04x}, host {:#04x}", ours[at], theirs[at]));
        };
        let (ours, theirs, magnitudes) = (float.read(ours), float.read(theirs), &self.magnitudes[first..]);
        let modulus =
            |at: usize| theirs[at - at % parts..][..parts].iter().map(|part| part.abs()).sum::<f64>();
        let scale = |at| match operator {
            Some(Operator::Sum) => magnitudes[at],
            Some(Operator::Product) => 4.0 * modulus(at),
            Some(_) => 0.0,
            None => magnitudes[at] + 4.0 * modulus(at),
        };
        let agree = |at: usize| {
            let gap = (ours[at] - theirs[at]).abs();
            let same = ours[at] == theirs[at] || (ours[at].is_nan() && theirs[at].is_nan());
            same || (gap.is_finite() && gap <= self.ranks as f64 * float.epsilon() * scale(at))
        };
        let at = (0..ours.len()).find(|&at| !agree(at))?;
        Some(format!("element {}: fabcoll {:e}, host {:e}", at / parts, ours[at], theirs[at]))
    }
}

#[derive(Clone, Copy)]
enum Float {
    Single = 4,
    Double = 8,
}

impl Float {
    fn read(self, bytes: &[u8]) -> Vec<f64> {
        match self {
            Self::Single => bytes.as_chunks().0.iter().map(|&one| f32::from_ne_bytes(one).into()).collect(),
            Self::Double => bytes.as_chunks().0.iter().map(|&one| f64::from_ne_bytes(one)).collect(),
        }
    }

    fn epsilon(self) -> f64 {
        match self {
            Self::Single => f32::EPSILON.into(),
            Self::Double => f64::EPSILON,
        }
    }
}
