"""Makes a toolchain of a Tenon that is installed on this machine."""

_BUILD = """\
load({toolchain_rules}, "tenon_toolchain")

tenon_toolchain(
    name = "files",
    tenon = "bin/tenon",
    loader = {loader},
    libraries = glob(["lib/*"], allow_empty = True),
    ptxas = {ptxas},
    libdevice = {libdevice},
)

toolchain(
    name = "toolchain",
    exec_compatible_with = {constraints},
    toolchain = ":files",
    toolchain_type = {toolchain_type},
)
"""

def _find_tenon(ctx):
    chosen = ctx.attr.path or ctx.os.environ.get("TENON")
    if chosen:
        return ctx.path(chosen)

    # Installed, these rules are in PREFIX/share/tenon/bazel.
    rules = ctx.path(Label("//:MODULE.bazel")).realpath.dirname
    beside = rules.get_child("../../../bin/tenon")
    return beside if beside.exists else ctx.which("tenon")

def _take(ctx, source, name):
    """Copies a file, since a sandbox cannot follow a link to everywhere: it has its own /tmp."""
    ctx.watch(source)
    ctx.symlink(source, "link")
    done = ctx.execute(["install", "-D", "link", name])
    if done.return_code:
        fail(done.stderr)
    ctx.delete("link")
    return name

def _take_c_library(ctx):
    """Constants are folded with libm, so it is an input too. A remote worker then needs nothing but a kernel."""
    loader = None
    for line in ctx.execute(["ldd", "bin/tenon"]).stdout.splitlines():
        name, arrow, path = line.strip().rpartition(" (")[0].rpartition(" => ")
        if path.startswith("/"):
            copy = _take(ctx, path, "lib/" + (name or path).rpartition("/")[2])
            loader = loader if arrow else copy
    return loader

def _take_cuda(ctx):
    home = ctx.os.environ.get("CUDA_HOME")
    ptxas = ctx.path(home + "/bin/ptxas") if home else ctx.which("ptxas") or ctx.path("/usr/local/cuda/bin/ptxas")
    for folder in ["nvvm", "lib/nvidia-cuda-toolkit"] if ptxas.exists else []:
        libdevice = ctx.path("%s/%s/libdevice/libdevice.10.bc" % (ptxas.realpath.dirname.dirname, folder))
        if libdevice.exists:
            return _take(ctx, ptxas, "cuda/bin/ptxas"), _take(ctx, libdevice, "cuda/nvvm/libdevice/libdevice.10.bc")
    return None, None

def _installed_tenon(ctx):
    tenon = _find_tenon(ctx)
    if not tenon or not tenon.exists:
        fail("%s was not found. Install Tenon, or pass --repo_env=TENON=/path/to/tenon." % (tenon or "tenon"))
    _take(ctx, tenon, "bin/tenon")
    ptxas, libdevice = _take_cuda(ctx)
    cpu = "aarch64" if ctx.os.arch == "aarch64" else "x86_64"
    ctx.file("BUILD.bazel", _BUILD.format(
        toolchain_rules = repr(str(Label("//:toolchain.bzl"))),
        toolchain_type = repr(str(Label("//:toolchain_type"))),
        constraints = repr([str(Label("@platforms//os:linux")), str(Label("@platforms//cpu:" + cpu))]),
        loader = repr(_take_c_library(ctx)),
        ptxas = repr(ptxas),
        libdevice = repr(libdevice),
    ))

installed_tenon = repository_rule(
    implementation = _installed_tenon,
    doc = "Gives the toolchain @NAME//:toolchain.",
    attrs = {"path": attr.string(doc = "The program. The default is $TENON, the one beside the rules, or PATH's.")},
    environ = ["TENON", "CUDA_HOME", "PATH"],
    configure = True,
)
