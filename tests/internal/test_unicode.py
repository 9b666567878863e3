from otel_attribution._internal.unicode import repair_surrogates, truncate_utf8


def test_a_lone_surrogate_is_replaced_and_a_pair_is_joined():
    assert repair_surrogates("\ufeffé \ud83d \ud83d\ude00") == "\ufeffé \ufffd 😀"


def test_truncation_keeps_whole_characters():
    assert truncate_utf8("é\ud800é", 6) == "é\ufffd"
