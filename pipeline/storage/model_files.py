"""Reading the models that `backtest --save` and `export` write."""

from pathlib import Path

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.envelope import MARK, UnreadableStateError
from granulo.pipeline.storage.snapshots import MAIN
from granulo.pipeline.stream import Stream


def is_model_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(MARK)) == MARK
    except OSError:
        return False


def read_model_file(path: Path, name: str, settings: ProcessorSettings) -> tuple[bytes, Stream]:
    """The file's bytes, and the stream that they give under these settings."""
    processor = Processor(settings)
    try:
        content = path.read_bytes()
        processor.restore({(name, MAIN): content})
    except OSError as error:
        raise PipelineError(f"The saved model {path} can't be read: {error.strerror}") from error
    except UnreadableStateError as error:
        raise PipelineError(f"The saved model {path} can't be read: {error}") from error
    return content, processor.streams[name]


def read_warm_starts(settings: ProcessorSettings) -> dict[str, bytes]:
    """Checked now, so that a bad file stops the start and not the stream's first event."""
    files = settings.warm_start.items()
    return {name: read_model_file(path, name, settings)[0] for name, path in files}
