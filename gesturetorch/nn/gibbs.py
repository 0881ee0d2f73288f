"""The Gibbs energy (paper 1, Eq. 21–25) of a soft mask, as a loss."""

import math

import torch
from torch import Tensor, nn

from gesturetorch.nn.normalisation import Channels, Normalisation
from gesturetorch.ops import em
from gesturetorch.ops.checks import check_count, check_pixels, check_tensor, to_uint8
from gesturetorch.ops.devices import compute_device
from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.ops.registry import register_op
from gesturetorch.segmentation import energy
from gesturetorch.segmentation.colours import Palette, fit_models
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.rounds import both_sides

_EM_ITERATIONS = 4


def gibbs_energy(
    images: Tensor, masks: Tensor, costs: Tensor | None = None, smoothness: float = 50.0
) -> Tensor:
    """What each mask pays for its pixels' colours and for its outline, in nats.

    A link costs its contrast weight times ``|p - q|``. For a hard mask that is the energy which
    the cut minimises. For soft masks it is convex, and none has less energy than the cut's mask.

    Args:
        images: ``(B, 3, H, W)`` RGB. No gradient reaches them.
        masks: ``(B, H, W)`` ``bool``, or probabilities of foreground.
        costs: ``(B, 2, H, W)``: what each pixel costs as foreground and as background. By default
            the :func:`colour_costs` of ``masks``, held constant.
        smoothness: The cost of parting two neighbours of equal colour, γ.

    Returns:
        ``(B,)`` energies, differentiable in ``masks`` and ``costs``.

    Example:
        >>> image, mask = torch.zeros(1, 3, 1, 2), torch.tensor([[[0.75, 0.25]]])
        >>> gibbs_energy(image, mask, costs=torch.zeros(1, 2, 1, 2))
        tensor([25.])
    """
    _check_smoothness(smoothness)
    pixels, masks = _checked(images, masks)
    if costs is None:
        costs = _op(pixels, masks.detach(), CutOptions.components)
    elif check_tensor(costs, "costs", "B 2 H W")[:, 0].shape != masks.shape:
        raise ValueError(f"costs of {tuple(costs.shape)} do not fit masks of {tuple(masks.shape)}")
    total = (both_sides(masks) * costs.to(masks.device)).sum((1, 2, 3))
    steps = energy.colour_steps(pixels)
    contrasts = steps * energy.contrast_scale(steps).view(-1, 1, 1, 1)
    weights = energy.contrast_weights(contrasts, smoothness)
    for direction, step in enumerate(FORWARD):
        parted = torch.sub(*link_ends(masks, *step)).abs()
        total = total + (parted * link_ends(weights[:, direction], *step)[0]).sum((1, 2))
    return total.to(images.device)


def colour_costs(images: Tensor, masks: Tensor, components: int = 5) -> Tensor:
    """Fit a colour mixture to each side of each mask, as a round of GrabCut does.

    Args:
        images: ``(B, 3, H, W)`` RGB.
        masks: ``(B, H, W)`` ``bool``, or probabilities of foreground.
        components: Gaussians in each mixture.

    Returns:
        ``(B, 2, H, W)``: minus the log-density of each pixel's colour under the best component of
        the foreground and of the background (Eq. 22). The two differ by at most 10 nats, also where
        a side is empty. No gradient flows through them.
    """
    pixels, masks = _checked(images, masks)
    return _op(pixels, masks.detach(), check_count(components, "components")).to(images.device)


class GibbsLoss(nn.Module):
    """The mean :func:`gibbs_energy` per pixel of a network's ``(B, H, W)`` logits.

    It needs no labels, and cannot tell which side is the object: add it to a loss that can.

    Args:
        smoothness: γ.
        mean: With ``std``, what the images were normalised with.
    """

    def __init__(
        self, smoothness: float = 50.0, *, mean: Channels | None = None, std: Channels | None = None
    ) -> None:
        super().__init__()
        _check_smoothness(smoothness)
        self.smoothness, self.normalisation = smoothness, Normalisation.of(mean, std)

    def forward(self, images: Tensor, logits: Tensor, costs: Tensor | None = None) -> Tensor:
        if not check_tensor(logits, "logits", "B H W").is_floating_point():
            raise TypeError(f"logits must be floats, not {logits.dtype}")
        masks = logits.to(torch.promote_types(logits.dtype, torch.float32)).sigmoid()
        energies = gibbs_energy(self.normalisation.undo(images), masks, costs, self.smoothness)
        return energies.sum() / max(logits.numel(), 1)

    def extra_repr(self) -> str:
        return f"smoothness={self.smoothness}"


def _check_smoothness(smoothness: float) -> None:
    if not 0 <= smoothness < math.inf:
        raise ValueError(f"smoothness must be finite and not negative, not {smoothness}")


def _checked(images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """``uint8`` images and float masks, on the device that computes them."""
    check_pixels(check_tensor(images, "images", "B 3 H W"))
    if check_tensor(masks, "masks", "B H W").shape != images[:, 0].shape:
        raise ValueError(
            f"masks of {tuple(masks.shape)} do not fit images of {tuple(images.shape)}"
        )
    if masks.dtype != torch.bool and not masks.is_floating_point():
        raise TypeError(f"masks must be bool or probabilities, not {masks.dtype}")
    masks = masks.to(torch.promote_types(masks.dtype, torch.float32))
    # NaN passes, as in torch's own losses: a gradient scaler expects to find it in the result.
    if not torch.compiler.is_compiling() and ((masks < 0) | (masks > 1)).any():
        raise ValueError("masks must be probabilities in 0–1; apply a sigmoid to logits")
    device = compute_device(images.device)
    return to_uint8(images).to(device), masks.to(device)


def _output(pixels: Tensor, masks: Tensor, components: int) -> Tensor:
    return pixels.new_empty((len(pixels), 2, *pixels.shape[2:]), dtype=torch.float32)


def _fitted_costs(pixels: Tensor, masks: Tensor, components: int) -> Tensor:
    if not pixels.numel():
        return _output(pixels, masks, components)
    options = CutOptions(components=components, iterations=_EM_ITERATIONS)
    palette = Palette.of(pixels.contiguous(), options.bits)
    models = fit_models(palette, both_sides(masks.nan_to_num(0.5)), None, options)
    costs = -em.log_joint(palette.terms, em.log_joint_form(models)).amax(-2)
    return palette.paint(costs.minimum(costs.flip(1) + options.colour_limit).float())


# The number of distinct colours depends on the data, so the compiler must see one opaque call.
_op = register_op(
    "colour_costs",
    "(Tensor pixels, Tensor masks, int components) -> Tensor",
    _fitted_costs,
    _output,
)
