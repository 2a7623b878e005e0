"""Writes ONNX files as bytes, for those that are too large or too deep for the `onnx` package to make quickly."""

from collections.abc import Iterable

Name = str | bytes
FLOAT, INT64, BOOL = 1, 7, 9


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def fields(number: int, values: Iterable[int | str | bytes]) -> bytes:
    return b"".join(field(number, value) for value in values)


def attribute(name: str, *, integer: int = 0, integers: bytes = b"", graph: bytes = b"") -> bytes:
    """`integers` are packed varints."""
    return field(1, name) + (field(6, graph) if graph else field(8, integers) if integers else field(3, integer))


def node(operator: str, inputs: Iterable[Name], outputs: Iterable[Name], *attributes: bytes) -> bytes:
    return fields(1, inputs) + fields(2, outputs) + field(4, operator) + fields(5, attributes)


def declared(name: str, sizes: Iterable[int | None] = (2,), element: int = FLOAT) -> bytes:
    shape = fields(1, (b"" if size is None else field(1, size) for size in sizes))
    return field(1, name) + field(2, field(1, field(1, element) + field(2, shape)))


def tensor(name: Name, sizes: Iterable[int], data: bytes, element: int = FLOAT) -> bytes:
    return fields(1, sizes) + field(2, element) + field(8, name) + field(9, data)


def graph(nodes: Iterable[bytes], inputs: Iterable[bytes], outputs: Iterable[Name], more: bytes = b"") -> bytes:
    return fields(1, nodes) + fields(11, inputs) + fields(12, (field(1, name) for name in outputs)) + more


def opset(domain: str = "") -> bytes:
    return field(1, domain) + field(2, 21)


def function(name: str, nodes: Iterable[bytes]) -> bytes:
    """It takes `x` and gives `y`."""
    return field(1, name) + field(4, "x") + field(5, "y") + fields(7, nodes) + field(9, opset())


def model(main: bytes, functions: Iterable[bytes] = (), more: bytes = b"") -> bytes:
    return field(1, 10) + field(7, main) + field(8, opset()) + fields(25, functions) + more
