"""What is known of particular drivers and compilers."""

import re

# Every cache of compiled code that we know of: with one, a second build would show nothing of the compiler.
NO_CACHES = {
    "POCL_KERNEL_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "CUDA_CACHE_DISABLE": "1",
    "NEO_CACHE_PERSISTENT": "0",
    "AMD_COMGR_CACHE": "0",
}
CACHE_FOLDERS = ("XDG_CACHE_HOME", "POCL_CACHE_DIR")
# LLVM would start a symbolizer for each crash, and leave a copy of the source.
QUICK_CRASHES = {"LLVM_DISABLE_SYMBOLIZATION": "1", "LLVM_DISABLE_CRASH_REPORT": "1", "RUST_BACKTRACE": "0"}

# PoCL makes code for each local size when it is first used, and Mesa hands a kernel to its back end only then.
COMPILE_AT_LAUNCH = ("pocl", "embedded", "rusticl", "clover")
# Measured: on a CPU, these build in a forked child as they do in its parent. Launches need threads that it lacks.
BUILD_AFTER_FORK = ("pocl", "embedded", "rusticl", "intel-cpu", "oclgrind")
# Measured: these take a second for any build in a worker, which has no cache.
SLOW_TO_TRY = ("pocl", "embedded")
# Oclgrind reports on a kernel's mistakes where others run on, and takes thousands of times as long.
INTERPRETERS = ("oclgrind",)
# Drivers that give wrong results for what a kernel rule finds, so that nothing can be compared with them. Measured:
# these give 0 as the size of a dimension beyond the third, where the spec says 1.
MISRUNNING = dict.fromkeys(("fourth-dimension-size", "dimension-out-of-range"), ("pocl", "embedded", "oclgrind"))
# NVIDIA's `cl_nv_compiler_options`: the log then has what `ptxas` says of each kernel.
VERBOSE_OPTIONS = {"nvidia": "-cl-nv-verbose"}

# Variables without which a driver has no device, or another.
ENABLING = ("RUSTICL_ENABLE", "LP_CL", "POCL_DEVICES")
# The device nodes that a driver opens.
DEVICE_NODES = {
    "nvidia": ("nvidiactl", "nvidia[0-9]*"),
    "amd": ("kfd", "dri/renderD*"),
    "intel-gpu": ("dri/renderD*",),
    "rusticl": ("dri/renderD*",),
    "clover": ("dri/renderD*",),
}
BUG_TRACKERS = {
    **dict.fromkeys(("rusticl", "clover"), "https://gitlab.freedesktop.org/mesa/mesa/-/issues"),
    **dict.fromkeys(("pocl", "embedded"), "https://github.com/pocl/pocl/issues"),
    **dict.fromkeys(("r600", "amdgcn", "nvptx", "spirv"), "https://github.com/llvm/llvm-project/issues"),
    **dict.fromkeys(("intel-gpu", "ocloc"), "https://github.com/intel/intel-graphics-compiler/issues"),
    "intel-cpu": "https://software.intel.com/en-us/support/priority-support",
    "nvidia": "https://forums.developer.nvidia.com",
    "amd": "https://github.com/ROCm/ROCm/issues",
    "oclgrind": "https://github.com/jrprice/Oclgrind/issues",
}
COMPILER_LIBRARY = re.compile(r"LLVM|clang|BackEnd|nvvm|compiler|comgr|libigc")
