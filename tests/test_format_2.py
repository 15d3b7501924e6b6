"""The parts of format 2 by themselves: cases as JSON, masks, the harness's server, and repositories."""

import gzip
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzgen.case import case_id, parse_case
from fuzzgen.harness import Case, Entry, Outcome, TextMask, encode_case, mask_texts, with_parents
from fuzzgen.harness.v2.file_actions import Folders
from fuzzgen.harness.v2.http_messages import message_text
from fuzzgen.harness.v2.ports import reserved_ports
from fuzzgen.harness.v2.repository import effects_by_meaning
from fuzzgen.harness.v2.server import Server
from fuzzgen.proposers.agent.drafts import read_draft
from fuzzgen.proposers.search.stock.repositories import repositories
from fuzzgen.triage.masking import learn_rules

WRITTEN = [
    {"actions": [{"write": {"a": "x", "~/b": {"base64": "/w=="}}}, {"remove": "a"}]},
    {"actions": [{"rename": ["a", "b"]}, {"chmod": ["b", "755"]}]},
    {"actions": [{"stdin": "a"}, {"stdin": ""}, {"signal": "HUP"}]},
    {"actions": [{"http": {"method": "PUT", "path": "/a", "headers": {"A": "b"}, "body": "c"}}]},
    {"actions": [{"send": "a\n"}, {"datagram": "b"}, {"run": {"args": ["c"], "stdin": "d"}}]},
    {"serve": {"/a": {"status": 301, "headers": {"Set-Cookie": ["a", "b"]}}, "*": {"gzip": True, "chunked": True}}},
    {"serve": {"tcp": [{"until": "\n", "send": "ok"}, {"read": 2}], "udp": ["a"]}},
    {"files": {"a": ""}, "times": {"a": "2021-03-04T05:06:07"}, "hardlinks": {"b": "a"}, "fifos": ["p"]},
    {"steps": [{"stdout_to": "a"}, {"stdin_from": "a"}]},
    {"setup": "touch a"},
    {"setup": "touch a", "fixture": {"a": ""}},
]


