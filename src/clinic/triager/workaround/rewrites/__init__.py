"""Lists the source rewrites that a workaround is made of, and finds where each applies."""

from clinic.kernel.analysis.editing import Syntax
from clinic.kernel.clang.tree import Tree
from clinic.triager.workaround.rewrites import (
    aggregates,
    attributes,
    barriers,
    branches,
    calls,
    constants,
    functions,
    images,
    loops,
    operators,
    pointers,
    shared_memory,
    structs,
    synchronisation,
    tables,
    variables,
)
from clinic.triager.workaround.rewrites.base import RewriteSite
from clinic.triager.workaround.rewrites.conditions import redeclared_types
from clinic.triager.workaround.rewrites.layout import SourceLayout

__all__ = ["FOR_CRASHES", "REWRITES", "RewriteSite", "sites"]

# By name. Rewrites of equal cost are tried in this order.
REWRITES = {
    each.find_sites.__name__: each
    for each in (
        aggregates.as_loop,
        aggregates.as_volatile_loop,
        calls.inline,
        calls.keep_out_of_line,
        calls.conditional_out_of_call,
        calls.conditional_into_call,
        calls.calls_before_choice,
        constants.propagate,
        constants.fold,
        constants.drop_parentheses,
        constants.table_as_conditional,
        synchronisation.widen_barrier,
        synchronisation.hoist_barrier,
        synchronisation.atomics_on_bits,
        variables.three_as_four,
        variables.volatile_variable,
        variables.volatile_temporary,
        functions.by_definition,
        functions.lane_by_lane,
        functions.special_values,
        functions.by_formula,
        functions.in_higher_precision,
        shared_memory.atomic_as_loop,
        shared_memory.copy_as_loop,
        images.round_layer,
        images.sample_by_definition,
        structs.copy_in_callee,
        structs.copy_by_members,
        structs.pass_by_members,
        structs.return_through_pointer,
        tables.table_of_fours,
        pointers.choose_values,
        pointers.read_all_then_choose,
        operators.move_negation,
        operators.hide_constant,
        operators.operator_special_values,
        operators.negation_as_product,
        operators.operator_by_lane,
        operators.hide_operands,
        branches.conditional_as_if,
        branches.if_as_conditional,
        branches.hide_condition,
        loops.unroll_twice,
        loops.rotate_loop,
        loops.forbid_vectorising,
        loops.forbid_unrolling,
        loops.ask_for_unrolling,
        loops.unroll_four_times,
        loops.unroll_32_times,
        barriers.recompute_after_barrier,
        barriers.add_barrier,
        barriers.repeat_barrier,
        barriers.keep_in_memory,
        barriers.take_id_once,
        barriers.hide_id,
        barriers.volatile_accesses,
        attributes.always_inline,
        attributes.hint_at_vectors,
        attributes.leave_unoptimised,
    )
}
# The names of those that are tried on a compiler that crashes. For wrong results, all are tried.
FOR_CRASHES = tuple(name for name, each in REWRITES.items() if not each.is_for_wrong_results)


def sites(tree: Tree, name: str, opaque_macros: frozenset[str] = frozenset()) -> list[RewriteSite]:
    """Returns where the named rewrite applies, which is nowhere in a source with errors.

    `opaque_macros` are those that could not be expanded beforehand.
    """
    if tree.has_errors:
        return []
    syntax = Syntax(tree)
    layout = SourceLayout(syntax.text, opaque_macros, redeclared_types(syntax))
    changes = ((site, layout.fitted(site.change)) for site in REWRITES[name].find_sites(syntax))
    return list(dict.fromkeys(site._replace(change=change) for site, change in changes if change))
