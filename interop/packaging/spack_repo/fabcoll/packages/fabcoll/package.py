"""A recipe for Spack 1.0 and later. docs/cluster.md says how far it has been tested."""

import os
from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    Executable,
    Prefix,
    Spec,
    depends_on,
    determine_number_of_jobs,
    license,
    variant,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Fabcoll(Package):
    """Collective operations over shared memory and libfabric, for Rust, C, C++, Fortran and unmodified MPI programs."""

    # The source is the checkout that holds this recipe. A copy elsewhere needs the URL of one.
    git = Path(__file__).resolve().parent.joinpath("../../../../../..").resolve().as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    variant("fortran", default=True, description="Compile the Fortran module")

    depends_on("c", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("rust@1.89:", type="build")
    # It is loaded at run time and never linked, so no RPATH leads to it.
    depends_on("libfabric@1.17:", type="run")

    sanity_check_is_file = ("bin/fabcoll", "lib/libfabcoll.so", "lib/libfabcoll_mpi.so")

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("CARGO_HOME", os.path.join(self.stage.path, "cargo"))
        env.set("CARGO_BUILD_JOBS", str(determine_number_of_jobs(parallel=True)))

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("LD_LIBRARY_PATH", self.prefix.lib)
        for folder in self.spec["libfabric"].libs.directories:
            env.prepend_path("LD_LIBRARY_PATH", folder)

    def install(self, spec: Spec, prefix: Prefix) -> None:
        options = [] if spec.satisfies("+fortran") else ["--no-fortran"]
        Executable("./interop/install")("--prefix", prefix, *options)

    def test_check(self) -> None:
        """check collectives on four ranks of one node"""
        fabcoll = self.prefix.bin.fabcoll
        Executable(fabcoll)("run", "-n", "4", "--", fabcoll, "check")
