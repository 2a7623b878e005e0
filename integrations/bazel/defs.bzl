"""tensor_module(), tensor_weights() and tensor_module_test().

A module is split into a fixed number of shards by a stable rule. Each is compiled by an action of its own, so after
an edit Bazel's cache has all but the shard that changed. No action uses a store or a home folder.
"""

load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain")
load(":toolchain.bzl", "SystemInfo", "TOOLCHAIN_TYPE", "tenon_command")

TensorModuleInfo = provider(
    doc = "What a test needs of a module.",
    fields = {
        "shared_library": "The same code as a shared library.",
        "weights": "A list of NAME.weights if they are external, and otherwise an empty one.",
    },
)

def _exec_path(file):
    return file.path

def _runfiles_path(file):
    return "./" + file.short_path

def _operand(file):
    """A path that starts with a dash would be read as an option."""
    return "./" + file.path if file.path.startswith("-") else file.path

def _triple(ctx):
    """The system of a cross build, or "" if the target platform is the one that the actions run on."""
    target, execution = ctx.attr._target_system[SystemInfo], ctx.attr._execution_system[SystemInfo]
    if ctx.attr.triple or target == execution:
        return ctx.attr.triple
    toolchain = find_cc_toolchain(ctx)
    if target.system == "windows":
        return target.cpu + ("-pc-windows-msvc" if toolchain.compiler == "clang-cl" else "-w64-mingw32")
    return "%s-%s" % (target.cpu, "linux-musl" if "musl" in toolchain.libc else target.system)

def _system_libraries(ctx):
    triple = _triple(ctx)
    if any([word in triple for word in ["windows", "mingw", "apple"]]):
        return []
    if "android" in triple or "wasi" in triple:
        return ["-lm"]
    return ["-lm", "-pthread"] + (["-ldl"] if ctx.attr.target == "cuda" else [])

def _step(ctx, mnemonic, doing, arguments, inputs, outputs, compiles = False):
    """Runs `tenon`. A step that `compiles` may also need the C compiler or the CUDA Toolkit."""
    toolchain = ctx.toolchains[TOOLCHAIN_TYPE]
    tools, environment = [toolchain.files], {}
    uses_compiler = compiles and (ctx.attr.target == "c" or bool(_triple(ctx)))
    if uses_compiler:
        tools.append(find_cc_toolchain(ctx).all_files)
    if compiles and ctx.attr.target == "cuda":
        if not toolchain.ptxas:
            fail("target = \"cuda\" needs the CUDA Toolkit. Pass --repo_env=CUDA_HOME=/path/to/it.")
        tools.append(toolchain.cuda_files)
        environment["CUDA_HOME"] = toolchain.ptxas.dirname.rpartition("/")[0]
    command = tenon_command(toolchain, _exec_path)
    ctx.actions.run(
        executable = toolchain.loader or toolchain.tenon,
        arguments = command[1:] + arguments,
        inputs = depset(inputs, transitive = tools),
        outputs = outputs,
        env = environment,
        use_default_shell_env = uses_compiler,
        mnemonic = mnemonic,
        progress_message = doing + " %{label}",
        toolchain = TOOLCHAIN_TYPE,
    )

def _compiler(ctx):
    """The C++ toolchain's compiler and sysroot, as the value of --cc."""
    toolchain = find_cc_toolchain(ctx)
    words = [toolchain.compiler_executable] + (["--sysroot=" + toolchain.sysroot] if toolchain.sysroot else [])
    if toolchain.compiler == "clang-cl":
        words.append("--driver-mode=gcc")
    return " ".join([word.replace("\\", "\\\\").replace(" ", "\\ ") for word in words])

def _params(ctx):
    """Returns each as [ENTRY=]FILE."""
    return [file.path for file in ctx.files.params] + [
        "%s=%s" % (entry, file.path)
        for target, entry in ctx.attr.entry_params.items()
        for file in target.files.to_list()
    ]

def _replacements(ctx):
    """Returns each as WHAT=FILE:NAME. The attribute names a file of `imports` by the end of its path."""
    words = []
    for what, function in ctx.attr.replace.items():
        script, colon, name = function.partition(":")
        files = [file for file in ctx.files.imports if ("/" + file.path).endswith("/" + script)]
        if len(files) != 1:
            fail("replace: '%s' must name one of the files in imports, but names %d" % (script, len(files)))
        words.append("%s=%s%s%s" % (what, files[0].path, colon, name))
    return words

