# Lowering the aliases that T.match_buffer makes of a buffer's regions.


# Loads and stores are shifted to the region's start, and a dimension of size one may be kept or dropped.
# after: lower-match-buffer,simplify tiles tiles_lowered
# part: tiles
# let: grid, rows = random(6, 3, 4), random(6, 4)
# run: tiles(grid, rows) -> grid + rows[:, None, :], rows
@T.prim_func
def tiles(G: T.Buffer((6, 3, 4)), Rows: T.Buffer((6, 4))):
    for i, j in T.grid(3, 3):
        with T.sblock("tile"):
            T.reads(Rows[i * 2 : i * 2 + 2, 0:4])
            T.writes(G[i * 2 : i * 2 + 2, j, 0:4])
            g = T.match_buffer(G[i * 2 : i * 2 + 2, j, 0:4], (2, 1, 4), offset_factor=1)
            r = T.match_buffer(Rows[i * 2 : i * 2 + 2, 0:4], (2, 4), offset_factor=1)
            for x, y in T.grid(2, 4):
                g[x, 0, y] += r[x, y]


@T.prim_func
def tiles_lowered(G: T.Buffer((6, 3, 4)), Rows: T.Buffer((6, 4))):
    for i, j in T.grid(3, 3):
        with T.sblock("tile"):
            T.reads(Rows[i * 2 : i * 2 + 2, 0:4])
            T.writes(G[i * 2 : i * 2 + 2, j, 0:4])
            for x, y in T.grid(2, 4):
                G[i * 2 + x, j, y] += Rows[i * 2 + x, y]


# An intrinsic sees the source's handle, with the region's offset, strides and sizes, whether stated or left to be bound.
# after: lower-match-buffer,simplify fields fields_lowered
@T.prim_func
def fields(A: T.Buffer((5, 12, 20))):
    for i, j in T.grid(5, 3):
        with T.sblock("stated"):
            T.reads()
            T.writes(A[i, j * 4 : j * 4 + 4, 8:20])
            a = T.match_buffer(A[i, j * 4 : j * 4 + 4, 8:20], (1, 4, 12), strides=[240, 20, 1], offset_factor=1)
            T.evaluate(T.call_extern("int32", "use", a.data, a.elem_offset, a.strides[0], a.shape[1]))
        with T.sblock("bound"):
            outer, inner, width = T.int32(), T.int32(), T.int32()
            T.reads()
            T.writes(A[i, j * 4 : j * 4 + 4, 0:10])
            a = T.match_buffer(A[i, j * 4 : j * 4 + 4, 0:10], (4, width), strides=[outer, inner], offset_factor=1)
            T.evaluate(T.call_extern("int32", "use", a.data, a.elem_offset, outer, inner, width))


@T.prim_func
def fields_lowered(A: T.Buffer((5, 12, 20))):
    for i, j in T.grid(5, 3):
        with T.sblock("stated"):
            T.reads()
            T.writes(A[i, j * 4 : j * 4 + 4, 8:20])
            T.evaluate(T.call_extern("int32", "use", A.data, i * 240 + j * 80 + 8, 240, 4))
        with T.sblock("bound"):
            T.reads()
            T.writes(A[i, j * 4 : j * 4 + 4, 0:10])
            T.evaluate(T.call_extern("int32", "use", A.data, i * 240 + j * 80, 20, 1, 10))


# A source's own strides count.
# prints: lower-match-buffer,simplify padded_source -> "use", A.data, i * 100 + 32, 16, 1)
@T.prim_func
def padded_source(a: T.handle):
    A = T.match_buffer(a, (3, 6, 10), strides=[100, 16, 1])
    for i in range(3):
        with T.sblock("rows"):
            outer, inner = T.int32(), T.int32()
            part = T.match_buffer(A[i, 2:6, 0:10], (4, 10), strides=[outer, inner], offset_factor=1)
            T.evaluate(T.call_extern("int32", "use", part.data, part.elem_offset, outer, inner))


# A match of a match, with the regions of the inner block.
# after: lower-match-buffer,simplify nested nested_lowered
@T.prim_func
def nested(A: T.Buffer((16, 32), "int32")):
    for i in range(2):
        with T.sblock("half"):
            T.reads()
            T.writes(A[i * 8 : i * 8 + 8, 0:32])
            half = T.match_buffer(A[i * 8 : i * 8 + 8, 0:32], (8, 32), "int32", offset_factor=1)
            for j, k in T.grid(4, 2):
                with T.sblock("piece"):
                    T.reads()
                    T.writes(half[j * 2 : j * 2 + 2, k * 16 : k * 16 + 16])
                    piece = T.match_buffer(half[j * 2 : j * 2 + 2, k * 16 : k * 16 + 16], (2, 16), "int32", offset_factor=1)
                    for x in range(2):
                        piece[x, 3] = piece.elem_offset


