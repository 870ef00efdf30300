import http.client
import os
import shutil
import subprocess

import pytest

from tests.installation import REPOSITORY_ROOT, find_free_port, is_port_open, wait_until


@pytest.mark.skipif(not shutil.which("caddy"), reason="Caddy is not on PATH")
def test_caddy_logs_no_ip_address_or_id_while_the_server_is_down(tmp_path):
    port = find_free_port()
    environment = os.environ | {
        "WHICHREAL_HOST": f"http://127.0.0.1:{port}",
        "WHICHREAL_UPSTREAM": f"127.0.0.1:{find_free_port()}",
        "XDG_CONFIG_HOME": str(tmp_path),
        "XDG_DATA_HOME": str(tmp_path),
    }
    log_path = tmp_path / "caddy.log"
    command = ["caddy", "run", "--config", REPOSITORY_ROOT / "deploy/Caddyfile"]
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, env=environment, stderr=log) as caddy,
    ):
        try:
            wait_until(lambda: is_port_open(port), 30)
            client = http.client.HTTPConnection("127.0.0.1", port, source_address=("127.0.0.77", 0))
            client.request("GET", "/s/pilot/?id=ann-1234")
            assert client.getresponse().status == 502
            client.close()
        finally:
            caddy.terminate()
    text = log_path.read_text()
    assert '"status":502' in text
    assert "127.0.0.77" not in text
    assert "ann-1234" not in text
