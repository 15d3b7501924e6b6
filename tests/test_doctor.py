"""`fuzzgen doctor`, with the real sandbox and compilers, and a scripted model."""

import json
from dataclasses import replace

import pytest
from conftest import invoke
from needs import need

from fuzzgen.coverage import TOOLCHAINS
from fuzzgen.doctor.samples import SAMPLES


@pytest.fixture(autouse=True)
def no_configured_model(monkeypatch):
    for name in ("FUZZGEN_MODEL", "FUZZGEN_API_BASE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def only_gcc(monkeypatch, tmp_path):
    monkeypatch.setenv("FUZZGEN_GO", str(tmp_path / "no-go"))
    monkeypatch.setenv("FUZZGEN_LLVM", str(tmp_path))


def doctor(*flags, sandbox="bwrap"):
    """Returns the JSON result, with its checks by name."""
    done = invoke("doctor", "--sandbox", sandbox, "--json", *flags)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["ok"] else 1)
    return result | {check["name"]: check for check in result["checks"]}


def statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


def test_every_toolchain_has_a_sample():
    assert SAMPLES.keys() == TOOLCHAINS.keys()


def test_a_toolchain_that_is_not_installed_is_only_a_warning(only_gcc, tmp_path):
    (folder := tmp_path / "working").mkdir()
    done = invoke("doctor", "--sandbox", "bwrap", cwd=folder)
    rows = {line.split()[0]: line.split(maxsplit=2)[1:] for line in done.stdout.splitlines() if line}
    assert done.returncode == 0 and done.stdout.endswith("fuzzgen is ready to run.\n")
    assert [rows[name][0] for name in ("sandbox", "triage", *SAMPLES)] == ["ok"] * 3 + ["warning"] * 3
    assert "gcovr" in rows["gcc"][1] and "apt-get install" in rows["clang"][1]
    assert not list(folder.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clang", "rust", "go"])
def test_a_toolchain_builds_and_measures_its_sample(name):
    result = doctor("--toolchain", name)
    need("not installed" not in result[name]["detail"], name)
    assert statuses(result) == {"sandbox": "ok", "triage": "ok", name: "ok"}
    assert result["cost"] == result["input_tokens"] == 0


def test_a_toolchain_that_is_asked_for_must_be_installed(only_gcc):
    result = doctor("--toolchain", "clang")
    assert result["clang"]["status"] == "failed" and "apt-get install" in result["clang"]["detail"]


def test_one_toolchain_must_be_installed(only_gcc, monkeypatch):
    monkeypatch.delitem(SAMPLES, "gcc")
    assert statuses(doctor()) == {"sandbox": "ok", "triage": "ok"} | dict.fromkeys(SAMPLES, "failed")


def test_a_toolchain_that_is_installed_but_cannot_build_fails(only_gcc, monkeypatch):
    monkeypatch.setitem(SAMPLES, "gcc", replace(SAMPLES["gcc"], files={"main.c": "#include <absent.h>\n"}))
    gcc = doctor()["gcc"]
    assert gcc["status"] == "failed" and "is installed, but" in gcc["detail"] and "absent.h" in gcc["detail"]


def test_a_missing_triage_tool_is_named_with_its_package(only_gcc, monkeypatch):
    monkeypatch.setattr("fuzzgen.target._FIND_FAKETIME", "true")
    triage = doctor("--toolchain", "go")["triage"]
    assert triage["status"] == "failed" and "apt-get install faketime" in triage["detail"]


def test_without_a_sandbox_it_says_what_to_install_and_builds_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = invoke("doctor", "--sandbox", "bwrap")
    assert done.returncode == 1 and done.stdout.endswith("To fix: sandbox.\n")
    assert "apt-get install bubblewrap" in done.stdout and done.stdout.count("skipped") == 1 + len(SAMPLES)


def test_a_docker_engine_that_does_not_answer_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    sandbox = doctor(sandbox="docker")["sandbox"]
    assert sandbox["status"] == "failed" and "Start Docker" in sandbox["detail"]


@pytest.mark.parametrize("flag", ["--toolchain", "--sandbox"])
def test_an_unknown_name_is_bad_usage(flag):
    done = invoke("doctor", flag, "zig")
    assert done.returncode == 2 and "'zig': choose from" in done.stderr
