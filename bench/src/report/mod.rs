//! `fabcoll-bench report`: tables and plots from the results of several runs.

pub mod columns;
mod heat_map;
pub mod links;
mod markdown;
pub mod merge;
mod plot;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::results::Results;

/// Returns the Markdown. With a `folder`, also writes it there as report.md, beside the plots.
pub fn report(files: &[PathBuf], folder: Option<&Path>) -> Result<String> {
    let runs = files.iter().map(|file| Results::read(file)).collect::<Result<Vec<_>>>()?;
    let all = merge::merge(&runs);
    let mut text = format!("# Benchmark report\n\n{}\n{}", machines(&runs), markdown::summary(&all));
    let mut stems = BTreeSet::new();
    for (setting, links) in runs.iter().filter_map(|run| Some((&run.setting, run.links.as_ref()?))) {
        let title = format!("links: {}", setting.title());
        text += &markdown::links_section(&title, links);
        if let Some(folder) = folder {
            let name = unused_stem(&title, &mut stems) + ".svg";
            write(folder, &name, &heat_map::draw(links, &title)?)?;
            text += &format!("![latency and bandwidth between the nodes]({name})\n\n");
        }
    }
    for series in &all {
        text += &markdown::section(series);
        if let Some(folder) = folder
            && let Some(svg) = plot::draw(series)?
        {
            let name = unused_stem(&format!("{} {}", series.collective, series.setting.title()), &mut stems)
                + ".svg";
            write(folder, &name, &svg)?;
            text += &format!("![time and speed-up against size]({name})\n\n");
        }
    }
    if let Some(folder) = folder {
        write(folder, "report.md", &text)?;
    }
    Ok(text)
}

fn machines(runs: &[Results]) -> String {
    let lines = runs.iter().flat_map(|run| {
        let warning = |warning| format!("Warning for {}: {warning}", run.setting.title());
        run.machine.warnings.iter().map(warning).chain([run.machine.to_string()])
    });
    let lines = lines.map(|line| format!("- {}\n", markdown::escape(&line)));
    BTreeSet::from_iter(lines).into_iter().collect()
}

/// A file name of letters, digits and hyphens.
fn unused_stem(title: &str, used: &mut BTreeSet<String>) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut base = Vec::from_iter(words).join("-").to_lowercase();
    base.truncate(100);
    let mut stem = base.clone();
    for repeat in 2.. {
        if used.insert(stem.clone()) {
            break;
        }
        stem = format!("{base}-{repeat}");
    }
    stem
}

fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}
