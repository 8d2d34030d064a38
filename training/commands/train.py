"""`feedmix train`"""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

cli = typer.Typer(add_completion=False)


@cli.command()
def train(
    table: Annotated[Path, typer.Argument(help="share_* columns, an outcome, and features.")],
    store: Annotated[str, Option(help="A folder or an s3:// URL.")] = "./models",
    method: Annotated[
        Literal["curves", "mdp2", "mdp2-pv"],
        Option(help="Response curves, or the paper's forest without or with its penalty."),
    ] = "curves",
    outcome: Annotated[str, Option(help="The column to maximise.")] = "watch_time",
    constraints: Annotated[Path | None, Option(help="A TOML file of limits on shares.")] = None,
    categorical: Annotated[str, Option(help="Columns of codes, such as A,B.")] = "",
    ignore: Annotated[str, Option(help="Columns that are not features, such as A,B.")] = "",
    trees: Annotated[
        int | None, Option(min=1, max=100_000, help="Left out, held-out users decide.")
    ] = None,
    penalty: Annotated[float, Option(min=0, help="λ, for mdp2-pv.")] = 0.1,
    seed: Annotated[int, Option(min=0)] = 0,
    promote: Annotated[bool, Option("--promote", help="Go live if the gate allows.")] = False,
) -> None:
    """Learn a policy, publish it to the store, and print its version."""
    from model_store.constraints import Constraints, read_constraints
    from model_store.store import Store
    from training.data import local_data
    from training.progress import progress_bars
    from training.table import read_table
    from training.train import Settings, train

    rules = read_constraints(constraints) if constraints else Constraints()
    models = Store(store)
    names = [[n for n in listed.split(",") if n] for listed in (categorical, ignore)]
    data = local_data(*read_table(table, outcome, *names, rules.sum_to_one))
    with progress_bars() as progress:
        model = train(data, Settings(method, rules, trees, penalty, seed, progress))
    version = models.publish(model)
    if promote or models.state().live is None:
        models.promote(version)
    print(version)
