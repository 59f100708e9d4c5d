from pathlib import Path

import pytest

import granulo


def test_saving_to_a_link_replaces_its_file_and_keeps_the_link():
    Path("v1.granulo").write_text("old")
    Path("current").symlink_to("v1.granulo")
    model = granulo.Classifier()
    model.learn_one({"temp": 70}, "ok")
    model.save("current")
    assert Path("current").is_symlink()
    assert granulo.load("v1.granulo").classes == ["ok"]


def test_a_file_that_cannot_be_saved_raises_an_os_error():
    with pytest.raises(OSError, match="absent/m can't be written: No such file"):
        granulo.Classifier().save("absent/m")
