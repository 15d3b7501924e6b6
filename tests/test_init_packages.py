"""`fuzzgen init` names the Debian packages that a build lacks. apt-file reads the index of a repository made here."""

import os
import shutil
import subprocess

import docker
import pytest
from needs import need
from test_init import GO, HELLO, MAKE, init, init_json, write_project
from test_sandbox import base_image

from fuzzgen.init.apt_file import find_packages
from fuzzgen.init.build_errors import Kind, Missing, find_missing
from fuzzgen.sandbox import SystemRequirements
from fuzzgen.sandbox.docker_image import derive_image
from fuzzgen.task import load_task

pytestmark = pytest.mark.slow

CONTENTS = {
    "usr/bin/quuxgen": "quuxgen",
    "usr/include/quux.h": "libquux-dev",
    "usr/include/other/quux.h": "other",
    "usr/lib/x86_64-linux-gnu/libquux.so": "libquux-dev",
    "usr/lib/x86_64-linux-gnu/libquux.so.1": "libquux1",
    "usr/lib/x86_64-linux-gnu/pkgconfig/quux-2.0.pc": "libquux-dev",
    "usr/lib/x86_64-linux-gnu/cmake/Quux/QuuxConfig.cmake": "libquux-dev",
    "usr/share/aclocal/ax_quux.m4": "quux-macros",
    "usr/share/gocode/src/b.test/quux/quux.go": "golang-quux-dev",
    "usr/share/gocode/src/b.test/quux/more/more.go": "golang-more-dev",
    **{f"usr/include/{name}/util.h": name for name in ("one", "two", "three", "four")},
}
NEEDS_HEADER = {**MAKE, "tool.c": "#include <quux.h>\n" + HELLO}
CMAKE = "cmake_minimum_required(VERSION 3.13)\nproject(tool C)\nfind_package(Absent)\n"
MESON = "project('tool', 'c')\n"
AUTOCONF = "AC_INIT([tool], [1])\nAC_PROG_CC\n"


@pytest.fixture
def no_index(tmp_path, monkeypatch):
    """Gives apt a state of its own, whose one source is a local folder."""
    need(bool(shutil.which("apt-file")), "apt-file")
    apt = tmp_path / "apt"
    for folder in ("lists/partial", "repository", "none"):
        (apt / folder).mkdir(parents=True)
    (apt / "sources.list").write_text(f"deb [trusted=yes] copy:{apt}/repository ./\n")
    shutil.copy("/etc/apt/apt.conf.d/50apt-file.conf", apt / "none")
    settings = {"State::Lists": "lists", "Cache": "", "Etc::SourceList": "sources.list"}
    settings |= {"Etc::SourceParts": "none", "Etc::Parts": "none"}
    (apt / "apt.conf").write_text("".join(f'Dir::{key} "{apt}/{path}";\n' for key, path in settings.items()))
    monkeypatch.setenv("APT_CONFIG", str(apt / "apt.conf"))
    return apt


@pytest.fixture
def index(no_index):
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    rows = "".join(f"{path} misc/{package}\n" for path, package in CONTENTS.items())
    (no_index / f"repository/Contents-{architecture}").write_text(rows)
    (no_index / "repository/Packages").touch()
    subprocess.run(["apt-get", "update"], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("tool", "files", "packages"),
    [
        ("make", NEEDS_HEADER, ["libquux-dev"]),
        ("make", {"Makefile": "LDLIBS = -lquux\ntool: tool.c\n"}, ["libquux-dev"]),
        ("make", {"Makefile": "tool:\n\tquuxgen\n"}, ["quuxgen"]),
        ("make", {"Makefile": "tool:\n\tquuxgen >tool\n"}, ["quuxgen"]),
        ("make", {**MAKE, "tool.c": '#include "util.h"\n'}, []),
        ("pkg-config", {"Makefile": "tool:\n\tpkg-config --libs quux-2.0\n"}, ["libquux-dev"]),
        ("cmake", {"CMakeLists.txt": CMAKE + "find_package(Quux REQUIRED)\n"}, ["libquux-dev"]),
        ("meson", {"meson.build": MESON + "dependency('quux-2.0')\n"}, ["libquux-dev"]),
        ("autoconf", {"configure.ac": AUTOCONF + "AC_CHECK_LIB(quux, f, , AC_MSG_ERROR(no))\n"}, ["libquux-dev"]),
        ("autoconf", {"configure.ac": AUTOCONF + "AX_QUUX(a)\n"}, ["quux-macros"]),
    ],
)
@pytest.mark.usefixtures("index")
def test_the_package_of_what_a_build_lacks_is_named(tmp_path, tool, files, packages):
    need(bool(shutil.which(tool)), tool)
    write_project(tmp_path, {"tool.c": HELLO} | files)
    assert init_json(tmp_path, status=1)["missing_packages"] == packages
    assert set(packages) <= set(load_task(tmp_path / "tool.toml").build.packages)


