"""Grouping and naming, on vectors and texts whose groups are known."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from promptjax.discovery.clusters import Neighbourhood, merged
from promptjax.discovery.naming import name_groups
from promptjax.discovery.phrases import typical_phrases


@pytest.mark.parametrize("count", [3, 8])
def test_it_finds_the_number_of_clear_groups(count):
    truth = np.arange(400) % count
    vectors = 5 + np.eye(32)[truth] + np.random.default_rng(0).normal(0, 0.12, (400, 32))
    assert adjusted_rand_score(truth, Neighbourhood(vectors, seed=0).natural_groups()) == 1


def test_groups_with_nearly_one_centre_merge():
    first, second, third = merged(np.array([[1, 0], [0, 1], [0.8, 0.6]]), alike=0.7)
    assert first == third != second


@pytest.mark.parametrize(
    ("patterns", "words"),
    [
        (
            ["The {} is late.", "Where is the {}? See http://x.org/a", "the {}"],
            ["parcel", "refund"],
        ),
        (["我的{}还没到", "请问{}在哪里", "{}呢"], ["快递包裹", "退款"]),
        (["ขอ{}หน่อย", "เรื่อง{}ค่ะ", "{}"], ["คืนเงิน", "พัสดุ"]),
        (["मेरा {} कहाँ है", "{} नहीं आया", "{}"], ["पार्सल", "रिफंड"]),
    ],
)
def test_a_groups_first_phrase_is_its_own_word_whole(patterns, words):
    texts = [pattern.format(word) for word in words for pattern in patterns * 2]
    phrases = typical_phrases(texts, np.repeat([0, 1], 6), most=5)
    assert [own[0] for own in phrases] == words


def test_names_are_the_nearest_phrases_and_all_differ():
    vectors = dict(zip(["late", "parcel", "parcels", "fee"], np.eye(3)[[2, 0, 0, 1]], strict=True))
    phrases = [["late", "parcel", "parcels"], ["fee", "parcel"], []]
    named = name_groups(phrases, vectors, np.eye(3), taken=["Fee"])
    assert [each.name.split(" / ")[0] for each in named] == ["parcel", "group 2", "group 3"]
    assert named[0].description == "parcel, late"
