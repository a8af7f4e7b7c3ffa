"""Extension functions that make core objects or set kernel arguments.

No rule checks them. The guard only notes what they make, or it would take their objects for garbage.
"""

import re

# By the kind of object that they return: each function and its number of parameters, of which the first is the context.
CREATORS = {
    "memory": {
        "clCreateFromGLBuffer": 4,
        "clCreateFromGLRenderbuffer": 4,
        "clCreateFromGLTexture": 6,
        "clCreateFromGLTexture2D": 6,
        "clCreateFromGLTexture3D": 6,
        "clCreateFromEGLImageKHR": 6,
        "clCreateFromVA_APIMediaSurfaceINTEL": 5,
        "clCreateBufferWithPropertiesINTEL": 6,
        "clImportMemoryARM": 6,
    },
    "event": {"clCreateEventFromGLsyncKHR": 3, "clCreateEventFromEGLSyncKHR": 4},
    "queue": {"clCreateCommandQueueWithPropertiesKHR": 4},
    "program": {"clCreateProgramWithILKHR": 4},
}

# The first parameter is the queue and the last receives an event.
COMMANDS = {
    "clEnqueueAcquireGLObjects": 6,
    "clEnqueueReleaseGLObjects": 6,
    "clEnqueueAcquireEGLObjectsKHR": 6,
    "clEnqueueReleaseEGLObjectsKHR": 6,
    "clEnqueueAcquireExternalMemObjectsKHR": 6,
    "clEnqueueReleaseExternalMemObjectsKHR": 6,
    "clEnqueueAcquireVA_APIMediaSurfacesINTEL": 6,
    "clEnqueueReleaseVA_APIMediaSurfacesINTEL": 6,
    "clEnqueueWaitSemaphoresKHR": 7,
    "clEnqueueSignalSemaphoresKHR": 7,
    "clEnqueueMigrateMemObjectEXT": 7,
    "clEnqueueMemsetINTEL": 7,
    "clEnqueueMemFillINTEL": 8,
    "clEnqueueMemcpyINTEL": 8,
    "clEnqueueMigrateMemINTEL": 7,
    "clEnqueueMemAdviseINTEL": 7,
    "clEnqueueReadHostPipeINTEL": 9,
    "clEnqueueWriteHostPipeINTEL": 9,
}

OTHERS = {
    "clEnqueueCommandBufferKHR": "i32 p0:opaque p1:opaque p2:opaque p3:opaque p4:opaque event:new_event",
    "clCreateSubDevicesEXT": "i32 in_device:device p1:opaque num_entries:u32 out_devices:device[new] n:out_u32",
    "clRetainDeviceEXT": "i32 device",
    "clReleaseDeviceEXT": "i32 device",
    "clSetKernelArgMemPointerINTEL": "i32 kernel arg_index:u32 arg_value:cdata",
    "clSetKernelArgSVMPointerARM": "i32 kernel arg_index:u32 arg_value:cdata",
    "clSetKernelArgDevicePointerEXT": "i32 kernel arg_index:u32 arg_value:opaque",
}

# Extensions' constants that core functions take.
MEM_ACCESS_FLAGS_UNRESTRICTED = 1 << 25  # of `cl_intel_planar_yuv`
NV12 = 0x410E
MEM_IMMUTABLE = 1 << 6
MEM_DEVICE_HANDLE_LIST = 0x2051
MEM_DEVICE_PRIVATE_ADDRESS = 0x5000
MEM_DEVICE_ADDRESS = 0x5001
GL_CONTEXT = 0x2008
GL_BINDINGS = {
    0x2009: "CL_EGL_DISPLAY_KHR",
    0x200A: "CL_GLX_DISPLAY_KHR",
    0x200B: "CL_WGL_HDC_KHR",
    0x200C: "CL_CGL_SHAREGROUP_KHR",
}

# The loaders export these, so a program can link to them.
EXPORTED = re.compile(r".*GL|cl(CreateSub|Retain|Release)Devices?EXT")

# Any other extension function whose name starts so may change objects behind the guard's back, unless it is harmless.
RISKY_PREFIXES = ("clCreate", "clEnqueue", "clImport", "clSetKernelArg")
HARMLESS = ("clCreateCommandBufferKHR", "clCreateSemaphoreWithPropertiesKHR", "clCreateAcceleratorINTEL")
