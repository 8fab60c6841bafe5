"""The steps of `imagectl`. A failed build ends the command, and a failed validation stops the push."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from tribranch.base.logs import log
from tribranch.cli.app import run_async
from tribranch.cli.display import problem, say
from tribranch.cli.flags import Tuning
from tribranch.errors import SandboxError, TribranchError, UsageError
from tribranch.image import build
from tribranch.project.environment import Environment
from tribranch.project.taskset import NO_TASKS, ScenarioCall, write_hud_files
from tribranch.sandbox.backends.engine import NoEngine, connect

if TYPE_CHECKING:
    from tribranch.agents import Agent
    from tribranch.agents.config import AgentConfig


class Steps:
    def __init__(self, env: Environment, ids: list[str] | None, hints: bool | int) -> None:
        self.status = 0
        self._env = env
        self._tasks = env.tasks(ids, hints=hints)
        self._agent: tuple[AgentConfig, Agent] | None = None
        self._unfit_to_push: str | None = None

    @property
    def _image(self) -> str:
        if not self._env.settings.image:
            raise UsageError(
                "No image is named. Give one, or set `image` under [tool.tribranch] in pyproject.toml."
            )
        return self._env.settings.image

    def choose_agent(
        self, name: str, model: str | None, tuning: Tuning | None, **limits: float | None
    ) -> None:
        from tribranch.agents import resolve
        from tribranch.agents.providers import MissingKey
        from tribranch.cli.running import agent_config

        config = agent_config(name, model, tuning, **limits)
        try:
            self._agent = config, resolve(config, self._env)
        except MissingKey as error:
            log.error(f"-r will be skipped: {error}")
            self.status = 1

    def build(self, options: build.BuildOptions) -> None:
        try:
            if self._env.sandboxes.abilities.uses_image:
                connect()
                run_async(build.build_project(self._env, self._image, options))
                return
        except NoEngine as error:
            if self._env.settings.sandbox != "auto":
                raise
            log.warning(str(error))
        say("No image is built. Preparing the embedded sandbox instead.")
        self._unfit_to_push = "no image was built"
        run_async(self._prepare())

    async def _prepare(self) -> None:
        """Starting an episode mirrors the repository and installs its dependencies."""
        async with self._env.running():
            for task in self._tasks:
                async with self._env.episode(task.scenario, **task.args):
                    pass

    def validate(self) -> None:
        from tribranch.cli.reports import show_validation

        validations = show_validation(self._env, self._require_tasks())
        if any(validation.problem for validation in validations):
            self._fail("validation failed")
        if not (self._env.sandboxes.backend.abilities.uses_image and build.serves(self._image)):
            return
        from tribranch.image.check import check_image

        valid = [
            (task, found.golden) for task, found in zip(self._tasks, validations, strict=True) if found.golden
        ]
        check = run_async(check_image(self._env, self._image, valid))
        for task, text in check.disagreements:
            problem(f"{task}, inside the image", text)
            self._fail("the image's own server grades otherwise")
        if check.stale:
            say(
                f"The image is older than these tasks: {', '.join(check.stale)}. Build it again with `imagectl -b`."
            )
            self._unfit_to_push = "the image is older than the tasks"
        elif valid and not check.disagreements:
            say("The image's own server gives the same verdicts.")

    def run(self, output: Path | None, max_parallel: int | None) -> None:
        from tribranch.cli.running import label, run_evaluation
        from tribranch.runs.evaluate import Evaluation

        if self._agent is None:
            return
        config, agent = self._agent
        evaluation = Evaluation(
            {task.scenario: task for task in self._require_tasks()}, config, max_parallel=max_parallel
        )
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{label(config)}"
        try:
            self.status |= run_evaluation(self._env, evaluation, agent, output or Path("runs", stamp))
        except UsageError:
            raise
        except TribranchError as error:
            log.error(str(error))
            self.status = 1

    def push(self) -> None:
        from tribranch.image import registry

        try:
            if self._unfit_to_push:
                raise SandboxError(f"Not pushing, because {self._unfit_to_push}.")
            registry.push(self._image, registry.login_for(self._image, self._env.settings))
        except SandboxError as error:
            log.error(str(error))
            self.status = 1

    def export(self) -> None:
        settings = self._env.settings
        for path in write_hud_files(
            settings.root, self._tasks, self._env.name, self._image, settings.protocol
        ):
            say(f"Wrote {path.name} with {len(self._tasks)} tasks.")

    def _fail(self, why: str) -> None:
        self.status = 1
        self._unfit_to_push = why

    def _require_tasks(self) -> list[ScenarioCall]:
        if not self._tasks:
            raise UsageError(NO_TASKS)
        return self._tasks
