"""Writes grafana/dashboards/*.json. Run it with `make dashboards`."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.health import health
from grafana.quality import quality

FOLDER = Path(__file__).parent / "dashboards"


def dashboards() -> dict[Path, str]:
    built = [builder.build() for builder in (quality(), health())]
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {FOLDER / f"{board.uid}.json": encoder.encode(board) + "\n" for board in built}


if __name__ == "__main__":
    for path, text in dashboards().items():
        path.write_text(text, encoding="utf-8")
