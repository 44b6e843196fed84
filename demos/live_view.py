"""Draw points with pygfx straight from tensors. Their data never leaves the GPU."""

import wgtensor as wt
from common import InputError


class LiveView:
    """Make it before the first op, since wgtensor must work on the renderer's device."""

    def __init__(self, count):
        try:
            import pygfx
            from pygfx.renderers.wgpu.engine.update import ensure_wgpu_object
            from rendercanvas.auto import RenderCanvas
            from wgpu import BufferUsage
        except ImportError as problem:
            raise InputError(f"a live view needs `pip install '.[view]'`: {problem}") from None

        try:
            self.canvas = RenderCanvas(size=(800, 600), title="wgtensor", update_mode="manual")
        except Exception as problem:  # Each windowing library has an error of its own.
            raise InputError(f"cannot open a window: {problem}") from None
        renderer = pygfx.WgpuRenderer(self.canvas, pixel_ratio=1, ppaa="none")
        wt.use_wgpu_device(renderer.device)

        positions = pygfx.Buffer(
            nitems=count, nbytes=12 * count, format="3xf4", usage=BufferUsage.COPY_DST
        )
        material = pygfx.PointsMaterial(size=1.5, color="#ffb454")
        points = pygfx.Points(pygfx.Geometry(positions=positions), material)
        self.canvas.request_draw(lambda: renderer.render(points, pygfx.NDCCamera()))
        self.canvas.force_draw()  # pygfx settles a buffer's usage as it first draws it.
        self._buffer = ensure_wgpu_object(positions)

    def show(self, x, y):
        """Both coordinates go from -1 to 1. Once the window is closed, this does nothing."""
        if not self.canvas.get_closed():
            wt.copy_to_wgpu(wt.stack([x, y, wt.full_like(x, 0.5)], 1), self._buffer)
            self.canvas._process_events()  # Its own loop is not running.
            self.canvas.force_draw()
