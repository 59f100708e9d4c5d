"""Compiled kernels on disk, where any trouble with the folder only costs a compile.

numba's own cache must be writable even to be read, and gives damaged machine code to LLVM, which
aborts. Its entries also hold only for one installation's path.
"""

import hashlib
import inspect
import logging
import os
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps

log = logging.getLogger(__name__)

DIGEST_BYTES = 16


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


@cache
def cache_folder() -> Path:
    """Named after the whole package's source, since a kernel holds those that it calls."""
    source = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("granulo")
    return Path(root, f"kernels-{_digest(source).hex()[:16]}")


class KernelCache(NullCache):
    """A file for each signature and CPU, which starts with its checksum."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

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
        function, versions = self._function, (sys.version, numba.__version__)
        key = repr((function.__module__, signature, codegen.magic_tuple(), versions)).encode()
        source = Path(inspect.getfile(function)).read_bytes()  # a few are in other packages
        return cache_folder() / f"{function.__name__}-{_digest(key + source).hex()}.kernel"


@cache
def _say_once(problem: str) -> None:
    log.warning(
        "The compiled models can't be kept in %s (%s), so each start compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written.",
        *(cache_folder().parent, problem),
    )
