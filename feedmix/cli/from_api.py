"""The command for an API function, whose keywords become its flags."""

import atexit
import gc
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from feedmix.api.calls import Call, converted
from feedmix.api.keywords import File, Location, Names, Repeated, Table, Tables, declared

_AS_TYPED: dict[Any, Any] = {
    File: Path,
    File | None: Path | None,
    Table: Path,
    Table | None: Path | None,
    Tables: list[Path],
    Names: str,
    Repeated: list[str],
}


def command_for(api_function: Callable[..., Any]) -> typer.Typer:
    function = inspect.unwrap(api_function)
    signature = inspect.signature(function)

    def command(context: typer.Context, **values: Any) -> None:
        sources = {name: context.get_parameter_source(name) for name in values}
        typed = (
            name for name, source in sources.items() if source and source.name == "COMMANDLINE"
        )
        # A short job would spend a tenth of a second walking the libraries' objects, most at exit.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        with Call(True, frozenset(typed)).running():
            function(**converted(signature, values))

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
    flags = [context, *map(_flag, signature.parameters.values())]
    command.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    cli = typer.Typer(add_completion=False)
    cli.command(function.__name__, help=inspect.getdoc(function))(command)
    return cli


def _flag(keyword: inspect.Parameter) -> inspect.Parameter:
    kind, flag = declared(keyword)
    kind = str if keyword.annotation is Location else _AS_TYPED.get(kind, kind)  # Path drops a /
    default = None if keyword.default == () else keyword.default
    if keyword.name == "out":  # a command cannot return a frame
        kind, default = Path, keyword.empty
    annotation = Annotated[kind, flag]  # type: ignore[valid-type]
    return keyword.replace(kind=keyword.KEYWORD_ONLY, annotation=annotation, default=default)
