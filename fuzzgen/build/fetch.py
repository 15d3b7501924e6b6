"""Downloads a pinned source with its usual client (git, cargo, apt), so that the user's mirrors and proxies apply."""

import hashlib
import os
import re
import shlex
import shutil
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from platformdirs import user_cache_path

from fuzzgen.build import cache
from fuzzgen.build.clients import require_tools, run_client
from fuzzgen.build.lfs import find_pointers
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.harness import printable
from fuzzgen.task import Source

Fetched = tuple[Path, dict[str, str]]  # the source's root, and its revision

STALL = {
    "git": "apt-get install git",
    "tar": "apt-get install tar",
    "cargo": "apt-get install cargo, or see rustup",
    "dpkg-source": "apt-get install dpkg-dev",
    "apt-get": "a debian source needs Debian or a system derived from it",
}
STALL_TIMEOUT = 60
DEB_LINE = re.compile(rb"^[ \t]*deb(?=[ \t])", re.MULTILINE)
TYPES_FIELD = re.compile(rb"^Types[ \t]*:.*(\n[ \t].*)*", re.MULTILINE | re.IGNORECASE)


def fetch(source: Source, scratch: Path, say: Callable[[str], None]) -> Fetched:
    """Unpacks a source somewhere below `scratch`, which is empty."""
    if source.git and source.commit:
        return _fetch_git(source.git, source.commit, scratch, say)
    if source.url and source.sha256:
        return _fetch_archive(source.url, source.sha256.lower(), scratch)
    if source.crate:
        return _fetch_crate(source.crate, scratch)
    assert source.debian
    return _fetch_debian(source.debian, scratch)


def _fetch_git(url: str, commit: str, scratch: Path, say: Callable[[str], None]) -> Fetched:
    root = scratch / "clone"
    _git("source.git", scratch, "clone", "--quiet", "--no-checkout", "--", url, root.name)
    _git("source.commit", root, "checkout", "--quiet", "--detach", f"{commit}^{{commit}}")
    _git("source.git", root, "submodule", "update", "--quiet", "--init", "--recursive")
    if shutil.which("git-lfs") and find_pointers(root):
        try:
            _pull_large_files(root)
        except FuzzgenError as error:  # the build may not need them
            say(f"could not fetch the Git LFS files. {error}")
    full_commit = _git("source.commit", root, "rev-parse", "HEAD").strip()
    return root, {**_public_address("git", url), "commit": full_commit}


def _pull_large_files(root: Path) -> None:
    for command in ("lfs install --local --skip-repo", "lfs pull"):
        _git("source.git", root, *command.split())
        _git("source.git", root, "submodule", "foreach", "--quiet", "--recursive", f"git {command}")


def _git(key: str, folder: Path, *words: str) -> str:
    """Large files are pulled in a step of their own, so that their failure does not fail the checkout."""
    argv = ["git", "-c", "core.autocrlf=false", *words]
    return run_client(key, folder, *argv, env={"GIT_LFS_SKIP_SMUDGE": "1"}).decode(errors="replace")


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
        options = ["--extract", "--no-same-owner", "--no-same-permissions", "--file", "../archive"]
        run_client("source.url", root, "tar", *options)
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
    run_client("source.crate", scratch, "cargo", "vendor", "--quiet", "--respect-source-config", "--versioned-dirs")
    root = min(
        path
        for path in (scratch / "vendor").iterdir()
        if path.name.partition("+")[0] == f"{name}-{version.partition('+')[0]}"
    )
    (root / ".cargo-checksum.json").unlink()
    return root, {"crate": crate}


def _fetch_debian(package: str, scratch: Path) -> Fetched:
    """Downloads from the system's mirrors with a private apt state, which needs neither root nor deb-src lines."""
    require_tools("apt-get", "dpkg-source")
    state = user_cache_path("fuzzgen") / "apt"
    apt = ["apt-get", "-qq", f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}/cache"]
    apt += [f"-oDir::Etc::SourceList={os.devnull}", f"-oDir::Etc::SourceParts={state}/sources"]
    download = [*apt, "source", "--download-only", package]
    with cache.locked(state, lambda: None):
        _write_deb_src_lists(state / "sources")
        try:
            run_client("source.debian", scratch, *download)
        except FuzzgenError:  # there are no lists yet, or they are out of date
            for folder in ("lists/partial", "cache"):
                (state / folder).mkdir(parents=True, exist_ok=True)
            _update_and_download(scratch, [*apt, "update"], download)
    (control,) = scratch.glob("*.dsc")
    run_client("source.debian", scratch, "dpkg-source", "--extract", control.name, "unpacked")
    fields = dict(
        re.findall(r"^(Source|Version): (\d\S*|[a-z]\S*)$", control.read_text(errors="replace"), re.MULTILINE)
    )
    return scratch / "unpacked", {"debian": f"{fields['Source']}={fields['Version']}"}


def _update_and_download(scratch: Path, update: list[str], download: list[str]) -> None:
    """A repository that cannot be updated matters only if no other has the package."""
    update_failure = ""
    try:
        run_client("source.debian", scratch, *update)
    except FuzzgenError as error:
        update_failure = "\nBefore that, apt-get update failed:\n" + str(error).partition("\n")[2]
    try:
        run_client("source.debian", scratch, *download)
    except FuzzgenError as error:
        raise FuzzgenError(f"{error}{update_failure}") from error


def _write_deb_src_lists(folder: Path) -> None:
    """Copies the system's lists of repositories with deb-src for deb, and with every option, such as Signed-By."""
    cache.start(folder)
    folder.chmod(0o700)  # an address may hold a password
    query = ["apt-config", "shell", "list", "Dir::Etc::SourceList/f", "parts", "Dir::Etc::SourceParts/d"]
    assignments = shlex.split(os.fsdecode(run_client("source.debian", folder, *query)))
    main_list, parts = (Path(assignment.partition("=")[2]) for assignment in assignments)
    for file in (main_list, *parts.glob("*.list"), *parts.glob("*.sources")):
        if file.is_file() and os.access(file, os.R_OK):
            name = f"main-{file.name}" if file == main_list else f"part-{file.name}"
            text = DEB_LINE.sub(b"deb-src", file.read_bytes())
            (folder / name).write_bytes(TYPES_FIELD.sub(b"Types: deb-src", text))


def _public_address(key: str, address: str) -> dict[str, str]:
    """Returns an address for the manifest, without any password or token. A local address is left out."""
    if address.startswith("file:") or ":" not in address.partition("/")[0]:
        return {}
    return {key: re.sub(r"(?<=://)[^/]*@|[?#].*", "", address)}
