"""GitHub's issues API on loopback: it pages, answers 304, limits rates and fails as GitHub's documentation says."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit


class Recorder(ThreadingHTTPServer):
    """Keeps each request. `mishaps` holds (status, headers, body) to answer in the place of the next ones."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests, self.mishaps = f"http://127.0.0.1:{self.server_port}", [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        return 200, {}, {}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle_any(self):
        self.raw, mock = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server
        mock.requests.append(self)
        status, headers, body = mock.mishaps.pop(0) if mock.mishaps else mock.answer(self)
        text = b"" if status == 304 else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PATCH = handle_any


class MockGitHub(Recorder):
    TOKEN = "dummy-github-token"

    def __init__(self):
        super().__init__()
        self.issues, self.loses_an_answer = {}, False

    def put(self, number, **fields):
        """Adds or edits an issue, which makes it the most recently updated."""
        fresh = {"number": number, "title": f"Issue {number}", "body": None, "state": "open", "labels": ["kingdom"]}
        fresh |= {"html_url": f"https://github.example/acme/app/issues/{number}", "said": []}
        self.issues[number] = self.issues.pop(number, fresh) | fields

    def answer(self, request):
        address = urlsplit(request.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        found = re.fullmatch(r"/repos/acme/app/issues(?:/(\d+)(/comments)?)?", address.path)
        if request.headers["Authorization"] != f"Bearer {self.TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if not found or (found[1] and int(found[1]) not in self.issues):
            return 404, {}, {"message": "Not Found"}
        if request.command == "PATCH":
            self.put(int(found[1]), **json.loads(request.raw))
            return 200, {}, {}
        if request.command == "POST":
            self.issues[int(found[1])]["said"].append(json.loads(request.raw))
            lost, self.loses_an_answer = self.loses_an_answer, False
            return (502, {}, {"message": "Server Error"}) if lost else (201, {}, {})
        wanted = [
            each
            for each in reversed(self.issues.values())
            if each["state"] == "open" and query.get("labels") in each["labels"]
        ]
        rows = self.issues[int(found[1])]["said"] if found[2] else wanted
        size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
        shown = rows[(page - 1) * size : page * size]
        headers = {"ETag": f'W/"{hashlib.sha256(json.dumps(shown).encode()).hexdigest()}"'}
        if rows[page * size :]:
            headers["Link"] = f'<{self.url}{address.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 304 if request.headers["If-None-Match"] == headers["ETag"] else 200, headers, shown
