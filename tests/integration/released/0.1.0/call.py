import numpy as np, tvm_ffi

main = tvm_ffi.load_module("./libmodel.so")["main"]
print(np.from_dlpack(main(np.ones((2, 3), "float32"))))
