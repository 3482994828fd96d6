"""The dev server of the browser's tests."""

import http.server
import threading


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/never":
            threading.Event().wait()
        if self.path == "/slow":
            threading.Event().wait(0.3)
            self.path = "/report.csv"
        super().do_GET()


server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print("ready", flush=True)
server.serve_forever()
