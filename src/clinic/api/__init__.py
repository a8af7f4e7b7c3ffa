"""The OpenCL API as data: functions, parameters, constants, queries and error codes."""
