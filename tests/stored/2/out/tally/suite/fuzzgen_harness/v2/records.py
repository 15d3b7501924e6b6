"""Cases and observations of format 2 as JSON. What format 1 can express is written as that format writes it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

from ..v1 import records as v1
from ..v1.records import Json, decode_text, encode_text, from_name, to_name
from .action_records import decode_action, decode_service, encode_action, encode_service, present
from .model import Case, Encoded, Guidance, Observation, Outcome, Rules, Step
from .screen_records import (
    decode_awaited,
    decode_screen,
    decode_text_mask,
    encode_awaited,
    encode_screen,
    encode_text_mask,
)

UTC = timezone.utc


def encode_inputs(case: Case, by_line: bool = False) -> dict[str, Json]:
    inputs = v1.encode_inputs(case, by_line)
    if case.fits_format_1:
        return inputs
    for step, encoded in zip(case.steps, inputs.get("steps") or [inputs], strict=True):
        encoded |= present(
            stdin_from=to_name(step.stdin_from or b""),
            stdout_to=to_name(step.stdout_to or b""),
            terminal=list(step.terminal or ()),
            actions=list(map(encode_action, step.actions)),
        )
    return inputs | present(
        serve=case.serve and encode_service(case.serve),
        times={to_name(name): _encode_time(seconds) for name, seconds in sorted(case.times.items())},
        hardlinks={to_name(name): to_name(target) for name, target in sorted(case.hardlinks.items())},
        fifos=list(map(to_name, sorted(case.fifos))),
        setup="" if case.fixture else case.setup,
        fixture=v1.encode_files(case.fixture),
    )


def _encode_time(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).isoformat()


def decode_time(text: str) -> int:
    """A time without an offset is in UTC. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def encode_case(case: Case, by_line: bool = False) -> dict[str, Json]:
    encoded = v1.encode_case(case, by_line)
    return encoded if case.fits_format_1 else encoded | present(setup=case.setup) | encode_inputs(case, by_line)


def decode_case(value: Mapping[str, Json]) -> Case:
    case = v1.decode_case(value)
    steps = map(_decode_step, case.steps, value.get("steps") or [value])
    return Case(
        **{**vars(case), "steps": tuple(steps)},
        serve=decode_service(value["serve"]) if value.get("serve") else None,
        setup=value.get("setup", ""),
        fixture=v1.decode_files(value.get("fixture", {})),
        times={from_name(name): decode_time(text) for name, text in value.get("times", {}).items()},
        hardlinks={from_name(name): from_name(target) for name, target in value.get("hardlinks", {}).items()},
        fifos=tuple(sorted(map(from_name, value.get("fifos", ())))),
    )


def _decode_step(step: object, value: Mapping[str, Json]) -> Step:
    size = value.get("terminal")
    return Step(
        **vars(step),
        terminal=(size[0], size[1]) if size else None,
        actions=tuple(map(decode_action, value.get("actions", ()))),
        stdin_from=from_name(value.get("stdin_from", "")) or None,
        stdout_to=from_name(value.get("stdout_to", "")) or None,
    )


def split_fixture(encoded: Mapping[str, Json]) -> tuple[dict[str, Json], dict[str, bytes]]:
    """Returns an encoded case that only names its fixture, and the file that holds it, so that tests can share that."""
    if "fixture" not in encoded:
        return dict(encoded), {}
    data = v1.dumps(encoded["fixture"], 1) + b"\n"
    name = hashlib.sha256(data).hexdigest()[:16]
    return {**encoded, "fixture": name}, {f"fixtures/{name}.json": data}


def join_fixture(encoded: Mapping[str, Json], suite: Path) -> dict[str, Json]:
    if "fixture" not in encoded:
        return dict(encoded)
    path = suite / "fixtures" / f"{bytes.fromhex(encoded['fixture']).hex()}.json"
    return {**encoded, "fixture": json.loads(path.read_bytes())}


def _encode_rules(rules: Rules) -> dict[str, Json]:
    return present(
        masks=[{"in": place, **encode_text_mask(mask)} for place, mask in rules.masks],
        unordered=list(rules.unordered),
        encoded={
            to_name(each.name): {"signature": each.signature_size, "size": [each.min_size, each.max_size]}
            for each in rules.encoded
        },
        repositories=rules.repositories,
    )


def _decode_rules(value: Mapping[str, Json]) -> Rules:
    encoded = value.get("encoded", {})
    return Rules(
        tuple((mask["in"], decode_text_mask(mask)) for mask in value.get("masks", ())),
        tuple(value.get("unordered", ())),
        tuple(Encoded(from_name(name), each["signature"], *each["size"]) for name, each in encoded.items()),
        value.get("repositories", False),
    )


def encode_guidance(guidance: Guidance) -> dict[str, Json]:
    return present(
        screens=list(map(encode_awaited, guidance.screens)),
        progress=list(map(list, guidance.progress)),
        ends=guidance.ends,
        rules=_encode_rules(guidance.rules),
    )


def decode_guidance(value: Mapping[str, Json]) -> Guidance:
    screens = tuple(map(decode_awaited, value.get("screens", ())))
    progress = tuple(map(tuple, value.get("progress", ())))
    return Guidance(screens, progress, value.get("ends", False), _decode_rules(value.get("rules", {})))


def encode_observation(observation: Observation) -> list[Json]:
    encoded = v1.encode_observation(observation)
    for outcome, step in zip(observation, encoded, strict=True):
        if outcome.screens:
            step |= {"screens": list(map(encode_screen, outcome.screens)), "left": list(outcome.left)}
        step |= present(
            running=outcome.stopped,
            replies=[encode_text(text, by_line=True) for text in outcome.replies],
            requests=[encode_text(text, by_line=True) for text in outcome.requests],
            progress=[" ".join(map(str, counts)) for counts in outcome.progress],
            rules=outcome.rules and _encode_rules(outcome.rules),
        )
    return encoded


def decode_observation(value: list[Json]) -> Observation:
    return tuple(
        Outcome(
            **vars(seen),
            screens=tuple(map(decode_screen, step.get("screens", ()))),
            left=tuple(step.get("left", ())),
            stopped=step.get("running", False),
            replies=tuple(map(decode_text, step.get("replies", ()))),
            requests=tuple(map(decode_text, step.get("requests", ()))),
            progress=tuple(tuple(map(int, counts.split())) for counts in step.get("progress", ())),
            rules=_decode_rules(step.get("rules", {})),
        )
        for seen, step in zip(v1.decode_observation(value), value, strict=True)
    )
