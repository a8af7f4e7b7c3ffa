import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import ROOT


@pytest.fixture
def checkout(tmp_path):
    """The working tree, as a repository of its own."""
    folder = tmp_path / "checkout"
    ignored = shutil.ignore_patterns(".*", "*.so", "__pycache__", "dist")
    shutil.copytree(ROOT, folder, ignore=ignored)
    shutil.copy(ROOT / ".gitignore", folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *step], check=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(bench, checkout, source):
    if source == "wheel":  # by way of the source distribution
        subprocess.run([sys.executable, "-m", "build", "--no-isolation", checkout], check=True)
    what = next(checkout.glob("dist/*linux*.whl")) if source == "wheel" else f"git+{checkout.as_uri()}"
    site = bench.folder / "my packages"  # a space, which LD_PRELOAD cannot hold
    install = ["pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", site, what]
    subprocess.run([sys.executable, "-m", *install], check=True)
    shutil.rmtree(checkout)

    bench.environment["PYTHONPATH"] = f"{site}:{sysconfig.get_path('platlib')}"
    done = bench.shell(sys.executable, "-S", site / "bin/clinic", "run", bench.program("clFlush(NULL);"))
    assert done.returncode == 1
    assert done.stderr.startswith("error[null-handle]")
