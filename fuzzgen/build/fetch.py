"""Downloads a pinned source with its usual client (git, cargo, apt), so that the user's mirrors and proxies apply."""

import errno
import hashlib
import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_cache_path

from fuzzgen.build.cache import locked
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.harness import printable
from fuzzgen.task import Source

Fetched = tuple[Path, dict[str, str]]  # the source's root, and its revision

INSTALL = {
    "git": "apt-get install git",
    "tar": "apt-get install tar",
    "cargo": "apt-get install cargo, or see rustup",
    "dpkg-source": "apt-get install dpkg-dev",
    "apt-get": "a debian source needs Debian or a system derived from it",
}
STALL_TIMEOUT = 60


def fetch(source: Source, scratch: Path) -> Fetched:
    """Unpacks a source somewhere below `scratch`, which is empty."""
    if source.git and source.commit:
        return _fetch_git(source.git, source.commit, scratch)
    if source.url and source.sha256:
        return _fetch_archive(source.url, source.sha256.lower(), scratch)
    if source.crate:
        return _fetch_crate(source.crate, scratch)
    assert source.debian
    return _fetch_debian(source.debian, scratch)


def _fetch_git(url: str, commit: str, scratch: Path) -> Fetched:
    git = ["git", "-c", "core.autocrlf=false"]
    root = scratch / "clone"
    _run("source.git", scratch, *git, "clone", "--quiet", "--no-checkout", "--", url, root.name)
    _run("source.commit", root, *git, "checkout", "--quiet", "--detach", f"{commit}^{{commit}}")
    _run("source.git", root, *git, "submodule", "update", "--quiet", "--init", "--recursive")
    full_commit = _run("source.commit", root, "git", "rev-parse", "HEAD").strip()
    return root, {**_public_address("git", url), "commit": full_commit}


def _fetch_archive(url: str, sha256: str, scratch: Path) -> Fetched:
    archive = scratch / "archive"
    root = scratch / "unpacked"
    hasher = hashlib.sha256()
    with archive.open("wb") as file:
        for chunk in _download(url):
            file.write(chunk)
            hasher.update(chunk)
    if hasher.hexdigest() != sha256:
        raise InputError(f"source.sha256: the download's hash is {hasher.hexdigest()}. If you trust it, write that")
    root.mkdir()
    if zipfile.is_zipfile(archive) and _starts_with(archive, b"PK"):
        _unzip(archive, root)
    else:  # tar refuses "..", drops a leading "/", and makes the symlinks that lead outside last
        _run("source.url", root, "tar", "--extract", "--no-same-owner", "--no-same-permissions", "--file", "../archive")
    first, *others = list(root.iterdir()) or [root]
    wrapped = not others and first.is_dir() and not first.is_symlink()
    return first if wrapped else root, {**_public_address("url", url), "sha256": sha256}


def _download(url: str) -> Iterator[bytes]:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=STALL_TIMEOUT) as response:
            while chunk := response.read(1 << 20):
                yield chunk
    except (OSError, HTTPException, ValueError) as error:
        raise FuzzgenError(f"source.url: cannot download it: {printable(str(error))}") from error


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def _unzip(archive: Path, root: Path) -> None:
    """zipfile keeps every name below `root`, and makes no symlinks."""
    try:
        with zipfile.ZipFile(archive) as members:
            for member in members.infolist():
                path = members.extract(member, root)
                if member.external_attr >> 16 & 0o100:
                    os.chmod(path, 0o755)
    except (zipfile.BadZipFile, RuntimeError, NotADirectoryError, FileExistsError) as error:
        raise FuzzgenError(f"source.url: cannot unpack it: {printable(str(error))}") from error


def _fetch_crate(crate: str, scratch: Path) -> Fetched:
    """Downloads a crate. cargo has no download command, so this vendors it as the dependency of an empty package."""
    name, _, version = crate.partition("@")
    (scratch / "Cargo.toml").write_text(
        '[workspace]\n[package]\nname = "fuzzgen-fetch"\nversion = "0.0.0"\n[lib]\npath = "empty.rs"\n'
        f'[dependencies]\n"{name}" = {{ version = "={version}", default-features = false }}\n'
    )
    (scratch / "empty.rs").touch()
    _run("source.crate", scratch, "cargo", "vendor", "--quiet", "--respect-source-config", "--versioned-dirs")
    root = min(
        path
        for path in (scratch / "vendor").iterdir()
        if path.name.partition("+")[0] == f"{name}-{version.partition('+')[0]}"
    )
    (root / ".cargo-checksum.json").unlink()
    return root, {"crate": crate}


def _fetch_debian(package: str, scratch: Path) -> Fetched:
    """Downloads from the system's mirrors with a private apt state, which needs neither root nor deb-src lines."""
    _require_tools("apt-get", "dpkg-source")
    state = user_cache_path("fuzzgen") / "apt"
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}/cache"]
    apt += [f"-oDir::Etc::SourceList={state}/sources.list", f"-oDir::Etc::SourceParts={state}/none"]
    with locked(state, lambda: None):
        try:
            _run("source.debian", scratch, *apt, "source", "--download-only", package)
        except FuzzgenError:  # there are no lists yet, or they are out of date
            for folder in ("lists/partial", "cache", "none"):
                (state / folder).mkdir(parents=True, exist_ok=True)
            (state / "sources.list").write_text(_deb_src_lines(scratch))
            _run("source.debian", scratch, *apt, "update")
            _run("source.debian", scratch, *apt, "source", "--download-only", package)
    (control,) = scratch.glob("*.dsc")
    _run("source.debian", scratch, "dpkg-source", "--extract", control.name, "unpacked")
    fields = dict(
        re.findall(r"^(Source|Version): (\d\S*|[a-z]\S*)$", control.read_text(errors="replace"), re.MULTILINE)
    )
    return scratch / "unpacked", {"debian": f"{fields['Source']}={fields['Version']}"}


def _deb_src_lines(scratch: Path) -> str:
    line = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", line, "Created-By: Packages"]
    lines = _run("source.debian", scratch, *listing).splitlines()
    return "".join(f"{line}\n" for line in dict.fromkeys(lines) if "$(" not in line)


def _public_address(key: str, address: str) -> dict[str, str]:
    """Returns an address for the manifest, without any password or token. A local address is left out."""
    if address.startswith("file:") or ":" not in address.partition("/")[0]:
        return {}
    return {key: re.sub(r"(?<=://)[^/]*@|[?#].*", "", address)}


def _require_tools(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            raise InputError(f"fetching this source needs {tool}, which is not installed: {INSTALL[tool]}")


def _run(key: str, folder: Path, *argv: str) -> str:
    _require_tools(argv[0])
    # In a git hook, these would make every command act on the user's own repository.
    env = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode and os.strerror(errno.ENOSPC).encode() in done.stderr:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
    if done.returncode:
        error_output = printable((done.stdout + done.stderr)[-2000:].strip(), keep="\n")
        raise FuzzgenError(f"{key}: {argv[0]} could not get the source:\n{error_output}")
    return done.stdout.decode(errors="replace")
