tenon build linear.py --params model.safetensors -o libmodel.so
tenon run linear.py --params model.safetensors x.npy -o out    # writes out/0.npy, out/1.npy, ...
tenon run libmodel.so --entry pad x.npy -1.5 shape:2,3        # prints the results
tenon run linear.py --params model.safetensors x.npy --plain --dump all -o plain    # plain/0.npy, plain/lv1.npy, ...
tenon run linear.py --params model.safetensors x.npy --dump all -o fast             # or --dump lv1,lv7
tenon run linear.py --params model.safetensors x.npy --expect plain/0.npy
tenon split linear.py --params w.safetensors --cpu x86-64-v3 --shards 2 -o out/libmodel.a
for i in 0 1; do
    tenon codegen out/model.$i.units -o out/code$i.part
    tenon pack out/model.$i.folds -o out/weights$i.part     # also reads w.safetensors, by the same path
done
tenon link out/model.recipe out/*.part -o out/libmodel.a
tenon check linear.py                       # faults, with their lines
tenon opt linear.py --passes legalize-ops   # the script with its inferred types, after some passes
tenon diff linear.py linear.py # exit status 0, or 1 and the first difference
tenon hash linear.py                        # a line for each function: hash, name
tenon bench libmodel.so x.npy --profile --seconds 0
tenon build first=linear.py:Model.main second=model.py:Model --params w.safetensors --weights external --prefix p \
    --dim n=1..512 --checked -g -B work -j 2 --report report.json --trace trace.json -o libtwo.so
tenon explain -B work
tenon graph -B work
tenon build model.py --target c --emit c -o model.c
cc -ffreestanding -c model.c
tenon build model.py --exports -o libexported.a
for form in tir llvm asm; do tenon build model.py --emit $form -o -; done
tenon cache stats
tenon cache verify
tenon cache gc --limit 0
