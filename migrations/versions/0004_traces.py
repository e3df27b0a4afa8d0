"""What the traced runs of a diagnosis recorded"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "trace",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("observation_id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["observation_id"], ["observation.id"], "fk_trace_observation_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_trace"),
    )
    op.create_index("ix_trace_digest", "trace", ["digest"])
    op.create_index("ix_trace_observation_id", "trace", ["observation_id"])
