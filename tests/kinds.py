"""The programs of tests/programs/kinds: the cases of each, and the mistakes that its rewrite can be told to make."""

import json
from pathlib import Path

from conftest import invoke, once_per_run, write_cases, write_task

PROGRAMS = Path(__file__).parent / "programs/kinds"
PORT = "{{fuzzgen:port}}"
URL = f"http://127.0.0.1:{PORT}"
LISTEN = ["--bind", "127.0.0.1", "--port", PORT]
SITE = {"a.txt": "hello\n"}
GET = {"http": {"path": "/a.txt"}}
WATCHED = {"args": ["a"], "files": {"a": "1\n"}}
RUNS = "a" * 900 + "b" * 700 + "c\n"
HISTORY = "git init -q . && git add . && git commit -qm first && git branch old && git commit -qm second --allow-empty"

CASES = {
    "diary": {
        "note": {"args": ["note", "lunch"]},
        "note on a screen": {"args": ["note", "tea"], "terminal": [100, 5]},
        "count": {"args": ["count", "a", "b"]},
        "draft": {"args": ["draft"]},
        "shuffle": {"args": ["shuffle", "a", "b", "b", "c", "d"]},
        "only a date": {"args": ["today"]},
        "random": {"args": ["luck"]},
    },
    "fetch": {
        "chunks": {"args": [f"{URL}/a?b=c"], "serve": {"/a": {"body": "a body of several chunks\n", "chunked": True}}},
        "missing": {"args": [f"{URL}/b"], "serve": {"/a": {}}},
        "post": {"args": ["-d", "x=1", f"{URL}/a"], "serve": {"POST /a": {"status": 201, "body": f"at {URL}/a/1\n"}}},
        "redirect": {
            "args": ["-L", f"{URL}/a"],
            "serve": {"/a": {"status": 301, "headers": {"Location": "/b"}}, "*": {"body": "moved here\n"}},
        },
        "another port": {"args": ["http://127.0.0.1:9/a"], "serve": {"/a": {}}},
        "no server": {"args": ["http://127.0.0.1:9/a"]},
    },
    "shelf": {
        "get": {"args": LISTEN, "files": SITE, "actions": [GET, {"http": {"path": "/b"}}]},
        "signal": {"args": LISTEN, "actions": [{"http": {"method": "POST"}}, {"signal": "TERM"}]},
        "daemon": {
            "args": [*LISTEN, "--daemon"],
            "files": SITE,
            "actions": [{"run": {"args": [*LISTEN, "--ask", "/a.txt"]}}],
        },
        "changed file": {"args": LISTEN, "files": SITE, "actions": [{"write": {"a.txt": "new\n"}}, GET]},
        "every address": {"args": ["--port", PORT], "files": SITE, "actions": [GET]},
        "fixed port": {"args": ["--bind", "127.0.0.1"], "files": SITE, "actions": [GET]},
    },
    "watch": {
        "writes": {**WATCHED, "actions": [{"write": {"a": "1\n2\n"}}, {"write": {"b": "1\n"}}, {"rename": ["b", "a"]}]},
        "removal": {**WATCHED, "actions": [{"remove": "a"}, {"signal": "TERM"}]},
        "time and link": {
            **WATCHED,
            "times": {"a": "2021-03-04T05:06:07"},
            "hardlinks": {"b": "a"},
            "actions": [{"signal": "INT"}],
        },
        "fifo": {"args": ["p"], "fifos": ["p"], "actions": [{"write": {"p": "1\n2\n3\n"}}]},
        "parts": {"args": ["-"], "actions": [{"stdin": "a\nb"}, {"stdin": "c\n"}, {"signal": "INT"}]},
    },
    "pack": {
        "files": {"files": {"a": RUNS}, "steps": [{"args": ["-c", "a", "a.rle"]}, {"args": ["-d", "a.rle"]}]},
        "streams": {
            "steps": [{"args": ["-c"], "stdin": RUNS, "stdout_to": "z"}, {"args": ["-d"], "stdin_from": "z"}],
        },
    },
    "mark": {
        "tag": {"args": ["v1"], "files": {"a": "1\n"}, "setup": HISTORY},
        "print": {"files": {"a": "1\n"}, "setup": HISTORY},
        "failing setup": {"setup": "no-such-tool"},
    },
}
MISTAKES = {
    "diary": ["garbage", "nothing", "form", "fixed date", "name", "file", "count", "duration", "multiset"],
    "fetch": ["query", "method", "agent", "redirect"],
    "shelf": ["status", "type", "garbage", "daemon", "signal"],
    "watch": ["status", "buffered", "once", "removal"],
    "pack": ["copy", "copy with a signature", "own format"],
    "mark": ["no tag", "commit", "branch"],
}


def task_for(folder, name, docs="", timeout=2):
    files = {"tool.c": (PROGRAMS / f"{name}.c").read_text(), "README": docs}
    return write_task(folder, files, more=f'[program]\ndocs = ["README"]\ntimeout = {timeout}\n')


def frozen(name):
    """Returns the folder of a program's task, and the verdict on each of its cases, by name."""

    def add_and_freeze(folder):
        task = task_for(folder, name, timeout=5)
        cases = ({"name": title, "origin": "agent", **case} for title, case in CASES[name].items())
        out = ("--out", folder / "out", "--json")
        printed = invoke("add", task, write_cases(folder / "cases.jsonl", *cases), "--keep", *out).stdout
        invoke("freeze", task, *out)
        return folder, dict(zip(CASES[name], map(json.loads, printed.splitlines()), strict=True))

    return once_per_run(f"kind-{name}", add_and_freeze)


def rewrite(folder, name, mistake=""):
    text = (PROGRAMS / f"{name}.py").read_text()
    folder.mkdir(exist_ok=True)
    (folder / "executable").write_text(text.replace('MISTAKE = ""', f'MISTAKE = "{mistake}"'))
    (folder / "executable").chmod(0o755)
    return folder / "executable"
