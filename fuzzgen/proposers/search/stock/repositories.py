"""Git repositories with a working tree, as fixtures. Their objects are made with dulwich."""

import zlib
from collections.abc import Mapping
from functools import cache
from io import BytesIO
from typing import Any

from fuzzgen.harness import FOLDER, Entry, Files

START = 1_552_554_000  # 2019-03-14 09:00:00 UTC
INTERVAL = 26 * 86_400 + 3_700  # seconds between commits
DATE_IN_HISTORY = b"2019-05-20T12:00:00"  # between two commits
ADA = b"Ada Example <ada@example.org>"
BO = b"Bo M\xc3\xbcller <bo@example.org>"
REVISIONS = (b"HEAD~2", b"v1.0.0", b"main", b"feature/colours", b"v0.1.0..HEAD", b"HEAD")
CONFIG = (
    b"[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"
    b"[user]\n\tname = Tester\n\temail = tester@example.org\n"
)
REMOTE = b'[remote "origin"]\n\turl = https://example.org/fruit.git\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n'
README = b"README.md"
MAIN = b"src/main.c"
_CODE = b'#include <stdio.h>\n\nint main(void)\n{\n\tputs("%s");\n\treturn 0;\n}\n'

Tree = Mapping[bytes, bytes]


@cache
def repositories() -> dict[str, Files]:
    """By description. The first is the typical, rich one."""
    return {
        "branches, tags, a merge and a dirty tree": _with_branches(),
        "a short, clean history": _linear(),
        "no commit yet": _Builder().files({}, {README: b"# Fruit\n"}),
    }


def _with_branches() -> Files:
    git = _Builder()
    first = git.commit(b"feat: list the fruit\n", {README: b"# Fruit\n", MAIN: _CODE % b"apple"})
    fixed = git.commit(b"fix(list): end with a pear\n\nCloses #12\n", {MAIN: _CODE % b"pear"}, first, author=BO)
    colours = git.commit(b"feat(ui): add colours\n", {b"colours.txt": b"red\ngreen\n"}, fixed, author=BO)
    documented = git.commit(b"docs: say how to build\n", {README: b"# Fruit\n\nRun make.\n"}, fixed)
    merge = git.commit(b"Merge branch 'feature/colours'\n", {}, documented, colours)
    develop = git.commit(b"Try a longer list of fruit, for the caf\xc3\xa9\n", {b"more.txt": b"fig\n"}, documented)
    message = b"perf(list): print less\n\nBREAKING CHANGE: pears are gone\n"
    head = git.commit(message, {MAIN: _CODE % b"lime"}, merge)
    refs = {
        b"heads/main": head,
        b"heads/develop": develop,
        b"heads/feature/colours": colours,
        b"remotes/origin/main": merge,
        b"tags/v0.1.0": first,
        b"tags/v1.0.0": git.tag(b"v1.0.0", merge),
    }
    staged = {**git.trees[head], b"staged.txt": b"ready\n"}
    working = {**staged, MAIN: _CODE % b"plum", b"untracked.txt": b"new\n"}
    return {**git.files(refs, working, staged), b".git/config": Entry(data=CONFIG + REMOTE)}


def _linear() -> Files:
    git = _Builder()
    first = git.commit(b"First version\n", {README: b"# Fruit\n"})
    head = git.commit(b"fix: name the season\n", {README: b"# Fruit of autumn\n"}, first)
    return git.files({b"heads/main": head}, git.trees[head], git.trees[head])


class _Builder:
    def __init__(self) -> None:
        from dulwich.object_store import MemoryObjectStore  # dulwich is slow to import

        self._store: Any = MemoryObjectStore()
        self.trees: dict[bytes, Tree] = {}  # by commit

    def commit(self, message: bytes, changes: Tree, *parents: bytes, author: bytes = ADA) -> bytes:
        from dulwich.index import commit_tree
        from dulwich.objects import Commit

        tree = {name: data for parent in reversed(parents) for name, data in self.trees[parent].items()} | dict(changes)
        commit: Any = Commit()
        commit.tree = commit_tree(self._store, [(name, self._blob(data), 0o100644) for name, data in tree.items()])
        commit.parents = list(parents)
        commit.author = commit.committer = author
        commit.author_time = commit.commit_time = START + len(self.trees) * INTERVAL
        commit.author_timezone = commit.commit_timezone = 3_600 if author == BO else 0
        commit.message = message
        self._store.add_object(commit)
        self.trees[commit.id] = tree
        return bytes(commit.id)

    def tag(self, name: bytes, commit: bytes) -> bytes:
        from dulwich.objects import Commit, Tag

        tag: Any = Tag()
        tag.name = name
        tag.object = (Commit, commit)
        tag.tagger = ADA
        tag.tag_time = START + len(self.trees) * INTERVAL
        tag.tag_timezone = 0
        tag.message = b"The first release\n"
        self._store.add_object(tag)
        return bytes(tag.id)

    def files(self, refs: Mapping[bytes, bytes], working: Tree, staged: Tree | None = None) -> Files:
        inside = {b"HEAD": b"ref: refs/heads/main\n", b"config": CONFIG}
        inside |= {b"index": self._index(staged)} if staged else {}
        inside |= {b"refs/" + name: id + b"\n" for name, id in refs.items()}
        for id in sorted(self._store):  # stored and not compressed, so that no version of zlib writes other bytes
            stored = self._store[id]
            raw = b"%s %d\0%s" % (stored.type_name, stored.raw_length(), stored.as_raw_string())
            inside[b"objects/%s/%s" % (id[:2], id[2:])] = zlib.compress(raw, 0)
        contents = {**{b".git/" + name: data for name, data in inside.items()}, **working}
        folders = {b".git/objects": FOLDER, b".git/refs/heads": FOLDER}
        return {**folders, **{name: Entry(data=data) for name, data in contents.items()}}

    def _blob(self, data: bytes) -> Any:
        from dulwich.objects import Blob

        blob = Blob.from_string(data)
        self._store.add_object(blob)
        return blob.id

    def _index(self, staged: Tree) -> bytes:
        from dulwich.index import IndexEntry, write_index_dict
        from dulwich.pack import SHA1Writer

        entries = {
            name: IndexEntry(0, 0, 0, 0, 0o100644, 0, 0, len(data), self._blob(data)) for name, data in staged.items()
        }
        buffer = BytesIO()
        writer: Any = SHA1Writer(buffer)
        write_index_dict(writer, entries)
        writer.write_sha()
        return buffer.getvalue()
