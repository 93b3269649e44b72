//! Dividing this process's processors among the ranks.

use nix::sched::CpuSet;

use fabcoll_base::system::cpus;

/// A set of processors for each rank, or none at all if there are too few.
pub(super) fn shares(ranks: usize) -> Vec<CpuSet> {
    let mut allowed = cpus::allowed();
    allowed.sort_by_cached_key(|&cpu| (cpus::domain_of(cpu), cpus::core_of(cpu)));
    let cores: Vec<_> = allowed.chunk_by(|&a, &b| cpus::core_of(a) == cpus::core_of(b)).collect();
    let to_set = |share: Vec<usize>| {
        let mut set = CpuSet::new();
        share.into_iter().try_for_each(|cpu| set.set(cpu)).expect("the processors came from such a set");
        set
    };
    divide(&cores, ranks).into_iter().map(to_set).collect()
}

/// Equal runs of whole cores if there are enough, or else of their hardware threads.
fn divide(cores: &[&[usize]], ranks: usize) -> Vec<Vec<usize>> {
    let threads: Vec<_> = cores.iter().flat_map(|core| core.chunks(1)).collect();
    let Some(units) = [cores, &threads].into_iter().find(|units| units.len() >= ranks) else {
        return Vec::new();
    };
    let start = |rank| rank * units.len() / ranks;
    (0..ranks).map(|rank| units[start(rank)..start(rank + 1)].concat()).collect()
}

#[cfg(test)]
mod tests {
    use super::divide;

    #[test]
    fn ranks_share_a_core_only_when_they_must() {
        let cores: [&[usize]; 3] = [&[0, 3], &[1, 4], &[2, 5]];
        assert_eq!(divide(&cores, 1), [[0, 3, 1, 4, 2, 5]]);
        assert_eq!(divide(&cores, 2), [vec![0, 3], vec![1, 4, 2, 5]]);
        assert_eq!(divide(&cores, 6), [[0], [3], [1], [4], [2], [5]]);
        assert!(divide(&cores, 7).is_empty());
    }
}
