"""The drivers of a Dask cluster's workers, as targets. Nothing imports this unless a scheduler is named."""
