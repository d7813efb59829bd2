import numpy as np
import pytest

from promptjax.data.labels import LabelMatcher
from promptjax.errors import PromptjaxError

WORDS = ["very bad", "good"]
STARS = ["1", "2", "3"]


@pytest.mark.parametrize(
    ("classes", "label", "expected"),
    [
        *[(WORDS, label, 0) for label in ("very bad", " Very\xa0 BAD ", "0", 0, "0.0")],
        *[(WORDS, label, 1) for label in ("ｇｏｏｄ", "Good.", 1.0, "1,0", b"good")],
        *[(WORDS, label, 1) for label in (np.int64(1), np.float32(1), np.str_("good"))],
        *[(WORDS, label, None) for label in (None, "", " \t", float("nan"), np.float32("nan"))],
        *[(STARS, label, 0) for label in ("1", 1, 1.0, " 1.00")],
        (["-1", "0", "+1"], 1, 2),
        (["US", "us"], "us", 1),
        (["None", "nan"], "nan", 1),
        (["None", "some"], None, None),
        (["false", "true"], np.True_, 1),
    ],
)
def test_labels_find_their_class(classes, label, expected):
    assert LabelMatcher(classes).index(label, place="here") == expected


@pytest.mark.parametrize(
    ("classes", "label", "message"),
    [
        (WORDS, "god", r"a\.csv, line 7: the label 'god' .* 'very bad', 'good'.*mean 'good'"),
        *[(WORDS, label, r"\(or 0 to 1\)") for label in (2, -1, 0.5, "N/A", ".")],
        (STARS, 0, "not one of the classes '1', '2', '3'"),
        (["none", "1"], "0", "not one of"),
        (["US", "us"], "Us", "could be 'US' or 'us'"),
    ],
)
def test_other_labels_are_reported_with_their_place(classes, label, message):
    with pytest.raises(PromptjaxError, match=message):
        LabelMatcher(classes).index(label, place="a.csv, line 7")
