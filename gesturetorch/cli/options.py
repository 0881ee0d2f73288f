"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

_MANY = "Large sets"


def file_option(help: str, metavar: str, **more: Any) -> Any:
    """An option that names a file."""
    return typer.Option(help=help, metavar=metavar, dir_okay=False, **more)


def folder_option(help: str, *names: str, **more: Any) -> Any:
    """An option that names a folder."""
    return typer.Option(*names, help=help, metavar="DIR", file_okay=False, **more)


InputPaths = Annotated[
    list[Path] | None,
    typer.Argument(metavar="INPUT", help="Photos, or folders to search.", readable=False),
]
Boxes = Annotated[
    Path | None,
    file_option("A table of file,x0,y0,x1,y1, with each file relative to its folder.", "CSV"),
]
Labels = Annotated[
    Path | None, file_option("A table of file,label, in place of a subfolder per label.", "CSV")
]
Preset = Annotated[
    Literal["default", "paper"], typer.Option(help="`paper` follows the published method.")
]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, cuda or cuda:N.", metavar="NAME", show_default="cuda if there is one"),
]
MinScore = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="SCORE", help="Give no label below this score."),
]
MaxHands = Annotated[
    int, typer.Option(min=1, metavar="N", help="Report up to this many hands, a row each.")
]
Weights = Annotated[
    Path | None,
    file_option("Your own weights for the hand detector.", "FILE", show_default="the shipped ones"),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Also replace files that are not this command's earlier output. Never an input.",
    ),
]
Files = Annotated[
    Path | None,
    file_option(
        "A path on each line (- for stdin), or a CSV with a file column; relative to INPUT.",
        "LIST",
        rich_help_panel=_MANY,
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="N",
        help="Processes that work at once.",
        show_default="a core each, up to 16",
        rich_help_panel=_MANY,
    ),
]
BatchSize = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="The most photos in one call.",
        show_default="32 on a CPU, 256 on a GPU",
        rich_help_panel=_MANY,
    ),
]
MaxSide = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="PIXELS",
        help="Work on larger photos at this size. Masks and boxes keep the photo's own size.",
        rich_help_panel=_MANY,
    ),
]
Ray = Annotated[
    bool, typer.Option("--ray", help="Run on Ray Data, on every GPU.", rich_help_panel=_MANY)
]
RayAddress = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Run on this Ray cluster, whose machines see the same paths.",
        rich_help_panel=_MANY,
    ),
]


def ray_address(ray: bool, address: str | None) -> str | None:
    """Where the two Ray options ask to run, as ``RunOptions.ray``."""
    return address or ("local" if ray else None)
