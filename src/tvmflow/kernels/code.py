"""A small builder of low-level TIR: loops, explicit vectors, scratch memory and threads.

Kernels are written as loops, not as schedules, because tails, padding and register tiles of mixed sizes
have no schedule primitive. The result needs none of TVM's optimisation passes, which keeps builds short.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from tvmflow.kernels import tir
from tvmflow.kernels.tir import Expr, Index
from tvmflow.targets.extensions import extensions
from tvmflow.targets.hardware import cpu_target
from tvmflow_runtime.hardware import Hardware

# Kernels are unrolled and vectorised as written. LLVM's own attempts only add code and build time.
_LLVM_OPTIONS = [
    "-unroll-threshold:uint=0",
    "-unroll-partial-threshold:uint=0",
    "-unroll-runtime:bool=0",
    "-force-vector-width:uint=1",
    "-force-vector-interleave:uint=1",
]
_NO_UNROLLING = ["-unroll-threshold-aggressive:uint=0", "-unroll-threshold-default:uint=0"]
# The combiner would split `vpdpwssd` in two, to shorten a chain that a tile's other sums hide anyway.
_NO_COMBINER = ["-x86-machine-combiner:bool=0"]
_IN_ORDER = """
define <{0} x i32> @tvmflow_in_order{0}(<{0} x i32> %total) {{
  %same = call <{0} x i32> asm sideeffect "", "=v,0"(<{0} x i32> %total)
  ret <{0} x i32> %same
}}
"""


@dataclass(frozen=True)
class Pointer:
    """A position in a flat buffer."""

    code: "Code"
    buffer: Any
    offset: Index = 0

    def __add__(self, offset: Index) -> Self:
        return replace(self, offset=self.offset + offset)

    def load(self, lanes: int = 1, stride: Index = 1) -> Expr:
        if tir.equals(stride, 0):
            return tir.splat(self.load(), lanes)
        return tir.api().BufferLoad(self.buffer, [tir.ramp(self.offset, stride, lanes)])

    def read(self, offset: Index, lanes: int = 1) -> Expr:
        return (self + offset).load(lanes)

    def store(self, value: Expr, stride: Index = 1) -> None:
        self.code.add(tir.api().BufferStore(self.buffer, value, [tir.ramp(self.offset, stride, tir.lanes(value))]))

    def prefetch(self) -> None:
        """Ask for this cache line in L2. Harmless past the buffer's end."""
        api = tir.api()
        call = api.call_llvm_intrin("void", "llvm.prefetch", api.address_of(Pointer.load(self)), 0, 2, 1)
        self.code.add(api.Evaluate(call))


@dataclass(frozen=True)
class Variable:
    """A mutable value that LLVM keeps in a register."""

    cell: Pointer
    lanes: int

    def get(self) -> Expr:
        return self.cell.load(self.lanes)

    def set(self, value: Expr) -> None:
        self.cell.store(value)


