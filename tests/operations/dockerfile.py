"""Carries out a Dockerfile's steps in a chroot, for machines without a container engine. It needs root.

It knows only the instructions that our `cpu` image uses, and refuses any other.
"""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from slapline.local import programs

_BASE_IMAGE = re.compile(r"python:(?P<python>3\.\d+)-slim-(?P<debian>\w+)")
_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@dataclass
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": _PATH, "LANG": "C.UTF-8", "HOME": "/root"})
    user: str = "0"
    workdir: str = "/"
    entrypoint: list = field(default_factory=list)

    def inside(self, path):
        return self.root / Path(self.workdir, path).relative_to("/")

    def command(self, words, env=(), mounts=(), read_only=False):
        """The command that runs `words` in the image, with no variable of this process's. Its mounts end with it."""
        script = [["mount", "--bind", self.root, self.root]]
        for source, target in [("/proc", "/proc"), ("/dev", "/dev"), *mounts]:
            self.inside(target).mkdir(exist_ok=True)
            script.append(["mount", "--rbind", source, self.inside(target)])
        if read_only:
            script.append(["mount", "-t", "tmpfs", "tmp", self.inside("/tmp")])
            script.append(["mount", "-o", "remount,bind,ro", self.root])
        variables = [f"{name}={value}" for name, value in (self.env | dict(env)).items()]
        chroot = ["exec", "chroot", f"--userspec={self.user}:{self.user}", self.root]
        script.append([*chroot, "env", "-i", "-C", self.workdir, *variables, *words])
        return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, line)) for line in script)]


class Builder:
    def __init__(self, dockerfile, context, folder):
        self._stages = _read_stages(dockerfile)
        self._ignore_file = dockerfile.with_name(f"{dockerfile.name}.dockerignore")
        self._context, self._folder = context, folder

    def build(self, stage):
        base, steps = self._stages[stage]
        image = Image(self._folder / stage)
        shutil.rmtree(image.root, ignore_errors=True)
        subprocess.run(["cp", "-a", self._base(base), image.root], check=True)
        for instruction, text in steps:
            print(f"[{stage}] {instruction} {text}", flush=True)
            match instruction:
                case "WORKDIR":
                    image.inside(text).mkdir(parents=True, exist_ok=True)
                    image.workdir = text
                case "COPY" if text == ". .":
                    self._copy_context(image.inside("."))
                case "RUN":
                    self._run(image, text)
                case "ENV":
                    image.env |= dict(pair.split("=", 1) for pair in shlex.split(text))
                case "USER":
                    users = [line.split(":") for line in image.inside("/etc/passwd").read_text().splitlines()]
                    image.user = text
                    image.env["HOME"] = next(user[5] for user in users if user[2] == text)
                case "ENTRYPOINT":
                    image.entrypoint = json.loads(text)
                case _:
                    raise ValueError(f"This builder does not know: {instruction} {text}")
        return image

    def _run(self, image, text):
        mounts = []
        if mount := re.match(r"--mount=from=(\w+),source=(\S+),target=(\S+)\s", text):
            mounts.append((self.build(mount[1]).inside(mount[2]), mount[3]))
            text = text[mount.end() :]
        # pip reaches the index that it reaches outside.
        env = {name: value for name, value in os.environ.items() if name.upper() in ("PIP_INDEX_URL", "HTTPS_PROXY")}
        subprocess.run(image.command(["sh", "-c", text], env | {"PIP_CERT": _CERTIFICATES}, mounts), check=True)

    def _copy_context(self, target):
        """Our ignore file leaves out everything, and then names what comes in."""
        first, *patterns = self._ignore_file.read_text().split()
        assert first == "*"
        ignored = shutil.ignore_patterns(*(each.removeprefix("**/") for each in patterns if each[0] != "!"))
        for name in (each[1:] for each in patterns if each[0] == "!"):
            if (self._context / name).is_dir():
                shutil.copytree(self._context / name, target / name, ignore=ignored)
            else:
                shutil.copy(self._context / name, target / name)

    def _base(self, name):
        """A stand-in for Docker's Python image: a minimal Debian, with conda-forge's Python in /usr/local."""
        versions, image = _BASE_IMAGE.fullmatch(name), Image(self._folder / name.replace(":", "-"))
        if image.inside("/usr/local/bin/pip").exists():
            return image.root
        if not image.inside(_CERTIFICATES).exists():
            options = ["--variant=minbase", "--include=ca-certificates"]
            subprocess.run(["debootstrap", *options, versions["debian"], image.root], check=True)
        shutil.copy(ssl.get_default_verify_paths().cafile or _CERTIFICATES, image.inside(_CERTIFICATES))
        local = image.inside("/usr/local")
        shutil.rmtree(local)
        shutil.copytree(programs.install(f"python={versions['python']}"), local, symlinks=True)
        # Docker's image has no such libraries but Debian's, and these would hide that a wheel needs one.
        for pattern in ("libgomp*", "libstdc++*", "libgcc_s*", "libatomic*", "libquadmath*"):
            for library in (local / "lib").glob(pattern):
                library.unlink()
        subprocess.run(image.command(["python", "-m", "ensurepip", "--default-pip"]), check=True)
        return image.root


def _read_stages(dockerfile):
    """Each stage's base image and its steps, by its name."""
    stages = {}
    for line in dockerfile.read_text().replace("\\\n", "").splitlines():
        instruction, _, text = line.partition(" ")
        if instruction == "FROM":
            base, _, name = text.split()
            steps = []
            stages[name] = base, steps
        elif line and not line.startswith("#"):
            steps.append((instruction, text))
    return stages
