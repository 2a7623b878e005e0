"""The web example, in a headless browser."""

import functools
import http.server
import queue
import re
import shlex
import subprocess
import threading

from harness.command import SECONDS_PER_COMMAND
from harness.outside import CHECKOUT, copy_example

# It opens the example, turns the 4 into a 9, makes a wrong call, and posts all that it saw.
VISITOR = """
    <iframe src="index.html"></iframe>
    <script type="module">
      import { load } from "./tenon.js";
      const report = (text) => fetch("report", { method: "POST", body: text });
      const frame = document.querySelector("iframe"), seen = [];
      const shown = () => frame.contentDocument.querySelector("output")?.textContent;
      try {
        const call = await load(await (await fetch("digits.wasm")).arrayBuffer(), "digits");
        while (!shown()) await new Promise((resolve) => setTimeout(resolve, 20));
        seen.push(shown());
        for (const square of [1, 12, 13]) frame.contentDocument.querySelectorAll("input")[square].click();
        seen.push(shown());
        call("main", { data: new Float32Array(6), shape: [2, 3] });
      } catch (error) {
        seen.push(error.message);
      }
      report(seen.join("\\n"));
    </script>
"""


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/report":
            self.server.reports.put(body.decode())
        self.send_error(404)

    def log_message(self, *_):
        pass


def write_profile(tenon, port):
    """The server is the browser's proxy too, so nothing leaves the machine."""
    settings = {"type": 1, "http": '"127.0.0.1"', "ssl": '"127.0.0.1"', "http_port": port, "ssl_port": port}
    settings |= {"failover_direct": "false", "allow_bypass": "false"}
    lines = [f'user_pref("network.proxy.{name}", {value});\n' for name, value in settings.items()]
    lines += [
        'user_pref("network.dns.disabled", true);\n',
        'user_pref("network.connectivity-service.enabled", false);\n',
    ]
    return tenon.write("".join(lines), "profile/user.js").parent


def visit(tenon, folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.reports = queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = f"http://127.0.0.1:{server.server_port}/visitor.html"
        words = [
            "firefox-esr",
            "--headless",
            "--no-remote",
            "--profile",
            write_profile(tenon, server.server_port),
            page,
        ]
        browser = subprocess.Popen(words, env=tenon.environment | {"HOME": str(tenon.folder)})
        try:
            return server.reports.get(timeout=SECONDS_PER_COMMAND).splitlines()
        finally:
            browser.terminate()
            browser.wait()
            server.shutdown()


def test_the_page_reads_digits(tenon, prefix):
    copy_example(prefix, "bazel", tenon.folder / "bazel")
    tenon.folder = copy_example(prefix, "web", tenon.folder / "web")
    command = re.search(r"^tenon (build .*)$", (CHECKOUT / "examples/web/README.md").read_text(), re.M)[1]
    tenon(*shlex.split(command))
    tenon.write(VISITOR, "visitor.html")
    first, second, error = visit(tenon, tenon.folder)
    assert first.startswith("a 4, with chance ")
    assert second.startswith("a 9, with chance ")
    assert "`picture`" in error
