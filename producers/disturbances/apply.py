"""All the disturbances that were asked for, in the order in which they make sense."""

import heapq
from dataclasses import replace
from random import Random

from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.disturbances import labels
from granulo.producers.disturbances.events import decoded
from granulo.producers.disturbances.injections import inject, parse_injection
from granulo.producers.disturbances.outliers import plant_outliers
from granulo.producers.source import Disturbances, Source


def disturb(
    source: Source,
    wanted: Disturbances,
    settings: ProcessorSettings | None = None,
    readers: Readers | None = None,
) -> Source:
    if not wanted:
        return source

    def chance(purpose: str) -> Random:
        """Its own for each, so that adding one disturbance leaves the others as they were."""
        return Random(f"{wanted.seed} {purpose}")

    if settings is None or not source.is_verbatim:
        settings, readers = ProcessorSettings(), None
    injections = [parse_injection(text) for text in wanted.inject]
    rows = decoded(source.rows, settings, readers)
    if injections:
        rows = inject(rows, injections)
    if wanted.plant_outliers:
        rows = plant_outliers(rows, wanted.plant_outliers, chance("outliers"))
    if wanted.label_noise:
        rows = labels.add_noise(rows, wanted.label_noise, chance("noise"))
    if wanted.hide_labels:
        rows = labels.hide(rows, wanted.hide_labels, chance("hiding"))
    if wanted.only_labels:
        rows = labels.keep_only(rows, wanted.only_labels)
    if wanted.delay_labels is not None:
        rows = labels.delay(rows, *labels.parse_delay(str(wanted.delay_labels)), chance("delay"))

    injected = sorted(i.at for i in injections if i.change is not labels.hidden)
    return replace(
        source,
        rows=rows,
        length=source.length if wanted.delay_labels is None else None,
        changes=lambda: heapq.merge(source.changes(), injected),
    )
