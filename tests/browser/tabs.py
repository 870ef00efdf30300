"""Tabs of one Chromium window, driven over its DevTools pipe.

Playwright keeps every page visible. These tabs hide each other, as a participant's do.
"""

import itertools
import json
import os
import subprocess

from tests.browser.pages import WAIT_TWO_FRAMES
from tests.installation import wait_until

KEY_CODES = {"Enter": 13, "ArrowLeft": 37, "ArrowRight": 39}
FLAGS = (
    *("--headless", "--disable-gpu", "--no-first-run", "--window-size=1280,900"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--remote-debugging-pipe",
)


class BrowserWindow:
    def __init__(self, program, profile_directory):
        flags = [*FLAGS, f"--user-data-dir={profile_directory}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        # Chromium reads commands from descriptor 3, and writes responses to descriptor 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$0" "$@" 3<&0 4>&1 >/dev/null 2>&1', program, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.message_ids = itertools.count(1)
        self.buffer = b""

    def send_command(self, method, parameters=None, **fields):
        message = {"id": next(self.message_ids), "method": method, "params": parameters or {}}
        self.process.stdin.write(json.dumps(message | fields).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.buffer:
                chunk = self.process.stdout.read1()
                assert chunk, "Chromium exited"
                self.buffer += chunk
            line, self.buffer = self.buffer.split(b"\0", 1)
            response = json.loads(line)
            if response.get("id") == message["id"]:
                return response.get("result", {})

    def open_tab(self, url):
        return Tab(self, self.send_command("Target.createTarget", {"url": url})["targetId"])

    def close(self):
        # Chromium exits when its command pipe closes.
        self.process.communicate(timeout=30)


class Tab:
    def __init__(self, window, target_id):
        self.window = window
        self.target = {"targetId": target_id}
        session = window.send_command("Target.attachToTarget", self.target | {"flatten": True})
        self.session_id = session["sessionId"]

    def send_command(self, method, parameters):
        return self.window.send_command(method, parameters, sessionId=self.session_id)

    def evaluate(self, expression):
        options = {"expression": expression, "awaitPromise": True, "returnByValue": True}
        return self.send_command("Runtime.evaluate", options).get("result", {}).get("value")

    def activate(self):
        self.window.send_command("Target.activateTarget", self.target)
        wait_until(lambda: self.evaluate("document.visibilityState") == "visible", 20)

    def close(self):
        self.window.send_command("Target.closeTarget", self.target)

    def press_key(self, key):
        for event_type in ("keyDown", "keyUp"):
            event = {"type": event_type, "key": key, "windowsVirtualKeyCode": KEY_CODES[key]}
            self.send_command("Input.dispatchKeyEvent", event)

    def wait_for_screen(self, screen):
        wait_until(lambda: self.evaluate("document.body.dataset.screen") == screen, 30)

    def wait_for_phase(self, *phases):
        phase = "document.querySelector('#stage:not([hidden])').dataset.phase"
        wait_until(lambda: self.evaluate(phase) in phases, 30)

    def confirm_screen(self, screen):
        self.wait_for_screen(screen)
        self.press_key("Enter")

    def choose_side(self, side):
        self.wait_for_phase("choice")
        self.evaluate(WAIT_TWO_FRAMES)
        self.press_key(f"Arrow{side.title()}")
