"""The recogniser's options and presets."""

from dataclasses import dataclass

from gesturetorch.ops.checks import check_choice, check_count


@dataclass(frozen=True)
class RecognizerOptions:
    """What a :class:`GestureRecognizer` does at each stage.

    Attributes:
        classifier: ``"svm"``, or ``"sparse"`` for K-SVD dictionaries and sparse coding.
        features: A name in ``FEATURES``, or ``"custom"`` for the caller's own module.
        locate: ``"search"`` learns where hands are. ``"segment"`` is paper 1: it blacks out all
            but the skin that ``segment_hands(preset="paper")`` finds, and frames that.
            ``"whole"`` takes the photo as it is.
        kernel: Put a Nyström map of the RBF kernel in front of the classifier.
        augment: Train on shifted, scaled and turned copies too.
        mirror: Whether a gesture's mirror image is the same gesture, so that either hand may show
            it. ``None`` lets cross-validation on the training photos decide.
        crop_size: The side of the crops that the features are taken from.
    """

    classifier: str = "svm"
    features: str = "hog"
    locate: str = "search"
    kernel: bool = True
    augment: bool = True
    mirror: bool | None = None
    crop_size: int = 64

    def __post_init__(self) -> None:
        check_choice(self.classifier, "classifier", ("svm", "sparse"))
        check_choice(self.locate, "locate", ("search", "segment", "whole"))
        check_choice(self.kernel, "kernel", (True, False))
        check_choice(self.augment, "augment", (True, False))
        check_choice(self.mirror, "mirror", (None, True, False))
        if check_count(self.crop_size, "crop_size", 16) > 512:
            raise ValueError(f"crop_size must be at most 512, not {self.crop_size}")


PRESETS = {
    "default": RecognizerOptions(),
    "paper": RecognizerOptions(
        "sparse", "hog_hu", "segment", kernel=False, augment=False, mirror=False
    ),
}
