"""Once for a build: finds the files behind Go's names for them, and proves the fast reader against covdata."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import count

from fuzzgen.coverage.go.covdata import report_of, run_covdata
from fuzzgen.coverage.go.formats import META, parse_meta
from fuzzgen.coverage.go.reader import counters_environment, read_counters
from fuzzgen.coverage.ownership import is_first_party
from fuzzgen.coverage.reader import line_counts
from fuzzgen.coverage.sums import Sum, Weights
from fuzzgen.coverage.survey import NOTHING_COUNTS, Place, Survey, UnknownFormat, in_order, probe, prove, sums_at
from fuzzgen.coverage.tool_runner import Desk
from fuzzgen.coverage.toolchain import Site
from fuzzgen.errors import FuzzgenError
from fuzzgen.sandbox import Counters

ADVICE = "compiles it with `go build` or `go install` from PATH, inside the source's folder"
MODULE = re.compile(r'^\s*module\s+"?([^\s"]+)', re.MULTILINE)


def calibrate(site: Site, version: str) -> None:
    counters = probe(site, counters_environment, ADVICE)
    with Desk(site.sandbox, (site.tree,)) as desk:
        blocks = run_covdata(site, desk, counters)
    files = dict(_own_files(site, {block.file for block in blocks}))
    if not (lines := line_counts(report_of(blocks, files, version))):
        raise FuzzgenError(NOTHING_COUNTS)
    meta = min(name for name in counters if name.startswith(META))
    (site.store / META).write_bytes(counters[meta])
    facts = {"files": files, "meta": meta}
    try:
        survey = _solve(site, counters, counters[meta], files, lines, facts)
    except UnknownFormat as reason:
        survey = Survey.of(in_order(lines), {}, str(reason), facts)
    survey.save(site.store)


def _solve(
    site: Site,
    counters: Counters,
    meta: bytes,
    files: Mapping[str, str],
    lines: Mapping[Place, int],
    facts: Mapping[str, object],
) -> Survey:
    sums: defaultdict[Place, Sum] = defaultdict(dict)
    owners, firsts, total = {}, [], 0
    for package in parse_meta(meta):
        starts = [total]
        for function in package:
            if file := files.get(function.file):
                for counter, block in zip(count(total), function.blocks):
                    for line in block:
                        sums[file, line, None][counter] = 1
                        owners[file, line] = function.name
            total += len(function.blocks)
            starts.append(total)
        firsts.append(starts)
    places = in_order(lines)
    weights = Weights.of(sums_at(places, sums, "covdata"), total)
    prove(read_counters(firsts, weights, counters), places, lines, "covdata")
    weights.save(site.store)
    return Survey.of(places, owners, None, {**facts, "firsts": firsts})


def _own_files(site: Site, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Go names a file by its import path, which starts at a module or a GOPATH, or else by its absolute path."""
    tree = site.tree.source
    starts = [(f"{site.root}/", tree), (f"_{site.root}/", tree)]
    for manifest in sorted(tree.rglob("go.mod"), key=lambda path: (len(path.parts), path)):
        if manifest.is_file() and (module := MODULE.search(manifest.read_text(errors="replace"))):
            starts.append((f"{module[1]}/", manifest.parent))
    starts += [("", folder) for folder in sorted(tree.rglob("src"))]
    starts.sort(key=lambda start: -len(start[0]))
    for name in sorted(names):
        paths = (folder / name.removeprefix(prefix) for prefix, folder in starts if name.startswith(prefix))
        if path := next(filter(os.path.isfile, paths), None):
            file = posixpath.relpath(path.resolve(), tree.resolve())
            if is_first_party(site, file) and not file.endswith("_test.go"):
                yield name, file
