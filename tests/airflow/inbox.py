"""A mail server and a webhook on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from pipelines.stack.launcher import free_port

HOOK_SECRET = "hook-token-0123"


class Inbox:
    def __enter__(self):
        self.mails, self.posts = [], []
        posts = self.posts

        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if known := self.path == f"/{HOOK_SECRET}":
                    posts.append(body)
                self.send_response(200 if known else 302 if self.path == "/moved" else 503)
                self.send_header("Location", "/login")
                self.end_headers()

            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *words):
                pass

        self._web = ThreadingHTTPServer(("127.0.0.1", 0), Hook)
        threading.Thread(target=self._web.serve_forever, daemon=True).start()
        self._mail = Controller(self, hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
        self._mail.start()
        return self

    def __exit__(self, *failure):
        self._mail.stop()
        self._web.shutdown()

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def connections(self):
        """As environment variables. `nowhere` refuses what it is sent."""
        web = f"http://127.0.0.1:{self._web.server_port}"
        extra = {"to": "team@example.com", "from_email": "jobs@example.com", "disable_ssl": True, "disable_tls": True}
        mail = {"conn_type": "smtp", "host": "127.0.0.1", "port": self._mail.port, "extra": extra}
        return {
            "AIRFLOW_CONN_MAIL": json.dumps(mail),
            "AIRFLOW_CONN_CHAT": json.dumps({"conn_type": "generic", "password": f"{web}/{HOOK_SECRET}"}),
            "AIRFLOW_CONN_TEAM_CHAT": f"{web}/{HOOK_SECRET}",
            "AIRFLOW_CONN_NOWHERE": f"{web}/closed",
        }

    def events(self, job):
        return [post["event"] for post in self.posts if post["job"] == job]
