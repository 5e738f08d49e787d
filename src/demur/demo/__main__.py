"""Render synthetic receipts, or train the example CNN on any receipts folder."""

import argparse
import sys
from pathlib import Path

from demur.demo.camera import DEVICES
from demur.demo.days import answer_queue, render_day
from demur.demo.receipts import render
from demur.errors import InputError, require_extra
from demur.models.preprocessing import Preprocessing


def main() -> None:
    parser = argparse.ArgumentParser("python -m demur.demo", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    rendering = commands.add_parser("render", help="write a folder of synthetic receipts")
    rendering.add_argument("out", type=Path)
    rendering.add_argument("--count", type=int, required=True, help="how many receipts")
    rendering.add_argument("--prefix", required=True, help="starts the ids, and seeds the receipts")
    day = commands.add_parser("day", help="write synthetic receipts with their labels kept apart")
    day.add_argument("out", type=Path)
    day.add_argument("--count", type=int, required=True, help="how many receipts")
    day.add_argument("--smudge", choices=list(DEVICES), help="a device that has gone bad")
    answering = commands.add_parser("answer", help="fill in a queue from a synthetic day's truth")
    answering.add_argument("queue", type=Path)
    answering.add_argument("day", type=Path)
    answering.add_argument("--wrong", type=float, default=0.0, help="the share to get wrong")
    training = commands.add_parser("train", help="write a model folder")
    training.add_argument("receipts", type=Path)
    training.add_argument("out", type=Path)
    training.add_argument("--share", type=float, default=1.0, help="of the receipts to train on")
    training.add_argument("--epochs", type=int, default=12)
    training.add_argument("--channels", type=int, default=8, help="of the first convolution")
    training.add_argument(
        "--size", type=int, nargs=2, default=[72, 48], metavar=("HEIGHT", "WIDTH")
    )
    training.add_argument("--resize", choices=["stretch", "crop", "pad"], default="stretch")
    given = parser.parse_args()
    if given.command == "render":
        render(given.out, given.count, given.prefix)
    elif given.command == "day":
        render_day(given.out, given.count, given.smudge)
    elif given.command == "answer":
        answer_queue(given.queue, given.day, given.wrong)
    else:
        require_extra("workflow", "torch", "safetensors")
        from demur.demo.train import train

        height, width = given.size
        preprocessing = Preprocessing(
            height=height, width=width, colour="grey", resize=given.resize, mean=[0.5], std=[0.25]
        )
        train(given.receipts, given.out, given.share, given.epochs, given.channels, preprocessing)


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        print(f"demur: {error}", file=sys.stderr)
        sys.exit(2)
