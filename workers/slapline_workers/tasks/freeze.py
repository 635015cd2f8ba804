"""Freeze a dataset that is too large for a request."""

from sqlalchemy import select

from slapline.services.learning import datasets
from slapline.services.work.leases import Lease
from slapline.store.tables.datasets import Dataset


def run(lease: Lease) -> None:
    # The sweep passes over a job whose row is locked, so this transaction may outlast the lease's span.
    with lease.finish() as session:
        dataset = session.scalars(select(Dataset).where(Dataset.job_id == lease.job.id)).one()
        datasets.fill(session, dataset, lease.job.payload["batch"])
