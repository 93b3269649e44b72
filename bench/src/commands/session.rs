//! Walks the collectives and sizes, prints the table and writes the results.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use fabcoll::{Collective, raw};

use super::machine;
use crate::cli::Options;
use crate::host_mpi::HostMpi;
use crate::job::BenchJob;
use crate::method::{Buffers, Case, Contender, Effort, Sampler, Samples, Shape};
use crate::report::columns::{cells, size};
use crate::report::merge::Row;
use crate::results::{Baseline, Kind, Machine, Point, Results, Setting, Timing};
use crate::sides::bound::link_bound;
use crate::sides::ours::Ours;
use crate::statistics::{NOISY_BEYOND, Ratio};

/// One collective at one size, ready to be timed.
pub struct Trial<'a, 'job> {
    pub job: &'job BenchJob,
    pub options: &'a Options,
    pub shape: &'a Shape,
    pub ours: Ours<'a>,
    sampler: &'a mut Sampler<'job>,
    pub buffers: Buffers,
}

impl Trial<'_, '_> {
    /// Picks the fastest in a brief race. Its time there is not kept, since a winner has had luck.
    pub fn fastest<'c>(&mut self, mut contenders: Vec<Contender<'c>>) -> Result<Option<Contender<'c>>> {
        if contenders.len() < 2 {
            return Ok(contenders.pop());
        }
        let effort = self.sampler.effort;
        let time = effort.time / 4;
        self.sampler.effort = Effort { time, least_samples: effort.least_samples.min(3), ..effort };
        let samples = self.sampler.measure(self.shape, &mut self.buffers, &mut contenders, |_| true);
        self.sampler.effort = effort;
        Ok(fastest_of(&samples?, 0..contenders.len()).map(|index| contenders.swap_remove(index)))
    }

    /// Times `ours` and the baselines in turn.
    pub fn run<'c>(&mut self, ours: Contender<'c>, baselines: Vec<(Kind, Contender<'c>)>) -> Result<Point> {
        let choice = self.ours.choice(&self.buffers)?;
        let (kinds, mut contenders): (Vec<_>, Vec<_>) = baselines.into_iter().unzip();
        contenders.push(ours);
        let (own, precision) = (kinds.len(), self.options.precision);
        let suffice = |samples: &Samples| {
            let is_narrow =
                |index| samples.ratio(index, own).interval.is_some_and(|it| it.is_within(precision));
            !samples.is_disturbed && quoted(samples, &kinds).all(is_narrow)
        };
        let samples = self.sampler.measure(self.shape, &mut self.buffers, &mut contenders, suffice)?;
        let timed = kinds.iter().zip(contenders).enumerate().map(|(index, (&kind, contender))| {
            let timed = baseline(kind, contender.name, samples.timing(index), samples.ratio(index, own));
            Baseline { way: contender.way, ..timed }
        });
        let bound = self.link_bound().map(|bound| {
            let speedup = samples.ratio_of_fixed(bound, own);
            baseline(Kind::Reference, "link bound".into(), Timing::computed(bound), speedup)
        });
        Ok(Point {
            collective: self.shape.case.collective.to_string(),
            bytes: self.shape.case.bytes(),
            algorithm: choice.map_or("none".into(), |choice| choice.algorithm.to_string()),
            timing: samples.timing(own),
            disturbed: samples.is_disturbed,
            baselines: timed.chain(bound).collect(),
            figures: Default::default(),
        })
    }

    fn link_bound(&self) -> Option<f64> {
        let rate = self.options.link_rate.filter(|_| !self.options.ragged)?;
        link_bound(self.shape.case.collective, self.shape.case.bytes(), &self.job.ranks_per_node(), rate)
    }
}

fn baseline(kind: Kind, name: String, timing: Timing, speedup: Ratio) -> Baseline {
    Baseline { kind, name, way: None, timing, interval: speedup.interval, noisy: speedup.is_noisy }
}

fn fastest_of(samples: &Samples, contenders: impl Iterator<Item = usize>) -> Option<usize> {
    contenders.min_by(|&a, &b| samples.median(a).total_cmp(&samples.median(b)))
}

/// The baselines whose ratios the table shows.
fn quoted(samples: &Samples, kinds: &[Kind]) -> impl Iterator<Item = usize> {
    let best_forced = fastest_of(samples, (0..kinds.len()).filter(|&index| kinds[index] == Kind::Forced));
    (0..kinds.len()).filter(|&index| !matches!(kinds[index], Kind::Forced | Kind::Part)).chain(best_forced)
}

