import pytest

from granulo.pipeline.inputs.meanings import is_prose


@pytest.mark.parametrize(
    "text",
    [
        "my card has not come",
        "SQ *COFFEE 4411",
        "2026-03-01 09:30:00 ERROR disk full",
        "https://example.org/a?b=1",
        "example.org/login",
        "/api/orders/7",
        "карта не пришла",
        "मेरा कार्ड नहीं आया",
        "我的卡还没有收到",
        "บัตรของฉันยังไม่มา",
        "word " * 10_000,
    ],
)
def test_free_text_is_prose(text):
    assert is_prose(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "New York",
        "北京市",
        "4 970,42 EUR",
        "Sun, 1 Mar 2026 09:30:00 GMT",
        "0b9f6c1e-7c1d-4f0a-9d55-3e1c2b7a9f10",
        "K/7 4007",
        "a" * 10_000,
    ],
)
def test_names_ids_amounts_and_times_are_not(text):
    assert not is_prose(text)
