from pathlib import Path

import pytest

from granulo.cli.settings import load_settings
from granulo.pipeline.errors import PipelineError


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('```toml\nprefix = "shop"\n```\n', "Remove the ``` lines"),
        ('# shop\nprefix =\u00a0"shop"\n', "line 2.*no-break space"),
        ("prefix = “shop”\n", "left double quotation mark"),
    ],
)
def test_what_pasting_leaves_in_the_file_is_named(text, cause):
    Path("granulo.toml").write_text(text, "utf-8")
    with pytest.raises(PipelineError, match=cause):
        load_settings({})
