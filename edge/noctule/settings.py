"""TOML files that users write, read into typed records."""

from pathlib import Path
from typing import TypeVar

import msgspec

from noctule.errors import InputError

T = TypeVar("T")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of such records: a misspelt key is an error, and so is a ValueError from `__post_init__`."""


def read_toml(path: Path, schema: type[T]) -> T:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=schema)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from error
