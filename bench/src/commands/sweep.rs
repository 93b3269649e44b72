//! `sweep`: how far selection is from the best forced algorithm.

use anyhow::{Context, Result};
use fabcoll::raw::{self, Selector};
use fabcoll::tools::Profile;
use fabcoll_algorithms::Model;

use super::session::Trial;
use crate::cli::Forcing;
use crate::job::BenchJob;
use crate::results::{Kind, Point};

pub struct Selectors {
    default: Selector,
    tuned: Option<Selector>,
}

impl Selectors {
    pub fn new(job: &BenchJob, sweep: &Forcing) -> Result<Self> {
        let default = raw::selector(&job.world);
        let provider = raw::provider(&job.world);
        let own = sweep.profile.as_ref().filter(|_| job.rank() == 0).map(|path| {
            let profile = Profile::read(path)?;
            profile.warn_if_foreign(path, provider);
            anyhow::Ok(profile.model)
        });
        let model: Option<Model> = job.allgather(&own.transpose()?)?.swap_remove(0);
        let tuned =
            model.map(|model| Selector { model: as_it_runs(model, &default.model), ..default.clone() });
        Ok(Self { default, tuned })
    }

    pub fn take(&self, trial: &mut Trial, sweep: &Forcing) -> Result<Point> {
        let best_informed = self.tuned.as_ref().unwrap_or(&self.default);
        let mut baselines = Vec::new();
        for name in names(trial, best_informed, sweep) {
            let mut selector = best_informed.clone();
            selector.forced.set(trial.shape.case.collective, &name).context("bad --algorithms")?;
            baselines.push((Kind::Forced, trial.ours.selected_by(name.trim(), selector)));
        }
        baselines
            .extend(self.tuned.clone().map(|tuned| (Kind::Tuned, trial.ours.selected_by("tuned", tuned))));
        let point = trial.run(trial.ours.selected_by("fabcoll", self.default.clone()), baselines);
        raw::set_selector(&trial.job.world, self.default.clone());
        point
    }
}

/// A profile's costs, with the protocols and the cores of the job that is `running`, since those stay as they are.
fn as_it_runs(mut profile: Model, running: &Model) -> Model {
    profile.fill_in_from(running);
    let Model { ranks_per_core, eager_limit, medium_limit, one_sided, registers, gathers, .. } = *running;
    Model { ranks_per_core, eager_limit, medium_limit, one_sided, registers, gathers, ..profile }
}

fn names(trial: &Trial, selector: &Selector, sweep: &Forcing) -> Vec<String> {
    if !sweep.algorithms.is_empty() {
        return sweep.algorithms.clone();
    }
    let mut candidates = selector.candidates(&trial.ours.problem(&raw::layout(&trial.job.world)));
    candidates.truncate(sweep.candidates.map_or(usize::MAX, |most| most as usize));
    candidates.iter().map(|choice| choice.algorithm.to_string()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_changes_the_costs_but_not_the_protocols_that_run() {
        let running = Model { ranks_per_core: 4.0, ..Model::tcp() };
        let profile = Model {
            latency: 1.0,
            eager_limit: 160,
            medium_limit: 1 << 20,
            zero_copy_overhead: 0.0,
            one_sided: true,
            registers: true,
            gathers: false,
            ..Model::tcp()
        };
        assert_eq!(as_it_runs(profile, &running), Model { latency: 1.0, ..running });
    }
}
