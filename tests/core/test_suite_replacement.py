"""A kill between the two renames that install a suite never loses the suite, or brings back an older one."""

from pathlib import Path

import pytest

from fuzzgen.suite.freeze import install, recover


@pytest.mark.parametrize("draft", ["current", "newer"])
def test_the_suite_survives_a_kill_between_the_renames(tmp_path, monkeypatch, draft):
    for folder, manifest in (("previous-suite", "older"), ("suite", "current"), ("draft-suite", draft)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "manifest.json").write_text(manifest)
    rename = Path.rename

    def die_at_the_second_rename(path, target):
        if path.name == "draft-suite":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", die_at_the_second_rename)
        install(tmp_path)
    recover(tmp_path)
    assert (tmp_path / "suite/manifest.json").read_text() == "current"
