import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fuzzgen.sandbox import open_sandbox

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["LITELLM_OFFLINE_MODE"] = "true"


@pytest.fixture(scope="session")
def sandbox():
    return open_sandbox("bwrap")


def write_task(folder: Path, files: dict, command="cc -O2 -o tool *.c", language="c", executable="tool", more=""):
    """Writes a source tree and its task file, and returns the task file. `more` follows the keys of [build]."""
    for name, text in files.items():
        path = folder / "source" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    task = folder / "tool.toml"
    task.write_text(
        f'name = "tool"\nlanguage = "{language}"\n[source]\npath = "source"\n'
        f"[build]\ncommand = {json.dumps(command)}\nexecutable = {json.dumps(executable)}\n{more}"
    )
    return task
