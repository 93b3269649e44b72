//! A report, for people and for programs.

use std::fmt;

use fabcoll::tools::Bytes;
use serde_json::json;

use super::Report;
use super::groups::{Group, likeness};
use super::survey::{Choice, Offer, Survey};
use crate::words::{counted, host_list, row};

/// The table describes this many groups, and only names the hosts of the others.
const MOST_GROUPS: usize = 10;

pub fn table(report: &Report) -> String {
    let mut text =
        row("fabcoll", &[env!("CARGO_PKG_VERSION")]) + &row("launcher", &[either(&report.launcher)]);
    text.extend(report.profile.iter().map(|profile| row("profile", &[either(profile)])));
    let (shown, hidden) = report.groups.split_at(report.groups.len().min(MOST_GROUPS));
    let [usual, others @ ..] = shown else { return text };
    if report.ranks() == 1 {
        return text + &row("host", &usual.hosts) + &sections(&usual.survey).concat();
    }

    let kinds =
        if others.is_empty() { "all alike".into() } else { format!("in {} groups", report.groups.len()) };
    text += &row(
        "job",
        &[format!("{} on {}, {kinds}", counted(report.ranks(), "rank"), counted(report.hosts(), "host"))],
    );
    text += &heading(usual, "");
    text += &sections(&usual.survey).concat();
    let expected = likeness(&usual.survey);
    for group in others {
        text += &heading(group, ", unlike the first group in these");
        let differs = likeness(&group.survey).into_iter().zip(&expected).map(|(own, usual)| own != *usual);
        text.extend(
            sections(&group.survey)
                .into_iter()
                .zip(differs)
                .filter_map(|(it, differs)| differs.then_some(it)),
        );
    }
    if !hidden.is_empty() {
        let hosts = host_list(hidden.iter().flat_map(Group::names));
        text += &format!("\n{}, which --json describes: {hosts}\n", counted(hidden.len(), "more group"));
    }
    text
}

fn heading(group: &Group, remark: &str) -> String {
    let (hosts, ranks) = (counted(group.hosts.len(), "host"), counted(group.ranks, "rank"));
    let addresses = match &group.hosts[..] {
        [first, _, ..] => format!("; the addresses are {first}'s"),
        _ => String::new(),
    };
    format!("\n{}: {hosts} with {ranks}{remark}{addresses}\n", host_list(group.names()))
}

/// The rows that are compared together. Every survey has as many, and those that it did not reach are empty.
pub fn sections(survey: &Survey) -> Vec<String> {
    let listed = |label, values: Vec<String>| match (&values[..], &survey.error) {
        ([], None) => row(label, &["none"]),
        _ => row(label, &values),
    };
    let interfaces = survey.interfaces.iter().map(|it| format!("{} ({})", it.name, it.address));
    let locked_memory =
        survey.locked_memory_bytes.map_or("unlimited".into(), |bytes| Bytes(bytes).to_string());
    let libfabric = survey.libfabric.iter().map(|it| format!("{}, {}", it.version, it.path));
    vec![
        listed("interfaces", interfaces.collect()),
        row("locked memory", &[locked_memory]),
        listed("libfabric", libfabric.collect()),
        listed("providers", survey.providers.iter().map(describe).collect()),
        row("on one node", &["shared memory"]),
        survey.pretended_nodes.iter().map(|it| choice("pretended nodes", it)).collect(),
        survey.between_hosts.iter().map(|it| choice("between hosts", it)).collect(),
        row("  wire format", survey.protocol().as_slice()),
        row("error", survey.error.as_slice()),
    ]
}

fn choice(label: &str, choice: &Choice) -> String {
    match choice {
        Choice::Made { offer, reasons, warning, .. } => {
            row(label, &[offer.to_string()])
                + &row("  because", reasons)
                + &row("  warning", warning.as_slice())
        }
        Choice::Impossible { error } => row(label, &[format!("unusable: {error}")]),
    }
}

fn describe(offer: &Offer) -> String {
    let kind = if offer.hardware { "hardware" } else { "software" };
    format!("{offer}: {kind}{}", if offer.one_sided_writes { ", one-sided writes" } else { "" })
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.provider, self.adapter)?;
        self.address.map_or(Ok(()), |address| write!(f, " ({address})"))
    }
}

