//! Mistakes on the command line.

use crate::{assert_refused, succeed};

#[test]
fn each_mistake_gets_a_message_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    for (line, message) in [
        ("allreduc", "reduce_scatter"),
        ("bcast --sizes 6", "multiple of 4"),
        ("bcast --sizes 8,big", "not a size"),
        ("bcast --sizes 1T", "largest size"),
        ("bcast --sizes 1M:8", "from the smaller size"),
        ("bcast --sizes 8:1M:1", "factor"),
        ("bcast --sizes 8:9:2:2", "like 8:64M"),
        ("bcast --sizes 1:2", "multiple of 4"),
        ("bcast --sizes 4 --type double", "multiple of 8"),
        ("bcast --type quad", "bf16, f32, f64"),
        ("reduce --op mean", "average"),
        ("reduce --op bit-xor", "--op does not go with --type"),
        ("bcast --precision 0.05", "like 5%"),
        ("bcast --persistent --non-blocking", "cannot be used with"),
        ("halo --in-place", "no form for --in-place"),
        ("halo --grid 2xa", "like 4x2"),
        ("halo -n 2 --grid 3x0", "cannot hold exactly 2 ranks"),
        ("compare --type f16", "MPI has no f16"),
        ("compare sendrecv --preload layer.so", "leaves MPI_Sendrecv to the MPI"),
        ("compare --op average --preload layer.so", "MPI has no average"),
        ("bcast --algorithm fastest", "flat_tree"),
        ("bcast --link-rate 1", "like 100mbit"),
        ("bcast --samples 0", "--samples"),
        ("bcast -n 3 --nodes 2+2", "--nodes lays out 4"),
        ("bcast -n 2 --root 2", "the ranks are 0 to 1"),
        ("bcast -n 2 --json missing/out.json", "cannot write missing/out.json"),
        ("compare -n 2", "the MPI's own launcher"),
        ("compare --mpi ./missing.so", "--mpi LIBRARY"),
        ("sweep bcast -n 2 --algorithms fastest", "flat_tree"),
        ("sweep bcast -n 2 --profile missing.toml", "missing.toml"),
        ("tune -n 2 --output missing/profile.toml", "cannot write"),
        ("links -n 2", "all ranks are on one node"),
        ("links --size 0", "no bandwidth"),
        ("links --latency-factor 1", "above 1"),
        ("links --rounds 2", "--rounds"),
        ("links --nodes 1+1 --json missing/out.json", "cannot write missing/out.json"),
        ("report", "<FILE>"),
    ] {
        assert_refused(folder.path(), line, message);
    }
}

#[test]
fn only_commands_that_start_ranks_offer_to() {
    let folder = tempfile::tempdir().unwrap();
    let offers = |command| succeed(folder.path(), command, &["--help"]).contains("--ranks");
    assert_eq!(["sweep", "compare"].map(offers), [true, false]);
}
