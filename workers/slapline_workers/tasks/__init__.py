"""A module for each kind of job.

`run(lease)` does the job, and may be called again after a crash. The optional `give_up(session, job, reason)`
records a job that will not be tried again.
"""
