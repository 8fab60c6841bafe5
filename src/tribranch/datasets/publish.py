"""`publish-images`: the images hold the repository's history, so they go only where it stays private."""

import re

from tribranch.base.concurrency import each, in_thread
from tribranch.datasets import writing
from tribranch.datasets.convert import convert
from tribranch.datasets.images import local_image
from tribranch.datasets.layout import Dataset
from tribranch.errors import SandboxError, UsageError
from tribranch.image import build, registry
from tribranch.sandbox.backends import engine
from tribranch.settings import Settings


async def publish(
    dataset: Dataset, images: str, *, platform: str, workers: int, allow_public: bool
) -> list[str]:
    """Convert the dataset anew, then build and push the base image and one for each task."""
    if not re.fullmatch(r"[\w.:-]+(/[a-z0-9][a-z0-9._-]*)+", images):
        raise UsageError(f"{images!r} is not the name of an image repository. Use lower case.")
    settings = Settings.load(dataset.path)
    login = registry.login_for(images, settings)
    if not allow_public:
        await in_thread(registry.require_private, images, login, settings.docker_hub_api)
    engine.connect()
    instances = convert(dataset, dataset.converted, images)
    repo = dataset.repository.name
    dockerfiles = dataset.converted / "dockerfiles"
    context = dockerfiles / "docker_image_creation" / repo
    flags = [f"--platform={platform}", *build.network_flags(settings)]
    base = f"{images}:{writing.base_tag(repo)}"
    await in_thread(
        build.build, base, context, context / "Dockerfile", [*flags, f"--tag={local_image(dataset)}"]
    )
    await in_thread(registry.push, base, login)
    failures = []

    async def one(instance_id: str) -> str:
        image = f"{images}:{writing.tag(instance_id)}"
        dockerfile = dockerfiles / "instance_dockerfile" / instance_id / "Dockerfile"
        try:
            await in_thread(build.build, image, context, dockerfile, flags)
            await in_thread(registry.push, image, login)
        except SandboxError as error:
            failures.append(f"{instance_id}: {error}")
        return image

    pushed = await each([instance.id for instance in instances], one, workers)
    if failures:
        raise SandboxError(
            "\n".join([f"{len(failures)} of {len(pushed)} task images were not published.", *failures])
        )
    return [base, *pushed]
