"""``gesturetorch annotate``."""

import errno
import os
import signal
import sys
import webbrowser
from importlib.util import find_spec
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

import typer

from gesturetorch.cli import options
from gesturetorch.cli.display import say, show
from gesturetorch.cli.errors import SOME_FAILED
from gesturetorch.cli.outputs import check_folders, prepare_files


def _create_directory_option(help: str, default: str, *names: str) -> Any:
    return options.folder_option(help, *names, show_default=f"FOLDER-annotations/{default}")


def annotate(
    folder: Annotated[
        Path, typer.Argument(help="Photos, searched recursively.", exists=True, file_okay=False)
    ],
    masks: Annotated[
        Path | None,
        _create_directory_option(
            "Masks to open and save, such as segment's --out.", "masks", "--masks", "--out"
        ),
    ] = None,
    seeds: Annotated[
        Path | None, _create_directory_option("Strokes to open and save.", "seeds")
    ] = None,
    boxes: Annotated[
        Path | None,
        options.file_option(
            "Boxes to open and save.", "CSV", show_default="FOLDER-annotations/boxes.csv"
        ),
    ] = None,
    files: Annotated[
        Path | None,
        options.file_option(
            "Only these photos: a path on each line, or a CSV with a file column.", "LIST"
        ),
    ] = None,
    worst: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="With segment's report as --files: its N worst."),
    ] = None,
    hand: Annotated[
        bool, typer.Option("--hand", help="Open new photos with their hands masked.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    browser: Annotated[bool, typer.Option(help="Open the page, where there is a desktop.")] = True,
) -> None:
    """Draw and correct masks with strokes and boxes, in a web browser.

    Work is saved as you go, and `segment` never overwrites a mask that was corrected here.
    """
    if worst and files is None:
        raise ValueError("--worst needs --files, with the table that segment --report wrote")
    if find_spec("flask") is None:
        raise ValueError("annotate needs Flask: pip install 'gesturetorch[annotate]'")

    from gesturetorch.evaluation.trials import load_kernels
    from gesturetorch.web.app import create_server
    from gesturetorch.web.selection import select_photos
    from gesturetorch.web.store import Store
    from gesturetorch.web.workspace import Workspace

    # Beside the folder, because train would take a folder inside it for a class.
    home = Path(f"{folder.resolve()}-annotations")
    masks, seeds, boxes = (
        masks or home / "masks",
        seeds or home / "seeds",
        boxes or home / "boxes.csv",
    )
    check_folders([masks, seeds])
    prepare_files([boxes], [files])
    store = Store(folder, masks, seeds, boxes)
    workspace = Workspace(store, select_photos(store, files, worst), hand)
    try:
        server, address = create_server(workspace, port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ValueError(f"port {port} is in use; choose another with --port") from None
        raise

    say(f"photos: {len(workspace.names):,}")
    for name, path in (("masks", masks), ("strokes", seeds), ("boxes", boxes)):
        say(f"{name}: {path}")
    load_kernels("default")
    say(f"From another machine, first run: ssh -L {server.port}:127.0.0.1:{server.port} HOST")
    say("Open this address, and press Ctrl-C here when you are done:")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    show(address)
    if browser and _has_desktop():
        Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.serve_forever()
    if save_errors := workspace.retry_saves():
        say(f"error: {'; '.join(save_errors.values())}", "red")
        raise typer.Exit(SOME_FAILED)


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
