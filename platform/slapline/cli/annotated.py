"""The arguments and options of the commands that work on annotated folders."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    SLAPLINE = "slapline"
    COCO = "coco"
    YOLO = "yolo"
    VOC = "voc"
    SLAPSEG = "slapseg"


FolderArgument = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of annotated slaps.")]
FormatOption = Annotated[Format | None, typer.Option(help="Of the annotations. By default the files tell.")]
ManifestOption = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="Subjects and the like. By default DIR/manifest.csv.")
]
