"""The OpenCL C front end. libclang is loaded only inside a worker."""
