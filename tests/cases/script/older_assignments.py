"""Until 2026, assigning a name again made a new variable. Older spellings are refused where that shows."""


@T.prim_func
def read_afterwards(A: T.Buffer[(1,), "int32"]):
    x = 1
    if A[0] > 0:
        x = 2  # error: spellings from before 2026
    A[0] = x


@T.prim_func
def read_on_the_next_trip(A: T.Buffer((3,), "int32")):
    with T.block("root"):
        x = 1
        for i in T.serial(3):
            A[i] = x
            x = A[i] + 1  # error: spellings from before 2026


@T.prim_func
def read_in_the_other_branch_of_a_later_trip(A: T.Buffer[(3,), "int32"]):
    x = 1
    for i in T.serial(3):
        if i == 0:
            x = 5  # error: spellings from before 2026
        else:
            A[i] = x


@T.prim_func
def updated(A: T.Buffer((3,), "int32")):
    T.func_attr({"tir.noalias": True})
    total: T.int32 = 0
    while total < 3:
        total += 1  # error: spellings from before 2026


# part: same_in_both
# run: same_in_both(np.int32([1, 0, 0, 0])) -> [1, 13, 2, 4]
@T.prim_func
def same_in_both(A: T.Buffer[(4,), "int32"]):
    x = A[0]
    x = x + 2
    if x > 0:
        x = x + 10
        A[1] = x
    else:
        A[1] = x
    for i in T.serial(2):
        x = (i + 1) * 2
        A[i + 2] = x


# part: stores
# run: stores(np.int32([0])) -> [31]
@T.prim_func(s_tir=True)
def stores(A: T.Buffer((1,), "int32")):
    with T.block("root"):
        x = 1
        for i in T.serial(3):
            x = x + 10
        A[0] = x
