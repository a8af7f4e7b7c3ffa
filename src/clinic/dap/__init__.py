"""`clinic dap`: serves one work-item's recorded steps over the Debug Adapter Protocol."""
