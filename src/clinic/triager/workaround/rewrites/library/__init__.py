"""Our own versions of the built-in functions, as the bodies of helpers in OpenCL C."""
