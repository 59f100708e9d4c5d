"""The manual's links lead somewhere, its examples are valid, and its reference omits no name."""

import inspect
import re
import tomllib
from typing import get_args

import pytest
from pydantic import BaseModel

import granulo
from granulo.cli import main
from granulo.models.catalogue import KINDS
from granulo.pipeline.outputs.metrics.readings import COUNTERS, GAUGES
from granulo.pipeline.worker.settings import WorkerSettings
from tests.support.manual import CODE_BLOCK, PAGES, blocks
from tests.support.tools import ROOT

COMMANDS = main.granulo.commands
SOURCE = "benchmarks", "granulo", "harness", "models", "pipeline", "producers"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def links(page):
    """Each relative link's file and anchor."""
    for target in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flags(command):
    return {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}


def setting_names(section, prefix=""):
    for name, field in section.model_fields.items():
        kinds = field.annotation, *get_args(field.annotation)
        inner = [kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)]
        if not inner:
            yield prefix + (field.alias or name)
        elif name in ("aggregates", "registry", "security"):  # their tables omit the section
            yield from setting_names(inner[0])
        else:
            yield from setting_names(inner[0], f"{name}.")


def metric_names():
    yield from (f"{name}_total" for name in COUNTERS)
    yield from GAUGES
    for folder in "pipeline", "granulo/serving":
        for file in (ROOT / folder).rglob("*.py"):
            for kind, name in re.findall(r'(\w+)\(\s*"granulo_(\w+)"', file.read_text()):
                yield f"{name}_total" if kind.startswith("Counter") else name


NAMES = {
    "commands": [f"granulo {name}" for name in COMMANDS],
    "settings": [*set(setting_names(WorkerSettings)) - {"url"}, "registry.url"],
    "models": [*KINDS, *(name for kind in KINDS.values() for name in kind.settings.model_fields)],
    "monitoring": [
        *metric_names(),
        *re.findall(r"alert: (\w+)", (ROOT / "grafana/prometheus/alerts.yml").read_text()),
    ],
    "python": [
        *inspect.signature(granulo.backtest).parameters.keys() - {"data"},
        *(name for name in dir(granulo.Classifier) if not name.startswith(("_", "from_"))),
    ],
}


@each_page
def test_links_resolve(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(index.parent.rglob("*.md")) - {file for file, _ in links(index)} == {index}


def test_pointers_in_the_source_resolve():
    files = [
        file for name in (*SOURCE, "grafana", "kubernetes") for file in (ROOT / name).rglob("*")
    ]
    kinds = ".json", ".py", ".toml", ".yaml", ".yml"
    texts = (file.read_text() for file in files if file.suffix in kinds)
    pointers = {pointer for text in texts for pointer in re.findall(r"docs/[\w/-]+\.md", text)}
    assert pointers
    assert [pointer for pointer in pointers if not (ROOT / pointer).exists()] == []


@pytest.mark.parametrize("topic", NAMES)
def test_the_reference_has_every_name(topic):
    text = (ROOT / f"docs/reference/{topic}.md").read_text()
    assert [name for name in NAMES[topic] if not re.search(rf"`{re.escape(name)}\b", text)] == []


@each_page
def test_the_prose_names_nothing_that_is_gone(page):
    settings = NAMES["settings"]
    sections = "|".join({name.partition(".")[0] for name in settings if "." in name})
    metrics = {f"granulo_{name}" for name in metric_names()}
    for quoted in re.findall(r"`([^`]+)`", prose(page)):
        assert set(re.findall(rf"(?<![\w.])(?:{sections})\.\w+", quoted)) <= set(settings)
        assert set(re.findall(r"\bgranulo_\w+", quoted)) <= metrics
        assert set(re.findall(r"^granulo (\w+)", quoted)) <= COMMANDS.keys()
        if quoted.startswith(("--", "granulo ", *(f"{name} " for name in COMMANDS))):
            known = set().union(*map(flags, COMMANDS.values()), ["--help"])
            assert set(re.findall(r"--[\w-]+", quoted)) <= known
        if re.fullmatch(rf"({'|'.join(SOURCE)}|grafana|scripts|tests)/[\w/.-]*", quoted):
            assert (ROOT / quoted).exists()


@each_page
def test_examples_use_real_commands_flags_and_settings(page):
    for _, code in blocks(page, "sh"):
        for name, rest in re.findall(r"\bgranulo (\w+)([^|&#\n]*)", code.replace("\\\n", "")):
            assert set(re.findall(r"--[\w-]+", rest)) <= flags(COMMANDS[name])
    if page.parent.name == "how-to":  # a tutorial's settings are in parts, and it is run whole
        for _, code in blocks(page, "toml"):
            if "_file" not in code:
                WorkerSettings.model_validate(tomllib.loads(code))
