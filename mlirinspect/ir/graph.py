"""The def-use graph of a module."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from functools import cached_property

from mlirinspect.ir import roles
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.tensors import is_tensor


class Graph:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.ops = {op.id: op for op in module.walk()}
        """The ops are keyed by id, in the order of the text."""
        self._position = {op_id: position for position, op_id in enumerate(self.ops)}
        self._parent = {child.id: op for op in self.ops.values() for child in op.children}
        self._producer = {value.id: op for op in self.ops.values() for value in op.results}
        self._users: dict[int, list[Op]] = defaultdict(list)
        for op in self.ops.values():
            for value in op.operands:
                self._users[value.id].append(op)

    def producer(self, value: Value) -> Op | None:
        return self._producer.get(value.id)

    def users(self, value: Value) -> list[Op]:
        return self._users.get(value.id, [])

    def in_order(self, ops: Iterable[Op]) -> list[Op]:
        return sorted(set(ops), key=lambda op: self._position[op.id])

    def enclosing(self, op: Op) -> Iterator[Op]:
        """Yield the ops around this one, innermost first."""
        while parent := self._parent.get(op.id):
            yield (op := parent)

    def function_of(self, op: Op) -> Op | None:
        return next(filter(roles.is_function, self.enclosing(op)), None)

    def is_nested(self, op: Op) -> bool:
        """An op is nested if it lies in a region of another op of its function."""
        return not roles.is_function(next(self.enclosing(op)))

    @cached_property
    def functions(self) -> list[Op]:
        return [op for op in self.ops.values() if roles.is_function(op) and op.regions[0]]

    @cached_property
    def work(self) -> list[Op]:
        """The work is the ops that compute something: not constants, casts or terminators."""
        terminators = {
            block.ops[-1]
            for op in self.ops.values()
            for block in op.blocks
            if block.ops and not block.ops[-1].results and not block.ops[-1].regions
        }
        return [
            op
            for op in self.ops.values()
            if not roles.is_glue(op.name) and op not in terminators and self.function_of(op)
        ]

    def is_work(self, op: Op | None) -> bool:
        return op in self._work

    @cached_property
    def _work(self) -> set[Op]:
        return set(self.work)

    def with_origins(self, origins: Iterable[int]) -> set[Op]:
        return {op for each in origins for op in self._by_origin.get(each, ())}

    @cached_property
    def _by_origin(self) -> dict[int, list[Op]]:
        found = defaultdict(list)
        for op in self.ops.values():
            for each in op.origins:
                found[each].append(op)
        return found

    @cached_property
    def literals(self) -> list[Op]:
        """List the tensor constants. A fold can turn an op into one that does not lower."""
        constants = (op for op in self.in_order(self._constants) if self.function_of(op))
        return [op for op in constants if any(is_tensor(value.type) for value in op.results)]

    @cached_property
    def globals(self) -> list[Op]:
        """List what the module holds besides functions, such as global values and declarations."""
        functions = set(self.functions)
        others = (op for op in self.module.root.children if op not in functions)
        return [op for op in others if not (roles.is_container(op.name) and any(op.blocks))]

    def inputs(self, op: Op) -> list[Value]:
        """List an op's operands, and the values that its regions take from around it."""
        if not op.regions:
            return list(op.operands)
        inner = list(op.walk())
        defined = {value.id for each in inner for value in each.results}
        defined |= {v.id for each in inner for block in each.blocks for v in block.arguments}
        return [value for each in inner for value in each.operands if value.id not in defined]

    def with_context(self, ops: Iterable[Op], opaque: Collection[Op] = ()) -> set[Op]:
        """Add what ops cannot be judged without: their constants, casts and scalar operands."""
        found = set(ops)
        for op in list(found):
            found.update(self.unwrappers(op))
        pending = list(found)
        while pending:
            for value in self.inputs(pending.pop()):
                producer = self.producer(value)
                if not producer or producer in found:
                    continue
                if producer in opaque and roles.fits_signature(value.type):
                    continue
                if roles.prepares_operand(producer.name) or roles.is_parameter(value.type):
                    found.add(producer)
                    pending.append(producer)
        return found

    def unwrappers(self, op: Op) -> list[Op]:
        users = (user for value in op.results for user in self.users(value))
        direct = [user for user in users if roles.unwraps_result(user.name)]
        return [*direct, *(indirect for user in direct for indirect in self.unwrappers(user))]

    def near(self, ops: Iterable[Op], distance: int) -> list[Op]:
        """Find the work that is at most so many uses away from these ops, in either direction."""
        return self.in_order(filter(self.is_work, self._reach(ops, distance, self._neighbours)))

    def connects(self, ops: Collection[Op]) -> bool:
        """Tell whether the ops hang together by their uses, with only glue between them."""
        joined = self.with_context(ops) - self._constants
        return self._reach([next(iter(joined))], len(joined), joined) == joined

    def _reach(self, start: Iterable[Op], distance: int, through: Container[Op]) -> set[Op]:
        reached = frontier = set(start)
        for _ in range(distance):
            beside = {each for op in frontier for each in self._neighbours[op] if each in through}
            frontier = beside - reached
            reached = reached | frontier
        return reached

    @cached_property
    def _constants(self) -> set[Op]:
        return {op for op in self.ops.values() if roles.is_constant(op.name)}

    @cached_property
    def _neighbours(self) -> dict[Op, list[Op]]:
        neighbours: dict[Op, list[Op]] = {op: [] for op in self.ops.values()}
        for op in self.ops.values():
            for producer in filter(None, map(self.producer, self.inputs(op))):
                # A shared constant does not make its users neighbours.
                if producer not in self._constants:
                    neighbours[op].append(producer)
                    neighbours[producer].append(op)
        return neighbours

    @cached_property
    def symbols(self) -> dict[str, Op]:
        named = ((roles.symbol_name(op), op) for op in self.module.root.children)
        return {name: op for name, op in named if name}

    def symbols_needed(self, ops: Iterable[Op]) -> set[Op]:
        """Find the functions and globals that these ops refer to, directly or not."""
        found: set[Op] = set()
        pending = list(ops)
        while pending:
            for name in roles.symbols_used(pending.pop()):
                if (symbol := self.symbols.get(name)) and symbol not in found:
                    found.add(symbol)
                    pending.append(symbol)
        return found
