//! Walks the collectives and sizes, prints the table and writes the results.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use fabcoll::{Collective, raw};

use crate::cli::Options;
use crate::host_mpi::HostMpi;
use crate::job::Job;
use crate::method::{Buffers, Case, Contender, Effort, Sampler, Shape};
use crate::report::columns::cells;
use crate::report::merge::Row;
use crate::results::{Baseline, Kind, Machine, Point, Results, Setting, Timing};
use crate::sides::bound::link_bound;
use crate::sides::ours::Ours;

/// One collective at one size, ready to be timed.
pub struct Trial<'a, 'job> {
    pub job: &'job Job,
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
        self.sampler.effort =
            Effort { time: effort.time / 4, least_samples: effort.least_samples.min(3), ..effort };
        let timings = self.sampler.measure(self.shape, &mut self.buffers, &mut contenders);
        self.sampler.effort = effort;
        let timed = contenders.into_iter().zip(timings?);
        Ok(timed.min_by(|a, b| a.1.median_us.total_cmp(&b.1.median_us)).map(|(contender, _)| contender))
    }

    /// Times `ours` and the baselines in turn.
    pub fn run<'c>(&mut self, ours: Contender<'c>, baselines: Vec<(Kind, Contender<'c>)>) -> Result<Point> {
        let choice = self.ours.choice(&self.buffers)?;
        let (kinds, mut contenders): (Vec<_>, Vec<_>) = baselines.into_iter().unzip();
        contenders.push(ours);
        let timings = self.sampler.measure(self.shape, &mut self.buffers, &mut contenders)?;
        let timed = kinds.iter().zip(contenders).zip(&timings);
        let timed =
            timed.map(|((&kind, contender), &timing)| Baseline { kind, name: contender.name, timing });
        Ok(Point {
            collective: self.shape.case.collective.to_string(),
            bytes: self.shape.case.bytes(),
            algorithm: choice.map_or("none".into(), |choice| choice.algorithm.to_string()),
            timing: timings[kinds.len()],
            baselines: timed.chain(self.link_bound()).collect(),
            figures: Default::default(),
        })
    }

    fn link_bound(&self) -> Option<Baseline> {
        let rate = self.options.link_rate.filter(|_| !self.options.ragged)?;
        let bound = link_bound(
            self.shape.case.collective,
            self.shape.case.bytes(),
            &self.job.ranks_per_node(),
            rate,
        )?;
        Some(Baseline { kind: Kind::Reference, name: "link bound".into(), timing: Timing::computed(bound) })
    }
}

pub fn run(
    job: &Job,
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
    let (time, least_samples) = (options.time, options.samples as usize);
    let mut sampler = Sampler::new(
        job,
        Effort { time, least_samples, check_all: options.check, read_result: options.read_result },
    )?;
    let mut log = Log::open(job, command, options, sampler.barrier.name())?;
    for &collective in &options.collectives {
        let sizes = if collective == Collective::Barrier { &[0][..] } else { &options.sizes };
        for bytes in sizes {
            let case = Case {
                collective,
                count: bytes / size_of::<f32>(),
                root: options.root,
                ragged: options.ragged,
            };
            let shape = &case.shape(job.rank(), job.size());
            let (ours, buffers) =
                (Ours::new(&job.world, shape, options.op())?, Buffers::new(job, shape, options.alloc)?);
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
    fn open(job: &Job, command: &str, options: &'a Options, barrier: &str) -> Result<Option<Self>> {
        if job.rank() != 0 {
            return Ok(None);
        }
        options.json.as_deref().map(super::check_writable).transpose()?;
        let results = Results::new(setting(job, command, options), machine(job, barrier));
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
        let checked =
            if self.options.check { "Every call was" } else { "Each point's first and last calls were" };
        Ok(writeln!(io::stdout(), "\n{checked} checked on every rank: all results are right.")?)
    }
}

fn setting(job: &Job, command: &str, options: &Options) -> Setting {
    let forced = raw::selector(&job.world).forced.to_string();
    let mut significant = options.significant();
    significant.extend(job.mpi().is_some_and(HostMpi::has_layer).then(|| "--preload".into()));
    significant.extend((!forced.is_empty()).then(|| format!("--algorithm {forced}")));
    let (command, label) = (command.to_string(), options.label.clone());
    Setting { command, label, ranks_per_node: job.ranks_per_node(), options: significant }
}

fn machine(job: &Job, barrier: &str) -> Machine {
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Machine {
        fabcoll: env!("CARGO_PKG_VERSION").into(),
        processor: model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into(),
        provider: raw::provider(&job.world).map(String::from),
        barrier: barrier.into(),
    }
}