pub fn run(
    job: &BenchJob,
    command: &str,
    options: &Options,
    mut take: impl FnMut(&mut Trial) -> Result<Point>,
) -> Result<()> {
    ensure!(
        options.root < job.size(),
        "--root is {}, but the ranks are 0 to {}",
        options.root,
        job.size() - 1
    );
    let effort = Effort {
        time: options.time,
        most_time: options.most_time(),
        least_samples: options.samples as usize,
        check_all: options.check,
        read_result: options.read_result,
    };
    let (mut sampler, sizes) = (Sampler::new(job, effort)?, options.sizes()?);
    let torus = options.has_halo().then(|| job.lay_out_torus(&options.grid)).transpose()?;
    let mut log = Log::open(job, command, options, machine(job, sampler.barrier.name())?)?;
    for &collective in &options.collectives {
        for bytes in if collective == Collective::Barrier { &[0][..] } else { &sizes } {
            let case = Case {
                collective,
                element_type: options.element_type,
                count: bytes / options.element_type.size(),
                root: options.root,
                ragged: options.ragged,
                in_place: options.in_place,
                mode: options.mode(),
            };
            let (shape, communicator) = &match torus.filter(|_| collective.follows_graph()) {
                Some(torus) => (case.shape_on_grid(job.rank(), job.size(), torus.neighbors()), &torus.ours),
                None => (case.shape(job.rank(), job.size()), &job.world),
            };
            let (ours, buffers) =
                (Ours::new(communicator, shape, options.op)?, Buffers::new(job, shape, options.alloc)?);
            let point = take(&mut Trial { job, options, shape, ours, sampler: &mut sampler, buffers })?;
            log.iter_mut().try_for_each(|log| log.add(point.clone()))?;
        }
    }
    log.map_or(Ok(()), |log| log.close())
}

/// Rank 0's output.
struct Log<'a> {
    options: &'a Options,
    results: Results,
    headings: String,
}

impl<'a> Log<'a> {
    fn open(job: &BenchJob, command: &str, options: &'a Options, machine: Machine) -> Result<Option<Self>> {
        if job.rank() != 0 {
            return Ok(None);
        }
        options.json.as_deref().map(super::check_writable).transpose()?;
        let results = Results::new(setting(job, command, options), machine);
        let beside = job.mpi().map(|host| format!(" beside {}", host.name)).unwrap_or_default();
        writeln!(io::stdout(), "# {}{beside}\n# {}", results.setting.title(), results.machine)?;
        Ok(Some(Self { options, results, headings: String::new() }))
    }

    fn add(&mut self, point: Point) -> Result<()> {
        let (mut headings, mut values) = (format!("\n{}\n", point.collective), String::new());
        for cell in cells(&Row::new(&[&point]), false) {
            headings += &cell.aligned(&cell.heading);
            values += &cell.aligned(&cell.value);
        }
        if headings != self.headings {
            writeln!(io::stdout(), "{}", headings.trim_end())?;
            self.headings = headings;
        }
        writeln!(io::stdout(), "{}", values.trim_end())?;
        self.results.points.push(point);
        Ok(())
    }

    fn close(self) -> Result<()> {
        self.options.json.iter().try_for_each(|path| self.results.write(path))?;
        write!(io::stdout(), "{}", notes_on_noise(&self.results.points))?;
        let checked =
            if self.options.check { "Every call was" } else { "Each point's first and last calls were" };
        Ok(writeln!(io::stdout(), "\n{checked} checked on every rank: all results are right.")?)
    }
}

/// Says why points are noisy, and what to do about it.
fn notes_on_noise(points: &[Point]) -> String {
    let is_wide = |point: &Point| {
        !point.disturbed && cells(&Row::new(&[point]), false).iter().any(|cell| cell.value.is_noisy())
    };
    let note = |applies: &dyn Fn(&Point) -> bool, text: &str| {
        let found = Vec::from_iter(points.iter().filter(|point| applies(point)));
        found.first().map_or(String::new(), |first| {
            let first = format!("{} of {}", first.collective, size(first.bytes));
            format!("\nNoisy: {} of {} points, first {first}. {text}\n", found.len(), points.len())
        })
    };
    let percent = 100.0 * NOISY_BEYOND;
    note(&|point| point.disturbed, "Something else took a rank's core; run on idle cores.")
        + &note(&is_wide, &format!("A ratio is not known within {percent:.0}%; raise --max-time."))
}

fn setting(job: &BenchJob, command: &str, options: &Options) -> Setting {
    let forced = raw::selector(&job.world).forced.to_string();
    let mut significant = options.significant();
    let dims = job.torus().map_or(Vec::new(), |torus| torus.dims.iter().map(usize::to_string).collect());
    significant.extend((dims.len() > 1).then(|| format!("--grid {}", dims.join("x"))));
    significant.extend(job.mpi().is_some_and(HostMpi::has_layer).then(|| "--preload".into()));
    significant.extend((!forced.is_empty()).then(|| format!("--algorithm {forced}")));
    significant.extend(job.config.profile.as_ref().map(|path| format!("FABCOLL_PROFILE={}", path.display())));
    let (command, label) = (command.to_string(), options.label.clone());
    Setting { command, label, ranks_per_node: job.ranks_per_node(), options: significant }
}
