//! The default command and `compare`: a call, beside whatever it can be held against.

use anyhow::Result;
use fabcoll::Op;

use super::session::{self, Trial};
use crate::cli::Options;
use crate::job::Job;
use crate::results::Kind;
use crate::sides::bare;
use crate::sides::ours::Ours;

pub fn run(job: &Job, command: &str, options: &Options) -> Result<()> {
    let link = bare::Link::open(job)?;
    session::run(job, command, options, |trial: &mut Trial| {
        let shape = trial.shape;
        let (mut baselines, mut layer) = (Vec::new(), None);
        if let Some(mpi) = job.mpi() {
            baselines.push((Kind::Mpi, mpi.contender(shape)?));
            layer = mpi.layer(shape)?;
        }
        let plain = Ours::new(&job.world, shape, Op::Sum)?;
        if options.op() == Op::ExactSum && shape.case.collective.reduces() {
            baselines.push((Kind::Reference, plain.blocking("plain sum")));
        }
        if let Some(link) = &link {
            // SAFETY: the trial calls contenders on its own buffers, and drops them before it returns.
            let ways = unsafe { bare::contenders(link, shape, &plain.reduction, &trial.buffers) }?;
            baselines.extend(trial.fastest(ways)?.map(|way| (Kind::Reference, way)));
        }
        trial.run(layer.unwrap_or_else(|| trial.ours.blocking("fabcoll")), baselines)
    })
}
