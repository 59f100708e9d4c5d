from pathlib import Path

import orjson
import pytest

from tests.support.tools import granulo

pytestmark = pytest.mark.slow

ROWS = "temp,line,label\n" + "1000000070.5,A,ok\n1000000071.5,A,ok\n" * 3 + "1000000090,B,fault\n"


def test_rules_from_a_saved_model_use_the_users_names_and_units():
    Path("press.csv").write_text(ROWS)
    settings = "--set", "models.fmm.span=10", "--set", "models.fmm.box_size=0.2"
    granulo("backtest", "press.csv", "--model", "egnn", "--model", "fmm", *settings, "--save", "m")
    assert granulo("rules", "m", "--model", "fmm").stdout.splitlines() == [
        "0: IF line is A AND temp is 1000000070.5 to 1000000071.5 THEN ok (strength 6)",
        "1: IF line is B AND temp is 1000000090 THEN fault (strength 1)",
    ]
    (rule,) = orjson.loads(granulo("rules", "m", "--top", 1, "--json").stdout)
    assert [condition["feature"] for condition in rule["conditions"]] == ["line", "temp"]


def test_a_damaged_model_file_is_refused():
    granulo("backtest", "synthetic:sea", "--limit", 9, "--save", "m")
    Path("m").write_bytes(Path("m").read_bytes()[:-1])
    assert "it is damaged" in granulo("rules", "m", fails=True).stderr
    Path("m").write_bytes(bytes(100))
    assert "The saved model m can't be read" in granulo("rules", "m", fails=True).stderr


def test_a_boolean_class_may_be_spelled_in_any_case():
    Path("press.csv").write_text(ROWS.replace("ok", "False").replace("fault", "True"))
    granulo("backtest", "press.csv", "--model", "fmm", "--save", "m")
    assert "THEN True" in granulo("rules", "m", "--class", "true").stdout
