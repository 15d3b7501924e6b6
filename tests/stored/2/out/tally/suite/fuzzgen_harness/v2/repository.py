"""Observes changes to a git repository by their meaning, as another git library writes other bytes for the same."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ..v1.replay import Entry, Files
from .git_objects import MALFORMED, GitObject, index_entries, object_id, read_loose, read_pack

_LOOSE = re.compile(rb"objects/[0-9a-f]{2}/[0-9a-f]{38}")
# Storage, logs, caches, and what only git's own command line leaves behind.
_NOT_OBSERVED = re.compile(
    rb"(objects|logs|refs|branches)/.*|packed-refs|index|\w+_HEAD|AUTO_MERGE|\w+_EDITMSG|description"
    rb"|info/(exclude|refs)|hooks/.*\.sample"
)
_PERSON = re.compile(rb"^((?:author|committer|tagger) .*>) \d+ [-+]\d+$", re.MULTILINE)
_LINK = re.compile(rb"^(parent|object) ([0-9a-f]{40})$", re.MULTILINE)


def repository_folders(files: Mapping[bytes, object]) -> list[bytes]:
    """Each ends in a slash."""
    return [name[:-4] for name in files if name.endswith(b"/HEAD") and name[:-4] + b"objects" in files]


def effects_by_meaning(effects: Mapping[bytes, Entry | None], before: Files, after: Files) -> dict[bytes, Entry | None]:
    """Replaces the effects in each repository's folder with the changes to its refs, objects and index entries."""
    changed = dict(effects)
    for folder in repository_folders({**before, **after}):
        if not any(name.startswith(folder) for name in changed):
            continue
        try:
            old, new = (_Repository(files, folder).meaning() for files in (before, after))
        except MALFORMED:
            continue
        changed = {name: entry for name, entry in changed.items() if not name.startswith(folder)}
        changed |= {folder + name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}
    return dict(sorted(changed.items()))


class _Repository:
    def __init__(self, files: Files, folder: bytes) -> None:
        inside = ((name[len(folder) :], entry) for name, entry in files.items() if name.startswith(folder))
        self._files = {name: entry for name, entry in inside if entry.kind != "folder"}
        objects = [read_loose(entry.data) for name, entry in self._files.items() if _LOOSE.fullmatch(name)]
        for name, entry in self._files.items():
            objects += read_pack(entry.data) if name.startswith(b"objects/") and name.endswith(b".pack") else []
        self._objects = {object_id(*each): each for each in objects}
        self._undated: dict[bytes, GitObject] = {}

    def meaning(self) -> dict[bytes, Entry]:
        """As files: each ref and object, a listing of the index, and anything else as it is."""
        meaning = {name: entry for name, entry in self._files.items() if not _NOT_OBSERVED.fullmatch(name)}
        for id in self._objects:
            kind, content = self._without_times(id)
            text = kind + b"\n" + (content if kind in (b"commit", b"tag") else b"")
            meaning[b"objects/" + self._name(id)] = Entry(data=text)
        meaning |= {name: Entry(data=self._name(target) + b"\n") for name, target in self._refs().items()}
        if b"index" in self._files and (lines := [line for _, line in index_entries(self._files[b"index"].data)]):
            meaning[b"index"] = Entry(data=b"".join(lines))
        if b"config" in meaning:
            lines = [b" ".join(line.split()) + b"\n" for line in meaning[b"config"].data.splitlines() if line.strip()]
            meaning[b"config"] = replace(meaning[b"config"], data=b"".join(lines))
        return meaning

    def _refs(self) -> dict[bytes, bytes]:
        packed = self._files.get(b"packed-refs", Entry()).data
        refs = {name: id for id, name in re.findall(rb"(?m)^([0-9a-f]{40}) (\S+)", packed)}
        is_ref = re.compile(rb"refs/.*|HEAD|MERGE_HEAD").fullmatch
        return refs | {name: entry.data.strip() for name, entry in self._files.items() if is_ref(name)}

    def _name(self, id: bytes) -> bytes:
        """The id that an object would have if commits and tags had no times. Any other text stays as it is."""
        return object_id(*self._without_times(id)) if id in self._objects else id

    def _without_times(self, id: bytes) -> GitObject:
        kind, content = self._objects[id]
        if kind in (b"commit", b"tag") and id not in self._undated:
            header, _, message = content.partition(b"\n\n")
            header = _LINK.sub(lambda link: link[1] + b" " + self._name(link[2]), _PERSON.sub(rb"\1", header))
            self._undated[id] = (kind, header + b"\n\n" + message)
        return self._undated.get(id, (kind, content))
