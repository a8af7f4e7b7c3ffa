"""The results of `get_global_id` and the like for one work-item of a launch."""

from clinic.launch.model import LaunchSpec
from clinic.valuelog.launching import WorkItem

_OF_GROUPS = ("get_local_id", "get_group_id", "get_local_size", "get_enqueued_local_size", "get_num_groups")


def work_item_functions(spec: LaunchSpec, item: WorkItem) -> dict[str, tuple[int, ...] | None]:
    """Returns each function's result for each dimension, or None if it depends on the driver's choice of local size."""
    offset = spec.offset or (0,) * len(item)
    of_launch = {"get_global_id": item, "get_global_size": spec.global_size, "get_global_offset": offset}
    if not spec.local_size:
        return {**of_launch, **dict.fromkeys(_OF_GROUPS)}
    dimensions = []
    for global_id, start, whole, size in zip(item, offset, spec.global_size, spec.local_size, strict=True):
        group, local_id = divmod(global_id - start, size)
        dimensions.append((local_id, group, min(size, whole - group * size), size, -(-whole // size)))
    return {**of_launch, **dict(zip(_OF_GROUPS, zip(*dimensions, strict=True), strict=True))}