def test_each_new_key_survives_json_and_changes_the_id():
    assert [encode_case(parse_case(each)) for each in WRITTEN] == WRITTEN
    assert len({case_id(parse_case(each)) for each in [{}, *WRITTEN]}) == len(WRITTEN) + 1


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"actions": [{"write": {"../a": ""}}]}, "not a plain relative path"),
        ({"actions": [{"rename": ["a", "/etc/b"]}]}, "not a plain relative path"),
        ({"actions": [{"chmod": ["a", 755]}]}, "in quotes"),
        ({"actions": [{"http": {"url": "/a"}}]}, "unknown key 'url'"),
        ({"actions": [{"http": {"path": "/a b"}}]}, "%20"),
        ({"actions": [{"http": {"headers": {"A": "b\r\nC: d"}}}]}, "one line"),
        ({"actions": [{"signal": "INT"}], "tty": ["stdout"]}, "remove tty"),
        ({"serve": {"a": {}}}, "should be a path"),
        ({"serve": {"/a": {"status": "200"}}}, "without quotes"),
        ({"serve": {"/a": {}, "tcp": [{}]}}, "share one port"),
        ({"times": {"a": "yesterday"}, "files": {"a": ""}}, "2021-03-04T10:30:00"),
        ({"hardlinks": {"b": "a"}}, "not in files"),
        ({"fifos": ["a"], "files": {"a": ""}}, "must be a new name"),
        ({"stdout_to": "/dev/full"}, "not a plain relative path"),
        ({"stdin": "a", "stdin_from": "b"}, "remove one"),
    ],
)
def test_a_bad_case_is_refused_with_the_cause(case, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        parse_case(case)


def test_a_model_may_write_an_object_as_json_text():
    draft = {"serve": '{"/a": {}}', "actions": [{"http": '{"path": "/b"}'}]}
    assert read_draft(draft, ()) == parse_case({"serve": {"/a": {}}, "actions": [{"http": {"path": "/b"}}]})


@pytest.mark.parametrize(
    ("kind", "alike", "unlike"),
    [
        ("date", ["2026-12-31", "2031-01-05"], ["31/12/2026", "2026-13-45", "soon", ""]),
        ("date", ["Thu, 31 Dec 2026", "Mon, 5 May 2031"], ["31 Dec 2026", "Thu, 31 Dog 2026"]),
        ("time", ["07:02:38", "23:59:01.250"], ["07:02", "25:61:00", "7 s"]),
        ("duration", ["0.003s", "12 ms", "1h 20m", "<1m", "3 minutes"], ["12", "fast", "12 MB"]),
        ("rate", ["1.5 MB/s", "300 requests/sec"], ["1.5 MB", "fast"]),
        ("measurement", ["0.001", "12.5"], ["12", "1.2.3", "fast"]),
        ("progress", ["\r[=>  ] 10%\r[====] 100%", "\r5 kB 1 kB/s"], ["[====] 100%", "\rdone"]),
        ("temporary name", ["/tmp/a/tmp/x.1", "/var/one more/tmp/y"], ["/home/a", "x"]),
    ],
)
def test_a_mask_matches_its_type_in_any_width_and_nothing_else(kind, alike, unlike):
    first, *others = (mask_texts([f"at {text:>24} it".encode()], [TextMask(kind)]) for text in [*alike, *unlike])
    assert [each == first for each in others] == [True] * (len(alike) - 1) + [False] * len(unlike)


@given(st.lists(st.datetimes().map(lambda moment: moment.replace(year=2028)), min_size=2, max_size=4))
def test_only_what_differs_is_masked(moments):
    samples = [(Outcome(0, f"due on 2020-01-02, and seen at {each:%H:%M:%S}\n".encode()),) for each in moments]
    (learned,) = learn_rules(samples)
    assert learned.stdout.startswith(b"due on 2020-01-02, and seen at ")
    assert bool(learned.rules) == (len({sample[0].stdout for sample in samples}) > 1)


def test_lines_that_only_swap_places_keep_their_dates_and_random_text_gets_no_rule():
    (learned,) = learn_rules([(Outcome(0, b"2020-01-02\n2021-03-04\n"),), (Outcome(0, b"2021-03-04\n2020-01-02\n"),)])
    assert learned.rules.unordered == ("stdout",) and not learned.rules.masks
    assert learn_rules([(Outcome(0, b"the die shows 4"),), (Outcome(0, b"the die shows 2"),)]) is None


def test_microseconds_are_part_of_a_duration():
    (learned,) = learn_rules(
        [(Outcome(0, b"it searched for %s seconds" % each),) for each in (b"0.000143", b"1.050454")]
    )
    assert learned.stdout == b"it searched for {{fuzzgen:duration}}"


def test_a_decimal_number_is_masked_only_beside_a_duration_that_varies():
    def samples(text):
        return [(Outcome(0, text % (number, number)),) for number in (b"1.5", b"22.25")]

    (learned,) = learn_rules(samples(b"all of it took %s secs, for a score of %s"))
    assert learned.stdout == b"all of it took {{fuzzgen:duration}}, for a score of {{fuzzgen:measurement}}"
    assert learn_rules(samples(b"the random numbers are %s and %s")) is None


def test_a_message_is_the_same_whichever_library_wrote_it():
    first = [("Content-Encoding", "gzip"), ("Server", "BaseHTTP/0.6"), ("Date", "today"), ("ETag", '"1"')]
    second = [("etag", '"2"'), ("content-length", "9"), ("content-encoding", "gzip")]
    text = message_text("200", first, gzip.compress(b"body", 1))
    assert text == message_text("200", second, gzip.compress(b"body", 9))
    assert text == b"200\ncontent-encoding: gzip\netag: (any)\n\nbody"


def test_the_server_follows_a_script_over_tcp_and_udp_and_then_frees_its_port():
    case = parse_case({"serve": {"tcp": [{"send": "hi\n"}, {"until": "\n", "send": "ok\n"}], "udp": ["pong"]}})
    with reserved_ports(case) as (port, other), reserved_ports(Case()) as further:
        server = Server(case.serve, port)
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.sendto(b"ping", ("127.0.0.1", port))
            assert client.recv(9) == b"pong"
        with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as stream:
            assert stream.readline() == b"hi\n"
            for part in (b"hel", b"lo\nbye"):
                client.sendall(part)
            assert stream.read() == b"ok\n"
        assert server.finish() == (b"ping", b"hello\nbye")
        assert len({port, other, *further}) == 4
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def test_an_action_does_not_follow_a_symlink_out_of_the_case(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "outside").write_text("kept")
    (tmp_path / "work/a").symlink_to(tmp_path / "outside")
    (action,) = parse_case({"actions": [{"write": {"a": "changed"}}]}).steps[0].actions
    Folders(os.fsencode(tmp_path)).perform(action)
    assert (tmp_path / "outside").read_text() == "kept"


def lay_out(files, folder):
    for name, entry in sorted(with_parents(files).items()):
        path = folder / os.fsdecode(name)
        path.mkdir(parents=True) if entry.kind == "folder" else path.write_bytes(entry.data)


def git(folder, script, date="2030-01-01T00:00:00Z"):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    return subprocess.run(["sh", "-ec", script], cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


def changes_by(script, folder, **options):
    before = with_parents(next(iter(repositories().values())))
    lay_out(before, folder)
    git(folder, script, **options)
    paths = {os.fsencode(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    after = {name: Entry(data=path.read_bytes()) if path.is_file() else Entry("folder") for name, path in paths.items()}
    return effects_by_meaning({b".git/index": None}, before, after)


@pytest.mark.parametrize("name", repositories())
def test_git_accepts_each_stock_repository(name, tmp_path):
    lay_out(repositories()[name], tmp_path)
    status = git(tmp_path, "git fsck --strict; git status --short")
    assert bool(status) == ("clean" not in name)


def test_a_repository_is_observed_by_meaning_however_it_is_stored(tmp_path):
    commit = "git commit -qam more; git tag -am two v2"
    loose = changes_by(commit, tmp_path / "loose")
    packed = f"{commit}; git gc -q --aggressive; git update-index --index-version 4"
    assert changes_by(packed, tmp_path / "packed", date="2033-03-03T00:00:00Z") == loose
    assert {b".git/refs/heads/main", b".git/refs/tags/v2", b".git/index"} <= loose.keys()
    assert changes_by(commit.replace("more", "less"), tmp_path / "other") != loose
    assert changes_by("git status; git gc -q", tmp_path / "unchanged") == {}