def _build_options(ctx):
    """Nothing may depend on the machine that runs the action, so the CPU is always named."""
    is_baseline = _triple(ctx) or ctx.attr.target == "cuda" or ctx.attr._target_system[SystemInfo].cpu != "x86_64"
    cpus = ctx.attr.cpus or ["generic" if is_baseline else "x86-64-v3"]
    words = ["--target", ctx.attr.target, "--cpu", ",".join(cpus), "--shards", str(ctx.attr.shards)]
    if ctx.attr.target == "c" or _triple(ctx):
        words += ["--cc", _compiler(ctx)]
    for option, values in [
        ("--params", _params(ctx)),
        ("--replace", _replacements(ctx)),
        ("--precision", [_operand(ctx.file.precision_file) if ctx.file.precision_file else ctx.attr.precision]),
        ("--weights", [ctx.attr.weights]),
        ("--dim", ["%s=%s" % item for item in ctx.attr.dims.items()]),
        ("--shape", ["%s=%s" % item for item in ctx.attr.shapes.items()]),
        ("--triple", [_triple(ctx)]),
        ("--prefix", [ctx.attr.prefix]),
        ("--cuda-arch", [",".join(ctx.attr.cuda_architectures)]),
    ]:
        words += [word for value in values if value for word in (option, value)]
    return words + ctx.attr.options

def _scripts(ctx):
    """Returns each as [ENTRY=]FILE[:NAME]."""
    entries = {target.label: entry + "=" for target, entry in ctx.attr.entries.items()}
    parts = {target.label: ":" + part for target, part in ctx.attr.parts.items()}
    for label in entries.keys() + parts.keys():
        if label not in [target.label for target in ctx.attr.srcs]:
            fail("%s is not in srcs" % label)
    return [
        entries.get(target.label, "") + _operand(file) + parts.get(target.label, "")
        for target in ctx.attr.srcs
        for file in target.files.to_list()
        if file.extension.lower() in ["py", "onnx"]
    ]

def _weight_files(ctx):
    """Any source but a script holds weights: an ONNX model, or its external data."""
    return ctx.files.params + ctx.files.entry_params + [file for file in ctx.files.srcs if file.extension != "py"]

def _declare(ctx, folder, name):
    return ctx.actions.declare_file("%s.tenon/%s/%s" % (ctx.label.name, folder, name))

def _stem(ctx):
    return ctx.label.name.rpartition("/")[2]

def _split(ctx, folder, options):
    stem = _stem(ctx)
    split = struct(
        header = _declare(ctx, folder, stem + ".h"),
        recipe = _declare(ctx, folder, stem + ".recipe"),
        layouts = [_declare(ctx, folder, stem + ".layout")] if ctx.attr.weights != "embedded" else [],
        units = [_declare(ctx, folder, "%s.%d.units" % (stem, i)) for i in range(ctx.attr.shards)],
        folds = [_declare(ctx, folder, "%s.%d.folds" % (stem, i)) for i in range(ctx.attr.shards)],
        archive = _declare(ctx, folder, "lib%s.a" % stem),
    )
    arguments = ["split"] + _scripts(ctx) + _build_options(ctx) + options + ["-o", split.archive.path]
    outputs = [split.header, split.recipe] + split.layouts + split.units + split.folds
    inputs = ctx.files.srcs + ctx.files.imports + ctx.files.params + ctx.files.entry_params + ctx.files.precision_file
    _step(ctx, "TenonSplit", "Splitting", arguments, inputs, outputs, compiles = True)
    return split

def _make_parts(ctx, split):
    parts = struct(code = [], weights = [])
    for i, (units, folds) in enumerate(zip(split.units, split.folds)):
        code, weights = _declare(ctx, "parts", "code.%d" % i), _declare(ctx, "parts", "weights.%d" % i)
        arguments = ["codegen", units.path, "-o", code.path]
        _step(ctx, "TenonCodegen", "Compiling shard %d of" % i, arguments, [units], [code], compiles = True)
        arguments = ["pack", folds.path, "-o", weights.path]
        _step(ctx, "TenonPack", "Packing shard %d of" % i, arguments, [folds] + _weight_files(ctx), [weights])
        parts.code.append(code)
        parts.weights.append(weights)
    return parts

