//! Settings as people type them.

use fabcoll_algorithms::Model;
use fabcoll_base::seeded;
use proptest::prelude::*;

use super::units::{parse_duration, parse_size};
use super::variables::VARIABLES;
use super::*;

fn read(variables: &[(&str, &str)]) -> Result<Config> {
    Config::from_variables(variables.iter().map(|(name, value)| (name.into(), value.into())))
}

fn refusal(name: &str, value: &str) -> String {
    let error = read(&[(name, value)]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

#[test]
fn sizes_in_every_spelling() {
    for text in ["65536", "64k", "64K", "64KiB", "64kb", " 64 KB\r", "0.0625M", "65536 bytes"] {
        assert_eq!(parse_size(text).unwrap(), 65536, "{text}");
    }
    assert_eq!(parse_size("1.5g").unwrap(), 3 << 29);
    for text in ["", "k", "-1", "1.5", "1,5M", "64q", "1e3", "0x10", "1.2.3", "99999999T", "nan"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}

#[test]
fn durations_in_every_spelling() {
    for text in ["90", "90s", " 90 S ", "1.5m", "1.5 min", "90000ms", "0.025h", "90 seconds"] {
        assert_eq!(parse_duration(text).unwrap(), Duration::from_secs(90), "{text}");
    }
    assert_eq!(parse_duration(&"9".repeat(400)).unwrap(), FOREVER);
    for text in ["", "s", "-1s", "1:30", "soon"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn case_spaces_and_line_ends_do_not_matter() {
    let config = read(&[
        ("FABCOLL_ALGORITHM", " Allreduce = RING \r"),
        ("FABCOLL_PROTOCOL", "Write "),
        ("FABCOLL_PROVIDER", " TCP"),
        ("FABCOLL_NODE_COPY", "Streamed\r"),
        ("FABCOLL_REPORT", "Yes\r"),
        ("FABCOLL_MPI_SKIP", "MPI_Bcast, ALLTOALL, MPI_Reduce_scatter MPI_Reduce_scatter_block,"),
        ("FABCOLL_TIMEOUT", "OFF"),
        ("FABCOLL_WINDOW", " 4"),
        ("FABCOLL_SEGMENT", "Auto"),
        ("FABCOLL_TRACE", " "),
        ("FABCOLL_ROOT", "/opt/fabcoll"),
    ]);
    let expected = Config {
        algorithm: "allreduce=ring".parse().unwrap(),
        protocol: Protocol::Write,
        node_copy: NodeCopy::Streamed,
        provider: Some("tcp".into()),
        report: true,
        mpi_skip: vec![
            Collective::Bcast,
            Collective::Alltoall,
            Collective::ReduceScatterv,
            Collective::ReduceScatter,
        ],
        window: Some(4),
        ..Config::default()
    };
    assert_eq!(config.unwrap(), expected);
}

#[test]
fn the_preload_layer_can_skip_one_form_of_a_collective() {
    let config =
        read(&[("FABCOLL_MPI_SKIP", "MPI_Iallreduce;scan, Alltoallw,reduce_scatter_block_init,scan")])
            .unwrap();
    assert_eq!(config.mpi_skipped(), ["alltoallw", "iallreduce", "reduce_scatter_block_init", "scan"]);
    assert!(read(&[("FABCOLL_MPI_SKIP", "all")]).unwrap().mpi_skipped().contains(&"alltoallw"));
    let config =
        read(&[("FABCOLL_MPI_SKIP", "MPI_Ineighbor_alltoallw,neighbor_alltoallw neighbor_allgather_init")]);
    let expected = ["ineighbor_alltoallw", "neighbor_allgather_init", "neighbor_alltoallw"];
    assert_eq!(config.unwrap().mpi_skipped(), expected);
    for name in ["isend", "ibcast_init", "ireduce_scatterv"] {
        assert!(refusal("FABCOLL_MPI_SKIP", name).contains("bcast_init"), "{name}");
    }
}

#[test]
fn words_for_nothing_give_the_default() {
    let words =
        [("ALGORITHM", "Auto"), ("MPI_SKIP", "none"), ("TRACE", "0"), ("PROFILE", "off"), ("TIMEOUT", "no")];
    for (name, value) in words {
        assert_eq!(read(&[(&format!("FABCOLL_{name}"), value)]).unwrap(), Config::default(), "{name}");
    }
    assert!(refusal("FABCOLL_TRACE", "1").contains("the path of a file"));
    assert_eq!(read(&[("FABCOLL_TRACE", "./1")]).unwrap().trace, Some("./1".into()));
}

#[test]
fn mistakes_get_the_valid_choices() {
    for name in ["FABCOLL_ALGORITM", "FABCOLL_ALGORITHMS", "FABCOLL_ALGO", "fabcoll_algorithm"] {
        let message = refusal(name, "allreduce=ring");
        assert!(message.contains("did you mean FABCOLL_ALGORITHM?") && message.contains("FABCOLL_WINDOW"));
    }
    assert!(refusal("FABCOLL_PROTOCOL", "rdma").contains("auto, tagged or write"));
    assert!(refusal("FABCOLL_NODE_COPY", "cma").contains("streamed or single"));
    assert!(refusal("FABCOLL_ALGORITHM", "allreduce=rign").contains("ring"));
    assert!(refusal("FABCOLL_MPI_SKIP", "broadcats").contains("bcast"));
    assert!(refusal("FABCOLL_REPORT", "2").contains("1, on, true"));
    assert!(refusal("FABCOLL_WINDOW", "0").contains("from 1 to"));
    assert!(refusal("FABCOLL_SEGMENT", "lots").starts_with("FABCOLL_SEGMENT: \"lots\""));
}

#[test]
fn the_manual_lists_exactly_the_variables() {
    let rows = include_str!("../../../docs/settings.md").lines();
    let mut listed: Vec<_> =
        rows.filter_map(|row| row.strip_prefix("| `FABCOLL_")?.split('`').next()).collect();
    listed.sort();
    assert_eq!(listed, Vec::from_iter(VARIABLES.iter().map(|(name, _)| *name)));
}

#[test]
fn the_secret_is_never_shown() {
    let config = read(&[("FABCOLL_SECRET", "swordfish")]).unwrap();
    assert!(config.secret.is_some() && !format!("{config:?}").contains("swordfish"));
}

#[test]
fn a_profile_survives_a_windows_editor() {
    let model = Model { latency: 1.0 / 3e5, ..Model::tcp() };
    let text = profile::to_text(&model);
    for edited in
        [text.clone(), format!("\u{feff}{}", text.replace('\n', " \r\n")), text.replace(".0\n", "\n")]
    {
        assert_eq!(profile::parse(&edited).unwrap(), model);
    }
}

#[test]
fn a_profile_keeps_its_origin_as_text() {
    let origin = profile::Origin { host: "a\"\n[model]".into(), nodes: 1, ..Default::default() };
    for provider in [None, Some("verbs;ofi_rxm".into())] {
        let made = profile::Profile::new(Model::tcp(), Some(profile::Origin { provider, ..origin.clone() }));
        assert_eq!(profile::Profile::parse(&made.to_text()).unwrap(), made);
    }
}

#[test]
fn a_profile_names_a_burst_only_if_there_is_one() {
    for link_burst in [0.0, 1e5] {
        let model = Model { link_burst, ..Model::tcp() };
        let text = profile::to_text(&model);
        assert_eq!(text.contains("link_burst"), link_burst > 0.0);
        assert_eq!(profile::parse(&text).unwrap(), model);
    }
}

#[test]
fn a_wrong_profile_says_what_is_wrong() {
    let text = profile::to_text(&Model { numa_factor: 2.0, ..Model::tcp() });
    let refusal = |from, to| profile::parse(&text.replace(from, to)).unwrap_err().to_string();
    assert!(refusal("version = 1", "version = 2").contains("version 2"));
    assert!(refusal("latency", "latancy").contains("`latency`"));
    assert!(refusal("numa_factor = 2.0", "numa_factor = nan").contains("numa_factor"));
    assert!(profile::read("/dev/zero".as_ref()).unwrap_err().to_string().contains("64 KiB"));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_value_is_read_or_refused_by_name(value in "\\PC{0,12}|[ 0-9.]{0,24}[a-zA-Z]{0,3}|[a-z=(),0-9]{0,24}") {
        for (name, _) in VARIABLES {
            let name = format!("FABCOLL_{name}");
            if let Err(error) = read(&[(&name, &value)]) {
                prop_assert!(error.to_string().contains(&name));
            }
        }
    }

    #[test]
    fn forced_algorithms_read_back_as_they_are_shown(
        text in "((allreduce|BCAST|barrier) ?= ?(ring|chain|knomial|dissemination)(\\(?[0-9]{0,11}\\)?|[:=(), ]{0,2}),?){1,3}"
    ) {
        if let Ok(forced) = text.parse::<ForcedAlgorithms>() {
            prop_assert_eq!(forced.to_string().parse::<ForcedAlgorithms>().unwrap(), forced);
        }
    }

    #[test]
    fn any_layout_is_refused_or_within_the_limit(text in "([0-9]|[0-9]{9,21}|[+xX, -]|\\PC){0,6}") {
        if let Ok(layout) = text.parse::<fabcoll_algorithms::Layout>() {
            prop_assert!((1..=1 << 20).contains(&layout.ranks()));
        }
    }

    #[test]
    fn a_damaged_profile_is_refused_or_valid(place: usize, length in 0..4usize, text in "[ -~\r\n]{0,4}") {
        let mut profile = profile::to_text(&Model::tcp());
        let start = place % (profile.len() - length);
        profile.replace_range(start..start + length, &text);
        prop_assert!(profile::parse(&profile).iter().all(|model| model.validate().is_ok()));
    }
}
