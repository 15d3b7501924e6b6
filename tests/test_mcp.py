"""`fuzzgen mcp`, driven by the SDK's own client."""

import asyncio
import json

import pytest
from conftest import FUZZGEN, invoke, write_task
from test_agent import RIGHT, write_quiz

pytestmark = pytest.mark.slow


def call_tools(task, out, *calls):
    from mcp import Client, StdioServerParameters  # slow to import

    async def conversation():
        server = StdioServerParameters(command=FUZZGEN[0], args=[*FUZZGEN[1:], "mcp", str(task), "--out", str(out)])
        async with Client(server) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            results = [await client.call_tool(*call) for call in calls]
            return client.instructions, names, [(result.is_error, result.content[0].text) for result in results]

    return asyncio.run(conversation())


def test_a_client_sees_gaps_and_has_its_cases_frozen(tmp_path):
    task, out = write_quiz(tmp_path), tmp_path / "out"
    instructions, names, answers = call_tools(
        task,
        out,
        ("read", {"path": "doc/MANUAL"}),
        ("generate", {"code": "cases = [{'name': 'wrong answer', 'args': [b'Lyon']}]"}),
        ("gaps", {}),
        ("try_cases", {"cases": [RIGHT]}),
        ("read", {"path": "../tool.toml"}),
        ("try_cases", {}),
    )
    assert "You supply inputs only" in instructions
    assert names == ["try_cases", "generate", "gaps", "read", "search"]
    assert [failed for failed, _ in answers] == [False] * 4 + [True] * 2
    expected = ("capital city", "1 kept", "Right: that is", "Kept 1 of 1", "The source has no", "cases: is missing")
    assert all(words in text for words, (_, text) in zip(expected, answers, strict=True))
    assert json.loads(invoke("freeze", task, "--out", out, "--json").stdout)["origins"] == {"agent": 2}


def test_a_failed_build_is_told_to_the_client(tmp_path):
    task = write_task(tmp_path, {"main.c": "int main( {"})
    _, _, [(failed, text)] = call_tools(task, tmp_path / "out", ("gaps", {}))
    assert failed and "the gold build failed" in text
