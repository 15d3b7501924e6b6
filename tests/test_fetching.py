"""Sources behind a login, with Git LFS, and from apt repositories that have keys of their own."""

import hashlib
import http.server
import os
import pty
import shutil
import socket
import subprocess
import threading

import pytest
from conftest import FUZZGEN, until, write_task
from needs import need
from test_real_builds import commit_all, git
from test_sources import names, snapshot_of, task_of

from fuzzgen.build import prepare
from fuzzgen.build.sources import snapshot
from fuzzgen.errors import FuzzgenError, InputError
from fuzzgen.task import load_task

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"


def fetch_on_a_terminal(tmp_path, url, **env):
    """Returns the errors of a run whose terminal and askpass program never answer."""
    task = write_task(tmp_path, {})
    task.write_text(task.read_text().replace('path = "source"', f'git = "{url}"\ncommit = "0123abc"'))
    askpass = tmp_path / "askpass"
    askpass.write_text("#!/bin/sh\nsleep 100\n")
    askpass.chmod(0o755)
    env |= {"GIT_ASKPASS": askpass, "SSH_ASKPASS": askpass, "DISPLAY": ":none", "no_proxy": "127.0.0.1"}
    env |= {"GIT_TERMINAL_PROMPT": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    controller, terminal = pty.openpty()
    with open(controller, "rb"), open(terminal, "rb") as stdin:
        argv = ["setsid", "--ctty", *FUZZGEN, "run", task, "--out", tmp_path / "out"]
        done = subprocess.run(argv, stdin=stdin, env=os.environ | env, capture_output=True, text=True, timeout=90)
    assert done.returncode == 1, done.stderr
    return " ".join(done.stderr.split())


class AsksForPassword(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="private"')
        self.end_headers()


def test_git_does_not_wait_for_a_web_password(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), AsksForPassword) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        errors = fetch_on_a_terminal(tmp_path, f"http://127.0.0.1:{server.server_port}/tool.git")
        server.shutdown()
    assert "terminal prompts disabled" in errors
    assert "never asks for a password" in errors


@pytest.mark.slow
@pytest.mark.parametrize(("checking", "cause"), [("ask", "Host key verification failed"), ("no", "Permission denied")])
def test_git_does_not_wait_for_an_ssh_password_or_host_key(tmp_path, checking, cause):
    dropbear = shutil.which("dropbear", path="/usr/sbin")
    need(bool(dropbear and shutil.which("ssh")), "dropbear-bin and openssh-client")
    subprocess.run(["dropbearkey", "-t", "ed25519", "-f", tmp_path / "key"], check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    ssh = f"ssh -F none -o UserKnownHostsFile={tmp_path}/hosts -o PubkeyAuthentication=no"
    ssh += f" -o StrictHostKeyChecking={checking}"
    argv = [dropbear, "-F", "-E", "-r", tmp_path / "key", "-P", tmp_path / "pid", "-p", f"127.0.0.1:{port}"]
    with subprocess.Popen(argv) as server:
        try:
            until((tmp_path / "pid").exists)
            errors = fetch_on_a_terminal(tmp_path, f"ssh://no-such-user@127.0.0.1:{port}/tool", GIT_SSH_COMMAND=ssh)
        finally:
            server.kill()
    assert cause in errors
    assert "never asks for a password" in errors


def test_only_a_build_sees_an_lfs_pointer(tmp_path, sandbox):
    files = {"main.c": "int main(void) {}", "data/large.bin": POINTER, "data/notes.txt": f"A pointer:\n{POINTER}"}
    command = "cp data/large.bin copy.bin; cc -o tool main.c"
    messages = []
    built = prepare(load_task(write_task(tmp_path, files, command)), tmp_path / "out/tool", sandbox, messages.append)
    assert names(built.source / "data") == ["notes.txt"]
    assert not list(built.tree.rglob("*.bin"))
    assert "LFS pointers for data/large.bin" in messages[0]
    for key in ("docs", "assets", "examples"):
        task = load_task(write_task(tmp_path, {}, command, more=f'[program]\n{key} = ["data/large.bin"]'))
        with pytest.raises(InputError, match=f"program.{key}: .* is a Git LFS pointer"):
            prepare(task, tmp_path / "out/tool", sandbox, print)


@pytest.mark.slow
def test_lfs_files_are_fetched_and_a_missing_one_is_named(tmp_path):
    need(bool(shutil.which("git-lfs")), "git-lfs")
    source = tmp_path / "source"
    write_task(tmp_path, {"large.bin": "the content", ".gitattributes": "*.bin filter=lfs -text\n"})
    git(source, "init")
    git(source, "lfs", "install", "--local")
    commit_all(source)
    assert git(source, "show", "HEAD:large.bin").startswith("version ")
    task = task_of(git=source.as_uri(), commit=git(source, "rev-parse", "HEAD"))
    assert (snapshot(task, tmp_path / "first", print).tree / "large.bin").read_text() == "the content"

    shutil.rmtree(source / ".git/lfs/objects")
    messages = []
    assert names(snapshot(task, tmp_path / "second", messages.append).tree) == [".gitattributes"]
    assert "LFS pointers for large.bin" in messages[-1]


@pytest.fixture
def apt_repository(tmp_path):
    """A signed repository with the source package `tool`, and its public key."""
    need(all(map(shutil.which, ("apt-get", "dpkg-source", "gpg"))), "apt, dpkg-dev and gpg")
    root = tmp_path / "repository"
    files = {
        "main.c": "",
        "debian/source/format": "3.0 (native)\n",
        "debian/control": "Source: tool\nMaintainer: T <t@example.org>\n\nPackage: tool\nArchitecture: any\n",
        "debian/changelog": "tool (1) stable; urgency=low\n\n  * A.\n\n -- T <t@example.org>  Mon, 01 Jan 2024 00:00:00 +0000\n",  # noqa: E501
    }
    write_task(root, files)
    (tmp_path / "keys").mkdir(0o700)

    def run(*argv):
        env = {**os.environ, "GNUPGHOME": tmp_path / "keys"}
        return subprocess.run(argv, cwd=root, env=env, check=True, capture_output=True).stdout

    run("dpkg-source", "--build", "source")
    index = run("dpkg-scansources", ".")
    (root / "Sources").write_bytes(index)
    release = (
        f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} Sources\n"
    )
    (root / "Release").write_text(release)
    try:
        run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", "t@example.org", "ed25519", "sign")
        run("gpg", "--clearsign", "--output", "InRelease", "Release")
        (root / "key.asc").write_bytes(run("gpg", "--armor", "--export"))
    finally:
        run("gpgconf", "--kill", "gpg-agent")
    return root


@pytest.mark.slow
@pytest.mark.parametrize("form", ["one line", "deb822", "inline key"])
def test_a_debian_source_keeps_signed_by_and_survives_a_broken_repository(apt_repository, tmp_path, monkeypatch, form):
    key = apt_repository / "key.asc"
    stanza = f"Types: deb\nURIs: file:{apt_repository}\nSuites: ./\nSigned-By:"
    name, text = {
        "one line": ("own.list", f"deb [signed-by={key}] file:{apt_repository} ./\n"),
        "deb822": ("own.sources", f"{stanza} {key}\n"),
        "inline key": ("own.sources", stanza + "".join(f"\n {line or '.'}" for line in key.read_text().splitlines())),
    }[form]
    (tmp_path / "etc/sources.list.d").mkdir(parents=True)
    (tmp_path / "etc/sources.list.d" / name).write_text(text)
    (tmp_path / "etc/sources.list").write_text(f"deb file:{tmp_path}/gone stable main\n")
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{tmp_path}/etc";\nAPT::Sandbox::User "";\n')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert snapshot_of(tmp_path, debian="tool").revision == {"debian": "tool=1"}
    with pytest.raises(FuzzgenError, match=r"(?s)absent.*update failed.*gone"):
        snapshot_of(tmp_path, debian="absent")
