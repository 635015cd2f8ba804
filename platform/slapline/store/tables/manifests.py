"""A batch's manifests, kept as rows: one may describe millions of files, which no process should hold for long."""

from enum import StrEnum

from sqlalchemy import ForeignKey, Index, Text, text
from sqlalchemy.orm import Mapped, mapped_column

from slapline.fingers import Hand
from slapline.store.tables.base import Base, Count, Flag, Id, Now


class ManifestStep(StrEnum):
    READ = "read"
    """Its rows are being stored, and describe nothing yet."""
    CLAIM = "claim"
    """The files that came before it are claiming their rows."""
    APPLY = "apply"
    """Those files' slaps are getting what their rows say."""
    DONE = "done"


class StoredManifest(Base):
    """One arrival of a manifest. The same file may arrive again, after another has overruled it."""

    __tablename__ = "manifests"

    id: Mapped[Id]
    batch_id: Mapped[int] = mapped_column(ForeignKey("batches.id", ondelete="CASCADE"))
    file_id: Mapped[int | None] = mapped_column(ForeignKey("files.id", ondelete="SET NULL"))
    archive_id: Mapped[int | None] = mapped_column(ForeignKey("files.id", ondelete="SET NULL"))
    """The archive that holds it, until that is unpacked. It waits so long, to see all of the archive's files."""
    name: Mapped[str]
    folder_key: Mapped[str]
    """A hash of its folder, whose name may be too long for an index."""
    depth: Mapped[int]
    """The number of folders above it."""
    created_at: Mapped[Now]

    step: Mapped[ManifestStep] = mapped_column(server_default=ManifestStep.READ.value)
    last_file_id: Mapped[Count]
    """The batch's last file when the reading ended. Later files find their rows as they arrive."""
    done_until: Mapped[str] = mapped_column(server_default="")
    """The name up to which the present step has gone through the files."""

    rows: Mapped[Count]
    unused_columns: Mapped[list[str]] = mapped_column(server_default="[]")
    code_page: Mapped[str | None]
    changed_subjects: Mapped[Count]
    replaced: Mapped[Flag]
    """Whether a later manifest of the same name was read. Its rows still hold where that one has none."""

    __table_args__ = (
        Index(None, "batch_id", "id"),
        Index(None, "batch_id", "folder_key"),
        Index(None, "file_id"),
        Index(None, "archive_id", postgresql_where=text("archive_id IS NOT NULL")),
        Index(
            "manifests_next_idx",
            "batch_id",
            text("depth DESC"),
            "id",
            postgresql_where=text("step <> 'done' AND archive_id IS NULL"),
        ),
    )


class ManifestRow(Base):
    """What a manifest says of a file, which may arrive before or after it."""

    __tablename__ = "manifest_rows"

    id: Mapped[Id]
    manifest_id: Mapped[int] = mapped_column(ForeignKey("manifests.id", ondelete="CASCADE"))
    batch_id: Mapped[int]
    key: Mapped[str] = mapped_column(Text(collation="C"))
    """Its manifest's `folder_key`, and the start of its path's `formats.paths.path_key`."""
    line: Mapped[int]
    path: Mapped[str]
    subject: Mapped[str | None]
    age_group: Mapped[str | None]
    capture: Mapped[str | None]
    hand: Mapped[Hand | None]
    absent: Mapped[list[int]]

    owner: Mapped[str | None]
    strength: Mapped[Count]
    rival: Mapped[str | None]
    """These three are a `formats.row_choice.Claims`."""
    used: Mapped[Flag]
    """Whether it has described a file."""

    __table_args__ = (
        Index(None, "manifest_id", "used", "line"),
        Index(None, "batch_id", "key"),
        Index(None, "subject", postgresql_where=text("subject IS NOT NULL")),
    )
