"""hashcat searches 6,760 words for the one whose MD5 this script has just computed."""

import hashlib
import subprocess

from parts import print_results

WORD, MASK = b"ok4", "?l?l?d"


def search():
    command = ["hashcat", "--hash-type=0", "--attack-mode=3", "--optimized-kernel-enable", "--quiet", "--force"]
    command += ["--opencl-device-types=1", "--backend-ignore-cuda"]
    command += ["--kernel-accel=1", "--kernel-loops=1", "--kernel-threads=1"]  # or it tunes these by timing
    command += [f"--{feature}-disable" for feature in ("potfile", "restore", "logfile", "hwmon")]
    command += [hashlib.md5(WORD, usedforsecurity=False).hexdigest(), MASK]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()[-1]


if __name__ == "__main__":
    print_results({"md5": search})
