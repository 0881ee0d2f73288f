"""The command line. A command imports the library inside its function, so --help needs no torch."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence

import typer

from gesturetorch.cli.annotate import annotate
from gesturetorch.cli.compare import compare
from gesturetorch.cli.demo import demo
from gesturetorch.cli.detect import detect
from gesturetorch.cli.errors import reported
from gesturetorch.cli.evaluate import evaluate
from gesturetorch.cli.predict import predict
from gesturetorch.cli.record import record
from gesturetorch.cli.segment import segment
from gesturetorch.cli.track import track
from gesturetorch.cli.train import train

app = typer.Typer(
    help="Hand masks and gesture labels from photos and video, on a GPU or a CPU.",
    epilog="Exit status: 0 all done, 1 some inputs failed or the run was stopped, 2 bad usage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo)
app.command()(detect)
app.command()(segment)
app.command()(train)
app.command()(predict)
app.command()(evaluate)
app.command()(track)
app.command()(record)
app.command()(annotate)
app.command()(compare)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the process's own, and exit with its status."""
    if arguments is None:
        # Importing torch makes many objects that live to the end. Searching them for
        # garbage, again and again and once more at exit, is a good part of a short command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a label's script.
    with reported():
        app(arguments, prog_name="gesturetorch")
