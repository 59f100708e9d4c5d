"""Files that commands write."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from granulo.pipeline.errors import PipelineError


@contextmanager
def replacing(path: str, is_private: bool = True) -> Iterator[BinaryIO]:
    """The file is replaced only if all goes well. `-` is standard output.

    Only its owner may read one that `is_private`, from the moment that it is made.
    """
    mode = 0o600 if is_private else 0o666
    if path == "-" or Path(path).is_fifo() or Path(path).is_char_device():
        with click.open_file(path, "wb") as stream:
            yield stream  # type: ignore[misc]
        return
    target = Path(os.path.realpath(path))  # or a link, as /dev/stdout is, would be replaced itself
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise PipelineError(f"{path} can't be written: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()
