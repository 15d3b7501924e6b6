"""Reads and writes the cases of a corpus file. A stored case is in one of five states.

- kept: it has passed triage on the current build.
- stale: it passed on another build or under an older triage, and waits to be evaluated again.
- aside: it was kept once, and has since been refused. It becomes stale when the task next changes.
- reserve: a backup. It has not been triaged, and is tried if a kept case with the same coverage fails deflaking.
- retired: the task file excludes it.
"""

import json
from pathlib import Path
from typing import Any

from pyroaring import BitMap

from fuzzgen.case import case_id
from fuzzgen.corpus.database import Database
from fuzzgen.corpus.entries import CorpusEntry, KeepReason, RefusedCase, RetiredCase, StaleCase
from fuzzgen.corpus.metadata import Metadata
from fuzzgen.feedback.behaviour import Behaviour, BehaviourKind
from fuzzgen.harness import Case, decode_case, decode_observation, dumps, encode_case, encode_observation

ENTRY_COLUMNS = (
    "id", "inputs", "reason", "points", "observation", "work", "programs", "deflaked", "authored", "triage_version",
    "behaviours",
)  # fmt: skip


class CorpusStore:
    def __init__(self, path: Path) -> None:
        self.database = Database(path)
        self.metadata = Metadata(self.database)

    def close(self) -> None:
        self.database.close()

    def add(self, entry: CorpusEntry) -> None:
        placeholders = ", ".join("?" for _ in ENTRY_COLUMNS)
        insert = f"REPLACE INTO cases ({', '.join(ENTRY_COLUMNS)}, state) VALUES ({placeholders}, 'kept')"
        with self.database.transaction() as db:
            db.execute(insert, _encode_entry(entry))
            db.execute("DELETE FROM refusals WHERE id = ?", [entry.id])

    def entries(self) -> list[CorpusEntry]:
        """The kept cases, oldest first."""
        rows = self.database.query(f"SELECT {', '.join(ENTRY_COLUMNS)} FROM cases WHERE state = 'kept' ORDER BY number")
        return [_decode_entry(dict(zip(ENTRY_COLUMNS, row, strict=True))) for row in rows]

    def keep_reasons(self) -> dict[str, KeepReason]:
        """The reason for each kept case, by id. This is much cheaper than `entries`."""
        return dict(self.database.query("SELECT id, reason FROM cases WHERE state = 'kept'"))

    def mark_deflaked(self, id: str) -> None:
        self.database.change("UPDATE cases SET deflaked = 1 WHERE id = ?", id)

    def remove(self, id: str) -> None:
        self.database.change("DELETE FROM cases WHERE id = ?", id)

    def add_backup(self, case: Case, points: BitMap) -> None:
        insert = "INSERT OR IGNORE INTO cases (id, state, inputs, points) VALUES (?, 'reserve', ?, ?)"
        self.database.change(insert, case_id(case), _encode_case(case), points.serialize())

    def backups(self, reaching: BitMap) -> list[Case]:
        """The backup cases that reach any of the points, smallest first."""
        select = "SELECT inputs, points FROM cases WHERE state = 'reserve' ORDER BY length(inputs), number"
        rows = self.database.query(select)
        return [_decode_case(inputs) for inputs, points in rows if BitMap.deserialize(points).intersect(reaching)]

    def retire(self, case: Case, points: BitMap | None) -> None:
        insert = "REPLACE INTO cases (id, state, inputs, points) VALUES (?, 'retired', ?, ?)"
        self.database.change(insert, case_id(case), _encode_case(case), None if points is None else points.serialize())

    def retired(self) -> list[RetiredCase]:
        rows = self.database.query("SELECT id, inputs, points FROM cases WHERE state = 'retired' ORDER BY id")
        return [
            RetiredCase(id, _decode_case(inputs), None if points is None else BitMap.deserialize(points))
            for id, inputs, points in rows
        ]

    def mark_stale(self, id: str) -> None:
        self.database.change("UPDATE cases SET state = 'stale' WHERE id = ?", id)

    def add_stale(self, stale: StaleCase) -> None:
        insert = "REPLACE INTO cases (id, state, inputs, reason, behaviours) VALUES (?, 'stale', ?, ?, ?)"
        behaviours = json.dumps(sorted(stale.behaviours))
        self.database.change(insert, case_id(stale.case), _encode_case(stale.case), stale.reason, behaviours)

    def set_aside(self, id: str) -> None:
        """The case moves to the end, as one that is kept again does, so that evaluating all keeps their order."""
        last = "(SELECT max(number) + 1 FROM cases)"
        self.database.change(f"UPDATE cases SET state = 'aside', number = {last} WHERE id = ?", id)

    def mark_all_stale(self) -> None:
        """Discards everything that was measured on the last build. Only backups are removed."""
        with self.database.transaction() as db:
            db.execute("DELETE FROM cases WHERE state = 'reserve'")
            db.execute("UPDATE cases SET state = iif(state = 'retired', state, 'stale'), points = NULL, deflaked = 0")
            db.execute("DELETE FROM refusals")

    def stale(self) -> list[StaleCase]:
        rows = self.database.query("SELECT inputs, reason, behaviours FROM cases WHERE state = 'stale' ORDER BY number")
        return [StaleCase(_decode_case(inputs), reason, decode_behaviours(names)) for inputs, reason, names in rows]

    def clear(self) -> None:
        """Deletes everything except the retired cases."""
        with self.database.transaction() as db:
            db.execute("DELETE FROM cases WHERE state != 'retired'")
            db.execute("DELETE FROM refusals")
            self.metadata.delete_all()

    def add_refusal(self, refused: RefusedCase, limit: int | None = None) -> None:
        """Stores a refusal, unless `limit` with the same reason are stored already."""
        row = (case_id(refused.case), refused.reason, dumps(refused.detail), _encode_case(refused.case))
        with self.database.transaction() as db:
            (count,) = db.execute("SELECT count(*) FROM refusals WHERE reason = ?", [refused.reason]).fetchone()
            if limit is None or count < limit:
                db.execute("REPLACE INTO refusals (id, reason, detail, inputs) VALUES (?, ?, ?, ?)", row)

    def refusals(self) -> list[RefusedCase]:
        rows = self.database.query("SELECT inputs, reason, detail FROM refusals ORDER BY reason, rowid")
        return [RefusedCase(_decode_case(inputs), reason, json.loads(detail)) for inputs, reason, detail in rows]


