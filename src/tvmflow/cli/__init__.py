"""The `tvmflow` command. Heavy libraries are imported inside the commands, so that help and refusals are quick."""

from tvmflow.cli.app import main

__all__ = ["main"]
