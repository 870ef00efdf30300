import subprocess
import sys
import zipfile


def install_wheel(source, installation):
    """Build a wheel from `source`, and unpack it on the PYTHONPATH of `installation`."""
    directory = installation.directory
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory],
        cwd=source,
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(directory.glob("*.whl"))).extractall(directory / "site")
    installation.env["PYTHONPATH"] = str(directory / "site")
    return directory / "site"
