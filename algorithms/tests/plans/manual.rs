//! The table in `docs/algorithms.md` says what the catalogue holds.

use std::collections::BTreeSet;

use fabcoll_algorithms::{Algorithm, Collective, OperatorClass};

use crate::call::Call;

/// A collective, an algorithm as `FABCOLL_ALGORITHM` takes it, and the operators that it can apply.
type Row = (Collective, String, String);

fn row(algorithm: Algorithm) -> Row {
    let name = match algorithm.parameter() {
        Some((parameter, _)) => format!("{}({parameter})", algorithm.name()),
        None => algorithm.name().to_owned(),
    };
    let takes = |operator, layout| {
        let call = Call { operator, ..Call::new(algorithm.collective(), layout, 4) };
        Algorithm::applicable(&call.problem()).any(|other| other.name() == algorithm.name())
    };
    let round_robin = ["0,1"; 10].join(",");
    let accumulates = takes(OperatorClass::Accumulating, "10+10");
    let operators = match () {
        _ if !algorithm.collective().reduces() => "",
        _ if takes(OperatorClass::Whole, "10+10") => "any",
        _ if takes(OperatorClass::Ordered, &round_robin) => "ordered",
        _ if takes(OperatorClass::Ordered, "10+10") && accumulates => "ordered by node, exact",
        _ if takes(OperatorClass::Ordered, "10+10") => "ordered by node",
        _ if accumulates => "commutative, exact",
        _ => "commutative",
    };
    (algorithm.collective(), name, operators.to_owned())
}

fn documented() -> BTreeSet<Row> {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/algorithms.md")).unwrap();
    let mut rows = BTreeSet::new();
    for section in manual.split("\n### ").skip(1) {
        let mut lines = section.lines().take_while(|line| !line.starts_with("## "));
        let collectives: Vec<Collective> =
            lines.next().unwrap().split(',').map(|name| name.parse().unwrap()).collect();
        for line in lines.filter(|line| line.starts_with("| `")) {
            let cells: Vec<_> =
                line.trim_matches('|').split('|').map(|cell| cell.trim().trim_matches('`')).collect();
            for &collective in &collectives {
                let operators = if collective.reduces() { cells[3] } else { "" };
                rows.insert((collective, cells[0].to_owned(), operators.to_owned()));
            }
        }
    }
    rows
}

#[test]
fn the_manual_lists_every_algorithm_with_its_parameter_and_operators() {
    let catalogue: BTreeSet<_> = Collective::ALL.iter().copied().flat_map(Algorithm::all).map(row).collect();
    let documented = documented();
    let missing: Vec<_> = catalogue.difference(&documented).collect();
    let extra: Vec<_> = documented.difference(&catalogue).collect();
    assert!(catalogue == documented, "docs/algorithms.md lacks {missing:?} and should not have {extra:?}");
}
