//! Counts, lists of hosts and labelled rows, as all subcommands print them.

/// A list of hosts is cut off after this many ranges.
const MOST_RANGES: usize = 32;

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A line for each value, with the label before the first.
pub fn row(label: &str, values: &[impl AsRef<str>]) -> String {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(values).map(|(label, value)| format!("{label:<17}{}\n", value.as_ref())).collect()
}

/// Each host once, as Slurm writes them: `login,node[01-03,07]`.
pub fn host_list<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = Vec::from_iter(hosts.into_iter().map(Name::of));
    names.sort_unstable();
    names.dedup();
    let ranges = Vec::from_iter(names.chunk_by(Name::precedes));
    let (shown, hidden) = ranges.split_at(ranges.len().min(MOST_RANGES));
    let list = Vec::from_iter(shown.chunk_by(|a, b| a[0].is_like(&b[0])).map(in_brackets)).join(",");
    match hidden.iter().map(|range| range.len()).sum::<usize>() {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

/// The ranges differ only in their numbers.
fn in_brackets(ranges: &[&[Name]]) -> String {
    let Name { before, digits, after, .. } = ranges[0][0];
    if let [[_]] = ranges {
        return [before, digits, after].concat();
    }
    let span = |range: &&[Name]| match range {
        [first, .., last] => format!("{}-{}", first.digits, last.digits),
        _ => range[0].digits.to_owned(),
    };
    format!("{before}[{}]{after}", Vec::from_iter(ranges.iter().map(span)).join(","))
}

/// A host's name, cut at the last number before its domain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a> {
    before: &'a str,
    after: &'a str,
    number: Option<u64>,
    digits: &'a str,
}

impl<'a> Name<'a> {
    fn of(host: &'a str) -> Self {
        let short = host.split('.').next().unwrap_or(host);
        let numbered = short.trim_end_matches(|letter: char| !letter.is_ascii_digit());
        let before = numbered.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let digits = &numbered[before.len()..];
        match digits.parse() {
            Ok(number) => Self { before, after: &host[numbered.len()..], number: Some(number), digits },
            Err(_) => Self { before: host, after: "", number: None, digits: "" },
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.number.and(other.number).is_some() && (self.before, self.after) == (other.before, other.after)
    }

    fn precedes(&self, next: &Self) -> bool {
        let following = self.number.and_then(|number| number.checked_add(1));
        self.is_like(next)
            && following.is_some_and(|it| format!("{:01$}", it, self.digits.len()) == next.digits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_listed_as_slurm_reads_them() {
        for (hosts, list) in [
            ("login login", "login"),
            ("node1", "node1"),
            ("node10 node9 node8 node12 login", "login,node[8-10,12]"),
            ("n009 n010 n11 n", "n,n[009-010,11]"),
            ("c1.rack2.example c2.rack2.example c3.rack3.example", "c[1-2].rack2.example,c3.rack3.example"),
            ("r1n1-ib r1n2-ib r2n1-ib", "r1n[1-2]-ib,r2n1-ib"),
            ("é1 é2 n99999999999999999999999", "n99999999999999999999999,é[1-2]"),
        ] {
            assert_eq!(host_list(hosts.split(' ')), list);
        }
    }

    #[test]
    fn a_scattered_list_is_cut_off() {
        let hosts = Vec::from_iter((0..4000).map(|index| format!("n{}", 2 * index)));
        assert!(host_list(hosts.iter().map(String::as_str)).ends_with(",60,62] and 3968 more"));
    }
}