def _link_weights(ctx, split, parts):
    """An edit that leaves the weights alone changes none of this action's inputs."""
    if not split.layouts:
        return []
    weights = ctx.actions.declare_file(ctx.label.name + ".weights")
    inputs = split.layouts + parts.weights
    arguments = ["link"] + [file.path for file in inputs] + ["-o", weights.path]
    _step(ctx, "TenonWeights", "Joining the weights of", arguments, inputs, [weights])
    return [weights]

def _link(ctx, split, parts, cc, is_whole):
    """Makes the archive, and returns a linking context for it."""
    inputs = [split.recipe] + parts.code + ([] if split.layouts else parts.weights)
    arguments = ["link", "--code-only"] + [file.path for file in inputs] + ["-o", split.archive.path]
    _step(ctx, "TenonLink", "Linking", arguments, inputs, [split.archive])
    library = cc_common.create_library_to_link(
        actions = ctx.actions,
        static_library = split.archive,
        pic_static_library = split.archive,
        alwayslink = is_whole,
        **cc
    )
    return cc_common.create_linking_context(linker_inputs = depset([cc_common.create_linker_input(
        owner = ctx.label,
        libraries = depset([library]),
        user_link_flags = _system_libraries(ctx),
    )]))

def _shared_library(ctx, parts, cc):
    """It differs from the archive only in its manifest, and is built only when something asks for it."""
    whole = _link(ctx, _split(ctx, "shared", ["--exports"]), parts, cc, is_whole = True)
    library = cc_common.link(
        actions = ctx.actions,
        name = ctx.label.name,
        output_type = "dynamic_library",
        linking_contexts = [whole] + [target[CcInfo].linking_context for target in ctx.attr.deps],
        **cc
    ).library_to_link
    return library.resolved_symlink_dynamic_library or library.dynamic_library

def _tensor_module(ctx):
    if ctx.attr.shards < 1:
        fail("shards must be at least 1")
    cc = {"cc_toolchain": find_cc_toolchain(ctx)}
    cc["feature_configuration"] = cc_common.configure_features(
        ctx = ctx,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
        **cc
    )
    split = _split(ctx, "static", [])
    parts = _make_parts(ctx, split)
    own = CcInfo(
        compilation_context = cc_common.create_compilation_context(
            headers = depset([split.header]),
            quote_includes = depset([split.header.dirname]),
        ),
        linking_context = _link(ctx, split, parts, cc, is_whole = False),
    )
    shared = _shared_library(ctx, parts, cc)
    weights = _link_weights(ctx, split, parts)
    return [
        DefaultInfo(files = depset([split.archive, split.header] + weights), runfiles = ctx.runfiles(weights)),
        OutputGroupInfo(shared = depset([shared] + weights)),
        TensorModuleInfo(shared_library = shared, weights = weights),
        cc_common.merge_cc_infos(direct_cc_infos = [own], cc_infos = [target[CcInfo] for target in ctx.attr.deps]),
    ]

