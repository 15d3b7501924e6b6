import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzgen.case import MAX_LINE, case_id, parse_case, read_cases
from fuzzgen.errors import InputError
from fuzzgen.harness import Case, Entry, Outcome, Step, decode_observation, dumps, encode_case, encode_observation

TEXT = st.binary(max_size=20) | st.text(max_size=20).map(str.encode)
WORD = TEXT.map(lambda text: text.replace(b"\0", b""))
NAME = WORD.map(lambda word: b"n" + word.replace(b"/", b""))
MODE = st.integers(0, 0o777)
ENTRY = st.one_of(
    st.builds(Entry, st.just("file"), TEXT, st.just(0o644) | MODE),
    st.builds(Entry, st.just("folder"), mode=MODE),
    st.builds(Entry, st.just("symlink"), NAME),
)
STEP = st.builds(
    Step,
    args=st.lists(WORD, max_size=3).map(tuple),
    stdin=TEXT,
    env=st.dictionaries(NAME.map(lambda name: name.replace(b"=", b"")), WORD, max_size=2),
    argv0=st.none() | NAME,
    tty=st.sampled_from([(), ("stdin",), ("stderr", "stdout")]),
)
CASE = st.builds(Case, st.lists(STEP, min_size=1, max_size=3).map(tuple), st.dictionaries(NAME, ENTRY, max_size=3))


@given(CASE, st.booleans())
def test_a_case_survives_the_round_trip(case, by_line):
    again = parse_case(json.loads(dumps(encode_case(case, by_line)).decode()))
    assert again == case
    assert case_id(again) == case_id(case)


@given(st.integers(0, 255), TEXT, TEXT, st.dictionaries(NAME, st.none() | ENTRY, max_size=3))
def test_an_observation_survives_the_round_trip(status, stdout, stderr, effects):
    observation = (Outcome(status, stdout, stderr, effects),)
    assert decode_observation(json.loads(dumps(encode_observation(observation)))) == observation


@given(CASE, CASE)
def test_ids_follow_inputs_and_ignore_labels(one, other):
    assert case_id(replace(one, name="x", origin="y", tags=("z",))) == case_id(one)
    assert (case_id(one) == case_id(other)) == (one == other)


def test_the_id_of_format_1_never_changes():
    # printf '%s' '{"args":["-u"],"stdin":"hello\n"}' | sha256sum
    assert case_id(parse_case({"name": "upper case", "args": ["-u"], "stdin": "hello\n"})) == "4ee0e2a7bb048d05"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"args": ["a"]}, {"steps": [{"args": [{"base64": "YQ=="}], "stdin": "", "env": {}}]}),
        ({"files": {"d/a": "x"}}, {"files": {"d/": {}, "./d/a": {"text": "x", "mode": "644"}}}),
        ({"stdin": "a\nb\n"}, {"stdin": ["a\n", "b\n"]}),
    ],
)
def test_two_spellings_of_the_same_inputs_have_one_id(one, other):
    assert case_id(parse_case(one)) == case_id(parse_case(other))


CLEAN = '{"name": "größe", "args": ["-u"], "stdin": "a\u2028b\\n"}\n{"files": {"two words.txt": "x"}}\n'


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "\r"), id="CR"),
        pytest.param("\n" + CLEAN.replace("\n", "\n \t\n\n"), id="blank lines"),
        pytest.param(CLEAN.rstrip(), id="no last newline"),
        pytest.param("  " + CLEAN.replace("\n", "  \n\t"), id="stray spaces"),
    ],
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(tmp_path, saved):
    (tmp_path / "clean").write_bytes(CLEAN.encode())
    (tmp_path / "meine Fälle.jsonl").write_bytes(saved.encode())
    cases = list(read_cases(tmp_path / "meine Fälle.jsonl"))
    assert cases == list(read_cases(tmp_path / "clean"))
    assert [case.name for case in cases] == ["größe", ""]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('{"arg": []}', "did you mean 'args'"),
        ('{"args": "-u x"}', "args: should be a list"),
        ('{"args": ["-n", 3]}', "args[1]: should be text"),
        ('{"args": ["a"],}', "one JSON object on one line"),
        ('[{"args": []}]', "a case is an object"),
        ('{"args": [], "args": ["x"]}', "stands twice"),
        ('{"args": ["a\\u0000"]}', "NUL"),
        ('{"stdin": {"base64": "*"}}', "not valid base64"),
        ('{"stdin": "\\ud83d"}', "surrogate"),
        ('{"args": ["a"], "steps": [{}]}', "move it into a step"),
        ('{"env": {"LD_PRELOAD": "x"}}', "belongs to the loader"),
        ('{"env": {"GCOV_PREFIX": "x"}}', "coverage tools"),
        ('{"env": {"FUZZGEN_COUNTERS": "dump"}}', "coverage tools"),
        ('{"argv0": "../x"}', "plain file name"),
        ('{"files": {"x": {"text": "", "mode": 755}}}', "in quotes"),
        ('{"files": {"d": {}}}', "end its name in /"),
        ('{"files": {"../x": ""}}', "not a plain relative path"),
        ('{"files": {"/x": ""}}', "not a plain relative path"),
        ('{"files": {"~/../x": ""}}', "not a plain relative path"),
        ('{"files": {"l": {"symlink": "/etc"}}}', "leads outside"),
        ('{"files": {"l": {"symlink": "../work/a"}}}', "leads outside"),
        ('{"files": {"d/up": {"symlink": ".."}, "l": {"symlink": "d/up/.."}}}', "leads outside"),
        ('{"files": {"l": {"symlink": "d"}, "l/x": ""}}', "not a folder"),
        pytest.param(json.dumps({"steps": [{}] * 65}), "1 to 64 steps", id="steps"),
        pytest.param(json.dumps({"files": {"d/" * 40 + "x": ""}}), "32 levels", id="depth"),
        pytest.param(json.dumps({"stdin": "x" * (17 << 20)}), "16 MiB", id="stdin"),
        pytest.param('{"args": ' + "[" * 100_000, "nested too deeply", id="nesting"),
        pytest.param('{"args": [' + "[]," * 2_000_000 + "[]]}", "1,000,000 values", id="values"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_fix(tmp_path, line, advice):
    (path := tmp_path / "cases.jsonl").write_text(f"{{}}\n\n{line}\n")
    with pytest.raises(InputError) as error:
        list(read_cases(path))
    assert f"{path}:3: " in str(error.value)
    assert advice in str(error.value)


def test_an_endless_line_is_refused_in_bounded_memory(tmp_path):
    with (path := tmp_path / "cases.jsonl").open("wb") as file:
        file.truncate(4 << 30)
    tracemalloc.start()
    with pytest.raises(InputError, match="at most 48 MiB"):
        list(read_cases(path))
    assert tracemalloc.get_traced_memory()[1] < 4 * MAX_LINE
    tracemalloc.stop()


def test_another_encoding_is_named_rather_than_misread(tmp_path):
    (path := tmp_path / "cases.jsonl").write_bytes(CLEAN.encode("utf-16"))
    with pytest.raises(InputError, match="save it as UTF-8"):
        list(read_cases(path))
