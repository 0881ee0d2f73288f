"""Train or fine-tune the hand networks for a given time.

    python scripts/training/train.py DIRECTORY --out RUN --minutes 8 --device cuda

RUN gets hands.safetensors, and a checkpoint from which the same command resumes.
"""

import argparse
import math
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import monotonic

import torch
from dataset import HandDataset
from losses import CropLosses, compute_proposal_losses
from mining import Negatives
from sampling import sample_crops, sample_scenes
from torch import Tensor, nn

from gesturetorch.detection.networks import HandNetworks
from gesturetorch.detection.weights import SHIPPED_WEIGHTS, load_networks, save_networks

_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
# Sampling frequencies. Sources with few distinct scenes count less.
_SOURCE_WEIGHTS = {
    "hagrid": 1.5,
    "egohands": 0.2,
    "openimages": 0.4,
    "synthetic": 0.4,
    "portraits": 1.5,
}
# Fractions of the run at which hard negatives are mined.
_MINING_TIMES = (0.25, 0.45, 0.65)
_REPORT_SECONDS = 20
_WARMUP_FRACTION = 0.015


def initialize_networks(backbone_file: Path | None) -> HandNetworks:
    """Build networks whose backbones have ImageNet weights."""
    import timm

    overlay = {"file": str(backbone_file)} if backbone_file else None
    model = timm.create_model(_BACKBONE, pretrained=True, pretrained_cfg_overlay=overlay)
    networks = HandNetworks()
    for backbone in (networks.proposal.backbone, networks.crop.backbone):
        # Both implementations list their layers in the same order.
        pairs = zip(backbone.state_dict(), model.state_dict().values(), strict=False)
        backbone.load_state_dict(dict(pairs))
    for head in networks.proposal.heads:
        nn.init.normal_(head[-1].weight, std=0.01)
        head[-1].bias.data.copy_(torch.tensor([-4.6, 0, 0, 0, 0]))
    nn.init.constant_(networks.proposal.face_head.bias, -3)
    return networks


