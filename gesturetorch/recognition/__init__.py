"""Locate, describe and classify hands."""

from gesturetorch.recognition.framing import Palms, find_palms
from gesturetorch.recognition.ksvd import KSVD, initial_atoms, learn_dictionary
from gesturetorch.recognition.omp import SparseCodes, omp
from gesturetorch.recognition.options import RecognizerOptions
from gesturetorch.recognition.prediction import Hand, Prediction
from gesturetorch.recognition.recognizer import GestureRecognizer
from gesturetorch.recognition.sparse import SparseClassifier
from gesturetorch.recognition.svm import LinearSVM, squared_hinge_loss

__all__ = [
    "KSVD",
    "GestureRecognizer",
    "Hand",
    "LinearSVM",
    "Palms",
    "Prediction",
    "RecognizerOptions",
    "SparseClassifier",
    "SparseCodes",
    "find_palms",
    "initial_atoms",
    "learn_dictionary",
    "omp",
    "squared_hinge_loss",
]
