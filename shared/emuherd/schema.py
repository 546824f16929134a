"""The base of all typed data that crosses a boundary: files that people type, and messages."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    StringConstraints,
    model_validator,
)

from emuherd.errors import InputError, suggest


def _failing_fast(schema: Any) -> Any:
    """Stop each collection's check at its first error, as a million would fill the memory."""
    if isinstance(schema, dict) and schema.get("type") in ("tuple", "list", "dict"):
        schema["fail_fast"] = True
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            _failing_fast(inner)
    return schema


class Record(BaseModel):
    """A frozen Pydantic model that refuses unknown keys, infinities and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return _failing_fast(handler(source))

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                way_out = suggest(key, cls.model_fields) if cls.model_fields else "remove it."
                raise ValueError(f"'{key[:64]}' is not a known key; {way_out}")
        return value


def _pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("write two numbers, as [lowest, highest]")
    return value


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError(f"the range {list(bounds)} is reversed or empty; write [lowest, highest]")
    return bounds


Number = Annotated[float, Field(strict=True)]
Interval = Annotated[tuple[Number, Number], BeforeValidator(_pair), AfterValidator(_rising)]
#: Safe as a file name, an HDF5 name and a keyword argument.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=64)]


def read_toml(path: Path) -> dict[str, Any]:
    """Read a file of settings, or raise an InputError that says what is wrong with it."""
    if path.stat().st_size > 10**6:
        raise InputError(f"{path} is over 1 MB, which is too much for a file of settings.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML ({error}); text needs quotes, and true and false lower case."
        ) from None
