"""Change slides with your hand: one key press for each posture that you hold.

    pip install pynput
    gesturetorch record next --out postures
    gesturetorch record previous --out postures
    gesturetorch record _none --out postures
    gesturetorch train postures --out slides.safetensors
    python examples/slides.py slides.safetensors

Then click on the presentation, so that it gets the keys.
"""

import argparse
from collections.abc import Callable
from contextlib import suppress

import gesturetorch as gt


def keyboard() -> Callable[[str], None]:
    from pynput.keyboard import Controller, Key

    controller = Controller()
    return lambda name: controller.tap(Key[name])


def main() -> None:
    parser = argparse.ArgumentParser(description="Change slides with your hand.")
    parser.add_argument("model", help="a model that `gesturetorch train` wrote")
    parser.add_argument("source", nargs="?", default="0", help="a camera's number, or a video")
    parser.add_argument("--next", default="next", help="the posture for the next slide")
    parser.add_argument("--previous", default="previous", help="the posture for the slide before")
    parser.add_argument("--dry-run", action="store_true", help="print the keys, and press none")
    arguments = parser.parse_args()

    model = gt.GestureRecognizer.load(arguments.model)
    keys = {arguments.next: "page_down", arguments.previous: "page_up"}
    if not keys.keys() & set(map(str, model.labels)):
        parser.error(
            f"the model knows {model.labels}; choose among them with --next and --previous"
        )
    press = print if arguments.dry_run else keyboard()
    source = int(arguments.source) if arguments.source.isdecimal() else arguments.source
    with suppress(KeyboardInterrupt):
        for event in gt.watch(source, model, hold=0.4):
            if event.kind == "begin" and str(event.label) in keys:
                press(keys[str(event.label)])


if __name__ == "__main__":
    main()
