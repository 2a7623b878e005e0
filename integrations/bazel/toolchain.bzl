"""The toolchain: `tenon`, and every file that it needs to run."""

TOOLCHAIN_TYPE = Label("//:toolchain_type")

def _tenon_toolchain(ctx):
    return [platform_common.ToolchainInfo(
        tenon = ctx.file.tenon,
        loader = ctx.file.loader,
        ptxas = ctx.file.ptxas,
        files = depset(ctx.files.tenon + ctx.files.loader + ctx.files.libraries),
        cuda_files = depset(ctx.files.ptxas + ctx.files.libdevice),
    )]

tenon_toolchain = rule(
    implementation = _tenon_toolchain,
    doc = "Describes a `tenon` for toolchain(toolchain_type = \"@rules_tenon//:toolchain_type\").",
    attrs = {
        "tenon": attr.label(mandatory = True, allow_single_file = True, cfg = "exec"),
        "loader": attr.label(allow_single_file = True, cfg = "exec", doc = "The dynamic loader that starts it."),
        "libraries": attr.label_list(allow_files = True, cfg = "exec", doc = "libc and libm, beside the loader."),
        "ptxas": attr.label(allow_single_file = True, cfg = "exec", doc = "The CUDA Toolkit's bin/ptxas."),
        "libdevice": attr.label(allow_single_file = True, cfg = "exec", doc = "Its nvvm/libdevice/libdevice.10.bc."),
    },
)

def tenon_command(toolchain, path):
    """Returns the words that start `tenon`. `path` gives a file's path where they will run."""
    if not toolchain.loader:
        return [path(toolchain.tenon)]
    loader = path(toolchain.loader)
    return [loader, "--library-path", loader.rpartition("/")[0], path(toolchain.tenon)]

SystemInfo = provider(doc = "A platform, as the two halves of a triple.", fields = ["cpu", "system"])

def _tenon_system(ctx):
    return [SystemInfo(cpu = ctx.attr.cpu, system = ctx.attr.system)]

tenon_system = rule(implementation = _tenon_system, attrs = {"cpu": attr.string(), "system": attr.string()})