fn either(outcome: &Result<String, String>) -> String {
    outcome.clone().unwrap_or_else(|error| format!("unusable: {error}"))
}

pub fn json(report: &Report) -> String {
    let named = |name: &str, outcome: &Result<String, String>| match outcome {
        Ok(value) => json!({ name: value }),
        Err(error) => json!({ "error": error }),
    };
    let group = |group: &Group| {
        let mut fields = json!(group.survey);
        fields["hosts"] = json!(group.hosts);
        fields["ranks"] = json!(group.ranks);
        fields["usable"] = json!(report.admits(group));
        fields
    };
    let document = json!({
        "version": 1,
        "fabcoll": env!("CARGO_PKG_VERSION"),
        "launcher": named("description", &report.launcher),
        "profile": report.profile.as_ref().map(|profile| named("path", profile)),
        "usable": report.fault().is_none(),
        "groups": Vec::from_iter(report.groups.iter().map(group)),
    });
    format!("{document:#}\n")
}

#[cfg(test)]
mod tests {
    use super::super::groups::{self, Node};
    use super::super::survey::{Interface, Libfabric};
    use super::*;

    fn node(index: u32) -> Node {
        let address = std::net::Ipv4Addr::from(0x0a00_0001 + index).into();
        let offer = |provider: &str, adapter: String, hardware| Offer {
            provider: provider.into(),
            adapter,
            address: Some(address),
            hardware,
            one_sided_writes: true,
        };
        let verbs = offer("verbs;ofi_rxm", "mlx5_0".into(), true);
        let reasons = vec!["mlx5_0 (200 Gb/s InfiniBand): taken".into()];
        let survey = Survey {
            interfaces: vec![Interface { name: "ib0".into(), address }],
            libfabric: Some(Libfabric { version: "2.1".into(), path: "/lib/libfabric.so.1".into() }),
            providers: vec![verbs.clone(), offer("tcp", format!("veth{index:x}"), false)],
            between_hosts: Some(Choice::Made {
                offer: verbs,
                protocol: "rxm 2".into(),
                reasons,
                warning: None,
            }),
            ..Survey::default()
        };
        Node { host: format!("n{index:04}"), ranks: 128, survey }
    }

    fn report(nodes: Vec<Node>) -> Report {
        Report { launcher: Ok("PMIx".into()), profile: None, groups: groups::of(nodes) }
    }

    #[test]
    fn four_thousand_hosts_fit_a_screen_and_the_odd_ones_stand_out() {
        let mut nodes = Vec::from_iter((0..4000).map(node));
        for index in [0, 17] {
            let Some(Choice::Made { reasons, .. }) = &mut nodes[index].survey.between_hosts else { panic!() };
            reasons[0] = reasons[0].replace("200", "50");
        }
        nodes[3000].survey = Survey { error: Some("no libfabric".into()), ..Survey::default() };
        let report = report(nodes);
        let text = table(&report);
        let parts = Vec::from_iter(text.split("\n\n"));
        assert!(parts[0].ends_with("512000 ranks on 4000 hosts, in 3 groups"), "{text}");
        assert!(
            parts[1].starts_with("n[0001-0016,0018-2999,3001-3999]: 3997 hosts with 511616 ranks"),
            "{text}"
        );
        assert_eq!(
            parts[2],
            "n3000: 1 host with 128 ranks, unlike the first group in these\nerror            no libfabric"
        );
        assert!(parts[3].starts_with("n[0000,0017]: 2 hosts") && parts[3].contains("(50 Gb/s"), "{text}");
        assert!(parts[3].lines().count() == 3 && text.lines().count() < 24, "{text}");
        assert_eq!(report.fault().unwrap(), "a job would fail on n3000");
    }

    #[test]
    fn only_the_json_describes_every_one_of_many_groups() {
        let mut nodes = Vec::from_iter((0..50).map(node));
        nodes
            .iter_mut()
            .zip(1..)
            .for_each(|(node, limit)| node.survey.locked_memory_bytes = Some(limit << 20));
        let report = report(nodes);
        assert!(table(&report).ends_with("\n40 more groups, which --json describes: n[0010-0049]\n"));
        let document: serde_json::Value = serde_json::from_str(&json(&report)).unwrap();
        assert_eq!(document["groups"][49]["hosts"], json!(["n0049"]));
    }
}
