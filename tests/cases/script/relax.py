"""The types that the reader gives to Relax functions, and their normal form."""


# same: nested_calls flat_calls
@R.function
def nested_calls(x: R.Tensor((4,), "float32")):
    a, b = R.split(R.exp(x) + R.abs(-x), 2)
    return (a, (R.concat([b, a]),))[1]


@R.function
def flat_calls(x: R.Tensor((4,), "float32")):
    e = R.exp(x)
    n = R.negative(x)
    m = R.abs(n)
    s = R.add(e, m)
    parts = R.split(s, 2)
    a = parts[0]
    b = parts[1]
    c = R.concat((b, a))
    return (c,)


# An annotation that says less is ignored. One that says more is checked when the function runs.
# same: says_less says_nothing
@R.function
def says_less(x: R.Tensor(("n", 2), "float32")) -> R.Tensor(ndim=2):
    y: R.Tensor(dtype="float32") = R.exp(x)
    return y


@R.function
def says_nothing(x: R.Tensor(("n", 2), "float32")):
    return R.exp(x)


# part: says_more
# run: says_more(np.int32([2, 1, 2])) -> [1, 2]
# run-fails: says_more(np.int32([3, 1, 2])) -> says_more
@R.function
def says_more(x: R.Tensor((3,), "int32")):
    y: R.Tensor((2,), "int32") = R.unique(x)
    return y


# prints: none Calls -> doubled: R.Tensor((6, 4), dtype="float32")
# prints: none Calls -> filled: R.Tensor((m + 1,), dtype="int32")
# prints: none Calls -> found: R.Tensor(dtype="int32", ndim=1)
# prints: none Calls -> inner: R.Tensor((3, m), dtype="float32")
@I.ir_module
class Calls:
    @R.function
    def main(x: R.Tensor((3, 4), "float32"), y: R.Tensor(("m",), "float32")):
        m = T.int64()
        doubled = Calls.double(x)
        filled = Calls.fill(m + 1)
        found = Calls.distinct(filled)

        @R.function
        def repeat(like: R.Tensor(("k", 4), "float32")):
            k = T.int64()
            return R.broadcast_to(y, (k, m))

        inner = repeat(x)
        return doubled, found, inner

    @R.function(private=True)
    def double(x: R.Tensor(("n", 4), "float32")):
        return R.concat((x, x))

    @R.function(private=True)
    def fill(count: T.int64):
        return R.ones((count,), "int32")

    @R.function(private=True)
    def distinct(x: R.Tensor(("n",), "int32")):
        k = T.int64()
        return R.match_cast(R.unique(x), R.Tensor((k,), "int32"))


# prints: none branches -> R.Tuple(R.Tensor(("n",), dtype="float32"), R.Tensor(dtype="float32", ndim=1), R.Tensor(("n",)),
# prints: none branches -> R.Tensor(("n",)), R.Tensor(dtype="float32", ndim=1)):
@R.function
def branches(c: R.Tensor((), "bool"), x: R.Tensor(("n",), "float32")):
    k = T.int64()
    if c:
        same = x
    else:
        same = R.exp(x)
    if c:
        longer = R.concat((x, x))
    else:
        longer = x
    if c:
        other = R.astype(x, "int32")
    else:
        other = x
    if c:
        local = R.match_cast(longer, R.Tensor((k,), "float32"))
    else:
        local = R.match_cast(x, R.Tensor((k,), "float32"))
    return same, longer, other, local


# The order of functions that call each other does not change their types.
# same: EvenFirst OddFirst
@I.ir_module
class EvenFirst:
    @R.function
    def even(x: R.Tensor((2,), "int32")) -> R.Tensor(ndim=1):
        y = EvenFirst.odd(x)
        return x

    @R.function
    def odd(x: R.Tensor((2,), "int32")) -> R.Tensor(ndim=1):
        y = EvenFirst.even(x)
        return x


@I.ir_module
class OddFirst:
    @R.function
    def odd(x: R.Tensor((2,), "int32")) -> R.Tensor(ndim=1):
        y = OddFirst.even(x)
        return x

    @R.function
    def even(x: R.Tensor((2,), "int32")) -> R.Tensor(ndim=1):
        y = OddFirst.odd(x)
        return x


# Stated bounds serve in proofs.
# prints: none bounded -> y: R.Tensor((n,), dtype="float32")
# after: none bounded bounded
@R.function
def bounded(x: R.Tensor((512,), "float32"), s: R.Shape(["n"])):
    R.func_attr({"tir_var_upper_bound": {"n": 512}})
    n = T.int64()
    y = R.strided_slice(x, [0], [0], [n])
    return y


# prints: none Devices -> "cuda:1:shared"
# after: none Devices Devices
@I.ir_module
class Devices:
    I.module_attrs({"version": 2})
    I.module_global_infos({"vdevice": [I.vdevice("llvm"), I.vdevice("cuda"), I.vdevice({"kind": "cuda"}, 1, "shared")]})

    @R.function
    def main(x: R.Tensor((2,), "float32", "llvm")):
        return R.to_vdevice(x, "cuda:1")


# part: fields
# run: fields(random(2, 3)) -> 2, 3, 32
@R.function
def fields(x: R.Tensor(dtype="float32")):
    return x.ndim, x.shape[1], x.dtype.bits


# Whichever branch has effects, so has a call of the result.
@R.function(pure=False)
def either_callable(
    c: R.Tensor((), "bool"),
    f: R.Callable((), R.Tensor((2,), "int32"), purity=True),
    g: R.Callable((), R.Tensor((2,), "int32"), purity=False),
):
    if c:
        h = f
    else:
        h = g
    return h()


# prints: none either_callable -> -> R.Tensor((2,), dtype="int32"):
