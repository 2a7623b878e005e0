"""T.macro, T.inline and R.macro."""

STEP = 2


@T.macro
def add_to(A, i, amount=1):
    A[i] = A[i] + amount * STEP


@T.macro(hygienic=False)
def clear_first():
    B[0] = 0


@T.inline
def bump(counter):
    counter += 1


@T.inline
def square(x):
    return x * x


# part: expands
# run: expands(np.int32([5, 5, 5, 5])) -> [0, 11, 2, 49]
@T.prim_func
def expands(B: T.Buffer(4, "int32")):
    STEP = 100  # A hygienic macro does not see this.
    clear_first()
    add_to(B, 1, amount=3)
    count: T.int32 = 0
    bump(count)

    @T.inline
    def again():
        count = count + 1

    again()
    B[2] = count
    B[3] = square(B[3] + B[2])


# same: unrolled by_hand
@T.prim_func
def unrolled(A: T.Buffer(4, "int32")):
    for i, amount in enumerate([4, 6]):
        if amount > 5:
            add_to(A, i, amount)
        else:
            alias = T.meta_var(A[3] + 1)
            A[i] = alias * alias


@T.prim_func
def by_hand(A: T.Buffer(4, "int32")):
    A[0] = (A[3] + 1) * (A[3] + 1)
    A[1] = A[1] + 12


@R.macro
def affine(x, scale):
    scaled = x * R.const(scale, "float32")
    return scaled + x


# part: layers
# run: layers(np.float32([1, 2])) -> [12.0, 24.0]
@R.function
def layers(x: R.Tensor((2,), "float32")):
    scaled = affine(x, 2)
    return affine(scaled, 3)


@T.inline
def add_one(total):
    total = total + 1


# A macro assigns to a local however it is called. A loop over an empty tuple does not run.
# part: Counter
# run: main(np.int32([5])) -> [7]
@I.ir_module
class Counter:
    @T.inline
    def bump(total):
        total = total + 1

    @T.prim_func
    def main(A: T.Buffer(1, "int32")):
        first = A[0]
        add_one(total=first)
        second = first
        Counter.bump(second)
        for () in tuple([]):
            second = 0
        A[0] = second


@T.macro(hygienic=False)
def count_one():
    total = total + 1


@T.macro(hygienic=False)
def count_two():
    count_one()
    count_one()


# Only the macros assign the local again.
# part: counts
# run: counts(np.int32([5])) -> [11]
@T.prim_func
def counts(A: T.Buffer(1, "int32")):
    total = A[0]
    for i in range(3):
        count_two()
    A[0] = total
