"""What a released Tenon stored still opens.

Each archive in released/ holds a script, its weights, and what that version made of them with TENON_CACHE_DIR=store and
`tenon build model.py --params w.safetensors --weights external --cpu x86-64 -o libmodel.so`.
"""

import platform
import tarfile
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close

ARCHIVES = sorted((Path(__file__).parent / "released").glob("*.tar.xz"))
X, Y = np.float32([[1, 0], [1, 1]]), np.float32([[1, 2], [4, 6]])


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name, autouse=True)
def released(tenon, request):
    with tarfile.open(request.param) as archive:
        archive.extractall(tenon.folder, filter="data")
    tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / "store")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the released library is for x86-64")
def test_a_library_and_its_weights_run(tenon):
    assert_close(tenon.run(tenon.folder / "libmodel.so", X)[0], Y)
    np.save(tenon.folder / "x.npy", X)
    assert "matmul  model.py:3" in tenon("bench", "libmodel.so", "x.npy", "--profile", "--seconds", 0).stdout


def test_a_store_is_kept_whole_and_outputs_are_replaced(tenon):
    objects = set((tenon.folder / "store/v1/objects").iterdir())
    assert not tenon("cache", "verify").stderr
    library = tenon.build(tenon.folder / "model.py", "--params", "w.safetensors", "--weights", "external")
    assert_close(tenon.run(library, X)[0], Y)
    assert objects < set((tenon.folder / "store/v1/objects").iterdir())
