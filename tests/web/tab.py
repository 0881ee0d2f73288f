"""A live server, and a browser tab that a test operates in the photo's pixel coordinates."""

from threading import Event, Thread

from gesturetorch.web.app import create_server
from tests.web.client import create_workspace

MARGIN = 12


class Server:
    """A server on loopback that can hang, or truncate its responses to edits."""

    def __init__(self, store, detect_hands=False):
        self._server, self.url = create_server(create_workspace(store, detect_hands), 0)
        self._app, self._server.app = self._server.app, self._handle_request
        self.responsive, self.truncate_count = Event(), 0
        self.responsive.set()
        Thread(target=self._server.serve_forever, args=(0.02,)).start()

    def stop(self):
        self.responsive.set()
        self._server.shutdown()

    def _handle_request(self, environ, start_response):
        self.responsive.wait()
        body = self._app(environ, start_response)
        if environ["REQUEST_METHOD"] == "POST" and self.truncate_count:
            self.truncate_count -= 1
            return [b"{"]
        return body


class Tab:
    """Coordinates are pixels of a photo of ``size`` that is fitted to the window."""

    def __init__(self, page, url):
        self.page, self.size = page, (120, 90)
        page.goto(url)
        self.wait_until_idle()

    def wait_until_idle(self):
        self.page.wait_for_selector("#stage[aria-busy=false]")

    def wait_for_text(self, selector, text):
        """Wait until a visible element contains ``text``. The match is case-sensitive."""
        self.page.wait_for_function(
            """([selector, text]) => {
                const element = document.querySelector(selector);
                return element?.checkVisibility() && element.textContent.includes(text);
            }""",
            arg=[selector, text],
        )

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_idle()

    def click_button(self, selector):
        self.page.click(selector)
        self.wait_until_idle()

    def to_screen(self, x, y):
        stage, (width, height) = self.page.locator("#stage").bounding_box(), self.size
        scale = min((stage["width"] - 2 * MARGIN) / width, (stage["height"] - 2 * MARGIN) / height)
        return (
            stage["x"] + stage["width"] / 2 + (x - width / 2) * scale,
            stage["y"] + stage["height"] / 2 + (y - height / 2) * scale,
        )

    def drag_mouse(self, first, *others, button="left"):
        self.page.mouse.move(*self.to_screen(*first))
        self.page.mouse.down(button=button)
        for point in others:
            self.page.mouse.move(*self.to_screen(*point), steps=2)
        self.page.mouse.up(button=button)
        self.wait_until_idle()

    def is_dimmed(self, x, y):
        """Whether the overlay covers the photo at a pixel."""
        script = """async ([x, y]) => {
            await new Promise(requestAnimationFrame);
            const canvas = document.getElementById("overlay");
            const { left, top } = canvas.getBoundingClientRect();
            return canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data[3] > 0;
        }"""
        return self.page.evaluate(script, list(self.to_screen(x, y)))

    def get_row_statuses(self):
        script = "[...document.querySelectorAll('#rows button')].map((row) => row.dataset.status)"
        return self.page.evaluate(script)