def _encode_entry(entry: CorpusEntry) -> list[object]:
    encoded = {
        "inputs": _encode_case(entry.case),
        "points": entry.points.serialize(),
        "observation": dumps(encode_observation(entry.observation)),
        "programs": json.dumps(entry.programs),
        "behaviours": json.dumps(sorted(entry.behaviours)),
    }
    return [encoded[column] if column in encoded else getattr(entry, column) for column in ENTRY_COLUMNS]


def _decode_entry(row: dict[str, Any]) -> CorpusEntry:
    return CorpusEntry(
        id=row["id"],
        case=_decode_case(row["inputs"]),
        reason=row["reason"],
        points=BitMap.deserialize(row["points"]),
        observation=decode_observation(json.loads(row["observation"])),
        work=row["work"],
        programs=tuple(json.loads(row["programs"])),
        deflaked=bool(row["deflaked"]),
        authored=bool(row["authored"]),
        triage_version=row["triage_version"],
        behaviours=decode_behaviours(row["behaviours"]),
    )


def decode_behaviours(text: str) -> frozenset[Behaviour]:
    return frozenset(Behaviour(BehaviourKind(kind), *rest) for kind, *rest in json.loads(text))


def _encode_case(case: Case) -> bytes:
    return dumps(encode_case(case))


def _decode_case(inputs: bytes) -> Case:
    return decode_case(json.loads(inputs))
