"""The archives that a coordinator and its workers exchange."""

import io
import os
import tarfile

import pytest

from fuzzgen.batch.archives import pack, unpack
from fuzzgen.build import trees
from fuzzgen.errors import FuzzgenError


def test_a_tree_arrives_whole_without_the_extraction_filters_that_debian_12_lacks(tmp_path, monkeypatch):
    for method in ("extract", "extractall"):
        monkeypatch.delattr(tarfile.TarFile, method)
    sent = tmp_path / "sent"
    (sent / "tree/empty").mkdir(parents=True)
    program = sent / os.fsdecode(b"tree/run \xff")
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    os.utime(program, (1000, 1000))
    (sent / "tree/same").hardlink_to(program)
    (sent / "tree/link").symlink_to("empty/../same")
    unpack(pack(sent, [sent / "tree"]), received := tmp_path / "received")
    assert trees.content_hash(received, trees.walk(received)) == trees.content_hash(sent, trees.walk(sent))
    assert (received / "tree/link").stat().st_mtime == 1000


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped", tarfile.REGTYPE, "")],
        [("{outside}/escaped", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "..")],
        [("link", tarfile.SYMTYPE, "here/.."), ("here", tarfile.SYMTYPE, ".")],
        [("link", tarfile.SYMTYPE, "{outside}"), ("link/escaped", tarfile.SYMTYPE, "root")],
        [("pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_special_files_and_paths_that_lead_outside_are_refused(members, tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name.format(outside=tmp_path))
            member.type = kind
            member.linkname = target.format(outside=tmp_path)
            archive.addfile(member)
    with pytest.raises(FuzzgenError, match="cannot unpack"):
        unpack(packed.getvalue(), tmp_path / "root")
    assert os.listdir(tmp_path) == ["root"]