_tensor_module_rule = rule(
    implementation = _tensor_module,
    attrs = {
        "srcs": attr.label_list(mandatory = True, allow_empty = False, allow_files = True, doc = "Scripts, ONNX files and their external data."),
        "params": attr.label_list(allow_files = [".safetensors"], doc = "Weights, bound to parameters by name."),
        "entry_params": attr.label_keyed_string_dict(allow_files = [".safetensors"], doc = "Weights, each for one entry."),
        "imports": attr.label_list(allow_files = [".py"], doc = "Scripts that srcs import, or that `replace` names."),
        "replace": attr.string_dict(doc = "Your functions for parts of the model, as in {\"Relu\": \"kernels.py:relu\"}."),
        "precision": attr.string(),
        "precision_file": attr.label(allow_single_file = True),
        "weights": attr.string(default = "embedded", values = ["embedded", "external", "replaceable"]),
        "entries": attr.label_keyed_string_dict(allow_files = True, doc = "New names for the `main` of some srcs."),
        "parts": attr.label_keyed_string_dict(allow_files = True, doc = "The one module to take from some srcs."),
        "deps": attr.label_list(providers = [CcInfo], doc = "The C functions that the scripts call."),
        "target": attr.string(default = "llvm", values = ["llvm", "c", "cuda"]),
        "cpus": attr.string_list(doc = "The default is x86-64-v3, but generic on AArch64, with a triple and for CUDA."),
        "triple": attr.string(doc = "The system, where the target platform does not tell it."),
        "cuda_architectures": attr.string_list(),
        "dims": attr.string_dict(doc = "Fixes or bounds symbolic sizes, as in {\"n\": \"1..512\"}."),
        "shapes": attr.string_dict(doc = "Restates ONNX inputs, as in {\"x\": \"1,3,h,w\"}."),
        "prefix": attr.string(doc = "What symbols start with. The default is the name."),
        "options": attr.string_list(doc = "Further options of `tenon split`, such as --checked."),
        "shards": attr.int(default = 8, doc = "How many actions compile, and how many pack weights."),
        "_target_system": attr.label(default = ":system"),
        "_execution_system": attr.label(default = ":system", cfg = "exec"),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = [TOOLCHAIN_TYPE, "@bazel_tools//tools/cpp:toolchain_type"],
)

def tensor_module(name, precision = "float32", **kwargs):
    """Compiles ONNX models and TVMScript into a C library, with the header NAME.h.

    Args:
      name: the target's name.
      precision: float32, bfloat16, int8 or int4, or the label of a file from `tenon calibrate`.
      **kwargs: the attributes of the rule above.
    """
    if type(precision) == "select" or precision in ["float32", "bfloat16", "int8", "int4"]:
        _tensor_module_rule(name = name, precision = precision, **kwargs)
    else:
        _tensor_module_rule(name = name, precision_file = precision, **kwargs)

def _tensor_weights(ctx):
    links = []
    for weights in ctx.attr.module[TensorModuleInfo].weights:
        links.append(ctx.actions.declare_file(weights.basename))
        ctx.actions.symlink(output = links[-1], target_file = weights)
    return [DefaultInfo(files = depset(links), runfiles = ctx.runfiles(links))]

tensor_weights = rule(
    implementation = _tensor_weights,
    doc = "Puts a module's external weights in another package, for the `data` of a program there.",
    attrs = {"module": attr.label(mandatory = True, providers = [TensorModuleInfo])},
)

def _quote(word):
    return "'%s'" % word.replace("'", "'\\''")

def _tensor_module_test(ctx):
    toolchain = ctx.toolchains[TOOLCHAIN_TYPE]
    library = ctx.attr.module[TensorModuleInfo].shared_library
    arrays = {word: _runfiles_path(target.files.to_list()[0]) for target, word in ctx.attr.arrays.items()}
    words = tenon_command(toolchain, _runfiles_path) + ["run", _runfiles_path(library)]
    words += [arrays.get(word, word) for word in ctx.attr.inputs]
    words += [word for result in ctx.attr.results for word in ("--expect", arrays[result])]
    words += ["--tolerance", "%s,%s" % (ctx.attr.rtol, ctx.attr.atol)]
    words += ["--entry", ctx.attr.entry] if ctx.attr.entry else []
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\nexec %s\n" % " ".join([_quote(word) for word in words]), is_executable = True)
    weights = ctx.attr.module[TensorModuleInfo].weights
    runfiles = ctx.runfiles([library] + weights + ctx.files.arrays, transitive_files = toolchain.files)
    return [DefaultInfo(executable = script, runfiles = runfiles)]

_values_test = rule(
    implementation = _tensor_module_test,
    test = True,
    attrs = {
        "module": attr.label(mandatory = True, providers = [TensorModuleInfo]),
        "arrays": attr.label_keyed_string_dict(allow_files = [".npy"]),
        "inputs": attr.string_list(),
        "results": attr.string_list(allow_empty = False),
        "entry": attr.string(),
        "rtol": attr.string(),
        "atol": attr.string(),
    },
    toolchains = [TOOLCHAIN_TYPE],
)

def tensor_module_test(name, module, results, inputs = [], rtol = 1e-4, atol = 1e-5, size = "small", **kwargs):
    """Calls a module, and compares its results with stored ones.

    Args:
      name: the test's name.
      module: a tensor_module.
      results: the label of an .npy file for each result.
      inputs: for each argument, the label of an .npy file, a number, or a shape such as "shape:2,3".
      rtol: the relative tolerance for floats.
      atol: the absolute tolerance for floats.
      size: as for any test.
      **kwargs: `entry`, the function to call, and the attributes that all tests have.
    """
    inputs = [str(word) for word in inputs]
    _values_test(
        name = name,
        module = module,
        arrays = {word: word for word in results + [word for word in inputs if word.endswith(".npy")]},
        inputs = inputs,
        results = results,
        rtol = str(rtol),
        atol = str(atol),
        size = size,
        **kwargs
    )
