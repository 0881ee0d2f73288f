"""The gesture recogniser: photos in; labels, boxes and masks out."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor, nn

from gesturetorch.data.atomic import StrPath
from gesturetorch.ops.boxes import Boxes
from gesturetorch.ops.checks import check_choice, check_count
from gesturetorch.ops.devices import compute_device
from gesturetorch.ops.stacks import ImageBatch, Images, Stack
from gesturetorch.recognition.examples import Examples, Label, as_dataset
from gesturetorch.recognition.feature_probe import check_feature_probe, compute_feature_probe
from gesturetorch.recognition.features import FEATURES
from gesturetorch.recognition.judge import gesture_scores
from gesturetorch.recognition.ksvd import Progress
from gesturetorch.recognition.masks import masks_in_boxes
from gesturetorch.recognition.migrations import migrate
from gesturetorch.recognition.options import PRESETS, RecognizerOptions
from gesturetorch.recognition.photos import BYTES_PER_PIXEL, map_photos
from gesturetorch.recognition.pipeline import Pipeline
from gesturetorch.recognition.postures import PostureHead
from gesturetorch.recognition.prediction import Prediction, located
from gesturetorch.recognition.storage import ModelFile, read_model, write_model
from gesturetorch.recognition.training import CrossValidation, Training
from gesturetorch.recognition.validation import (
    check_legacy_tensors,
    parse_labels,
    parse_options,
    parse_plan,
)

_EXTRACTOR = "pipeline.describer.extractor."
_FEATURE_PROBE = "feature_probe"


class GestureRecognizer(nn.Module):
    """Learns gestures from labelled photos, then finds and names the hands in new ones.

    Args:
        classifier: ``"svm"`` or ``"sparse"``; by default the preset's.
        preset: ``"default"``, or ``"paper"`` for paper 1's pipeline.
        features: ``"hog"``, ``"hog_hu"``, ``"mold"``, or a module that maps ``(N, 3, S, S)`` crops
            in 0–1 to ``(N, F)`` rows. That is not trained or saved: pass it to :meth:`load` again.
        **options: Other fields of :class:`RecognizerOptions`, such as ``mirror=True``.

    Attributes:
        labels: The sorted labels, in the order of the columns of probabilities.
        postures: What names tracked hands, if the model was trained on clips.
        cross_validation: After :meth:`fit`, the true and the held-out predicted labels.

    Example:
        >>> from gesturetorch.data.synthetic import synthetic_hands
        >>> photos = synthetic_hands(10)
        >>> model = GestureRecognizer().fit(photos.images, photos.labels)
        >>> model.predict(photos.images).labels == photos.labels
        True
    """

    def __init__(
        self,
        classifier: str | None = None,
        preset: str = "default",
        features: str | nn.Module | None = None,
        **options: Any,
    ):
        super().__init__()
        check_choice(preset, "preset", PRESETS)
        if classifier is not None:
            options["classifier"] = classifier
        if not isinstance(features, nn.Module):
            options["features"] = PRESETS[preset].features if features is None else features
            check_choice(options["features"], "features, unless an nn.Module,", FEATURES)
            features = FEATURES[options["features"]]()
        else:
            options["features"] = "custom"
        self.pipeline = Pipeline(replace(PRESETS[preset], **options), features)
        self.postures = PostureHead(self.options)
        self.labels: list[Label] = []
        self.cross_validation = CrossValidation([], [])

    @property
    def options(self) -> RecognizerOptions:
        return self.pipeline.options

    def fit(
        self,
        images: Images | torch.utils.data.Dataset,
        labels: Any = None,
        boxes: Boxes | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Train, in place of what the model knew. If that fails, it stays as it was.

        Args:
            images: Photos, or a map-style dataset of ``(image, label)`` or ``(image, label, box)``.
                A dataset may be read several times, and must not change.
            labels: Strings or integers. ``None`` marks a photo with no known gesture.
            boxes: The hands' boxes, for all photos or for some.
            progress: Called with a stage's name, the work done and the stage's total.
        """
        if labels is not None:
            dataset: Any = as_dataset(images, labels, boxes)  # type: ignore[arg-type]
        elif boxes is None and hasattr(images, "__len__") and not isinstance(images, Tensor):
            dataset = images
        else:
            raise TypeError("fit takes images and labels, or a map-style dataset alone")
        home = self._device
        if labels is not None and home.type == "cpu" and dataset:
            home = dataset[0][0].device
        device = compute_device(home)
        no_autocast = torch.autocast(device.type, enabled=False)
        with torch.inference_mode(False), torch.no_grad(), no_autocast:
            pipeline = Pipeline(self.options, self.pipeline.describer.extractor).to(device)
            examples = Examples(dataset, device, pipeline.prepare, progress)
            training = Training(pipeline, examples)
            self.cross_validation = training.finish(training.locate())
        self.pipeline, self.labels = pipeline.to(home), examples.labels
        self.postures = PostureHead(self.options).to(home)
        return self

    def forward(self, images: Images, boxes: Boxes | None = None) -> Tensor:
        """``(B, classes)`` log-probabilities. Gradients reach the classifier, not the images."""
        return gesture_scores(self._find(images, boxes, 1)[:, 0, 4:])

    @torch.no_grad()
    def predict(
        self,
        images: Images,
        boxes: Boxes | None = None,
        min_score: float | None = None,
        max_hands: int = 1,
    ) -> Prediction:
        """Find and name the hands.

        Args:
            images: Photos.
            boxes: Where the hand is, for all photos or for some. The others are searched.
            min_score: Give no label to a hand with a lower score.
            max_hands: The most hands to report for a photo that has no box.
        """
        if min_score is not None and not (isinstance(min_score, Real) and 0 <= min_score <= 1):
            raise ValueError(f"min_score must lie in 0–1, not {min_score!r}")
        return Prediction.of(self._find(images, boxes, max_hands), self.labels, min_score)

    @torch.no_grad()
    def segment(self, images: Images, max_hands: int = 1) -> Tensor | list[Tensor]:
        """Masks of the hands that :meth:`predict` locates, arranged like the images."""
        return masks_in_boxes(images, located(self._find(images, None, max_hands))[0])

    def save(self, path: StrPath) -> None:
        """Write the model to one safetensors file, atomically. Equal models give equal bytes."""
        self._check_trained()
        parse_labels(self.labels)  # Never write a file that `load` refuses.
        state = self.state_dict()
        tensors = {name: t for name, t in state.items() if not name.startswith(("_", _EXTRACTOR))}
        if self.options.features == "custom":
            tensors[_FEATURE_PROBE] = compute_feature_probe(self.pipeline.describer)
        write_model(path, tensors, {"options": asdict(self.options), **self._facts()})

    @classmethod
    def load(cls, path: StrPath, features: nn.Module | None = None) -> Self:
        """Read a saved model onto the CPU.

        Args:
            path: A file from :meth:`save`.
            features: The module that the model was trained with, if it was given one.

        Raises:
            OSError: The file cannot be opened.
            ValueError: It is damaged, foreign or from a newer version, or ``features`` is wrong.
        """
        file = read_model(path)
        damaged = f"{path} is a damaged model"
        with _prefix_errors(damaged):
            options = parse_options(file.parse_field("options"))
        name = options.pop("features")
        if name == "custom" and features is None:
            raise ValueError(f"{path} was trained with its own module; pass that as features=")
        if name != "custom" and features is not None:
            raise ValueError(f"{path} uses the built-in features {name!r}; pass no features")
        model = cls(features=name if features is None else features, **options)
        feature_probe = file.tensors.pop(_FEATURE_PROBE, None)
        with _prefix_errors(damaged):
            model._restore(file)
        if features is not None:
            with _prefix_errors(f"features is not the module that {path} was trained with"):
                check_feature_probe(model.pipeline.describer, feature_probe)
        with _prefix_errors(damaged):
            model._check_outputs()
        return model

    def get_extra_state(self) -> Tensor:
        """The labels and the plan as JSON bytes, so that a ``state_dict`` holds only tensors."""
        return torch.tensor(list(json.dumps(self._facts()).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self._adopt(**json.loads(bytes(state.tolist())))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        migrate(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *args)

    @property
    def _device(self) -> torch.device:
        return self.pipeline.judge.choice.device

    def _facts(self) -> dict[str, Any]:
        return {"labels": self.labels, "plan": asdict(self.pipeline.plan)}

    def _adopt(self, labels: Any, plan: Any) -> None:
        # The state of an untrained model has no labels.
        self.labels = [] if labels == [] else parse_labels(labels)
        self.pipeline.plan = parse_plan(plan)

    def _restore(self, file: ModelFile) -> None:
        self._adopt(parse_labels(file.parse_field("labels")), file.parse_field("plan"))
        state = self.state_dict()
        unsaved = {name: t for name, t in state.items() if name.startswith(("_", _EXTRACTOR))}
        self.load_state_dict(file.tensors | unsaved)
        if not file.has_checksum:
            check_legacy_tensors(file.tensors, self.options)

    @torch.no_grad()
    def _check_outputs(self) -> None:
        """Run one tiny image, which shows whether the shapes of the tensors fit together."""
        scores = self(torch.zeros(3, 8, 8, dtype=torch.uint8))
        if scores.shape[1] != len(self.labels) or not scores.isfinite().all():
            raise ValueError("its weights do not match its labels, or are not finite")

    def _check_trained(self) -> None:
        if not self.labels:
            raise ValueError("the model is not trained: call fit, or GestureRecognizer.load")

    def _find(self, images: Images, boxes: Boxes | None, count: int) -> Tensor:
        """The pipeline's ``(B, count, 4 + classes)`` result, on the images' device."""
        self._check_trained()
        check_count(count, "max_hands")
        batch = ImageBatch(images, boxes)
        if not len(batch):
            return torch.zeros(0, count, 5 + len(self.labels), device=batch.device)
        given = {False} if batch.boxes is None else set(batch.boxes.any(1).tolist())
        boxed = given.pop() if len(given) == 1 else None
        pipeline = self.pipeline.on(compute_device(batch.device))

        def find(stacks: list[Stack]) -> Any:
            return map_photos(partial(pipeline, boxed=boxed, count=count), pipeline.prepare(stacks))

        return batch.rows(find, BYTES_PER_PIXEL)


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    """Convert the errors that invalid stored data causes to a ``ValueError`` with ``prefix``."""
    try:
        yield
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{prefix}: {error}") from None
