"""The `yolov3 COMMAND [flags]` entry point."""

import argparse
import sys
from importlib import import_module

from . import COMMANDS, __version__


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="yolov3", description="Train, validate and run YOLOv3. `yolov3 COMMAND --help` lists a command's flags."
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS)
    command = parser.parse_args(sys.argv[1:2]).command
    import_module(f".{command}", __package__).main(sys.argv[2:])


if __name__ == "__main__":
    main()
