"""Warm, disposable processes for whatever can crash or hang."""

from pathlib import Path

RECORDER = Path(__file__).with_name("libclinic-recorder.so")

# The environment variable that names the file to which a worker writes its stages, and the recorder its stacks.
JOURNAL_VARIABLE = "CLINIC_JOURNAL"
