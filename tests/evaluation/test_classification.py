import numpy as np
import pytest
from sklearn import metrics

from gesturetorch.evaluation.classification import Confusion


def test_agrees_with_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(12, size=(2, 300)).tolist()
    confusion = Confusion(truth, predicted)
    precision, recall, _, examples = metrics.precision_recall_fscore_support(truth, predicted)
    assert confusion.counts == metrics.confusion_matrix(truth, predicted).tolist()
    assert confusion.accuracy == metrics.accuracy_score(truth, predicted)
    assert np.allclose(confusion.rates(), np.stack([range(12), examples, recall, precision], 1))


def test_no_label_counts_as_a_label():
    confusion = Confusion(["b", "b", "b", "a"], [None, None, "a", "a"])
    assert confusion.rates() == [("a", 1, 1, 0.5), ("b", 3, 0, None), (None, 0, None, 0)]
    assert confusion.most_confused() == [("b", None, 2), ("b", "a", 1)]
    with pytest.raises(ValueError, match="no labels"):
        Confusion([], [])
