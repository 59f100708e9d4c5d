"""Files that commands write."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from granulo.pipeline.errors import PipelineError


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """The file is replaced only if all goes well. `-` is standard output."""
    target = Path(path)
    if path == "-" or target.is_fifo() or target.is_char_device():
        with click.open_file(path, "wb") as stream:
            yield stream  # type: ignore[misc]
        return
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise PipelineError(f"{path} can't be written: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()
