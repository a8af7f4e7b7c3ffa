"""The one exception that Clinic raises on purpose."""


class ClinicError(Exception):
    """Clinic could not do the job: bad usage, or no such file or target. The message is meant for the user."""
