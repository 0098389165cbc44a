"""Causes that are long work: Tidegate's own jobs, and other people's open transactions."""

from collections.abc import Iterator

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, tidegate
from tidegate.jobs.models import Job
from tidegate.jobs.rules import covers, stops_writes
from tidegate.terminal import counted, duration

_JOBS_NAMED = 5


def job_findings(facts: Facts, table: str | None = None) -> Iterator[Finding]:
    """Yield the jobs that keep a table's rows staged, or any table's. Stuck ones come first."""
    found = [job for job in facts.jobs if stops_writes(job) and (not table or covers(job, table))]
    found.sort(key=lambda job: job.error is None)
    yield from map(_job_finding, found[:_JOBS_NAMED])


def _job_finding(job: Job) -> Finding:
    where = f"{job.device or 'every device'}, {job.source_table or 'every table'}"
    figures, done = {"job_id": job.id, "rows_done": job.rows_done}, counted(job.rows_done, "row")
    if job.rows_total:
        figures["rows_total"] = job.rows_total
        done += f" of {job.rows_total:,}"
    details = [f"It has handled {done} ({where}). New rows there are staged until it ends."]
    command = tidegate("jobs show", job.id)
    if job.error:
        advice = "Fix what the error names. The job then goes on by itself."
        summary = f"Job {job.id} is stuck {job.purpose}"
        details.insert(0, job.error)
        return Finding(Cause.JOB_STUCK, summary, job.created_at, details, figures, advice, command)
    if job.seconds_left is not None:
        figures["seconds_left"] = job.seconds_left
        details.append(f"At that rate, about {duration(job.seconds_left)} left.")
    summary = f"Job {job.id} is {job.purpose}"
    return Finding(
        Cause.JOB_RUNNING, summary, job.created_at, details, figures, None, command, problem=False
    )


def transaction_findings(facts: Facts) -> Iterator[Finding]:
    """Yield a note on the transactions that somebody has left open."""
    if sessions := facts.old_transactions:
        oldest = sessions[0]
        yield Finding(
            Cause.OPEN_TRANSACTION,
            f"{oldest} has left a transaction open",
            details=[
                "While it lasts, Postgres may keep every old row version, which slows ingest more"
                " and more, and no mirror that it has read can be altered.",
                *(f"So has {each}." for each in sessions[1:]),
            ],
            figures={"pid": oldest.pid, "transactions_since": oldest.transactions_since},
            advice=f"If it is no backup, end it or run SELECT pg_terminate_backend({oldest.pid})."
            " An idle_in_transaction_session_timeout for that role ends the next one by itself.",
            problem=False,
        )
