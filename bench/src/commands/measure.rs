//! The default command and `compare`: a call, beside whatever it can be held against.

use anyhow::Result;

use super::session::{self, Trial};
use crate::cli::Options;
use crate::job::BenchJob;
use crate::results::Kind;
use crate::sides::bare::Bare;
use crate::sides::in_mpi;

pub fn run(job: &BenchJob, command: &str, options: &Options) -> Result<()> {
    let bare = Bare::open(job)?;
    session::run(job, command, options, |trial: &mut Trial| {
        let shape = trial.shape;
        let (mut baselines, mut layer) = (Vec::new(), None);
        if let Some(mpi) = job.mpi() {
            let grid =
                job.torus().and_then(|torus| torus.theirs).filter(|_| shape.case.collective.follows_graph());
            baselines
                .extend(mpi.contenders(shape, options.op, grid)?.into_iter().map(|way| (Kind::Mpi, way)));
            layer = mpi.layer(shape, options.op, grid)?;
        }
        let plain = trial.ours.with(in_mpi(options.op))?;
        if options.op != plain.op && shape.case.collective.reduces() {
            baselines.push((Kind::Reference, plain.contender("plain sum")));
        }
        if let Some(bare) = &bare {
            // SAFETY: the trial calls contenders on its own buffers between barriers, and drops them before it returns.
            let ways = unsafe { bare.contenders(shape, &plain, &trial.buffers) }?;
            baselines.extend(trial.fastest(ways)?.map(|way| (Kind::Reference, way)));
        }
        trial.run(layer.unwrap_or_else(|| trial.ours.contender("fabcoll")), baselines)
    })
}
