"""The HTTP routes of the page, and their access control."""

import logging
import mimetypes
import secrets
import socket
from operator import methodcaller
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.serving import BaseWSGIServer, make_server

from gesturetorch.batch.faults import describe
from gesturetorch.data.fingerprints import compute_fingerprint
from gesturetorch.web.encoding import encode_photo, escape_invalid_utf8
from gesturetorch.web.file_versions import get_file_version
from gesturetorch.web.store import ConflictError
from gesturetorch.web.workspace import Workspace

_LOOPBACK = "127.0.0.1"
# Any port is allowed, since a tunnel may change it.
_LOCAL_NAMES = (_LOOPBACK, "localhost", "::1")
_PREVIEW_SIDE = 2048
# The method of ``Document`` that each route calls.
_EDITS = {
    "stroke": "add_stroke",
    "box": "set_box",
    "clear": "clear_mask",
    "hand": "find_hand",
    "keep": "set_hand_kept",
    "accept": "accept_mask",
    "undo": "undo",
    "redo": "redo",
}
# The Windows registry may map these to other types, which browsers reject under ``nosniff``.
_MIME_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_server(workspace: Workspace, port: int) -> tuple[BaseWSGIServer, str]:
    """Bind a server to loopback, and return it with the page's URL. Call its ``serve_forever``.

    The URL holds a random key, which keeps out the other users of a shared machine.
    """
    key = secrets.token_urlsafe(16)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    with socket.create_server((_LOOPBACK, port)) as bound:
        app = create_app(workspace, key)
        server = make_server(_LOOPBACK, port, app, threaded=True, fd=bound.fileno())
        return server, f"http://{_LOOPBACK}:{bound.getsockname()[1]}/{key}/"


def create_app(workspace: Workspace, key: str) -> Flask:
    """Create the app under ``/key/``. Routes take a photo's index, never a path."""
    for suffix, mime_type in _MIME_TYPES.items():
        mimetypes.add_type(mime_type, suffix)
    app = Flask(__name__, static_url_path=f"/{key}/static")
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20
    app.register_blueprint(_create_routes(workspace), url_prefix=f"/{key}")

    @app.before_request
    def check_access() -> ResponseReturnValue | None:
        local = urlsplit(f"//{request.host}").hostname in _LOCAL_NAMES
        own = request.origin in (None, f"http://{request.host}")
        # A link to the page may be followed from anywhere, but only the page may call the rest.
        site = request.headers.get("Sec-Fetch-Site", "none")
        own &= site in ("same-origin", "none") or request.endpoint == "page.get_page"
        given = request.path.split("/")[1]
        if local and own and secrets.compare_digest(given.encode(), key.encode()):
            return None
        advice = "Open the whole address that gesturetorch annotate printed."
        return Response(advice, 403, mimetype="text/plain")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def report_error(error: Exception) -> ResponseReturnValue:
        status_code = 409 if isinstance(error, ConflictError) else 400
        return {"error": escape_invalid_utf8(describe(error))}, status_code

    for error_type in (ConflictError, OSError, TypeError, ValueError):
        app.register_error_handler(error_type, report_error)
    return app


def _create_routes(workspace: Workspace) -> Blueprint:
    page, store = Blueprint("page", __name__, static_folder="static"), workspace.store

    @page.url_value_preprocessor
    def check_index(_: str | None, values: dict[str, Any] | None) -> None:
        if values and values.get("index", 0) >= len(workspace.names):
            abort(404)

    @page.get("/")
    def get_page() -> ResponseReturnValue:
        return page.send_static_file("index.html")

    @page.get("/photos")
    def list_photos() -> ResponseReturnValue:
        paths = {"masks": store.masks, "seeds": store.seeds, "boxes": store.boxes}
        return {
            "names": [escape_invalid_utf8(name) for name in workspace.names],
            "statuses": [workspace.get_status(index) for index in range(len(workspace.names))],
            "paths": {kind: escape_invalid_utf8(str(path)) for kind, path in paths.items()},
        }

    @page.get("/photos/<int:index>/<any(preview, full):size>.jpg")
    def get_image(index: int, size: str) -> ResponseReturnValue:
        path = store.get_photo_path(workspace.names[index])
        # The browser revalidates its copy, so a replaced photo is never shown under a new mask.
        etag = compute_fingerprint(get_file_version(path))
        headers = {"ETag": f'"{etag}"', "Cache-Control": "private, no-cache"}
        if etag in request.if_none_match:
            return Response(status=304, headers=headers)
        jpeg = encode_photo(path, _PREVIEW_SIDE if size == "preview" else None)
        return Response(jpeg, headers=headers, mimetype="image/jpeg")

    @page.get("/photos/<int:index>")
    def open_photo(index: int) -> ResponseReturnValue:
        return workspace.open_photo(index)

    @page.post(f"/photos/<int:index>/<any({', '.join(_EDITS)}):action>")
    def edit_photo(index: int, action: str) -> ResponseReturnValue:
        arguments = dict(request.get_json())
        revision, request_id = arguments.pop("revision", None), arguments.pop("request_id", None)
        edit = methodcaller(_EDITS[action], **arguments)
        return workspace.edit_photo(index, edit, revision, request_id)

    @page.post("/photos/<int:index>/skip")
    def skip_photo(index: int) -> ResponseReturnValue:
        workspace.skip_photo(index)
        return {"status": workspace.get_status(index)}

    @page.get("/photos/<int:index>/status")
    def get_status(index: int) -> ResponseReturnValue:
        return {
            "stale": workspace.is_stale(index, request.args.get("revision", "")),
            "status": workspace.get_status(index),
            "saveErrors": workspace.get_save_errors(),
        }

    @page.post("/save")
    def retry_saves() -> ResponseReturnValue:
        return {"saveErrors": workspace.retry_saves()}

    return page
