# Loops that a script marks as a sweep keep their meaning, whether or not they have a sweep's form.
# let: x = random(5, 7); zeros = np.zeros((5, 7), "float32")


# part: marked
# run: marked(x, zeros) -> x, x.cumsum(1)
@T.prim_func
def marked(A: T.Buffer((5, 7), "float32"), B: T.Buffer((5, 7), "float32")):
    for group in T.parallel(T.int64(1)):
        for line in T.parallel(T.int64(5), annotations={"tenon.adjacent_lines": False}):
            carried = T.alloc_buffer((), "float32")
            carried[()] = 0.0
            for position in range(T.int64(7)):
                carried[()] = carried[()] + A[line, position]
                B[line, position] = carried[()]


# part: triangular
# run: triangular(x, zeros) -> x, np.tril(x, -1)
@T.prim_func
def triangular(A: T.Buffer((5, 7), "float32"), B: T.Buffer((5, 7), "float32")):
    for group in T.parallel(T.int64(1)):
        for line in T.parallel(T.int64(5), annotations={"tenon.adjacent_lines": True}):
            for position in range(line):
                B[line, position] = A[line, position]
