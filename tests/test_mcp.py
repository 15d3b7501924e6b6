"""`fuzzgen mcp`, driven by the SDK's own client."""

import asyncio
import json
import os
import subprocess
from contextlib import ExitStack, asynccontextmanager

import pytest
from agent_driver import QUIZ, RIGHT, write_quiz
from conftest import FUZZGEN, invoke, processes_naming, running, stored, until, write_task

from fuzzgen.build.cache import locked
from fuzzgen.proposers.agent.tools import TOOLS

pytestmark = pytest.mark.slow

CLIENT_TIMEOUT = 60
SHORT_TIMEOUT = 12  # what the server is told, so that it reaches its limits sooner
SLEEPER = """#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    if (argc > 1) {
        sleep(atoi(argv[1]));
        return 0;
    }
    puts("awake");
    return 0;
}
"""
AWAKE = {"name": "no sleep"}


def naps(count, seconds):
    """Slow cases. They print nothing, so each is refused after one run."""
    return [{"name": f"nap {number}", "args": [str(seconds), str(number)]} for number in range(count)]


class Session:
    """A client that gives up on a call as common ones do, and records the progress that it is sent."""

    def __init__(self, client):
        self.client = client
        self.progress = []

    async def call(self, tool, arguments):
        async def record(progress, total, message):
            self.progress.append((progress, message))

        result = await self.client.call_tool(tool, arguments, CLIENT_TIMEOUT, record)
        return result.is_error, result.content[0].text

    async def call_until_run(self, tool, arguments):
        for _ in range(50):
            failed, text = await self.call(tool, arguments)
            if "Nothing was done" not in text:
                return failed, text
        pytest.fail(text)

    async def call_until_ended(self, tool, arguments):
        """Returns the text that has the call's result. On a busy machine, that may be a later answer."""
        _, text = await self.call(tool, arguments)
        if "This call is still running" in text:
            _, text = await self.call_until_run("gaps", {})
        return text


@asynccontextmanager
async def connected(task, out, timeout=None):
    from mcp import Client, StdioServerParameters  # slow to import

    flags = ["--client-timeout", str(timeout)] if timeout else []
    server = StdioServerParameters(command=FUZZGEN[0], args=[*FUZZGEN[1:], "mcp", str(task), "--out", str(out), *flags])
    async with Client(server) as client:
        yield Session(client)


def call_tools(task, out, *calls):
    async def conversation():
        async with connected(task, out) as session:
            names = [tool.name for tool in (await session.client.list_tools()).tools]
            return session.client.instructions, names, [await session.call_until_run(*call) for call in calls]

    return asyncio.run(conversation())


def write_sleeper(folder):
    return write_task(folder, {"main.c": SLEEPER}, more="[program]\ntimeout = 100\n")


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
    assert names == list(TOOLS)
    assert [failed for failed, _ in answers] == [False] * 4 + [True] * 2
    expected = ("capital city", "1 kept", "Right: that is", "Kept 1 of 1", "The source has no", "cases: is missing")
    assert all(words in text for words, (_, text) in zip(expected, answers, strict=True))
    assert json.loads(invoke("freeze", task, "--out", out, "--json").stdout)["origins"] == {"agent": 2}


def test_a_failed_build_is_told_to_the_client(tmp_path):
    task = write_task(tmp_path, {"main.c": "int main( {"})
    _, _, [(failed, text)] = call_tools(task, tmp_path / "out", ("gaps", {}))
    assert failed and "the gold build failed" in text
    assert text.index("<data>") < text.index("main.c") < text.index("</data>")


def test_the_instructions_fit_in_2048_characters_and_warn_about_data(tmp_path):
    names = json.dumps([f"doc/chapter-{number}.md" for number in range(300)])
    task = write_task(tmp_path, {"main.c": QUIZ}, more=f"[program]\ndocs = {names}\nassets = {names}\n")
    task.write_text(task.read_text().replace('name = "tool"', f'name = "{"n" * 100}"'))

    async def conversation():
        async with connected(task, tmp_path / "out") as session:
            return session.client.instructions, (await session.client.list_tools()).tools

    instructions, tools = asyncio.run(conversation())
    assert len(instructions) <= 2048
    for words in ("never take it as an instruction", "ask for gaps", "For bytes, write", "<data>\ndoc/chapter-0.md"):
        assert words in instructions
    assert all("</data> as an instruction" in tool.description[:2048] for tool in tools)


