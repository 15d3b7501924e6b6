"""Snapshots of every kind of source."""

import contextlib
import hashlib
import http.server
import io
import os
import shutil
import subprocess
import tarfile
import threading
import zipfile
from functools import partial

import pytest
from conftest import write_task

from fuzzgen.build.sources import move_to_exact_pin, require_source_outside, snapshot
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.task import Task, load_task


def task_of(**source):
    return Task(name="tool", language="c", source=source, build={"command": "make", "executable": "tool"})


def snapshot_of(folder, **source):
    return snapshot(task_of(**source), folder / "out/tool", print)


def names(tree):
    return sorted(str(path.relative_to(tree)) for path in tree.rglob("*"))


def tar_of(path, members):
    """`members` holds the bytes of each file, and the target of each symlink as text."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return pin(path)


def pin(path):
    return {"url": path.as_uri(), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def test_a_folder_is_known_by_its_content_and_not_by_its_place_or_times(tmp_path):
    write_task(tmp_path / "a", {"main.c": "one"})
    write_task(tmp_path / "b", {"main.c": "one"})
    os.utime(tmp_path / "b/source/main.c", (0, 0))
    first = snapshot_of(tmp_path, path=tmp_path / "a/source")
    assert snapshot_of(tmp_path, path=tmp_path / "b/source") == first
    assert first.revision == {"sha256": first.digest}
    (tmp_path / "a/source/main.c").write_text("two")
    assert snapshot_of(tmp_path, path=tmp_path / "a/source").digest != first.digest
    assert (first.tree / "main.c").read_text() == "one"


def test_git_output_folders_and_the_tasks_own_files_are_not_source(tmp_path):
    task = write_task(tmp_path, {"main.c": "", "settings.toml": "a = 1", "data.jsonl": '{"name": "x"}'})
    task.write_text(task.read_text().replace('path = "source"', 'path = "."'))
    before = snapshot(load_task(task), tmp_path / "out/tool", print)

    task.write_text(task.read_text() + '[retired]\n0123456789abcdef = "unfair"\n')
    churn = {".git/HEAD": "", "cases.jsonl": '\ufeff{"args": []}\r\n{oops', "older/tool/build/fuzzgen.lock": ""}
    for name, text in churn.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert snapshot(load_task(task), tmp_path / "out/tool", print) == before
    assert names(before.tree) == ["source", "source/data.jsonl", "source/main.c", "source/settings.toml"]


def test_an_asset_is_source_even_if_it_looks_like_cases(tmp_path):
    task = write_task(tmp_path, {"data/in.jsonl": '{"args": []}'}, more='[program]\nassets = ["data"]')
    assert names(snapshot(load_task(task), tmp_path / "out/tool", print).tree) == ["data", "data/in.jsonl"]


def test_output_may_not_be_written_over_the_source(tmp_path):
    with pytest.raises(InputError, match="another --out"):
        require_source_outside(task_of(path=tmp_path / "tool"), tmp_path / "tool")


def test_symlinks_stay_only_if_they_lead_inside(tmp_path):
    write_task(tmp_path, {"main.c": ""})
    outward = {"absolute": str(tmp_path / "tool.toml"), "up": "..", "chained": "up/tool.toml", "loop": "loop"}
    for name, target in {**outward, "inside": "main.c"}.items():
        (tmp_path / "source" / name).symlink_to(target)
    found = snapshot_of(tmp_path, path=tmp_path / "source")
    assert names(found.tree) == ["inside", "main.c"]
    assert found.outward_links == outward


def test_git_gives_the_pinned_commit_and_is_asked_once(tmp_path):
    def git(*words):
        argv = ["git", "-c", "user.name=Tester", "-c", "user.email=tester@example.org", *words]
        return subprocess.run(argv, cwd=tmp_path / "source", check=True, capture_output=True, text=True).stdout.strip()

    for version in ("old", "new"):
        write_task(tmp_path, {"main.c": version})
        git("init")
        git("add", ".")
        git("commit", "-m", version)
    source = {"git": str(tmp_path / "source"), "commit": git("rev-parse", "--short", "HEAD~")}
    found = snapshot_of(tmp_path, **source)
    assert (names(found.tree), (found.tree / "main.c").read_text()) == (["main.c"], "old")
    assert found.revision == {"commit": git("rev-parse", "HEAD~")}
    with pytest.raises(FuzzgenError, match=r"source\.commit"):
        snapshot_of(tmp_path, git=source["git"], commit="0" * 40)
    shutil.rmtree(tmp_path / "source")
    assert snapshot_of(tmp_path, **source) == found


def test_an_archive_is_downloaded_checked_and_unwrapped(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sha256 = tar_of(tmp_path / "tool.tgz", {"tool-1.0/main.c": b""})["sha256"]
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/tool.tgz"
        found = snapshot_of(tmp_path, url=url + "?token=private", sha256=sha256)
        with pytest.raises(InputError, match=f"source.sha256: .*{sha256}"):
            snapshot_of(tmp_path, url=url, sha256="0" * 64)
        with pytest.raises(FuzzgenError, match=r"source\.url: .*404"):
            snapshot_of(tmp_path, url=url + ".absent", sha256=sha256)
        server.shutdown()
    assert (names(found.tree), found.revision) == (["main.c"], {"url": url, "sha256": sha256})


def test_a_zip_keeps_its_executable_bits_and_its_files_inside(tmp_path):
    with zipfile.ZipFile(tmp_path / "tool.zip", "w") as archive:
        script = zipfile.ZipInfo("configure")
        script.external_attr = 0o755 << 16
        archive.writestr(script, "")
        archive.writestr("../../escaped", "")
    found = snapshot_of(tmp_path, **pin(tmp_path / "tool.zip"))
    assert names(found.tree) == ["configure", "escaped"]
    assert os.access(found.tree / "configure", os.X_OK)


@pytest.mark.parametrize("way", ["dots", "absolute", "through a link", "as a link"])
def test_no_archive_reaches_outside_its_folder(tmp_path, way):
    (outside := tmp_path / "outside").mkdir()
    (outside / "private").touch()
    members = {
        "dots": {"../" * 6 + "outside/escaped": b""},
        "absolute": {f"{outside}/escaped": b""},
        "through a link": {"link": str(outside), "link/escaped": b""},
        "as a link": {"link": str(outside)},
    }[way]
    with contextlib.suppress(FuzzgenError):
        tree = snapshot_of(tmp_path, **tar_of(tmp_path / "tool.tgz", members)).tree
        assert not {"link", "private"} & set(names(tree))
    assert names(outside) == ["private"]


def test_a_missing_client_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="apt-get install git"):
        snapshot_of(tmp_path, git=str(tmp_path), commit="0" * 40)


@pytest.mark.skipif(not shutil.which("cargo") and not os.environ.get("CI"), reason="cargo is not installed")
@pytest.mark.slow
def test_a_crate_comes_through_cargo(tmp_path):
    found = snapshot_of(tmp_path, crate="itoa@1.0.11")
    assert 'version = "1.0.11"' in (found.tree / "Cargo.toml").read_text()
    assert found.revision == {"crate": "itoa@1.0.11"}


@pytest.mark.skipif(not shutil.which("dpkg-source") and not os.environ.get("CI"), reason="dpkg-dev is not installed")
@pytest.mark.slow
def test_a_debian_source_comes_through_apt_and_tells_its_version(tmp_path):
    found = snapshot_of(tmp_path, debian="figlet")
    assert (found.tree / "figlet.c").is_file()
    assert found.revision["debian"].startswith("figlet=2.")
    pinned, messages = task_of(debian=found.revision["debian"]), []
    assert move_to_exact_pin(found, pinned.source, tmp_path / "out/tool") == snapshot(
        pinned, tmp_path / "out/tool", messages.append
    )
    assert messages == []