class Trainer:
    """Both networks, their optimizer, and one step of training."""

    def __init__(
        self, data: HandDataset, networks: HandNetworks, options: argparse.Namespace
    ) -> None:
        self.data, self.options, self.device = data, options, data.pixels.device
        self.networks, self.crop_losses = networks, CropLosses(data.gesture_names)
        self.modules = nn.ModuleList([networks, self.crop_losses]).train()
        self.modules.to(self.device, memory_format=torch.channels_last)
        backbones = nn.ModuleList([networks.proposal.backbone, networks.crop.backbone])
        self.frozen = nn.ModuleList(x.stages[: options.frozen_stages] for x in backbones)
        self.frozen.requires_grad_(False)
        self.negatives = Negatives(data)
        self.pool = ThreadPoolExecutor(2)
        # A high rate would overwrite the pretrained filters with the noise of small batches.
        pretrained = {x for x in backbones.parameters() if x.ndim > 1}
        others = [x for x in self.modules.parameters() if x not in pretrained]
        groups = [
            {"params": [x for x in self.modules.parameters() if x in pretrained], "factor": 0.25},
            {"params": [x for x in others if x.ndim > 1], "factor": 1.0},
            {"params": [x for x in others if x.ndim <= 1], "factor": 2.0, "weight_decay": 0.0},
        ]
        for group in groups:
            group["lr"] = torch.zeros((), device=self.device)
        self.optimizer = torch.optim.AdamW(
            groups,
            betas=(0.9, 0.99),
            weight_decay=0.05,
            fused=True,
            capturable=self.device.type == "cuda",
        )

    def set_learning_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"].fill_(rate * group["factor"])

    def use_mixed_precision(self) -> torch.autocast:
        is_cuda = self.device.type == "cuda"
        return torch.autocast(self.device.type, torch.bfloat16, is_cuda, cache_enabled=False)

    def backpropagate_scenes(self) -> dict[str, Tensor]:
        options = self.options
        scenes = sample_scenes(self.data, self.negatives, options.batch_size, options.scene_size)
        with self.use_mixed_precision():
            output = self.networks.proposal(scenes.images)
        self.negatives.record_mistakes(self.data, output, scenes)
        return _backpropagate(self.networks.proposal, compute_proposal_losses(output, scenes))

    def backpropagate_crops(self) -> dict[str, Tensor]:
        crops = sample_crops(self.data, self.negatives, 2 * self.options.batch_size)
        with self.use_mixed_precision():
            output = self.networks.crop(crops.images)
        return _backpropagate(self.networks.crop, self.crop_losses(output, crops))

    def run_step(self) -> dict[str, Tensor]:
        """Update both networks on one batch each, and return the loss terms."""
        self.frozen.eval()
        self.optimizer.zero_grad()
        # Small networks use a CPU's cores better side by side than one after the other.
        apply = self.pool.map if self.device.type == "cpu" else map
        first, second = apply(operator.call, [self.backpropagate_scenes, self.backpropagate_crops])
        self.optimizer.step()
        return first | second

    def capture_step(self) -> Callable[[], dict[str, Tensor]]:
        """Record :meth:`run_step` as a CUDA graph, since kernel launches would bound its speed."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.run_step()
        torch.cuda.current_stream().wait_stream(stream)
        self.optimizer.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            losses = self.run_step()

        def replay_step() -> dict[str, Tensor]:
            graph.replay()
            return losses

        return replay_step

    def save_checkpoint(self, directory: Path, seconds: float, step: int) -> None:
        state = {
            "modules": self.modules.state_dict(),
            "optimizer": self.optimizer.state_dict()["state"],
            "negatives": vars(self.negatives),
            "progress": (seconds, step),
        }
        torch.save(state, directory / "checkpoint.partial")
        (directory / "checkpoint.partial").replace(directory / "checkpoint.pt")
        save_networks(self.networks, directory / "hands.safetensors")

    def load_checkpoint(self, directory: Path) -> tuple[float, int]:
        """Restore the last checkpoint, if there is one. Return the seconds and steps it had run."""
        if not (directory / "checkpoint.pt").exists():
            return 0.0, 0
        state = torch.load(directory / "checkpoint.pt", self.device)
        self.modules.load_state_dict(state["modules"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        vars(self.negatives).update(state["negatives"])
        return state["progress"]


def _backpropagate(network: nn.Module, losses: dict[str, Tensor]) -> dict[str, Tensor]:
    sum(losses.values()).backward()
    nn.utils.clip_grad_norm_(network.parameters(), 5.0)
    return {name: loss.detach() for name, loss in losses.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--minutes", type=float, required=True, help="of training, over all resumes"
    )
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument(
        "--init", default=SHIPPED_WEIGHTS, help='a weights file, or "imagenet"; default: shipped'
    )
    parser.add_argument("--backbone-file", type=Path, help="timm's weights, for use offline")
    parser.add_argument("--batch-size", type=int, default=8, help="scenes; 2 crops go with each")
    parser.add_argument("--scene-size", type=int, default=160, help="a multiple of 32")
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    parser.add_argument("--frozen-stages", type=int, default=0, help="2 is faster on a CPU")
    parser.add_argument("--no-cuda-graph", action="store_true")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    device, duration = arguments.device, 60 * arguments.minutes
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    from_imagenet = arguments.init == "imagenet"
    networks = (
        initialize_networks(arguments.backbone_file)
        if from_imagenet
        else load_networks(arguments.init)
    )
    data = HandDataset(arguments.directory, device, _SOURCE_WEIGHTS)
    trainer = Trainer(data, networks, arguments)
    arguments.out.mkdir(parents=True, exist_ok=True)
    seconds, step = trainer.load_checkpoint(arguments.out)
    torch.manual_seed(step)
    use_graph = device.type == "cuda" and not arguments.no_cuda_graph
    run_step = trainer.capture_step() if use_graph else trainer.run_step
    # Only the shapes of the training step are worth tuning for.
    torch.backends.cudnn.benchmark = False
    mining_times = [
        x for x in (*[0.0] * (not from_imagenet), *_MINING_TIMES) if x >= seconds / duration
    ]

    start, reported, history = monotonic() - seconds, seconds, []
    while seconds < duration:
        progress = seconds / duration
        if mining_times and progress >= mining_times[0]:
            del mining_times[0]
            # The cost of mining stays a small fraction of the cost of the steps so far.
            image_count = max(step * arguments.batch_size // 24, 256)
            with trainer.use_mixed_precision():
                trainer.negatives.mine_boxes(data, networks, 2 * arguments.batch_size, image_count)
        schedule = min(progress / _WARMUP_FRACTION, 1) * (1 + math.cos(math.pi * progress)) / 2
        trainer.set_learning_rate(arguments.learning_rate * schedule)
        losses = run_step()
        history.append(torch.stack(list(losses.values())).cpu())
        seconds, step = monotonic() - start, step + 1
        if seconds - reported > _REPORT_SECONDS or seconds >= duration:
            means = torch.stack(history).mean(0)
            if not means.isfinite().all():
                raise SystemExit(f"the loss is not finite at step {step}; lower --learning-rate")
            terms = " ".join(f"{name} {x:.3f}" for name, x in zip(losses, means, strict=True))
            print(f"{seconds:.0f} s, step {step}: {terms}", flush=True)
            trainer.save_checkpoint(arguments.out, seconds, step)
            reported, history = seconds, []


if __name__ == "__main__":
    main()