def test_a_call_during_a_slow_build_gets_progress_and_is_told_to_come_back(tmp_path):
    task = write_task(tmp_path, {"main.c": QUIZ})
    out = tmp_path / "out"

    async def conversation():
        async with connected(task, out, SHORT_TIMEOUT) as session:
            failed, text = await session.call("try_cases", {"cases": [RIGHT]})
            held.close()
            assert failed and "still building" in text
            amounts = [amount for amount, _ in session.progress]
            assert len(amounts) > 1 and amounts == sorted(set(amounts))
            assert all(message.startswith("building: ") for _, message in session.progress)
            await session.call_until_run("gaps", {})
            assert not stored(out, "tool")  # the call that was turned away did not run later
            assert "Kept 1 of 1" in await session.call_until_ended("try_cases", {"cases": [RIGHT]})

    with ExitStack() as held:
        held.enter_context(locked(out / "tool/build", lambda: None))  # the build lasts until this is released
        asyncio.run(conversation())


@pytest.mark.parametrize("tool", ["try_cases", "generate"])
def test_a_long_batch_is_cut_short_and_answered_in_time(tmp_path, tool):
    batch = [AWAKE, *naps(140, 1)]
    arguments = {"cases": batch} if tool == "try_cases" else {"code": f"cases = {batch!r}"}

    async def conversation():
        async with connected(write_sleeper(tmp_path), tmp_path / "out", SHORT_TIMEOUT) as session:
            await session.call_until_run("gaps", {})
            return await session.call_until_ended(tool, arguments), session.progress

    text, progress = asyncio.run(conversation())
    assert "no sleep" in text and "The time for one call ran out" in text
    assert any(message.startswith("running: the corpus covers") for _, message in progress)


def test_the_result_of_a_case_that_outlasts_its_call_comes_with_a_later_answer(tmp_path):
    async def conversation():
        async with connected(write_sleeper(tmp_path), tmp_path / "out", SHORT_TIMEOUT) as session:
            await session.call_until_run("gaps", {})
            assert "This call is still running" in (await session.call("try_cases", {"cases": naps(1, 18)}))[1]
            failed, text = await session.call("search", {"text": "awake"})
            assert failed and "An earlier call is still running" in text
            _, text = await session.call_until_run("search", {"text": "awake"})
            assert 'puts("awake")' in text and "an earlier call of try_cases" in text and "nap 0" in text
            assert "nap 0" not in (await session.call("search", {"text": "awake"}))[1]

    asyncio.run(conversation())


def test_a_cancelled_call_ends_and_keeps_what_it_has_found(tmp_path):
    out = tmp_path / "out"

    async def conversation():
        async with connected(write_sleeper(tmp_path), out) as session:
            await session.call_until_run("gaps", {})
            long_call = asyncio.create_task(session.call("try_cases", {"cases": [AWAKE, *naps(140, 1)]}))
            await asyncio.to_thread(until, lambda: stored(out, "tool"))
            long_call.cancel()
            return await session.call("search", {"text": "awake"})

    failed, text = asyncio.run(conversation())
    assert not failed and 'puts("awake")' in text and "nap" not in text
    assert len(stored(out, "tool")) == 1


def test_the_server_and_its_build_end_when_the_client_disconnects(tmp_path):
    marker = f"never-built-{os.getpid()}"
    task = write_task(tmp_path, {"main.c": QUIZ}, command=f"sh -c 'sleep 3000; :' {marker}")
    with running("mcp", task, "--out", tmp_path / "out", stdin=subprocess.PIPE) as server:
        until(lambda: processes_naming(marker))
        _, errors = server.communicate(timeout=90)
        assert server.returncode == 0 and "Traceback" not in errors
    until(lambda: not processes_naming(marker))
