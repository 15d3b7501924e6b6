"""A folder as the input of a program that lists or walks one."""

from fuzzgen.harness import FOLDER, Entry, Files

NAMED_FILES = 3
MAX_NAME = 40  # bytes

_USUAL_ENTRIES = {
    b".hidden": Entry(data=b"secret\n"),
    b"Notes.md": Entry(data=b"# Notes\n\nBuy pears.\n"),
    b"empty": FOLDER,
    b"link": Entry("symlink", b"src"),
    b"run.sh": Entry(data=b"#!/bin/sh\n# Says hello.\necho hello\n", mode=0o755),
    b"src/part10.c": Entry(data=b"int ten(void) { return 10; }\n"),
    b"src/part2.c": Entry(data=b"/* The second part. */\nint two(void) { return 2; }\n"),
    b"src/deep/large.txt": Entry(data=b"a line of text\n" * 100),
}


def folder_around(name: bytes, data: bytes, folder: bytes) -> Files:
    """Holds the input under `name`, entries of the usual kinds, and files that are named after the input's first words.

    So a change to the input changes the names too, and an empty input gives an empty folder.
    """
    if not data:
        return {folder: FOLDER}
    words = [word.translate(None, b"/\0")[:MAX_NAME] for word in data.split(maxsplit=NAMED_FILES)[:NAMED_FILES]]
    named = {b"words/" + word: Entry(data=word + b"\n") for word in words if word.strip(b".")}
    entries = {name: Entry(data=data), **_USUAL_ENTRIES, **named}
    return {folder + b"/" + path: entry for path, entry in entries.items()}