@T.prim_func
def nested_lowered(A: T.Buffer((16, 32), "int32")):
    for i in range(2):
        with T.sblock("half"):
            T.reads()
            T.writes(A[i * 8 : i * 8 + 8, 0:32])
            for j, k in T.grid(4, 2):
                with T.sblock("piece"):
                    T.reads()
                    T.writes(A[i * 8 + j * 2 : i * 8 + j * 2 + 2, k * 16 : k * 16 + 16])
                    for x in range(2):
                        A[i * 8 + j * 2 + x, k * 16 + 3] = i * 256 + j * 64 + k * 16


# Symbolic sizes and strides, and a match of one element.
# after: lower-match-buffer,simplify symbolic symbolic_lowered
@T.prim_func
def symbolic(a: T.handle, n: T.int32, m: T.int32):
    A = T.match_buffer(a, (n * 3, m * 2))
    for i in range(n):
        with T.sblock("band"):
            pitch = T.int32()
            T.reads()
            T.writes(A[i * 3 : i * 3 + 3, 0 : m * 2])
            band = T.match_buffer(A[i * 3 : i * 3 + 3, 0 : m * 2], (3, m * 2), strides=[pitch, 1], offset_factor=1)
            corner = T.match_buffer(A[i * 3, 1], (), offset_factor=1)
            band[2, m] = T.Cast("float32", pitch)
            corner[()] = T.float32(1)


@T.prim_func
def symbolic_lowered(a: T.handle, n: T.int32, m: T.int32):
    A = T.match_buffer(a, (n * 3, m * 2))
    for i in range(n):
        with T.sblock("band"):
            T.reads()
            T.writes(A[i * 3 : i * 3 + 3, 0 : m * 2])
            A[i * 3 + 2, m] = T.Cast("float32", m * 2)
            A[i * 3, 1] = T.float32(1)


# A size that cannot be proved is checked when the kernel runs.
# part: unproved
# run: unproved(np.zeros(6, "float32"), 4) -> [0, 0, 0, 1, 0, 0]
# run-fails: unproved(np.zeros(6, "float32"), 3) -> is not its region's
@T.prim_func
def unproved(A: T.Buffer((6,)), n: T.int32):
    with T.sblock("front"):
        front = T.match_buffer(A[0:n], (4,))
        front[3] = T.float32(1)


# Two blocks may bind one variable, each to its own value.
# part: variable_bound_twice
# run: variable_bound_twice(np.zeros(5, "int32")) -> [2, 0, 3, 0, 0]
@T.prim_func
def variable_bound_twice(A: T.Buffer((5,), "int32")):
    n = T.int32()
    with T.sblock("first"):
        a = T.match_buffer(A[0:2], (n,), "int32")
        a[0] = n
    with T.sblock("second"):
        b = T.match_buffer(A[2:5], (n,), "int32", offset_factor=1)
        b[0] = n


@T.prim_func
def raw_load(A: T.Buffer((4, 4))):
    for i in range(4):
        with T.block():
            one = T.match_buffer(A[i, 2], ())
            T.evaluate(T.load("float32", one.data, 0))  # error[lower-match-buffer]: through its .data


@T.prim_func
def raw_store(A: T.Buffer((4, 4))):
    for i in range(4):
        with T.block():
            one = T.match_buffer(A[i, 2], ())
            one.data[0] = 5.0  # error[lower-match-buffer]: through its .data


@T.prim_func
def handle_without_offset(A: T.Buffer((4, 4))):
    for i in range(4):
        with T.sblock("row"):
            row = T.match_buffer(A[i, 0:4], (4,))  # error[lower-match-buffer]: give it offset_factor=1
            T.evaluate(T.call_extern("int32", "use", row.data))


@T.prim_func
def one_variable_two_values(A: T.Buffer((4, 6))):
    with T.sblock("all"):
        s = T.int32()
        a = T.match_buffer(A[0:4, 0:6], (4, 6), strides=[s, s])  # error[lower-match-buffer]: stride of s, which is 6
        a[0, 0] = T.float32(0)


@T.prim_func
def stride_is_no_integer(A: T.Buffer((4, 6)), p: T.handle):
    with T.sblock("all"):
        a = T.match_buffer(A[0:4, 0:6], (4, 6), strides=[p, 1])  # error[lower-match-buffer]: integer
        a[0, 0] = T.float32(0)


@T.prim_func
def wrong_size(A: T.Buffer((4, 6))):
    with T.sblock("all"):
        a = T.match_buffer(A[0:4, 0:6], (4, 5))  # error[lower-match-buffer]: 6
        a[0, 0] = T.float32(0)
