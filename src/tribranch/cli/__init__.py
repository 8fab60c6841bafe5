"""The `tribranch` command. Each command imports what it needs when it runs, so `--help` stays quick."""

from collections.abc import Callable

from cyclopts import Group

from tribranch.cli import authoring, datasets, evaluation, exchange, harvest, inspecting, projects, results
from tribranch.cli.app import make_app, run

app = make_app(
    "tribranch", "Turn a git repository into tasks for coding agents, with a reward you can trust."
)
app.version_flags = ["--version", "-v"]

_GROUPS: dict[str, tuple[Callable[..., object], ...]] = {
    "Start here": (
        projects.init,
        authoring.carve,
        authoring.mine,
        authoring.mutate,
        harvest.harvest,
        inspecting.tasks,
        projects.validate,
        inspecting.audit,
        inspecting.strengthen,
        inspecting.redraft,
        evaluation.shell,
    ),
    "Run agents": (evaluation.eval, projects.serve, evaluation.grade, evaluation.regrade),
    "See results": (results.view, results.compare),
    "Other systems": (exchange.pack, exchange.export, exchange.import_),
    "Datasets, as in Anvil": (
        datasets.init_dataset,
        datasets.add_task,
        datasets.validate_dataset,
        datasets.convert_dataset,
        datasets.publish_images,
        datasets.run_evals,
    ),
    "Housekeeping": (
        projects.doctor,
        projects.clean,
    ),
}
for title, commands in _GROUPS.items():
    group = Group.create_ordered(title)
    for position, command in enumerate(commands):
        app.command(command, group=group, sort_key=position)


def main() -> None:
    run(app)
