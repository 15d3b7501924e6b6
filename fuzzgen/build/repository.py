"""Makes a reduced copy of a source's git repository, for builds that take their version from it.

The copy has the history of HEAD, its tags and its small files. It has no remote, hook, setting or other branch.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.build import trees
from fuzzgen.build.clients import run_client
from fuzzgen.errors import FuzzgenError

# A git command, git's own files, or a build tool or library that reads them.
READS_GIT = re.compile(
    rb"\b(git|GIT|Git)(_[A-Za-z]+)?\b[^\n]{0,120}\b(describe|rev-parse|rev-list|log|show|tag|status|symbolic-ref)\b"
    rb"|[\"'](describe|rev-parse|rev-list)[\"']|\.git/(HEAD|refs|index|logs)|GIT_EXECUTABLE|vcs_tag|ReadBuildInfo"
    rb"|vergen\b|git[-_](version|testament)|shadow[-_]rs|\bgit2\b|/versioninfo\b|charmbracelet/fang"
)
DOCUMENT_SUFFIXES = (".md", ".rst", ".adoc", ".html")
MAX_SCANNED_BYTES = 1 << 20
# The repository's own settings are untrusted, and must start no program: no monitor, no filter, and no fetch.
SAFE_SETTINGS = {"core.fsmonitor": "false", "core.hooksPath": os.devnull}
SAFE_VARIABLES = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}


@dataclass(frozen=True)
class GitState:
    """Everything about a checkout that a version can be made of."""

    commit: str
    abbreviation: int  # the length of a short hash, which grows with the repository
    branch: str  # a full name, or "HEAD" if it is detached
    tags: list[str]  # each is a hash and a full name
    shallow: list[str]  # the commits whose parents are missing
    changed: list[str]  # the tracked files that differ from the commit
    is_subfolder: bool


def reads_git(root: Path, listing: Iterable[trees.TreeEntry]) -> bool:
    """Whether a source's build may ask git for anything. Documents and hidden folders, as for CI, are not read."""
    for name, mode in listing:
        if stat.S_ISREG(mode) and not name.startswith(".") and not name.endswith(DOCUMENT_SUFFIXES):
            with (root / name).open("rb") as file:
                text = file.read(MAX_SCANNED_BYTES)
            if b"\0" not in text and READS_GIT.search(text):
                return True
    return False


def read_state(root: Path) -> GitState | None:
    """Returns None unless git is installed, and tracks files of `root` in a repository that has a commit."""
    if not shutil.which("git"):
        return None
    try:
        commit, short = (_lines(root, "rev-parse", *option, "--verify", "HEAD")[0] for option in ((), ("--short",)))
        if not _git(root, "ls-tree", "HEAD"):
            return None
    except FuzzgenError:
        return None
    shallow = root / _lines(root, "rev-parse", "--git-path", "shallow")[0]
    return GitState(
        commit=commit,
        abbreviation=len(short),
        branch=_lines(root, "rev-parse", "--symbolic-full-name", "HEAD")[0],
        tags=_lines(root, "for-each-ref", "--merged=HEAD", "--format=%(objectname) %(refname)", "refs/tags"),
        shallow=shallow.read_text().split() if shallow.is_file() else [],
        changed=_changed_files(root),
        is_subfolder=any(_lines(root, "rev-parse", "--show-prefix")),
    )


def copy_repository(root: Path, state: GitState, target: Path) -> None:
    """Writes the git folder `target` for the checkout at `root`.

    Unchanged files are marked so that git does not look at them. A build's tree is then as clean as the checkout,
    although it lacks some files, such as the task's own.
    """
    listing = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any"]
    tags = "".join(f"{tag.split()[0]}\n" for tag in state.tags).encode()
    objects = _git(root, *listing, "--filter=blob:none", "--stdin", state.commit, stdin=tags)
    objects += _git(root, *listing, "--filter=blob:limit=1m", "--no-walk", state.commit)
    pack = _git(root, "pack-objects", "--quiet", "--stdout", stdin=objects)

    for folder in ("objects", "refs/heads", "refs/tags", "info"):
        (target / folder).mkdir(parents=True)
    (target / "config").write_text(_config(state))
    (target / "HEAD").write_text(f"{state.commit}\n")
    (target / "info/exclude").write_text("*\n" if state.is_subfolder else "")
    if state.shallow:
        (target / "shallow").write_text("".join(f"{commit}\n" for commit in state.shallow))

    def git(*words: str, stdin: bytes = b"") -> bytes:
        return _git(target, "--git-dir=.", "--work-tree=.", *words, stdin=stdin)

    git("index-pack", "--stdin", stdin=pack)
    refs = state.tags if state.branch == "HEAD" else [*state.tags, f"{state.commit} {state.branch}"]
    commands = "".join(f"create {name} {value}\n" for value, name in (ref.split(" ") for ref in refs))
    git("update-ref", "--stdin", stdin=os.fsencode(commands))
    if state.branch != "HEAD":
        git("symbolic-ref", "HEAD", state.branch)
    git("read-tree", "HEAD")
    tracked = set(git("ls-files", "-z").split(b"\0")[:-1])
    changed = set(map(os.fsencode, state.changed))
    git("update-index", "--skip-worktree", "-z", "--stdin", stdin=b"".join(name + b"\0" for name in tracked - changed))
    for name in sorted(changed - tracked):  # added, but not yet committed
        empty = git("hash-object", "-w", "--stdin").decode().strip()
        git("update-index", "--add", "--cacheinfo", f"100644,{empty},{os.fsdecode(name)}")
    trees.make_readable(target)


def _config(state: GitState) -> str:
    """No submodule is active: their files are there already, so `git submodule update` must do nothing."""
    is_sha256 = len(state.commit) == 64
    return (
        f"[core]\nrepositoryformatversion = {int(is_sha256)}\nbare = false\nlogallrefupdates = false\n"
        f"abbrev = {state.abbreviation}\nsplitIndex = false\n"
        "[submodule]\nactive = :(exclude)*\n" + ("[extensions]\nobjectformat = sha256\n" if is_sha256 else "")
    )


def _changed_files(root: Path) -> list[str]:
    settings = (line.partition("\t") for line in _lines(root, "config", "--list", "--name-only", "--show-scope"))
    filters = {key: "" for scope, _, key in settings if scope in ("local", "worktree") and key.startswith("filter.")}
    options = ["--porcelain", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules=dirty"]
    entries = _git(root, "status", *options, settings=filters).split(b"\0")[:-1]
    return [os.fsdecode(entry[3:]) for entry in entries]


def _lines(folder: Path, *words: str) -> list[str]:
    return [os.fsdecode(line) for line in _git(folder, *words).splitlines()]


def _git(folder: Path, *words: str, stdin: bytes = b"", settings: dict[str, str] | None = None) -> bytes:
    env = dict(SAFE_VARIABLES)
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate({**SAFE_SETTINGS, **(settings or {})}.items(), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        env["GIT_CONFIG_COUNT"] = str(number + 1)
    return run_client("source", folder, "git", *words, stdin=stdin, env=env)
