//! The words and the table for what `links` measured, shared by the run and the report.

use super::columns::{size, three_digits};
use crate::links::Links;
use crate::statistics::median;

pub fn headline(links: &Links) -> String {
    let (nodes, measured) = (links.hosts.len(), links.pairs.len());
    let verdict = match links.slow.len() {
        0 if nodes < 3 => "It takes three nodes for one to stand out.".into(),
        0 if links.unconfirmed > 0 => "Nothing is confirmed as slow.".into(),
        0 => "Nothing stands out.".into(),
        1 => "One stands out:".into(),
        count => format!("{count} stand out:"),
    };
    let doubt = match links.unconfirmed {
        0 => String::new(),
        count => format!(
            " {count} suspects are unconfirmed, as they were too many to measure again; try fewer nodes."
        ),
    };
    format!(
        "Measured {measured} of {} pairs.{doubt} The usual latency is {} us, and the usual bandwidth {} MB/s at {}. {verdict}",
        nodes * (nodes - 1) / 2,
        three_digits(links.usual.latency_us),
        three_digits(links.usual.mb_per_s),
        size(links.bytes),
    )
}

/// The headings, and then each host's medians over its partners.
pub fn host_rows(links: &Links) -> Vec<[String; 4]> {
    let mut figures = vec![Vec::new(); links.hosts.len()];
    for pair in &links.pairs {
        for end in 0..2 {
            figures[pair.nodes[end]].push([pair.latency_us, pair.mb_per_s[end], pair.mb_per_s[1 - end]]);
        }
    }
    let rows =
        links.hosts.iter().zip(figures).filter(|(_, figures)| !figures.is_empty()).map(|(host, figures)| {
            let column = |index: usize| three_digits(median(figures.iter().map(|of_pair| of_pair[index])));
            [host.clone(), column(0), column(1), column(2)]
        });
    [["host", "latency us", "sends MB/s", "receives MB/s"].map(String::from)]
        .into_iter()
        .chain(rows)
        .collect()
}
