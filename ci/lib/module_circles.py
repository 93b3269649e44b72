"""Fails if the top-level modules of a crate use each other in a circle. The input lists Rust files."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOTS = ("lib", "main")
PATH = re.compile(r"\b(crate|super(?:::super)*)::(\{[^;]*\}|\w+)")
EXPORT = re.compile(r"^(?:pub\S* )?use (?:self::)?(\w+)::([^;]*);", re.MULTILINE)


def code_of(file: Path) -> str:
    """The file without its comments and unit tests."""
    return re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]


def names_from_root(file: Path, depth: int) -> Iterator[str]:
    """The names that a module of this depth takes from its crate's root."""
    for start, rest in PATH.findall(code_of(file)):
        if start == "crate" or start.count("super") == depth:
            yield from re.findall(r"(?<!::)\b\w+", rest)


def find_circle(modules: dict[Path, list[str]]) -> list[str]:
    """`modules` has the module path of each file of one crate."""
    owners = {path[0]: path[0] for path in modules.values() if path[0] not in ROOTS}
    for root in (file for file, path in modules.items() if path[0] in ROOTS):
        for module, names in EXPORT.findall(code_of(root)):
            if owners.get(module) == module:
                owners = dict.fromkeys(re.findall(r"\w+", names), module) | owners
    uses: dict[str, set[str]] = defaultdict(set)
    for file, path in modules.items():
        if not path[-1].endswith("tests"):
            used = {owners[name] for name in names_from_root(file, len(path)) if name in owners}
            uses[path[0]] |= used - {path[0]}
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    crates: dict[str, dict[Path, list[str]]] = defaultdict(dict)
    for name in sys.stdin.read().splitlines():
        crate, inner = name.split("/src/", 1)
        crates[crate][Path(name)] = inner.removesuffix(".rs").removesuffix("/mod").split("/")
    circles = {crate: circle for crate, modules in crates.items() if (circle := find_circle(modules))}
    for crate, circle in circles.items():
        print(f"{crate}: modules use each other in a circle: {' -> '.join(circle)}", file=sys.stderr)
    return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main())
