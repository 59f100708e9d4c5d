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
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps

from granulo.models.runtime.kernel_sources import describe_kernel

log = logging.getLogger(__name__)

DIGEST_BYTES = 16
PLUMBING = "kernel.py", "kernel_cache.py", "pinning.py", "buffers.py"  # they shape every kernel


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


class KernelCache(NullCache):
    """A file for each version of a kernel, signature and CPU, which starts with its checksum."""

    def __init__(self, dispatcher: Any) -> None:
        self._function, self._options = dispatcher.py_func, sorted(dispatcher.targetoptions.items())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba's own cache loads its whole compiler here, which takes most of a second.
        rtsys.initialize(target_context)
        try:
            content = self._file(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        if content[:DIGEST_BYTES] != _digest(pickled := content[DIGEST_BYTES:]):
            return None
        parts = pickle.loads(pickled)
        return CompileResult._rebuild(target_context, *parts)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, cres: Any) -> None:
        assert not cres.library.has_dynamic_globals, "it would hold this process's addresses"
        file = self._file(sig, cres.codegen)
        pickled = dumps(cres._reduce())  # type: ignore[no-untyped-call]
        partial = file.with_suffix(f".{secrets.token_hex(4)}")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(_digest(pickled) + pickled)
            partial.replace(file)
        except OSError as error:
            _say_once(error.strerror)
            with suppress(OSError):
                partial.unlink()

    def _file(self, signature: Any, codegen: Any) -> Path:
        switches = [getattr(numba.config, name) for name in ("BOUNDSCHECK", "OPT")]
        flags = self._options, switches, codegen.magic_tuple()
        key = f"{flags}{describe_kernel(self._function, signature)}".encode()
        return cache_folder() / f"{self._function.__name__}-{_digest(key).hex()}.kernel"


@cache
def _say_once(problem: str) -> None:
    log.warning(
        "The compiled models can't be kept in %s (%s), so each start compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written.",
        *(cache_folder().parent, problem),
    )
