"""Compiled kernels on disk, where any trouble with the folder only costs a compile.

numba's own cache must be writable even to be read, and gives damaged machine code to LLVM, which
aborts. Its entries also hold only for one installation's path.
"""

import hashlib
import logging
import os
import pickle
import secrets
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs

from granulo.models.runtime.compiler import MachineCode
from granulo.models.runtime.kernel_sources import describe_kernel

log = logging.getLogger(__name__)

DIGEST_BYTES = 16
# These shape every kernel.
PLUMBING = "buffers.py", "compiler.py", "kernel.py", "kernel_cache.py", "pinning.py"


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


@cache
def cache_folder() -> Path:
    """Named after all that compiles the kernels."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    source = repr(versions).encode()
    source += b"".join(Path(__file__).with_name(name).read_bytes() for name in PLUMBING)
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("granulo")
    return Path(root, f"kernels-{_digest(source).hex()[:16]}")


def name_of(kernel: Any, signature: Any) -> str:
    """There is one for each version of a kernel, signature and CPU."""
    switches = [getattr(numba.config, name) for name in ("BOUNDSCHECK", "OPT")]
    flags = kernel.traits, switches, kernel.targetctx.codegen().magic_tuple()
    key = f"{flags}{describe_kernel(kernel.py_func, signature)}".encode()
    return f"{kernel.__name__}-{_digest(key).hex()}"


def read(name: str) -> MachineCode | None:
    """A file starts with its checksum."""
    try:
        content = (cache_folder() / f"{name}.kernel").read_bytes()
    except OSError:
        return None
    pickled = content[DIGEST_BYTES:]
    is_whole = content[:DIGEST_BYTES] == _digest(pickled)
    return MachineCode(*pickle.loads(pickled)) if is_whole else None


def write(code: MachineCode) -> None:
    file, pickled = cache_folder() / f"{code.name}.kernel", pickle.dumps(tuple(code))
    partial = file.with_suffix(f".{secrets.token_hex(4)}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(_digest(pickled) + pickled)
        partial.replace(file)
    except OSError as error:
        _say_once(error.strerror)
        with suppress(OSError):
            partial.unlink()


@cache
def _say_once(problem: str) -> None:
    log.warning(
        "The compiled models can't be kept in %s (%s), so each start compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written.",
        *(cache_folder().parent, problem),
    )
