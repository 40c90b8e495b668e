"""The compiler's named passes, in running order."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple


class Pass(NamedTuple):
    name: str
    # The lowest `opt_level` that runs it.
    level: int
    # The module of `passes` whose function of this name rewrites the graph. Without one, a later stage asks for it.
    module: str | None = None
    # Its kernels keep the channels last.
    channels_last: bool = False
    # It is one of Relax's, and runs on what TVM's lowering takes.
    relax: bool = False

    @property
    def function(self) -> Callable[[Any], None] | None:
        """Imported late, since checking a job's options must load nothing heavy."""
        return getattr(import_module(f"tvmflow.compiler.passes.{self.module}"), self.name) if self.module else None


PASSES = {
    entry.name: entry
    for entry in (
        Pass("expand_batch_norms", 1, "linear"),
        Pass("find_convolutions", 1, "linear", channels_last=True),
        Pass("expand_inverse_roots", 1, "norms"),
        Pass("find_norms", 1, "norms"),
        Pass("simplify_products", 1, "linear"),
        Pass("find_attention", 2, "attention"),
        Pass("find_dense_layers", 1, "linear"),
        Pass("find_blockwise_layers", 1, "linear"),
        Pass("find_recurrences", 1, "recurrent"),
        Pass("fold_constants", 2, "linear"),
        Pass("find_pools", 1, "windows", channels_last=True),
        Pass("find_resizes", 1, "windows", channels_last=True),
        Pass("find_shuffles", 2, "channels", channels_last=True),
        Pass("fold_shuffles", 2, "channels"),
        Pass("lift_activations", 2, "channels"),
        Pass("find_grids", 2, "grids"),
        Pass("narrow_weights", 2, "narrowing"),
        Pass("find_rotary", 2, "rotary"),
        Pass("find_caches", 1, "caches"),
        Pass("merge_projections", 2, "projections"),
        Pass("fuse_epilogues", 2),
        Pass("fuse_prologues", 2),
        Pass("concat_in_place", 2),
        Pass("keep_bytes", 2),
        Pass("fast_products", 3),
        Pass("FoldConstant", 1, relax=True),
        Pass("FuseOps", 2, relax=True),
    )
}
