"""Times `clinic debug` on the last work-item of a launch of 2^20, beside Oclgrind's interactive debugger. The driver is
PoCL unless `OCL_ICD_VENDORS` names another.

python benchmarks/debug.py [--runs N] [--limit SECONDS]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

ENVIRONMENT = {"OCL_ICD_VENDORS": "pocl.icd"} | os.environ
CLINIC = [sys.executable, "-m", "clinic"]
ITEMS, ROUNDS = 1 << 20, 16
LAST = ITEMS - 1
TOTAL = sum((LAST + each) % ITEMS for each in range(ROUNDS))
STORE_LINE = 6
KERNEL = f"""kernel void blur(global const int *in, global int *out) {{
    int i = get_global_id(0);
    int total = 0;
    for (int k = 0; k < {ROUNDS}; k++)
        total += in[(i + k) % get_global_size(0)];
    out[i] = total;
}}
"""
HOST = f"""#include "setup.h"
static int values[{ITEMS}];
int main(void) {{
    const char *source = {json.dumps(KERNEL)};
    size_t count = {ITEMS}, group = 64;
    for (int i = 0; i < count; i++) values[i] = i;
    set_up();
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "blur", NULL);
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof values, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &group, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    printf("total = %d\\n", values[count - 1]);
    return 0;
}}
"""


def clinic_seconds(folder, *options):
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        environment = ENVIRONMENT | {"CLINIC_CACHE_DIR": f"{cache}/clinic", "POCL_CACHE_DIR": f"{cache}/pocl"}
        command, start = [*CLINIC, "debug", "blur.clinic", *options], time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True)
        seconds = time.perf_counter() - start
    if f"out[{LAST}] = {TOTAL}" not in done.stdout:
        sys.exit(f"`clinic debug` does not show the right sum:\n{done.stdout}")
    return seconds


def oclgrind_seconds(folder, commands, limit):
    """Returns the time until the work-item's sum is printed, or None if that takes longer than the limit."""
    start, pipes = time.perf_counter(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["stdbuf", "-oL", "oclgrind", "-i", "./blur"], cwd=folder, **pipes) as process:
        timer = threading.Timer(limit, process.kill)
        timer.start()
        try:
            process.stdin.write("".join(f"{each}\n" for each in commands))
            process.stdin.flush()
            is_reached = any(f"total = {TOTAL}" in line for line in process.stdout)
            return time.perf_counter() - start if is_reached else None
        finally:
            timer.cancel()
            process.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--limit", type=float, default=300, help="seconds for Oclgrind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "blur.c").write_text(HOST)
        examples = Path(__file__).resolve().parent.parent / "examples"
        subprocess.run(["cc", "-g", "-w", f"-I{examples}", "blur.c", "-o", "blur", "-lOpenCL"], cwd=folder, check=True)
        record = [*CLINIC, "run", "--record", "blur.clinic", "./blur"]
        subprocess.run(record, cwd=folder, env=ENVIRONMENT, check=True, capture_output=True)
        print("| Way to the last work-item | Seconds |\n|---|---|")
        for chosen in (("--item", str(LAST)), ("--element", f"out[{LAST}]")):
            seconds = statistics.median(clinic_seconds(folder, *chosen) for _ in range(options.runs))
            print(f"| `clinic debug {chosen[0]}` | {seconds:.1f} |", flush=True)
        ways = {
            "switching to it": [f"workitem {LAST}", f"break {STORE_LINE}", "continue", "print total"],
            "running those before it": ["continue"],
        }
        for name, commands in ways.items() if shutil.which("oclgrind") else ():
            seconds = oclgrind_seconds(folder, commands, options.limit)
            shown = f"over {options.limit:g}" if seconds is None else f"{seconds:.1f}"
            print(f"| `oclgrind -i`, {name} | {shown} |", flush=True)


if __name__ == "__main__":
    main()
