"""A page of a headless Firefox or Chromium, in which Python can call JavaScript.

It needs no driver: the page asks its own server for each call, and brings the last one's result.
`python -m scripts.browsers` installs both browsers.
"""

import contextlib
import functools
import http.server
import json
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from pathlib import Path

from scripts import apt, drivers, npm

CHROMIUM_FLAGS = [
    *("--enable-unsafe-webgpu", "--disable-background-networking", "--disable-component-update"),
    *("--disable-quic", "--disable-sync", "--no-first-run"),
]
_FIREFOX_VERSION = 157
_FIREFOX_PREFERENCES = {
    "dom.webgpu.enabled": True,
    "gfx.webgpu.ignore-blocklist": True,  # Software drivers are on it.
    # The rest keep it from using the network on its own.
    "app.normandy.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "extensions.systemAddon.update.url": "",
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
    "network.proxy.type": 1,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
}
_FIREFOX_POLICIES = {"policies": {"DisableAppUpdate": True, "DisableTelemetry": True}}
# Without the second, a released Firefox ignores `services.settings.server`.
_VARIABLES = {"MOZ_CRASHREPORTER_DISABLE": "1", "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
_HOST = "127.0.0.1"
_CALL_SECONDS = 600
_PAGE = b"""<!doctype html><script type="module">
for (let reply = {}; ; ) {
  const response = await fetch("/calls", { method: "POST", body: JSON.stringify(reply) });
  const [source, argument] = await response.json();
  try {
    reply = { value: await (0, eval)(source)(argument) };
  } catch (error) {
    reply = { error: String(error) };
  }
}
</script>"""


class PageError(Exception):
    """The JavaScript threw, or the browser gave no answer."""


def chromium_program():
    if not shutil.which("chromium"):
        apt.install(["chromium"], "chromium is missing.")
    return shutil.which("chromium")


def firefox_program():
    """It takes GTK and ALSA from the system, where Chromium's package puts them."""
    prefix = drivers.drivers_folder() / f"firefox{_FIREFOX_VERSION}"
    folder = prefix / "bin/FirefoxApp"  # A signal to the script in bin/ would not end Firefox.
    if not (policies := folder / "distribution/policies.json").exists():
        drivers.conda_create(prefix, f"firefox={_FIREFOX_VERSION}")
        if not policies.parent.exists():
            raise apt.InstallError(f"conda-forge's Firefox for this system is not in {folder}")
        policies.write_text(json.dumps(_FIREFOX_POLICIES))
    return folder / "firefox"


def chromium(profile, port):
    """Its command line. Other hosts are reached through the page's server, which refuses them."""
    flags = [*CHROMIUM_FLAGS, f"--user-data-dir={profile}", f"--proxy-server={_HOST}:{port}"]
    if os.geteuid() == 0:  # It will not start as root otherwise.
        flags.append("--no-sandbox")
    return [chromium_program(), "--headless", *flags]


def firefox(profile, port):
    """The same for Firefox, whose WebGPU runs on the machine's Vulkan driver."""
    preferences = dict(_FIREFOX_PREFERENCES)
    for scheme in ("http", "ssl"):
        preferences |= {f"network.proxy.{scheme}": _HOST, f"network.proxy.{scheme}_port": port}
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items()]
    (profile / "user.js").write_text("".join(lines))
    return [firefox_program(), "--headless", "--no-remote", "--profile", profile]


class Page:
    """An empty page of the site in `folder`. `browser` is `chromium` or `firefox`."""

    def __init__(self, browser, folder):
        with contextlib.ExitStack() as stack:
            home = Path(
                stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            )
            self._server = stack.enter_context(_Server(folder))
            threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
            stack.callback(self._server.shutdown)
            stack.callback(self._server.calls.put, None)
            self._log, port = home / "log", self._server.server_port
            self._process = subprocess.Popen(
                [*browser(home, port), f"http://{_HOST}:{port}/"],
                env=os.environ | _VARIABLES | {"HOME": str(home)},
                stdout=stack.enter_context(self._log.open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(self._process.wait)
            stack.callback(self._process.terminate)
            self._reply()
            self.close = weakref.finalize(self, stack.pop_all().close)

    def evaluate(self, source, argument=None):
        """The awaited result of the function in `source`. Both ways, values travel as JSON."""
        self._server.calls.put([source, argument])
        reply = self._reply()
        if "error" in reply:
            raise PageError(reply["error"])
        return reply.get("value")

    def reload(self):
        """The old page never answers, and the new one's first request ends the wait."""
        self.evaluate("() => new Promise(() => location.reload())")

    def _reply(self):
        deadline = time.monotonic() + _CALL_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                return self._server.replies.get(timeout=0.5)
        raise PageError(f"the browser gave no answer. It printed:\n{self._log.read_text()}")


class _Server(http.server.ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__((_HOST, 0), functools.partial(_Handler, directory=folder))
        self.calls, self.replies = queue.Queue(), queue.Queue()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # The browser ends without a goodbye.
            super().handle_error(request, address)


class _Handler(http.server.SimpleHTTPRequestHandler):
    extensions_map = {".js": "text/javascript", ".mjs": "text/javascript"}  # noqa: RUF012

    def do_GET(self):
        if self.path == "/":
            self._send(_PAGE, "text/html")
        else:
            super().do_GET()

    def do_POST(self):
        if self.path != "/calls":
            self.send_error(404)
            return
        self.server.replies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if call := self.server.calls.get():
            self._send(json.dumps(call).encode(), "application/json")

    def _send(self, body, kind):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def end_headers(self):
        # These give the page a fine clock and shared memory.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    try:
        chromium_program()
        firefox_program()
        npm.install(drivers.ROOT)  # A test gives the exported types to tsc.
    except apt.InstallError as problem:
        sys.exit(f"Cannot install the browsers: {problem}.")
