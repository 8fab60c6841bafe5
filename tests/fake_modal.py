"""A stand-in for Modal's service. Each call is held to the real SDK's signature, and runs on runc or on gVisor."""

import inspect
import json
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

from support import sh, until


def like(real):
    """Refuses a call that the real function would, and gives the fake its arguments with their real defaults."""

    def decorate(fake):
        def checked(*positional, **named):
            bound = inspect.signature(real).bind(*positional, **named)
            bound.apply_defaults()
            return fake(SimpleNamespace(**bound.arguments))

        return checked

    return decorate


def install(monkeypatch, runtime, rootfs, folder):
    """Returns the list of the sandboxes that get created. Every image is `rootfs`."""
    import modal
    from modal.io_streams import StreamWriter

    created, images = [], {}

    class Image:
        def __init__(self, layers):
            self.layers, self.object_id = layers, f"im-{uuid.uuid4().hex}"
            images[self.object_id] = self

        @like(modal.Image.build)
        def build(call):
            return call.self

        @like(modal.Image.entrypoint)
        def entrypoint(call):
            return call.self

    class Writer:
        def __init__(self, pipe):
            self.pipe, self.buffer = pipe, b""

        @like(StreamWriter.write)
        def write(call):
            call.self.buffer += call.data
            assert len(call.self.buffer) <= 16 << 20

        def write_eof(self):
            self.ended = True

        def drain(self):
            self.pipe.write(self.buffer)
            self.buffer = b""
            self.pipe.close() if hasattr(self, "ended") else self.pipe.flush()

    class Reader:
        """As on Modal, a stream ends with its process, whatever a daemon keeps open."""

        def __init__(self, process):
            self.file, self.process = tempfile.NamedTemporaryFile(dir=folder), process  # noqa: SIM115

        def __iter__(self):
            with open(self.file.name, "rb") as file:
                while True:
                    is_over = self.process().poll() is not None
                    if chunk := file.read(1 << 16):
                        yield chunk
                    elif is_over:
                        return
                    else:
                        time.sleep(0.003)

        def read(self):
            return b"".join(self)

    class Process:
        def __init__(self, argv):
            self.stdout, self.stderr = (Reader(lambda: self.process) for _ in range(2))
            self.process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=self.stdout.file, stderr=self.stderr.file
            )
            self.stdin, self.wait = Writer(self.process.stdin), self.process.wait

    class Sandbox:
        def __init__(self, options):
            self.options, self.name = options, uuid.uuid4().hex
            self.bundle = Path(tempfile.mkdtemp(dir=folder))
            self.cli = [
                runtime,
                f"--root={folder}/state",
                *["--network=none", "--ignore-cgroups"] * (runtime == "runsc"),
            ]
            for name in ("upper", "work", "rootfs"):
                (self.bundle / name).mkdir()
            lower = ":".join(map(str, options.image.layers))
            sh(
                "mount",
                "-t",
                "overlay",
                "-o",
                f"lowerdir={lower},upperdir=upper,workdir=work,volatile",
                "overlay",
                "rootfs",
                cwd=self.bundle,
            )
            (self.bundle / "rootfs/tmp").chmod(0o1777)
            (self.bundle / "config.json").write_text(json.dumps(specification(options)))
            self.main = Process([*self.cli, "run", f"--bundle={self.bundle}", self.name])
            self.stdin, self.poll = self.main.stdin, self.main.process.poll
            until(
                lambda: (
                    self.poll() is not None or '"running"' in sh(*self.cli, "state", self.name, check=False)
                )
            )
            assert self.poll() is None, self.main.stderr.read()
            created.append(self)

        @like(modal.Sandbox.exec)
        def exec(call):
            assert sum(map(len, call.args)) < 1 << 16
            return Process([*call.self.cli, "exec", call.self.name, *call.args])

        @like(modal.Sandbox.snapshot_filesystem)
        def snapshot_filesystem(call):
            sh("cp", "-a", call.self.bundle / "upper", saved := folder / uuid.uuid4().hex)
            return Image([saved, *call.self.options.image.layers])

        @like(modal.Sandbox.terminate)
        def terminate(call):
            box = call.self
            sh(*box.cli, "kill", box.name, "KILL", check=False)
            box.main.wait()
            sh("umount", "-l", box.bundle / "rootfs")
            shutil.rmtree(box.bundle)

    monkeypatch.setattr(modal.Sandbox, "create", like(modal.Sandbox.create)(Sandbox))
    monkeypatch.setattr(modal.App, "lookup", like(modal.App.lookup)(lambda call: call.name))
    monkeypatch.setattr(
        modal.Image, "from_dockerfile", like(modal.Image.from_dockerfile)(lambda call: Image([rootfs]))
    )
    # The signature of `from_id` shows its `cls`.
    from_id = like(modal.Image.from_id)(lambda call: images[call.image_id])
    monkeypatch.setattr(modal.Image, "from_id", classmethod(from_id))
    return created


def specification(options):
    powers = [f"CAP_{name}" for name in ("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "KILL")]
    spaces = ["pid", "ipc", "uts", "mount", *["network"] * options.block_network]
    memory = options.memory[1] << 20
    names = [] if options.block_network else ["/etc/resolv.conf", "/etc/hosts"]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {
            "args": list(options.args),
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin", "MODAL_IDENTITY_TOKEN=never-inside"],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), powers),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["mode=1777"]},
            *({"destination": path, "source": path, "options": ["bind", "ro"]} for path in names),
        ],
        "linux": {
            "namespaces": [{"type": kind} for kind in spaces],
            "resources": {"memory": {"limit": memory, "swap": memory}},
        },
    }
