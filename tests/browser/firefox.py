"""Controls a stock Firefox by WebDriver BiDi. Playwright needs its own build of Firefox."""

import contextlib
import itertools
import json
import subprocess

from websockets.sync.client import connect

from tests.support.programs import require_program
from tests.support.waiting import wait_until

RESPONSE_TIMEOUT_SECONDS = 90


class FirefoxPage:
    """`errors` collects the page's uncaught exceptions."""

    def __init__(self, connection):
        self._connection, self._command_ids, self.errors = connection, itertools.count(), []
        self._send_command("session.new", capabilities={})
        self._send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def open_url(self, url):
        self._send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate_script(self, expression):
        """Return the primitive value of a JavaScript expression."""
        target = {"context": self._context}
        response = self._send_command(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert response["type"] == "success", response
        return response["result"].get("value")

    def wait_for_text(self, selector, text):
        expression = f"document.querySelector({json.dumps(selector)})?.textContent"
        wait_until(lambda: text in (self.evaluate_script(expression) or ""))

    def type_text(self, text):
        actions = [{"type": action, "value": key} for key in text for action in ("keyDown", "keyUp")]
        source = {"type": "key", "id": "keyboard", "actions": actions}
        self._send_command("input.performActions", context=self._context, actions=[source])

    def _send_command(self, method, **params):
        command_id = next(self._command_ids)
        self._connection.send(json.dumps({"id": command_id, "method": method, "params": params}))
        while (message := json.loads(self._connection.recv(RESPONSE_TIMEOUT_SECONDS))).get(
            "id"
        ) != command_id:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextlib.contextmanager
def open_firefox_page(profile_directory):
    command = [require_program("firefox-esr"), "--headless", "--no-remote", "--remote-debugging-port=0"]
    address_path = profile_directory / "WebDriverBiDiServer.json"
    with subprocess.Popen([*command, "--profile", profile_directory], stderr=subprocess.DEVNULL) as process:
        try:
            address = json.loads(wait_until(lambda: address_path.exists() and address_path.read_text()))
            with connect(f"ws://127.0.0.1:{address['ws_port']}/session", proxy=None) as connection:
                yield FirefoxPage(connection)
        finally:
            process.terminate()
