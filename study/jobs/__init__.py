"""The job queue: the database owns each job, and a broker message only wakes a worker."""
