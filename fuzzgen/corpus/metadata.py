"""Typed values that are stored beside the cases, such as what a task has spent."""

import json
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from fuzzgen.corpus.database import Database

T = TypeVar("T")


class MetadataKey(Generic[T]):
    """Declares one value. The module that owns the value declares its key. Names and shapes are part of the format."""

    def __init__(self, name: str, annotation: Any, default_json: str = "null") -> None:
        self.name = name
        self.default_json = default_json
        self._annotation = annotation

    @cached_property
    def adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self._annotation)


class Metadata:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: MetadataKey[T]) -> T:
        rows = self._database.query("SELECT value FROM metadata WHERE key = ?", key.name)
        return key.adapter.validate_python(json.loads(rows[0][0] if rows else key.default_json))

    def set(self, key: MetadataKey[T], value: T) -> None:
        text = json.dumps(key.adapter.dump_python(value))
        self._database.change("REPLACE INTO metadata (key, value) VALUES (?, ?)", key.name, text)

    def delete(self, *keys: MetadataKey[Any]) -> None:
        for key in keys:
            self._database.change("DELETE FROM metadata WHERE key = ?", key.name)

    def delete_all(self) -> None:
        self._database.change("DELETE FROM metadata")