class Code:
    """The body of one kernel, written statement by statement."""

    def __init__(self, hardware: Hardware, usual_sizes: Sequence[int] = ()) -> None:
        """The kernel's first arguments are `sizes`, one integer for each usual size."""
        self.hardware = hardware
        self.lanes = hardware.lanes
        self.sizes = [tir.api().Var(f"size{number}", tir.INDEX) for number in range(len(usual_sizes))]
        self._usual_sizes = usual_sizes
        self._arguments: list[Any] = []
        self._blocks: list[list[Any]] = [[]]
        # Whether the work is worth sharing among threads. With open sizes, only a run knows.
        self.is_threaded: Expr = True
        # Inside `share`: the block that each thread runs once, before it claims any items.
        self._per_thread: list[Any] | None = None
        # Whether LLVM may write out a short loop's turns. It then interleaves them, which takes more registers.
        self.may_unroll = True
        self._ordered_lanes: set[int] = set()

    def usual(self, size: Index) -> int:
        """For choices that must be made now, and that bear on speed alone."""
        if isinstance(size, int):
            return size
        import tvm

        analyzer = tvm.sym.Analyzer()
        for variable, value in zip(self.sizes, self._usual_sizes, strict=True):
            analyzer.bind(variable, tir.index(value))
        return int(analyzer.simplify(size))

    def add(self, statement: Any) -> None:
        self._blocks[-1].append(statement)

    def define(self, functions: str) -> None:
        """Functions in LLVM's IR that the kernel may call, for types that TIR lacks. They are inlined."""
        import tvm

        if functions:
            self.add(tir.api().AttrStmt(0, "pragma_import_llvm", tvm.ir.StringImm(functions), tir.api().Evaluate(0)))

    def in_order(self, total: Expr) -> Expr:
        """A vector of int32 sums, finished before anything that follows. LLVM would start later ones, and spill."""
        lanes, features = tir.lanes(total), self.hardware.features
        if {4: "sse4.2", 8: "avx2", 16: "avx512f"}.get(lanes) not in features:
            return tir.kept(total)
        self._ordered_lanes.add(lanes)
        return tir.api().call_extern(tir.dtype(total), f"tvmflow_in_order{lanes}", total)

    def argument(self, size: int, dtype: str = "float32") -> Pointer:
        self._arguments.append(tir.buffer(size, dtype, f"argument{len(self._arguments)}"))
        return Pointer(self, self._arguments[-1])

    def scratch(self, size: Index, dtype: str = "float32") -> Pointer:
        """Memory private to the running thread, which keeps it from one claim to the next."""
        buffer = tir.buffer(size, dtype, "scratch")
        with self._before_claims():
            self.add(tir.api().AllocBuffer(buffer))
        return Pointer(self, buffer)

    def local(self, size: int, dtype: str = "float32") -> Pointer:
        """A small array on the stack."""
        buffer = tir.buffer(size, dtype, "local")
        self.add(tir.api().AllocBuffer(buffer, {"disable_lower_builtin": tir.api().const(True)}))
        return Pointer(self, buffer)

    def aligned_local(self, size: int) -> Pointer:
        """TVM aligns the stack's arrays to 16 bytes, so each vector of AVX-512 could straddle two cache lines."""
        if self.hardware.registers <= 16:
            return self.local(size)
        api, room = tir.api(), self.local(size + 16)
        address = api.reinterpret(tir.INDEX, api.address_of(room.load()))
        return self.pin(room + (-tir.div(address, 4) & tir.index(15)))

    def variable(self, value: Expr) -> Variable:
        variable = Variable(self.local(tir.lanes(value), tir.dtype(value).split("x")[0]), tir.lanes(value))
        variable.set(value)
        return variable

    def let(self, value: Expr) -> Expr:
        """Evaluate here and once."""
        if isinstance(value, int):
            return value
        name = tir.api().Var("value", tir.dtype(value))
        self.add(tir.api().Bind(name, value))
        return name

    def pin(self, pointer: Pointer) -> Pointer:
        return replace(pointer, offset=self.let(pointer.offset))

    @contextmanager
    def _block(self, wrap: Callable[[Any], Any]) -> Iterator[None]:
        self._blocks.append([])
        yield
        self.add(wrap(tir.sequence(self._blocks.pop())))

    @contextmanager
    def loop(self, stop: Index, start: Index = 0) -> Iterator[Index]:
        if isinstance(start, int) and isinstance(stop, int) and stop - start == 1:
            yield start
            return
        api, counter = tir.api(), tir.api().Var("i", tir.INDEX)
        extent = tir.index(stop - start)
        with self._block(lambda body: api.For(counter, tir.index(0), extent, api.ForKind.SERIAL, body)):
            yield counter + start

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        if condition is True:
            yield
            return
        condition = tir.api().const(False) if condition is False else condition
        with self._block(lambda body: tir.api().IfThenElse(condition, body, None)):
            yield

    def branch(self, condition: Expr, yes: Callable[[], None], no: Callable[[], None]) -> None:
        if isinstance(condition, bool):
            (yes if condition else no)()
            return
        with self.when(condition):
            yes()
        first = self._blocks[-1].pop().then_case
        with self._block(lambda body: tir.api().IfThenElse(condition, first, body)):
            no()

    def value_or_zero(self, condition: Expr, lanes: int, read: Callable[[Index], Expr], at: Index) -> Expr:
        """`read(at)`, run only if the condition holds."""
        if condition is True:
            return self.let(read(at))
        value = self.variable(tir.splat(0, lanes))
        with self.when(condition):
            value.set(read(at))
        return self.let(value.get())

    @contextmanager
    def outlined(self) -> Iterator[None]:
        """A function of its own, so that outer loops hold none of the registers that this block needs."""
        import tvm

        with self._block(lambda body: tir.api().AttrStmt(0, "compute_scope", tvm.ir.StringImm("part"), body)):
            yield
        # Without a statement here, the caller's return keeps the callee's debug location, which LLVM rejects.
        self.add(tir.api().Evaluate(tir.api().call_llvm_intrin("void", "llvm.donothing")))

    @contextmanager
    def share(self, items: int) -> Iterator[tuple[Index, Index]]:
        """Run the block for each range of `items` that a thread claims, with its start and stop."""
        if self.is_threaded is False or tir.equals(items, 1):
            yield 0, items
            return
        api, items = tir.api(), self.let(items)
        # Little work is offered as one item, which the caller does without waking anyone.
        offered = self.let(tir.select(self.is_threaded, items, tir.least(items, 1)))
        self.add(api.Evaluate(api.call_extern("int32", "tvmflow_share", tir.index(offered))))
        # Told of the items, the pool runs this loop's one turn on each of its threads.
        turn = (api.Var("thread", tir.INDEX), tir.index(0), tir.index(1), api.ForKind.PARALLEL)
        with self._block(lambda body: api.For(*turn, body)):
            self._per_thread, claimed = self._blocks[-1], self.local(2, tir.INDEX)
            has_more = api.call_extern("int32", "tvmflow_claim", api.address_of(claimed.load())) != 0
            with self._block(lambda body: api.While(has_more, body)):
                yield self.let(claimed.read(0)), self.let(tir.select(self.is_threaded, claimed.read(1), items))
        self._per_thread = None

    @contextmanager
    def once_for(self, key: Index) -> Iterator[None]:
        """Skip a block that fills scratch memory, if this thread has last run it for the same key."""
        if self._per_thread is None:
            yield
            return
        with self._before_claims():
            last = self.variable(tir.index(-1))
        with self.when(last.get() != tir.index(key)):
            last.set(tir.index(key))
            yield

    @contextmanager
    def _before_claims(self) -> Iterator[None]:
        self._blocks.append(self._blocks[-1] if self._per_thread is None else self._per_thread)
        yield
        self._blocks.pop()

    @contextmanager
    def runs(self, first: Index, stop: Index, length: int) -> Iterator[tuple[Index, Index, Index]]:
        """Loop over the rows of `length` items that a range touches, with the start and stop inside each."""
        with self.loop(tir.div(stop - 1, length) + 1, tir.div(first, length)) as row:
            yield row, self.let(tir.most(first - row * length, 0)), self.let(tir.least(stop - row * length, length))

    def chunks(self, size: Index, chunk: int, body: Callable[[Index, int], None]) -> None:
        """Call `body(offset, count)` over `size` elements: whole chunks in a loop, then the rest."""
        if not tir.known(size):
            size = self.let(size)
            with self.loop(tir.div(size, chunk)) as number:
                body(number * chunk, chunk)
            self.pieces(tir.div(size, chunk) * chunk, tir.mod(size, chunk), chunk, body)
            return
        whole, rest = divmod(size, chunk)
        if whole:
            with self.loop(whole) as number:
                body(number * chunk, chunk)
        if rest:
            body(whole * chunk, rest)

    def pieces(self, offset: Index, count: Index, limit: int, body: Callable[[Index, int], None]) -> None:
        """Cover a run-time `count` below `limit` with one call for each of its binary digits."""
        offset, count = self.let(offset), self.let(count)
        for piece in (1 << bit for bit in reversed(range((limit - 1).bit_length()))):
            with self.when(tir.mod(count, 2 * piece) >= piece):
                body(self.let(offset + count - tir.mod(count, 2 * piece)), piece)

    def chunk(self, number: Index, size: int, chunk: int, body: Callable[[int], None]) -> None:
        """Call `body(count)` for one of those chunks, chosen at run time. An open size gives an open count."""
        if not tir.known(size):
            body(self.let(tir.least(size - number * chunk, chunk)))
            return
        whole, rest = divmod(size, chunk)
        self.branch(number < whole if whole and rest else not rest, lambda: body(chunk), lambda: body(rest))

    def vectors(self, size: int, body: Callable[[Index, int], None]) -> None:
        self.chunks(size, self.lanes, body)

    def function(self) -> Any:
        return tir.api().PrimFunc([*self.sizes, *self._arguments], tir.sequence(self._blocks[0]))

    def compile(self, symbol: str) -> Any:
        import tvm

        self.define("".join(map(_IN_ORDER.format, sorted(self._ordered_lanes))))
        options = _LLVM_OPTIONS + _NO_UNROLLING * (not self.may_unroll) + _NO_COMBINER * bool(self._ordered_lanes)
        processor = cpu_target(self.hardware, extensions(self.hardware))
        api, target = tir.api(), tvm.target.Target({**processor.export(), "cl-opt": options})
        function = self.function().with_attr(
            {"global_symbol": symbol, "tirx.noalias": True, "target": target.with_host(target)}
        )
        # The host program has checked the arguments.
        names = ("MakePackedAPI", "SkipAssert", "LowerTVMBuiltin", "LowerIntrin")
        passes = [getattr(api.transform, name)() for name in names]
        module = tvm.ir.transform.Sequential(passes)(tvm.IRModule({symbol: function}))
        return tvm.get_global_func("target.build.llvm")(module, target)
