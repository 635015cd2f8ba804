"""The first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
    op.create_table(
        "agencies",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("review_threshold", sa.Double(), nullable=True),
        sa.Column("share_for_training", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("retention_days", sa.BigInteger(), nullable=True),
        sa.Column("quota_bytes", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("agencies_pkey")),
        sa.UniqueConstraint("name", name=op.f("agencies_name_key")),
    )
    op.create_table(
        "audit_events",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=True),
        sa.Column("action", sa.String(length=32), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("user_id", sa.BigInteger(), nullable=True),
        sa.Column("token_id", sa.BigInteger(), nullable=True),
        sa.Column("target", sa.Text(), nullable=True),
        sa.Column("detail", postgresql.JSONB(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("audit_events_pkey")),
    )
    op.create_index(op.f("audit_events_action_id_idx"), "audit_events", ["action", "id"], unique=False)
    op.create_index(op.f("audit_events_actor_id_idx"), "audit_events", ["actor", "id"], unique=False)
    op.create_index(
        op.f("audit_events_agency_id_action_id_idx"), "audit_events", ["agency_id", "action", "id"], unique=False
    )
    op.create_index(op.f("audit_events_agency_id_id_idx"), "audit_events", ["agency_id", "id"], unique=False)
    op.create_index(op.f("audit_events_target_id_idx"), "audit_events", ["target", "id"], unique=False)
    op.create_table(
        "datasets",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("subjects", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("train", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("validation", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("test", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("anonymous", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("datasets_pkey")),
    )
    op.create_table(
        "hourly_tallies",
        sa.Column("hour", sa.DateTime(timezone=True), nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.String(length=32), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("slaps", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("hour", "batch_id", "status", name=op.f("hourly_tallies_pkey")),
    )
    op.create_table(
        "loose_objects",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("lease", sa.Uuid(), nullable=True),
        sa.Column("condemned", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("loose_objects_pkey")),
    )
    op.create_index(op.f("loose_objects_due_at_idx"), "loose_objects", ["due_at"], unique=False)
    op.create_table(
        "password_attempts",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("name_digest", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("made_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("password_attempts_pkey")),
    )
    op.create_index(op.f("password_attempts_made_at_idx"), "password_attempts", ["made_at"], unique=False)
    op.create_table(
        "upkeep",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("upkeep_pkey")),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("queues", postgresql.JSONB(), nullable=False),
        sa.Column("abilities", postgresql.JSONB(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("workers_pkey")),
    )
    op.create_table(
        "batches",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("request_key", sa.Text(), nullable=True),
        sa.Column("state", sa.String(length=32), server_default="active", nullable=False),
        sa.Column("hand", sa.String(length=32), nullable=True),
        sa.Column("absent", postgresql.JSONB(), server_default="[]", nullable=False),
        sa.Column("ppi", sa.Double(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("quality", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("annotated", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("changed_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("files", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("duplicates", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("slaps", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("pending", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("ok", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("review", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("failed", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("upload_bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("original_bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("crop_bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["agency_id"], ["agencies.id"], name=op.f("batches_agency_id_fkey")),
        sa.PrimaryKeyConstraint("id", name=op.f("batches_pkey")),
        sa.UniqueConstraint("agency_id", "request_key", name=op.f("batches_agency_id_request_key_key")),
    )
    op.create_index(op.f("batches_agency_id_id_idx"), "batches", ["agency_id", "id"], unique=False)
    op.create_table(
        "models",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("recipe", postgresql.JSONB(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("dataset_id", sa.BigInteger(), nullable=True),
        sa.Column("parent", sa.Text(), nullable=True),
        sa.Column("lineage", postgresql.JSONB(), server_default="[]", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name=op.f("models_dataset_id_fkey")),
        sa.PrimaryKeyConstraint("name", name=op.f("models_pkey")),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.String(length=32), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=True),
        sa.Column("reset_digest", sa.Text(), nullable=True),
        sa.Column("reset_expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("disabled", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("signed_in_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["agency_id"], ["agencies.id"], name=op.f("users_agency_id_fkey")),
        sa.PrimaryKeyConstraint("id", name=op.f("users_pkey")),
        sa.UniqueConstraint("name", name=op.f("users_name_key")),
        sa.UniqueConstraint("reset_digest", name=op.f("users_reset_digest_key")),
    )
    op.create_index(op.f("users_agency_id_idx"), "users", ["agency_id"], unique=False)
    op.create_table(
        "files",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=True),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("upload_id", sa.Uuid(), nullable=True),
        sa.Column("transaction_number", sa.Text(), nullable=True),
        sa.Column("outcome", sa.String(length=32), nullable=False),
        sa.Column("reason_code", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("duplicate_of_id", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("files_batch_id_fkey"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["duplicate_of_id"], ["files.id"], name=op.f("files_duplicate_of_id_fkey"), ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("files_pkey")),
    )
    op.create_index(op.f("files_batch_id_id_idx"), "files", ["batch_id", "id"], unique=False)
    op.create_index(op.f("files_batch_id_outcome_id_idx"), "files", ["batch_id", "outcome", "id"], unique=False)
    op.create_index(
        op.f("files_duplicate_of_id_idx"),
        "files",
        ["duplicate_of_id"],
        unique=False,
        postgresql_where=sa.text("duplicate_of_id IS NOT NULL"),
    )
    op.create_index(
        "files_duplicates_idx",
        "files",
        ["batch_id", "id"],
        unique=False,
        postgresql_where=sa.text("duplicate_of_id IS NOT NULL"),
    )
    op.create_index(
        "files_name_idx", "files", ["batch_id", sa.literal_column('"right"(name, 200)'), "sha256"], unique=False
    )
    op.create_index(op.f("files_sha256_agency_id_id_idx"), "files", ["sha256", "agency_id", "id"], unique=False)
    op.create_index(
        op.f("files_upload_id_idx"),
        "files",
        ["upload_id"],
        unique=False,
        postgresql_where=sa.text("upload_id IS NOT NULL"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("queue", sa.String(length=32), nullable=False),
        sa.Column("payload", postgresql.JSONB(), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=True),
        sa.Column("size", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("turn", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("needs", postgresql.JSONB(), server_default="[]", nullable=False),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("attempts", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("strikes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("lease", sa.Uuid(), nullable=True),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("jobs_batch_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("jobs_pkey")),
    )
    op.create_index(
        op.f("jobs_batch_id_finished_at_idx"),
        "jobs",
        ["batch_id", "finished_at"],
        unique=False,
        postgresql_where=sa.text("finished_at IS NOT NULL"),
    )
    op.create_index(
        op.f("jobs_batch_id_state_queue_turn_idx"), "jobs", ["batch_id", "state", "queue", "turn"], unique=False
    )
    op.create_index(
        op.f("jobs_finished_at_idx"),
        "jobs",
        ["finished_at"],
        unique=False,
        postgresql_where=sa.text("finished_at IS NOT NULL"),
    )
    op.create_index(
        op.f("jobs_lease_idx"), "jobs", ["lease"], unique=False, postgresql_where=sa.text("lease IS NOT NULL")
    )
    op.create_index(
        "jobs_next_idx",
        "jobs",
        ["queue", "agency_id", "turn", "id"],
        unique=False,
        postgresql_where=sa.text("state = 'queued'"),
    )
    op.create_index(
        op.f("jobs_queue_agency_id_started_at_idx"),
        "jobs",
        ["queue", "agency_id", "started_at"],
        unique=False,
        postgresql_where=sa.text("started_at IS NOT NULL"),
    )
    op.create_table(
        "manifest_rows",
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Uuid(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("marks", postgresql.ARRAY(sa.BigInteger()), nullable=False),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("age_group", sa.Text(), nullable=True),
        sa.Column("capture", sa.Text(), nullable=True),
        sa.Column("hand", sa.String(length=32), nullable=True),
        sa.Column("absent", postgresql.JSONB(), nullable=False),
        sa.Column("claimed_by", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name=op.f("manifest_rows_batch_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("batch_id", "digest", name=op.f("manifest_rows_pkey")),
    )
    op.create_index(op.f("manifest_rows_marks_idx"), "manifest_rows", ["marks"], unique=False, postgresql_using="gin")
    op.create_table(
        "promotions",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("overridden", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("rolled_back_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name=op.f("promotions_model_fkey")),
        sa.PrimaryKeyConstraint("id", name=op.f("promotions_pkey")),
    )
    op.create_table(
        "reason_tallies",
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.String(length=32), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("slaps", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["batch_id"], ["batches.id"], name=op.f("reason_tallies_batch_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("batch_id", "status", "code", name=op.f("reason_tallies_pkey")),
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("user_id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("active_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("sign_ins_user_id_fkey")),
        sa.PrimaryKeyConstraint("digest", name=op.f("sign_ins_pkey")),
    )
    op.create_index(op.f("sign_ins_user_id_idx"), "sign_ins", ["user_id"], unique=False)
    op.create_table(
        "tokens",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("issuer_id", sa.BigInteger(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.String(length=32), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["agency_id"], ["agencies.id"], name=op.f("tokens_agency_id_fkey")),
        sa.ForeignKeyConstraint(["issuer_id"], ["users.id"], name=op.f("tokens_issuer_id_fkey")),
        sa.PrimaryKeyConstraint("id", name=op.f("tokens_pkey")),
        sa.UniqueConstraint("digest", name=op.f("tokens_digest_key")),
    )
    op.create_index(op.f("tokens_agency_id_idx"), "tokens", ["agency_id"], unique=False)
    op.create_table(
        "uploads",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("received", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("touched_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("uploads_batch_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("uploads_pkey")),
    )
    op.create_index(op.f("uploads_batch_id_idx"), "uploads", ["batch_id"], unique=False)
    op.create_index(op.f("uploads_touched_at_idx"), "uploads", ["touched_at"], unique=False)
    op.create_index(
        "uploads_unfinished_idx", "uploads", ["batch_id"], unique=False, postgresql_where=sa.text("received < size")
    )
    op.create_table(
        "deletions",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("scope", sa.String(length=32), nullable=False),
        sa.Column("slap_id", sa.BigInteger(), nullable=True),
        sa.Column("batch_id", sa.BigInteger(), nullable=True),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=True),
        sa.Column("slaps", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("exports", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("models", postgresql.JSONB(), server_default="[]", nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["agency_id"], ["agencies.id"], name=op.f("deletions_agency_id_fkey")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("deletions_job_id_fkey"), ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name=op.f("deletions_pkey")),
    )
    op.create_index(op.f("deletions_agency_id_id_idx"), "deletions", ["agency_id", "id"], unique=False)
    op.create_index(op.f("deletions_job_id_idx"), "deletions", ["job_id"], unique=False)
    op.create_table(
        "evaluations",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("part", sa.String(length=32), nullable=True),
        sa.Column("models", postgresql.JSONB(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=True),
        sa.Column("done", sa.Double(), server_default="0", nullable=False),
        sa.Column("slaps", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("headlines", postgresql.JSONB(), server_default="{}", nullable=False),
        sa.Column("report", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name=op.f("evaluations_dataset_id_fkey")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("evaluations_job_id_fkey")),
        sa.PrimaryKeyConstraint("id", name=op.f("evaluations_pkey")),
        sa.UniqueConstraint("job_id", name=op.f("evaluations_job_id_key")),
    )
    op.create_table(
        "exports",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("filter", postgresql.JSONB(), nullable=False),
        sa.Column("crops", sa.Text(), nullable=False),
        sa.Column("transactions", sa.Boolean(), nullable=False),
        sa.Column("at_once", sa.Boolean(), nullable=False),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=True),
        sa.Column("last_slap_id", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("begun_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("exports_batch_id_fkey"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("exports_job_id_fkey"), ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("id", name=op.f("exports_pkey")),
    )
    op.create_index(op.f("exports_agency_id_id_idx"), "exports", ["agency_id", "id"], unique=False)
    op.create_index(op.f("exports_batch_id_idx"), "exports", ["batch_id"], unique=False)
    op.create_index(op.f("exports_job_id_idx"), "exports", ["job_id"], unique=False)
    op.create_table(
        "pieces",
        sa.Column("upload_id", sa.Uuid(), nullable=False),
        sa.Column("start", sa.BigInteger(), nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("pieces_batch_id_fkey"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name=op.f("pieces_upload_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("upload_id", "start", name=op.f("pieces_pkey")),
    )
    op.create_index(op.f("pieces_batch_id_idx"), "pieces", ["batch_id"], unique=False)
    op.create_table(
        "schedules",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("options", postgresql.JSONB(), nullable=False),
        sa.Column("first", sa.DateTime(), nullable=False),
        sa.Column("zone", sa.Text(), nullable=False),
        sa.Column("repeat", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("cancelled", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("last_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("last_outcome", sa.Text(), nullable=True),
        sa.Column("last_job_id", sa.BigInteger(), nullable=True),
        sa.Column("last_dataset_id", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["last_dataset_id"], ["datasets.id"], name=op.f("schedules_last_dataset_id_fkey")),
        sa.ForeignKeyConstraint(["last_job_id"], ["jobs.id"], name=op.f("schedules_last_job_id_fkey")),
        sa.PrimaryKeyConstraint("id", name=op.f("schedules_pkey")),
    )
    op.create_table(
        "slaps",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("agency_id", sa.BigInteger(), nullable=False),
        sa.Column("batch_id", sa.BigInteger(), nullable=False),
        sa.Column("file_id", sa.BigInteger(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("record", sa.BigInteger(), nullable=True),
        sa.Column("code", sa.BigInteger(), nullable=True),
        sa.Column("image_key", sa.Text(), nullable=True),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("age_group", sa.Text(), nullable=True),
        sa.Column("capture", sa.Text(), nullable=True),
        sa.Column("declared_hand", sa.String(length=32), nullable=True),
        sa.Column("absent", postgresql.JSONB(), server_default="[]", nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=True),
        sa.Column("status", sa.String(length=32), nullable=True),
        sa.Column("reasons", postgresql.JSONB(), server_default="[]", nullable=False),
        sa.Column("hand", sa.String(length=32), nullable=True),
        sa.Column("confidence", sa.Double(), server_default="0", nullable=False),
        sa.Column("ppi", sa.Double(), nullable=True),
        sa.Column("width", sa.BigInteger(), nullable=True),
        sa.Column("height", sa.BigInteger(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("basis", sa.Text(), nullable=True),
        sa.Column("revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("reviewed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("crops_key", sa.Text(), nullable=True),
        sa.Column("crops_size", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("preview_size", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name=op.f("slaps_batch_id_fkey"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["file_id"], ["files.id"], name=op.f("slaps_file_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("slaps_pkey")),
        sa.UniqueConstraint(
            "file_id", "record", name=op.f("slaps_file_id_record_key"), postgresql_nulls_not_distinct=True
        ),
    )
    op.create_index(
        op.f("slaps_agency_id_subject_idx"),
        "slaps",
        ["agency_id", "subject"],
        unique=False,
        postgresql_where=sa.text("subject IS NOT NULL"),
    )
    op.create_index(
        op.f("slaps_batch_id_hand_id_idx"),
        "slaps",
        ["batch_id", "hand", "id"],
        unique=False,
        postgresql_where=sa.text("hand IS NOT NULL"),
    )
    op.create_index(op.f("slaps_batch_id_id_idx"), "slaps", ["batch_id", "id"], unique=False)
    op.create_index(op.f("slaps_batch_id_status_id_idx"), "slaps", ["batch_id", "status", "id"], unique=False)
    op.create_index(
        "slaps_batch_review_idx",
        "slaps",
        ["batch_id", "confidence", "id"],
        unique=False,
        postgresql_where=sa.text("status = 'review'"),
    )
    op.create_index(
        "slaps_doubts_idx",
        "slaps",
        ["reasons"],
        unique=False,
        postgresql_using="gin",
        postgresql_ops={"reasons": "jsonb_path_ops"},
        postgresql_where=sa.text("status = 'review'"),
    )
    op.create_index(
        op.f("slaps_job_id_idx"), "slaps", ["job_id"], unique=False, postgresql_where=sa.text("job_id IS NOT NULL")
    )
    op.create_index(
        op.f("slaps_reasons_idx"),
        "slaps",
        ["reasons"],
        unique=False,
        postgresql_ops={"reasons": "jsonb_path_ops"},
        postgresql_using="gin",
        postgresql_with={"gin_pending_list_limit": 256},
    )
    op.create_index(
        "slaps_review_idx",
        "slaps",
        ["agency_id", "confidence", "id"],
        unique=False,
        postgresql_where=sa.text("status = 'review'"),
    )
    op.create_index(
        "slaps_reviewed_idx",
        "slaps",
        ["agency_id", "id"],
        unique=False,
        postgresql_where=sa.text("reviewed_at IS NOT NULL"),
    )
    op.create_index(
        op.f("slaps_source_idx"),
        "slaps",
        ["source"],
        unique=False,
        postgresql_ops={"source": "gin_trgm_ops"},
        postgresql_using="gin",
        postgresql_with={"gin_pending_list_limit": 256},
    )
    op.create_table(
        "charts",
        sa.Column("evaluation_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("png", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["evaluation_id"], ["evaluations.id"], name=op.f("charts_evaluation_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("evaluation_id", "name", name=op.f("charts_pkey")),
    )
    op.create_table(
        "corrections",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("slap_id", sa.BigInteger(), nullable=False),
        sa.Column("verdict", sa.String(length=32), nullable=False),
        sa.Column("examiner", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("before", postgresql.JSONB(), nullable=False),
        sa.Column("after", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(["slap_id"], ["slaps.id"], name=op.f("corrections_slap_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("corrections_pkey")),
    )
    op.create_index(op.f("corrections_slap_id_idx"), "corrections", ["slap_id"], unique=False)
    op.create_table(
        "dataset_items",
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("slap_id", sa.BigInteger(), nullable=False),
        sa.Column("image", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("part", sa.String(length=32), nullable=False),
        sa.Column("entry", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name=op.f("dataset_items_dataset_id_fkey"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["slap_id"], ["slaps.id"], name=op.f("dataset_items_slap_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("dataset_id", "slap_id", name=op.f("dataset_items_pkey")),
    )
    op.create_index(op.f("dataset_items_dataset_id_image_idx"), "dataset_items", ["dataset_id", "image"], unique=False)
    op.create_index(
        op.f("dataset_items_dataset_id_subject_idx"), "dataset_items", ["dataset_id", "subject"], unique=False
    )
    op.create_index(op.f("dataset_items_slap_id_idx"), "dataset_items", ["slap_id"], unique=False)
    op.create_table(
        "export_parts",
        sa.Column("export_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("ok", sa.BigInteger(), nullable=False),
        sa.Column("review", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["export_id"], ["exports.id"], name=op.f("export_parts_export_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("export_id", "number", name=op.f("export_parts_pkey")),
    )
    op.create_table(
        "fingers",
        sa.Column("slap_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.SmallInteger(), nullable=False),
        sa.Column("cx", sa.Double(), nullable=False),
        sa.Column("cy", sa.Double(), nullable=False),
        sa.Column("width", sa.Double(), nullable=False),
        sa.Column("height", sa.Double(), nullable=False),
        sa.Column("angle", sa.Double(), nullable=False),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("quality", sa.SmallInteger(), nullable=True),
        sa.Column("crop_start", sa.BigInteger(), nullable=False),
        sa.Column("crop_size", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["slap_id"], ["slaps.id"], name=op.f("fingers_slap_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("slap_id", "position", name=op.f("fingers_pkey")),
    )
    op.create_table(
        "holds",
        sa.Column("slap_id", sa.BigInteger(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("holder_name", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["slap_id"], ["slaps.id"], name=op.f("holds_slap_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("slap_id", name=op.f("holds_pkey")),
    )
    op.create_table(
        "imported_annotations",
        sa.Column("slap_id", sa.BigInteger(), nullable=False),
        sa.Column("entry", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["slap_id"], ["slaps.id"], name=op.f("imported_annotations_slap_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("slap_id", name=op.f("imported_annotations_pkey")),
    )
    op.create_table(
        "tool_boxes",
        sa.Column("evaluation_id", sa.BigInteger(), nullable=False),
        sa.Column("slap_id", sa.BigInteger(), nullable=False),
        sa.Column("fingers", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["evaluation_id"], ["evaluations.id"], name=op.f("tool_boxes_evaluation_id_fkey"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["slap_id"], ["slaps.id"], name=op.f("tool_boxes_slap_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("evaluation_id", "slap_id", name=op.f("tool_boxes_pkey")),
    )
    op.create_index(op.f("tool_boxes_slap_id_idx"), "tool_boxes", ["slap_id"], unique=False)
    op.create_table(
        "training_runs",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("dataset_id", sa.BigInteger(), nullable=False),
        sa.Column("recipe", postgresql.JSONB(), nullable=False),
        sa.Column("minutes", sa.Double(), nullable=True),
        sa.Column("start", sa.Text(), nullable=True),
        sa.Column("folds", sa.BigInteger(), nullable=True),
        sa.Column("done", sa.Double(), server_default="0", nullable=False),
        sa.Column("seconds_left", sa.Double(), nullable=True),
        sa.Column("checkpoint_key", sa.Text(), nullable=True),
        sa.Column("fold_figures", postgresql.JSONB(), server_default="[]", nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("evaluation_id", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name=op.f("training_runs_dataset_id_fkey")),
        sa.ForeignKeyConstraint(["evaluation_id"], ["evaluations.id"], name=op.f("training_runs_evaluation_id_fkey")),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("training_runs_job_id_fkey")),
        sa.PrimaryKeyConstraint("id", name=op.f("training_runs_pkey")),
        sa.UniqueConstraint("job_id", name=op.f("training_runs_job_id_key")),
    )
    op.create_table(
        "worst_cases",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("evaluation_id", sa.BigInteger(), nullable=False),
        sa.Column("slap_id", sa.BigInteger(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("case", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["evaluation_id"], ["evaluations.id"], name=op.f("worst_cases_evaluation_id_fkey"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["slap_id"], ["slaps.id"], name=op.f("worst_cases_slap_id_fkey"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("worst_cases_pkey")),
    )
    op.create_index(op.f("worst_cases_evaluation_id_idx"), "worst_cases", ["evaluation_id"], unique=False)
    op.create_index(op.f("worst_cases_slap_id_idx"), "worst_cases", ["slap_id"], unique=False)
    op.create_table(
        "loss_points",
        sa.Column("run_id", sa.BigInteger(), nullable=False),
        sa.Column("fold", sa.BigInteger(), nullable=False),
        sa.Column("step", sa.BigInteger(), nullable=False),
        sa.Column("losses", postgresql.JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["training_runs.id"], name=op.f("loss_points_run_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "fold", "step", name=op.f("loss_points_pkey")),
    )
    op.execute(
        "CREATE FUNCTION tally_hours_insert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO "
        "hourly_tallies (hour, batch_id, status, agency_id, slaps) SELECT date_trunc('hour', now()), batch_id, "
        "status, agency_id, count(*) FROM (SELECT * FROM new_rows) AS rows WHERE status IS NOT NULL AND "
        "reviewed_at IS NULL GROUP BY batch_id, status, agency_id ON CONFLICT (hour, batch_id, status) DO UPDATE "
        "SET slaps = hourly_tallies.slaps + excluded.slaps; RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_hours_insert AFTER INSERT ON slaps REFERENCING NEW TABLE AS new_rows FOR EACH "
        "STATEMENT EXECUTE FUNCTION tally_hours_insert()"
    )
    op.execute(
        "CREATE FUNCTION tally_hours_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO "
        "hourly_tallies (hour, batch_id, status, agency_id, slaps) SELECT date_trunc('hour', now()), batch_id, "
        "status, agency_id, count(*) FROM (SELECT id, revision, batch_id, agency_id, status, reviewed_at FROM "
        "new_rows EXCEPT SELECT id, revision, batch_id, agency_id, status, reviewed_at FROM old_rows) AS rows "
        "WHERE status IS NOT NULL AND reviewed_at IS NULL GROUP BY batch_id, status, agency_id ON CONFLICT (hour,"
        " batch_id, status) DO UPDATE SET slaps = hourly_tallies.slaps + excluded.slaps; RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_hours_update AFTER UPDATE ON slaps REFERENCING NEW TABLE AS new_rows OLD TABLE AS "
        "old_rows FOR EACH STATEMENT EXECUTE FUNCTION tally_hours_update()"
    )
    op.execute(
        "CREATE FUNCTION tally_files_insert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "files = batches.files + change.files, duplicates = batches.duplicates + change.duplicates, "
        "original_bytes = batches.original_bytes + change.original_bytes, changed_at = now() FROM (SELECT "
        "batch_id, sum(sign * files) AS files, sum(sign * duplicates) AS duplicates, sum(sign * original_bytes) "
        "AS original_bytes FROM (SELECT batch_id, 1 AS sign, coalesce((1)::bigint, 0) AS files, "
        "coalesce(((duplicate_of_id IS NOT NULL)::int)::bigint, 0) AS duplicates, coalesce((CASE WHEN key IS NOT "
        "NULL THEN size END)::bigint, 0) AS original_bytes FROM new_rows) AS rows GROUP BY batch_id) AS change "
        "WHERE batches.id = change.batch_id AND (change.files <> 0 OR change.duplicates <> 0 OR "
        "change.original_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_insert AFTER INSERT ON files REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT "
        "EXECUTE FUNCTION tally_files_insert()"
    )
    op.execute(
        "CREATE FUNCTION tally_files_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "files = batches.files + change.files, duplicates = batches.duplicates + change.duplicates, "
        "original_bytes = batches.original_bytes + change.original_bytes, changed_at = now() FROM (SELECT "
        "batch_id, sum(sign * files) AS files, sum(sign * duplicates) AS duplicates, sum(sign * original_bytes) "
        "AS original_bytes FROM (SELECT batch_id, 1 AS sign, coalesce((1)::bigint, 0) AS files, "
        "coalesce(((duplicate_of_id IS NOT NULL)::int)::bigint, 0) AS duplicates, coalesce((CASE WHEN key IS NOT "
        "NULL THEN size END)::bigint, 0) AS original_bytes FROM new_rows UNION ALL SELECT batch_id, -1 AS sign, "
        "coalesce((1)::bigint, 0) AS files, coalesce(((duplicate_of_id IS NOT NULL)::int)::bigint, 0) AS "
        "duplicates, coalesce((CASE WHEN key IS NOT NULL THEN size END)::bigint, 0) AS original_bytes FROM "
        "old_rows) AS rows GROUP BY batch_id) AS change WHERE batches.id = change.batch_id AND (change.files <> 0"
        " OR change.duplicates <> 0 OR change.original_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_update AFTER UPDATE ON files REFERENCING NEW TABLE AS new_rows OLD TABLE AS "
        "old_rows FOR EACH STATEMENT EXECUTE FUNCTION tally_files_update()"
    )
    op.execute(
        "CREATE FUNCTION tally_files_delete() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "files = batches.files + change.files, duplicates = batches.duplicates + change.duplicates, "
        "original_bytes = batches.original_bytes + change.original_bytes, changed_at = now() FROM (SELECT "
        "batch_id, sum(sign * files) AS files, sum(sign * duplicates) AS duplicates, sum(sign * original_bytes) "
        "AS original_bytes FROM (SELECT batch_id, -1 AS sign, coalesce((1)::bigint, 0) AS files, "
        "coalesce(((duplicate_of_id IS NOT NULL)::int)::bigint, 0) AS duplicates, coalesce((CASE WHEN key IS NOT "
        "NULL THEN size END)::bigint, 0) AS original_bytes FROM old_rows) AS rows GROUP BY batch_id) AS change "
        "WHERE batches.id = change.batch_id AND (change.files <> 0 OR change.duplicates <> 0 OR "
        "change.original_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_delete AFTER DELETE ON files REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT "
        "EXECUTE FUNCTION tally_files_delete()"
    )
    op.execute(
        "CREATE FUNCTION tally_reasons_insert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO "
        "reason_tallies (batch_id, status, code, slaps) SELECT batch_id, status, code, sum(sign) FROM (SELECT "
        "DISTINCT * FROM (SELECT batch_id, status, jsonb_path_query(reasons, '$[*].code') #>> '{}' AS code, id, 1"
        " AS sign FROM new_rows WHERE status <> 'ok') AS rows) AS change JOIN batches ON batches.id = batch_id "
        "GROUP BY batch_id, status, code HAVING sum(sign) <> 0 ON CONFLICT (batch_id, status, code) DO UPDATE SET"
        " slaps = reason_tallies.slaps + excluded.slaps; RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_reasons_insert AFTER INSERT ON slaps REFERENCING NEW TABLE AS new_rows FOR EACH "
        "STATEMENT EXECUTE FUNCTION tally_reasons_insert()"
    )
    op.execute(
        "CREATE FUNCTION tally_reasons_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO "
        "reason_tallies (batch_id, status, code, slaps) SELECT batch_id, status, code, sum(sign) FROM (SELECT "
        "DISTINCT * FROM (SELECT batch_id, status, jsonb_path_query(reasons, '$[*].code') #>> '{}' AS code, id, 1"
        " AS sign FROM new_rows WHERE status <> 'ok' UNION ALL SELECT batch_id, status, jsonb_path_query(reasons,"
        " '$[*].code') #>> '{}' AS code, id, -1 AS sign FROM old_rows WHERE status <> 'ok') AS rows) AS change "
        "JOIN batches ON batches.id = batch_id GROUP BY batch_id, status, code HAVING sum(sign) <> 0 ON CONFLICT "
        "(batch_id, status, code) DO UPDATE SET slaps = reason_tallies.slaps + excluded.slaps; RETURN NULL; END "
        "$$"
    )
    op.execute(
        "CREATE TRIGGER tally_reasons_update AFTER UPDATE ON slaps REFERENCING NEW TABLE AS new_rows OLD TABLE AS"
        " old_rows FOR EACH STATEMENT EXECUTE FUNCTION tally_reasons_update()"
    )
    op.execute(
        "CREATE FUNCTION tally_reasons_delete() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO "
        "reason_tallies (batch_id, status, code, slaps) SELECT batch_id, status, code, sum(sign) FROM (SELECT "
        "DISTINCT * FROM (SELECT batch_id, status, jsonb_path_query(reasons, '$[*].code') #>> '{}' AS code, id, "
        "-1 AS sign FROM old_rows WHERE status <> 'ok') AS rows) AS change JOIN batches ON batches.id = batch_id "
        "GROUP BY batch_id, status, code HAVING sum(sign) <> 0 ON CONFLICT (batch_id, status, code) DO UPDATE SET"
        " slaps = reason_tallies.slaps + excluded.slaps; RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_reasons_delete AFTER DELETE ON slaps REFERENCING OLD TABLE AS old_rows FOR EACH "
        "STATEMENT EXECUTE FUNCTION tally_reasons_delete()"
    )
    op.execute(
        "CREATE FUNCTION tally_pieces_insert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "upload_bytes = batches.upload_bytes + change.upload_bytes, changed_at = now() FROM (SELECT batch_id, "
        "sum(sign * upload_bytes) AS upload_bytes FROM (SELECT batch_id, 1 AS sign, coalesce((size)::bigint, 0) "
        "AS upload_bytes FROM new_rows) AS rows GROUP BY batch_id) AS change WHERE batches.id = change.batch_id "
        "AND (change.upload_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_insert AFTER INSERT ON pieces REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT "
        "EXECUTE FUNCTION tally_pieces_insert()"
    )
    op.execute(
        "CREATE FUNCTION tally_pieces_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "upload_bytes = batches.upload_bytes + change.upload_bytes, changed_at = now() FROM (SELECT batch_id, "
        "sum(sign * upload_bytes) AS upload_bytes FROM (SELECT batch_id, 1 AS sign, coalesce((size)::bigint, 0) "
        "AS upload_bytes FROM new_rows UNION ALL SELECT batch_id, -1 AS sign, coalesce((size)::bigint, 0) AS "
        "upload_bytes FROM old_rows) AS rows GROUP BY batch_id) AS change WHERE batches.id = change.batch_id AND "
        "(change.upload_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_update AFTER UPDATE ON pieces REFERENCING NEW TABLE AS new_rows OLD TABLE AS "
        "old_rows FOR EACH STATEMENT EXECUTE FUNCTION tally_pieces_update()"
    )
    op.execute(
        "CREATE FUNCTION tally_pieces_delete() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "upload_bytes = batches.upload_bytes + change.upload_bytes, changed_at = now() FROM (SELECT batch_id, "
        "sum(sign * upload_bytes) AS upload_bytes FROM (SELECT batch_id, -1 AS sign, coalesce((size)::bigint, 0) "
        "AS upload_bytes FROM old_rows) AS rows GROUP BY batch_id) AS change WHERE batches.id = change.batch_id "
        "AND (change.upload_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_delete AFTER DELETE ON pieces REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT "
        "EXECUTE FUNCTION tally_pieces_delete()"
    )
    op.execute(
        "CREATE FUNCTION tally_slaps_insert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "slaps = batches.slaps + change.slaps, pending = batches.pending + change.pending, ok = batches.ok + "
        "change.ok, review = batches.review + change.review, failed = batches.failed + change.failed, crop_bytes "
        "= batches.crop_bytes + change.crop_bytes, changed_at = now() FROM (SELECT batch_id, sum(sign * slaps) AS"
        " slaps, sum(sign * pending) AS pending, sum(sign * ok) AS ok, sum(sign * review) AS review, sum(sign * "
        "failed) AS failed, sum(sign * crop_bytes) AS crop_bytes FROM (SELECT batch_id, 1 AS sign, "
        "coalesce((1)::bigint, 0) AS slaps, coalesce(((job_id IS NOT NULL)::int)::bigint, 0) AS pending, "
        "coalesce(((status = 'ok')::int)::bigint, 0) AS ok, coalesce(((status = 'review')::int)::bigint, 0) AS "
        "review, coalesce(((status = 'failed')::int)::bigint, 0) AS failed, coalesce((crops_size)::bigint, 0) AS "
        "crop_bytes FROM new_rows) AS rows GROUP BY batch_id) AS change WHERE batches.id = change.batch_id AND "
        "(change.slaps <> 0 OR change.pending <> 0 OR change.ok <> 0 OR change.review <> 0 OR change.failed <> 0 "
        "OR change.crop_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_insert AFTER INSERT ON slaps REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT "
        "EXECUTE FUNCTION tally_slaps_insert()"
    )
    op.execute(
        "CREATE FUNCTION tally_slaps_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "slaps = batches.slaps + change.slaps, pending = batches.pending + change.pending, ok = batches.ok + "
        "change.ok, review = batches.review + change.review, failed = batches.failed + change.failed, crop_bytes "
        "= batches.crop_bytes + change.crop_bytes, changed_at = now() FROM (SELECT batch_id, sum(sign * slaps) AS"
        " slaps, sum(sign * pending) AS pending, sum(sign * ok) AS ok, sum(sign * review) AS review, sum(sign * "
        "failed) AS failed, sum(sign * crop_bytes) AS crop_bytes FROM (SELECT batch_id, 1 AS sign, "
        "coalesce((1)::bigint, 0) AS slaps, coalesce(((job_id IS NOT NULL)::int)::bigint, 0) AS pending, "
        "coalesce(((status = 'ok')::int)::bigint, 0) AS ok, coalesce(((status = 'review')::int)::bigint, 0) AS "
        "review, coalesce(((status = 'failed')::int)::bigint, 0) AS failed, coalesce((crops_size)::bigint, 0) AS "
        "crop_bytes FROM new_rows UNION ALL SELECT batch_id, -1 AS sign, coalesce((1)::bigint, 0) AS slaps, "
        "coalesce(((job_id IS NOT NULL)::int)::bigint, 0) AS pending, coalesce(((status = 'ok')::int)::bigint, 0)"
        " AS ok, coalesce(((status = 'review')::int)::bigint, 0) AS review, coalesce(((status = "
        "'failed')::int)::bigint, 0) AS failed, coalesce((crops_size)::bigint, 0) AS crop_bytes FROM old_rows) AS"
        " rows GROUP BY batch_id) AS change WHERE batches.id = change.batch_id AND (change.slaps <> 0 OR "
        "change.pending <> 0 OR change.ok <> 0 OR change.review <> 0 OR change.failed <> 0 OR change.crop_bytes "
        "<> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_update AFTER UPDATE ON slaps REFERENCING NEW TABLE AS new_rows OLD TABLE AS "
        "old_rows FOR EACH STATEMENT EXECUTE FUNCTION tally_slaps_update()"
    )
    op.execute(
        "CREATE FUNCTION tally_slaps_delete() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE batches SET "
        "slaps = batches.slaps + change.slaps, pending = batches.pending + change.pending, ok = batches.ok + "
        "change.ok, review = batches.review + change.review, failed = batches.failed + change.failed, crop_bytes "
        "= batches.crop_bytes + change.crop_bytes, changed_at = now() FROM (SELECT batch_id, sum(sign * slaps) AS"
        " slaps, sum(sign * pending) AS pending, sum(sign * ok) AS ok, sum(sign * review) AS review, sum(sign * "
        "failed) AS failed, sum(sign * crop_bytes) AS crop_bytes FROM (SELECT batch_id, -1 AS sign, "
        "coalesce((1)::bigint, 0) AS slaps, coalesce(((job_id IS NOT NULL)::int)::bigint, 0) AS pending, "
        "coalesce(((status = 'ok')::int)::bigint, 0) AS ok, coalesce(((status = 'review')::int)::bigint, 0) AS "
        "review, coalesce(((status = 'failed')::int)::bigint, 0) AS failed, coalesce((crops_size)::bigint, 0) AS "
        "crop_bytes FROM old_rows) AS rows GROUP BY batch_id) AS change WHERE batches.id = change.batch_id AND "
        "(change.slaps <> 0 OR change.pending <> 0 OR change.ok <> 0 OR change.review <> 0 OR change.failed <> 0 "
        "OR change.crop_bytes <> 0); RETURN NULL; END $$"
    )
    op.execute(
        "CREATE TRIGGER tally_delete AFTER DELETE ON slaps REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT "
        "EXECUTE FUNCTION tally_slaps_delete()"
    )
