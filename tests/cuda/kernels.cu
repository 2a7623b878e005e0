// Kernels for testing the stand-in driver on PTX that NVIDIA's compiler wrote.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

template <typename T> __device__ void functions(const T *x, T *y) {
    T a = x[THREAD], b = fabs(a);
    T results[] = {exp(a),  log(b),   sin(a * 1000000), tan(a),  tanh(a), erf(a),   pow(b, a),       1 / a,
                   sqrt(b), rsqrt(b), asinh(a),         atan(a), rint(a), floor(a), fmod(a, T(0.75))};
    for (int i = 0; i < 15; i++)
        y[THREAD * 15 + i] = results[i];
}

KERNEL singles(const float *x, float *y) {
    functions(x, y);
}

KERNEL doubles(const double *x, double *y) {
    functions(x, y);
}

KERNEL integers(const long long *x, long long *y) {
    long long a = x[THREAD], b = x[THREAD ^ 1] % 1000 | 1;
    int low = (int)a;
    long long results[] = {
        a / b,       a % b,          a / 7,     low / 10,         low >> (b & 31),    (signed char)a,
        __popcll(a), __clz(low | 1), min(a, b), (a >> 13) & 1023, (unsigned)low % 9u, (long long)low * low};
    for (int i = 0; i < 12; i++)
        y[THREAD * 12 + i] = results[i];
}

KERNEL conversions(const float *x, float *y) {
    float a = x[THREAD];
    __half2 pair = __floats2half2_rn(a, 1.5f);
    float results[] = {__half2float(__float2half(a)), __bfloat162float(__float2bfloat16(a)),
                       __low2float(__hmul2(pair, __lowhigh2highlow(pair))), (float)__float2int_rd(a),
                       __fadd_ru(a, 1e-30f)};
    for (int i = 0; i < 5; i++)
        y[THREAD * 5 + i] = results[i];
}

__device__ __noinline__ int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL calls(int *y) {
    y[THREAD] = fibonacci(y[THREAD]);
}

KERNEL lanes(int *y) {
    int lane = threadIdx.x;
    int results[] = {__shfl_up_sync(~0u, lane, 3, 16), __shfl_down_sync(~0u, lane, 3, 16),
                     __shfl_xor_sync(~0u, lane, 5), __shfl_sync(~0u, lane, 2, 8),
                     (int)__ballot_sync(~0u, lane % 3 == 0 && lane < 31)};
    for (int i = 0; i < 5; i++)
        y[lane * 5 + i] = results[i];
}

KERNEL total(const int *x, int *y) {
    extern __shared__ int partial[];
    int number = threadIdx.y * blockDim.x + threadIdx.x, count = blockDim.x * blockDim.y;
    partial[number] = x[blockIdx.y * count + number];
    for (int half = count / 2; __syncthreads(), half; half /= 2)
        if (number < half)
            partial[number] += partial[number + half];
    if (!number)
        atomicAdd(y, partial[0]);
}

// Row-major a (16 x 16) times the transpose of row-major b (8 x 16), with the layouts of the PTX manual's figures.
KERNEL product(const unsigned *a, const unsigned *b, float *d) {
    int row = threadIdx.x / 4, pair = threadIdx.x % 4;
    float *top = d + row * 8 + pair * 2, *bottom = top + 64;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])
        : "r"(a[row * 8 + pair]), "r"(a[row * 8 + 64 + pair]), "r"(a[row * 8 + pair + 4]), "r"(a[row * 8 + 68 + pair]),
          "r"(b[row * 8 + pair]), "r"(b[row * 8 + pair + 4]));
}

// The same for 32 unsigned bytes of a and signed ones of b. Each word holds four adjacent ones.
KERNEL byte_product(const unsigned *a, const unsigned *b, int *d) {
    int row = threadIdx.x / 4, word = threadIdx.x % 4;
    int *top = d + row * 8 + word * 2, *bottom = top + 64;
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(top[0]), "+r"(top[1]), "+r"(bottom[0]), "+r"(bottom[1])
        : "r"(a[row * 8 + word]), "r"(a[row * 8 + 64 + word]), "r"(a[row * 8 + word + 4]), "r"(a[row * 8 + 68 + word]),
          "r"(b[row * 8 + word]), "r"(b[row * 8 + word + 4]));
}

KERNEL overruns(int *y) {
    y[threadIdx.x + 1] = 1;
}

KERNEL misaligns(int *y) {
    *(int4 *)(y + 1) = make_int4(y[0], y[6], y[7], y[8]);
}

KERNEL races(int *y) {
    __shared__ int tile[32];
    tile[threadIdx.x] = y[threadIdx.x];
    y[threadIdx.x] = tile[31 - threadIdx.x];
}

KERNEL overtakes(int *y) {
    y[blockIdx.x] = y[1 - blockIdx.x] + 1;
}