@pytest.mark.usefixtures("index")
def test_a_crate_that_links_a_missing_library_names_its_package(tmp_path):
    need(bool(shutil.which("cargo")), "cargo")
    files = {
        "Cargo.toml": '[package]\nname = "tool"\nversion = "1.0.0"\n',
        "src/main.rs": '#[link(name = "quux")]\nextern "C" {}\nfn main() {}\n',
    }
    write_project(tmp_path, files)
    message = init(tmp_path, status=1).stderr
    assert "could not find the library quux" in message and "apt-get install libquux-dev" in message


def go_project(module, code):
    return GO | {
        "go.mod": f"{GO['go.mod']}require {module} v0.9.1\n",
        "cmd/tool/main.go": f'package main\nimport lib "{module}"\nfunc main() {{ {code} }}\n',
    }


@pytest.mark.usefixtures("index")
def test_a_go_import_that_cannot_be_downloaded_names_its_package(tmp_path, monkeypatch):
    need(bool(shutil.which("go")), "go")
    monkeypatch.setenv("GOPROXY", "off")
    write_project(tmp_path, go_project("b.test/quux", "lib.Run()"))
    assert init_json(tmp_path, status=1)["missing_packages"] == ["golang-quux-dev"]


def test_go_builds_against_debians_libraries_without_a_proxy(tmp_path, monkeypatch):
    need(bool(shutil.which("go")), "go")
    need(os.path.isdir("/usr/share/gocode/src/github.com/pkg/errors"), "golang-github-pkg-errors-dev")
    monkeypatch.setenv("GOPROXY", "off")
    write_project(tmp_path, go_project("github.com/pkg/errors", 'println(lib.New("a").Error())'))
    init(tmp_path)
    assert "GO111MODULE=off" in load_task(tmp_path / "tool.toml").build.command


@pytest.mark.usefixtures("index")
def test_a_package_that_is_installed_is_not_named():
    header = Missing(Kind.HEADER, "quux.h")
    assert find_packages([header], present=()) == {header: "libquux-dev"}
    assert find_packages([header], present={"libquux-dev"}) == {}


def test_what_is_only_optional_is_not_missing():
    output = "checking for a.h... no\nchecking for b.h... yes\nchecking for c.h... no\nconfigure: error: no c\n"
    assert find_missing("-- Could NOT find Optional\n" + output) == [Missing(Kind.HEADER, "c.h")]


@pytest.mark.usefixtures("no_index")
def test_without_an_index_or_apt_file_it_says_how_to_get_them(tmp_path, monkeypatch):
    write_project(tmp_path, NEEDS_HEADER)
    message = init(tmp_path, status=1).stderr
    assert "the header quux.h" in message and "has no index: apt-file update" in message
    (tools := tmp_path / "bin").mkdir()
    for name in ("bwrap", "chown", "dpkg-query"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    assert "apt-get install apt-file" in init(tmp_path, "--force", status=1).stderr


# A base image whose only source of packages is a folder in it.
LOCAL_PACKAGES = r"""
FROM {base}
RUN mkdir /repository && cd /repository && \
    add() {{ mkdir -p /tmp/$1/DEBIAN /tmp/$1/$(dirname $2) && install -m 755 $3 /tmp/$1/$2 && \
      printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n' $1 >/tmp/$1/DEBIAN/control \
      && dpkg-deb --build /tmp/$1 $1.deb && cat /tmp/$1/DEBIAN/control >>Packages && \
      printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' $1.deb $(stat -c %s $1.deb) "$(sha256sum $1.deb)" \
      >>Packages; }} && \
    add quuxgen usr/bin/quuxgen /bin/true && add libquux-dev usr/include/quux.h /dev/null && \
    rm -f /etc/apt/sources.list.d/* && \
    echo 'deb [trusted=yes] file:/repository ./' >/etc/apt/sources.list
"""


@pytest.mark.usefixtures("index")
def test_under_docker_each_missing_package_is_added_until_it_builds(tmp_path, monkeypatch):
    monkeypatch.setenv("FUZZGEN_IMAGE", base_image())
    with_compiler = derive_image(docker.from_env(), SystemRequirements(compiler="gcc"), tmp_path, print)
    dockerfile = LOCAL_PACKAGES.format(base=with_compiler.id)
    image = "fuzzgen-test-local-packages"
    subprocess.run(["docker", "build", "--network=none", "-qt", image, "-"], input=dockerfile, text=True, check=True)
    monkeypatch.setenv("FUZZGEN_IMAGE", image)
    write_project(tmp_path, {**NEEDS_HEADER, "Makefile": "tool: tool.c\n\tquuxgen\n\tcc -o tool tool.c\n"})
    init(tmp_path, "--sandbox", "docker")
    assert load_task(tmp_path / "tool.toml").build.packages == ("libquux-dev", "quuxgen")
