"""A model bundle: one zip file that holds `model.json` and the model's data files, and never code."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from slapline.models import authors
from slapline.results import InputError

FORMAT = 1
BUNDLED = Path(__file__).with_name("crfseg-lite.zip")
_MANIFEST = "model.json"
_MAX_BYTES = 2 << 30


@dataclass(frozen=True)
class Bundle:
    """A trained model as data."""

    kind: str
    """The architecture: crfseg-lite, crfseg or cfseg."""
    recipe: Mapping[str, Any]
    """The settings with which it was trained."""
    files: Mapping[str, bytes]

    @cached_property
    def name(self) -> str:
        """The kind and a digest of the files, so that other weights never pass under the same name."""
        digest = hashlib.sha256()
        for _, content in sorted(self.files.items()):
            digest.update(content)
        return f"{self.kind}-{digest.hexdigest()[:8]}"

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads a bundle, or the authors' CRFSEG checkpoint as a bundle that holds it."""
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                    raise ValueError("it unpacks to more than 2 GiB")
                if authors.has_authors_layout(archive):
                    return cls("crfseg", dict(authors.RECIPE), {authors.CHECKPOINT: path.read_bytes()})
                if authors.is_torch_file(archive):
                    raise ValueError("it is a torch checkpoint, but not of the network of the authors' CRFSEG")
                files = {name: archive.read(name) for name in archive.namelist()}
            manifest = json.loads(files.pop(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise ValueError("a later release of Slapline wrote it")
            return cls(manifest["kind"], manifest["recipe"], files)
        except Exception as error:  # A damaged zip fails in any of its codecs' own ways.
            raise InputError("bad_model", f"{path.name} cannot be read as a model bundle: {error}.") from error

    def write(self, path: Path) -> None:
        manifest = json.dumps({"format": FORMAT, "kind": self.kind, "recipe": self.recipe}, indent=1)
        partial = path.with_name(f"{path.name}.part")
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(partial, "w") as archive:
            for name, content in {_MANIFEST: manifest.encode(), **self.files}.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        partial.replace(path)
