"""The internals of wgpu and cffi are as `gpu/native.py` expects, and no other module uses them."""

import ast

import pytest

from tests.gpu import mock
from tests.gpu.support import ROOT, on_mock_gpu
from wgtensor.gpu import device, native

PACKAGE = ROOT / "wgtensor"
NOT_WGPU = {"_replace", "_asdict", "_fields", "_exit"}  # Of named tuples, and of the C library.


def uses_of_internals(source, holds_wgpu_objects):
    """Outside `wgtensor.gpu`, wgpu's objects can only be reached through an attribute `raw`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            internal = ("wgpu.backends", "wgpu._", "cffi", "_cffi")
            found = any(f"{prefix}{each.name}".startswith(internal) for each in node.names)
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            is_private = node.attr[0] == "_" and node.attr[-1] != "_" and node.attr not in NOT_WGPU
            may_be_wgpu = owner != "self" if holds_wgpu_objects else "raw" in owner.split(".")
            found = (is_private and may_be_wgpu) or (owner, node.attr) == ("wgpu", "backends")
        else:
            found = False
        if found:
            yield f"line {node.lineno}: {ast.unparse(node)}"


def test_only_one_module_uses_internals():
    found = {
        path.relative_to(PACKAGE).as_posix(): uses
        for path in PACKAGE.rglob("*.py")
        if (uses := list(uses_of_internals(path.read_text("utf-8"), path.parent.name == "gpu")))
    }
    assert found.pop("gpu/native.py") and found == {}


@pytest.mark.parametrize(
    ("source", "holds_wgpu_objects"),
    [
        ("from wgpu.backends.wgpu_native._ffi import lib", True),
        ("from wgpu import backends", True),
        ("import cffi", False),
        ("wgpu.backends.wgpu_native.lib", True),
        ("promise._thread_event.wait()", True),
        ("devices.get().raw.queue._internal", False),
    ],
)
def test_the_search_finds_a_planted_use(source, holds_wgpu_objects):
    assert list(uses_of_internals(source, holds_wgpu_objects))


def test_the_narrowed_parser_is_in_use_and_agrees_with_the_whole_one():
    native.load()
    from wgpu.backends.wgpu_native._ffi import ffi

    parser = ffi._parser
    assert "parse_type" in vars(parser), "cffi has changed, and start-up is slow again"
    for text in ("WGPUBufferDescriptor *", "WGPUCommandBuffer[]", "void(WGPUStringView, void *)"):
        assert parser.parse_type(text) == type(parser).parse_type(parser, text)


@on_mock_gpu()
def test_submits_maps_and_errors():
    import wgpu

    gpu, raw = mock.state(), device.get().raw
    queue, buffer = native.Queue(raw), raw.create_buffer(size=16, usage="MAP_READ|COPY_DST")

    def submit():
        commands = native.Commands(raw)
        encoder = commands.new_encoder()
        commands.clear(buffer, encoder)
        number = queue.submit(encoder)
        commands.release(encoder)
        return number

    def poll_until(is_done):
        while not is_done():
            queue.poll()

    gpu.busy = True
    assert (submit(), submit(), submit()) == (1, 2, 3)
    queue.poll()
    assert queue.finished == 0
    queue.block_until_next()
    assert queue.finished == 1
    queue.request_map(buffer, 16, for_writing=False)
    poll_until(lambda: queue.finished == 2)
    assert not queue.is_mapped() and gpu.drains == 0
    poll_until(queue.is_mapped)
    assert queue.finished == 3 and gpu.drains == 1
    assert queue.mapped_bytes(buffer, 16)[:] == bytes(16)
    queue.unmap(buffer)
    queue.raise_if_lost()
    assert queue.tick_ns() > 0

    def kinds_of(call):
        with pytest.raises(wgpu.GPUError) as caught:
            call()
        return native.is_out_of_memory(caught.value), native.is_device_lost(caught.value)

    gpu.heap_bytes = gpu.allocated_bytes

    assert kinds_of(lambda: raw.create_buffer(size=2**28, usage="STORAGE")) == (True, False)
    gpu.lost_in = mock.LOST_IN["buffer"]
    assert kinds_of(lambda: raw.create_buffer(size=16, usage="STORAGE")) == (False, True)
