"""All the disturbances that were asked for, in the order in which they make sense."""

import heapq
from dataclasses import replace
from random import Random

from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.disturbances import labels
from granulo.producers.disturbances.delays import delay, parse_delay
from granulo.producers.disturbances.injections import inject, parse_injection
from granulo.producers.disturbances.outliers import plant_outliers
from granulo.producers.disturbances.verbatim import decoded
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
    blocks = decoded(source.blocks, settings, readers)
    if injections:
        blocks = inject(blocks, injections)
    if wanted.plant_outliers:
        blocks = plant_outliers(blocks, wanted.plant_outliers, chance("outliers"))
    if wanted.label_noise:
        blocks = labels.add_noise(blocks, wanted.label_noise, chance("noise"))
    if wanted.hide_labels:
        blocks = labels.hide(blocks, wanted.hide_labels, chance("hiding"))
    if wanted.only_labels:
        blocks = labels.keep_only(blocks, wanted.only_labels)
    if wanted.delay_labels is not None:
        blocks = delay(blocks, *parse_delay(str(wanted.delay_labels)), chance("delay"))

    injected = sorted((i.at, 0.0) for i in injections if i.is_drift)
    return replace(
        source,
        blocks=filter(None, blocks),
        length=source.length if wanted.delay_labels is None else None,
        changes=lambda: heapq.merge(source.changes(), injected),
    )
