"""`feedmix`: joins the commands, and imports each only when it runs."""

import importlib
import sys
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from model_store.errors import InputError

# Each module has a Typer named `cli`.
COMMANDS = {
    "demo": ("app.commands.demo", "Simulate, train, serve, and print requests to paste."),
    "simulate": ("training.commands.simulate", "Write logs whose best policy is known."),
    "prepare": ("training.commands.prepare", "Turn impression logs into a training table."),
    "train": ("training.commands.train", "Learn a policy and publish it to the store."),
    "predict": ("training.commands.predict", "Write the shares for a file of users."),
    "evaluate": ("training.commands.evaluate", "Estimate a model's lift over the logs."),
    "models": ("app.commands.models", "List, promote, roll back and prune versions."),
    "calibrate": ("training.commands.calibrate", "Fit isotonic maps for a recipe."),
    "histograms": ("app.commands.histograms", "Seed or reset the score histograms in Redis."),
    "serve": ("app.commands.serve", "Serve policies, fused scores and pages over HTTP."),
}


def read_file(path: Path) -> Any:
    """Training's one reader of tables, lent to the service's commands as `context.obj`."""
    from training.files import read

    return read(path)


class LazyGroup(TyperGroup):
    """Lists stand-ins, and loads the real command once it is chosen."""

    def __init__(self, **settings: Any) -> None:
        settings["commands"] = [
            TyperCommand(name, help=text) for name, (_, text) in COMMANDS.items()
        ]
        super().__init__(**settings)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        module = importlib.import_module(COMMANDS[str(name)][0])
        return name, typer.main.get_command(module.cli), rest


cli = typer.Typer(
    cls=LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


@cli.callback()
def feedmix(context: typer.Context) -> None:
    """Learn which mix of categories each user should see, and serve it."""
    context.obj = read_file


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
